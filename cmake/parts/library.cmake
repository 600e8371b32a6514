# libfdotap: the objects of the internal library, with only the public API exported.
set(version_script ${PROJECT_SOURCE_DIR}/packaging/libfdotap.map)
add_library(libfdotap SHARED $<TARGET_OBJECTS:fdotap_internal>)
add_library(fdotap::libfdotap ALIAS libfdotap)
add_dependencies(libfdotap fdotap_internal fdotap_heap)
set_target_properties(libfdotap PROPERTIES OUTPUT_NAME fdotap VERSION ${PROJECT_VERSION} SOVERSION 0
                      LINKER_LANGUAGE C LINK_DEPENDS ${version_script})
target_link_libraries(libfdotap PRIVATE fdotap_settings)
target_include_directories(libfdotap INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_options(libfdotap PRIVATE "-Wl,--version-script=${version_script}" LINKER:--as-needed)
# Clang leaves the sanitizers' runtime to the program, so there symbols must stay undefined.
if(NOT FDOTAP_SANITIZERS)
  target_link_options(libfdotap PRIVATE LINKER:-z,defs)
endif()
