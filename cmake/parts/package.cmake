# What `cmake --install` and the Debian package deliver. Installed files find each other by relative
# paths, so any prefix will do. Parts are read in the order of their names, which puts this one
# after those that make the products.
include(CMakePackageConfigHelpers)
set(staging ${PROJECT_BINARY_DIR}/staging)
set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/fdotap)

install(TARGETS fdotap libfdotap EXPORT fdotap-targets)
install(TARGETS fdotap_heap DESTINATION ${CMAKE_INSTALL_LIBDIR}/fdotap)
install(DIRECTORY include/fdotap TYPE INCLUDE)
install(FILES packaging/completions/fdotap.bash RENAME fdotap
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES packaging/completions/_fdotap DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
install(PROGRAMS packaging/fleet/fdotap-fleet TYPE BIN)
install(FILES packaging/fdotap.service DESTINATION lib/systemd/system)
install(DIRECTORY packaging/fleet/ DESTINATION lib/systemd/system FILES_MATCHING PATTERN "fdotap-*.*")
install(FILES LICENSE packaging/fdotap-lookahead.conf examples/record_and_convert.c TYPE DOC)
install(DIRECTORY docs/ TYPE DOC)

# In a folder of their own, so that they shadow the real tools only where it is put on PATH.
file(RELATIVE_PATH program_from_links ${CMAKE_INSTALL_FULL_LIBEXECDIR}/fdotap
     ${CMAKE_INSTALL_FULL_BINDIR}/fdotap)
file(MAKE_DIRECTORY ${staging}/links)
foreach(name perf2bolt create_gcov llvm-profgen)
  file(CREATE_LINK ${program_from_links} ${staging}/links/${name} SYMBOLIC)
endforeach()
install(DIRECTORY ${staging}/links/ DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/fdotap)

file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(packaging/fdotap.pc.in ${staging}/fdotap.pc @ONLY)
install(FILES ${staging}/fdotap.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

write_basic_package_version_file(${staging}/fdotap-config-version.cmake
                                 COMPATIBILITY SameMajorVersion)
install(EXPORT fdotap-targets NAMESPACE fdotap:: DESTINATION ${package_directory})
install(FILES ${staging}/fdotap-config-version.cmake DESTINATION ${package_directory})
install(DIRECTORY cmake/package/ DESTINATION ${package_directory}
        FILES_MATCHING PATTERN "[Ff]dotap*.cmake")

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_CONTACT "The fdotap project" CACHE STRING "The package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION
    "It watches an optimized program run, also without branch hardware, and writes
the profiles that make it faster: fdata for llvm-bolt, AutoFDO for GCC, and
sample and heap profiles for Clang and rustc.")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE
    GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/cmake/package/debian-layout.cmake)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "bolt-22 | bolt-21 | bolt-20 | bolt-19 | llvm-bolt")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS rclone)
include(CPack)
