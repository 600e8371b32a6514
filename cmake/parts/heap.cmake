# The library that `record --heap` preloads. It runs inside other people's programs, so it has no
# sanitizers and needs only the C library. Its unwinder is a private copy of the compiler's.
file(GLOB heap_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/collector/heap/preload/*.c)
add_library(fdotap_heap MODULE ${heap_sources})
set_target_properties(fdotap_heap PROPERTIES OUTPUT_NAME fdotap-heap)
target_include_directories(fdotap_heap PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(fdotap_heap PRIVATE -O2 -fno-sanitize=all -fno-builtin -fno-lto
                       -ftls-model=initial-exec -fasynchronous-unwind-tables)
target_link_options(fdotap_heap PRIVATE -fno-sanitize=all -static-libgcc
                    LINKER:-z,now,-z,defs,--exclude-libs,ALL,--as-needed,--wrap=_Unwind_Find_FDE)
target_link_libraries(fdotap_heap PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(fdotap fdotap_heap)

# Install it into ${CMAKE_INSTALL_LIBDIR}/fdotap. It is looked for relative to the running code.
file(RELATIVE_PATH heap_from_program ${CMAKE_INSTALL_FULL_BINDIR}
     ${CMAKE_INSTALL_FULL_LIBDIR}/fdotap)
set_source_files_properties(collector/heap/launch.c PROPERTIES COMPILE_DEFINITIONS
  "HEAP_FROM_PROGRAM=\"${heap_from_program}\";HEAP_INSTALLED=\"${CMAKE_INSTALL_FULL_LIBDIR}/fdotap\"")
