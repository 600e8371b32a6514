# fdotap_optimize(<executable>
#                 [ARGS <argument>...]       a typical run of the program, to train on
#                 [OUTPUT <file>]            default: <executable>-optimized, in the build folder
#                 [WORKING_DIRECTORY <dir>]  default: the current build folder
#                 [DEPENDS <file>...]        train again when one of these changes
#                 [OPTIONS <option>...]      for `fdotap optimize`, such as --no-compare
#                 [ALL])                     make it part of the default build
#
# Links the executable with relocations, and adds the target optimize-<executable>, which trains it
# and writes the optimized copy.
function(fdotap_optimize executable)
  cmake_parse_arguments(PARSE_ARGV 1 given "ALL" "OUTPUT;WORKING_DIRECTORY" "ARGS;DEPENDS;OPTIONS")
  if(DEFINED given_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "fdotap_optimize: unknown arguments: ${given_UNPARSED_ARGUMENTS}")
  endif()
  get_target_property(type ${executable} TYPE)
  if(NOT type STREQUAL "EXECUTABLE")
    message(FATAL_ERROR "fdotap_optimize: ${executable} is not an executable")
  endif()
  if(NOT DEFINED given_OUTPUT)
    set(given_OUTPUT ${executable}-optimized)
  endif()
  get_filename_component(output "${given_OUTPUT}" ABSOLUTE BASE_DIR "${CMAKE_CURRENT_BINARY_DIR}")
  if(NOT DEFINED given_WORKING_DIRECTORY)
    set(given_WORKING_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  endif()
  set(all "")
  if(given_ALL)
    set(all ALL)
  endif()

  target_link_options(${executable} PRIVATE LINKER:--emit-relocs)
  # The terminal pool shows progress, and keeps Ninja from timing two programs at once.
  add_custom_command(
    OUTPUT "${output}"
    COMMAND fdotap::fdotap optimize -o "${output}" ${given_OPTIONS}
            -- $<TARGET_FILE:${executable}> ${given_ARGS}
    DEPENDS ${executable} ${given_DEPENDS}
    WORKING_DIRECTORY "${given_WORKING_DIRECTORY}"
    COMMENT "Training and optimizing ${executable}"
    USES_TERMINAL VERBATIM)
  add_custom_target(optimize-${executable} ${all} DEPENDS "${output}")
endfunction()
