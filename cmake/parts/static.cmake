# fdotap-static: the program as one file that needs no library. scripts/package builds it, and puts
# the archives that the distribution lacks into static-libraries/.
set(other_objects "$<FILTER:$<TARGET_OBJECTS:fdotap>,EXCLUDE,out_of_memory>")
add_executable(fdotap-static EXCLUDE_FROM_ALL cli/out_of_memory.c cli/static_users.c
               symbolizer/debuginfod.c)
# The C library refuses to start a static program that has a run path.
set_target_properties(fdotap-static PROPERTIES SKIP_BUILD_RPATH ON)
add_dependencies(fdotap-static fdotap)
target_compile_definitions(fdotap-static PRIVATE FDOTAP_STATIC
                           $<TARGET_PROPERTY:fdotap_settings,INTERFACE_COMPILE_DEFINITIONS>)
target_include_directories(fdotap-static PRIVATE
                           $<TARGET_PROPERTY:fdotap_settings,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_directories(fdotap-static PRIVATE ${PROJECT_BINARY_DIR}/static-libraries)
target_link_libraries(fdotap-static PRIVATE ${other_objects} $<TARGET_FILE:fdotap_internal>
                      ${DEPS_STATIC_LIBRARIES} Zydis pfm ${IBERTY_LIBRARY} m)
target_link_options(fdotap-static PRIVATE -static-pie LINKER:--gc-sections,-Map=fdotap-static.map)
foreach(function malloc calloc realloc posix_memalign g_try_malloc)
  target_link_options(fdotap-static PRIVATE LINKER:--wrap=${function})
endforeach()
