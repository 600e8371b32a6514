# fdotap_optimize(<target>                   an executable, a shared library or a module
#                 [LIBRARIES <target>...]    shared libraries to optimize together with it
#                 [ARGS <argument>...]       a typical run of the executable, to train on
#                 [COMMAND <word>...]        or any other command that runs the target
#                 [OUTPUT <path>]            default: <target>-optimized, in the build folder
#                 [WORKING_DIRECTORY <dir>]  default: the current build folder
#                 [DEPENDS <file>...]        train again when one of these changes
#                 [OPTIONS <option>...]      for `fdotap optimize`, such as --no-compare
#                 [ALL]                      make it part of the default build
#                 [INSTALL])                 that too, and have install(TARGETS) deliver the result
#
# Links the targets with relocations, and adds the target optimize-<target>, which trains them and
# writes optimized copies. The output is a file for one executable, and otherwise a folder.
function(fdotap_optimize target)
  cmake_parse_arguments(PARSE_ARGV 1 given "ALL;INSTALL" "OUTPUT;WORKING_DIRECTORY"
                        "LIBRARIES;ARGS;COMMAND;DEPENDS;OPTIONS")
  if(DEFINED given_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "fdotap_optimize: unknown arguments: ${given_UNPARSED_ARGUMENTS}")
  endif()
  set(targets ${target} ${given_LIBRARIES})
  set(binaries "")
  foreach(each IN LISTS targets)
    get_target_property(type ${each} TYPE)
    if(NOT type MATCHES "^(EXECUTABLE|SHARED_LIBRARY|MODULE_LIBRARY)$")
      message(FATAL_ERROR "fdotap_optimize: ${each} is neither an executable nor a shared library")
    endif()
    target_link_options(${each} PRIVATE LINKER:--emit-relocs)
    list(APPEND binaries --binary $<TARGET_FILE:${each}>)
  endforeach()

  get_target_property(type ${target} TYPE)
  if(NOT DEFINED given_COMMAND)
    if(NOT type STREQUAL "EXECUTABLE")
      message(FATAL_ERROR "fdotap_optimize: give the COMMAND that trains the library ${target}")
    endif()
    set(given_COMMAND ${target})
  endif()
  list(GET given_COMMAND 0 program)
  if(TARGET "${program}")
    list(POP_FRONT given_COMMAND)
    list(PREPEND given_COMMAND $<TARGET_FILE:${program}>)
    list(APPEND given_DEPENDS ${program})
  endif()

  if(NOT DEFINED given_OUTPUT)
    set(given_OUTPUT ${target}-optimized)
  endif()
  get_filename_component(output "${given_OUTPUT}" ABSOLUTE BASE_DIR "${CMAKE_CURRENT_BINARY_DIR}")
  if(type STREQUAL "EXECUTABLE" AND NOT given_LIBRARIES)
    set(destination -o "${output}")
    set(product "${output}")
    if(program STREQUAL target)
      set(binaries "") # So that fdotap objects if the time is in a library.
    endif()
  else()
    set(destination --output-dir "${output}")
    set(product "${output}.stamp")
    # The program in the folder has to find the libraries beside it, and not the originals.
    set_target_properties(${targets} PROPERTIES BUILD_RPATH_USE_ORIGIN ON)
  endif()
  if(NOT DEFINED given_WORKING_DIRECTORY)
    set(given_WORKING_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  endif()

  # The terminal pool keeps Ninja from timing two programs at once.
  add_custom_command(
    OUTPUT "${product}"
    COMMAND fdotap::fdotap optimize --quiet --log "${output}.log" ${destination} ${binaries}
            ${given_OPTIONS} -- ${given_COMMAND} ${given_ARGS}
    COMMAND "${CMAKE_COMMAND}" -E touch "${product}"
    DEPENDS ${targets} ${given_DEPENDS}
    BYPRODUCTS "${output}.log"
    WORKING_DIRECTORY "${given_WORKING_DIRECTORY}"
    COMMENT "Training and optimizing ${target}"
    USES_TERMINAL VERBATIM)
  set(all "")
  if(given_ALL OR given_INSTALL)
    set(all ALL)
  endif()
  add_custom_target(optimize-${target} ${all} DEPENDS "${product}")

  if(given_INSTALL)
    set(code "include([[${CMAKE_CURRENT_FUNCTION_LIST_DIR}/FdotapInstall.cmake]])")
    foreach(each IN LISTS targets)
      string(APPEND code "\n  fdotap_replace_installed([[$<TARGET_FILE:${each}>]] [[${output}]] "
                         "[[${product}]] [[${CMAKE_STRIP}]])")
    endforeach()
    # After all of the project's own install rules.
    cmake_language(EVAL CODE "cmake_language(DEFER DIRECTORY [[${CMAKE_SOURCE_DIR}]]
                                             CALL install CODE [=[${code}]=] ALL_COMPONENTS)")
  endif()
endfunction()
