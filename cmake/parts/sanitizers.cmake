# Sanitized builds, which exist for the tests.
if(NOT FDOTAP_SANITIZERS)
  return()
endif()
set(flags -fsanitize=${FDOTAP_SANITIZERS} -fno-sanitize-recover=all -fno-omit-frame-pointer)
target_compile_options(fdotap_settings INTERFACE ${flags}
                       $<$<BOOL:${FDOTAP_FUZZ}>:-fsanitize=fuzzer-no-link>)
target_link_options(fdotap_settings INTERFACE ${flags})

set(folder ${PROJECT_SOURCE_DIR}/tests/support/sanitizers)
add_library(sanitizer_support OBJECT ${folder}/options.c)
target_link_libraries(fdotap_internal INTERFACE sanitizer_support
                      $<TARGET_OBJECTS:sanitizer_support>)

if(FDOTAP_SANITIZERS STREQUAL "thread")
  # GCC warns of each fence, which the sanitizer ignores. Ours pair with other processes.
  target_compile_options(fdotap_settings INTERFACE $<$<C_COMPILER_ID:GNU>:-Wno-tsan>)
  target_sources(sanitizer_support PRIVATE ${folder}/glib_locks.c)
  target_link_libraries(sanitizer_support PRIVATE PkgConfig::DEPS)
  foreach(name mutex_lock mutex_unlock cond_wait_until async_queue_push async_queue_push_front
               async_queue_pop async_queue_try_pop async_queue_timeout_pop
               atomic_rc_box_release_full once_init_enter once_init_leave once_impl)
    target_link_options(fdotap_internal INTERFACE LINKER:--wrap=g_${name})
  endforeach()
endif()
