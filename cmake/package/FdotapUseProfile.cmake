# fdotap_use_profile(<target>                an executable, a shared library or a module
#                    PROFILE <file>          from `fdotap record --gcov` for GCC, or --llvm for Clang
#                    [THRESHOLD <percent>])  how much of it must fit; default: 80
#
# Compiles the target with the profile. The build fails, before anything can use the target, if too
# little of the profile fits. Without the file, the target is built such that it can be recorded.
function(fdotap_use_profile target)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "PROFILE;THRESHOLD" "")
  if(DEFINED given_UNPARSED_ARGUMENTS OR NOT DEFINED given_PROFILE)
    message(FATAL_ERROR "usage: fdotap_use_profile(<target> PROFILE <file> [THRESHOLD <percent>])")
  endif()
  get_target_property(type ${target} TYPE)
  if(NOT type MATCHES "^(EXECUTABLE|SHARED_LIBRARY|MODULE_LIBRARY)$")
    message(FATAL_ERROR
            "fdotap_use_profile: ${target} is neither an executable nor a shared library")
  endif()
  if(NOT DEFINED given_THRESHOLD)
    set(given_THRESHOLD 80)
  endif()
  get_filename_component(profile "${given_PROFILE}" ABSOLUTE)

  set(gcc "$<OR:$<COMPILE_LANG_AND_ID:C,GNU>,$<COMPILE_LANG_AND_ID:CXX,GNU>>")
  set(clang "$<OR:$<COMPILE_LANG_AND_ID:C,Clang>,$<COMPILE_LANG_AND_ID:CXX,Clang>>")
  target_compile_options(${target} PRIVATE "$<${gcc}:-g>"
                         "$<${clang}:-g;-fdebug-info-for-profiling>")
  # A glob, so that CMake runs again when the file appears.
  file(GLOB found CONFIGURE_DEPENDS "${profile}")
  if(NOT EXISTS "${profile}")
    message(WARNING "${profile} does not exist, so ${target} is built without a profile")
    return()
  endif()

  # The hash changes the command line, so that a new profile compiles every source again.
  file(SHA1 "${profile}" hash)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${profile}")
  target_compile_definitions(${target} PRIVATE FDOTAP_PROFILE_HASH=${hash})
  target_compile_options(${target} PRIVATE "$<${gcc}:-fauto-profile=${profile}>"
                         "$<${clang}:-fprofile-sample-use=${profile}>")
  add_custom_command(
    TARGET ${target} POST_BUILD
    COMMAND fdotap::fdotap check "${profile}" $<TARGET_FILE:${target}> --top 3
            --threshold ${given_THRESHOLD}
    VERBATIM)
endfunction()
