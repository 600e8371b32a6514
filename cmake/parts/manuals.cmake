# The man pages are made from the program's own help, so a cross-build needs an emulator for them.
if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  message(STATUS "No man pages: set CMAKE_CROSSCOMPILING_EMULATOR to get them")
  return()
endif()
set(manual_script ${PROJECT_SOURCE_DIR}/packaging/make-manuals)
add_custom_command(
  OUTPUT man1/fdotap.1
  COMMAND sh ${manual_script} man1 ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:fdotap>
  DEPENDS fdotap ${manual_script} ${PROJECT_SOURCE_DIR}/packaging/help-to-man.awk
          ${PROJECT_SOURCE_DIR}/packaging/manual-entries.txt
  VERBATIM)
add_custom_target(manuals ALL DEPENDS man1/fdotap.1)
install(DIRECTORY ${PROJECT_BINARY_DIR}/man1 TYPE MAN)
