// Stands in for the OpenMP libraries of GCC and Clang. It runs each region in the calling thread.
#include <stdarg.h>

// NOLINTBEGIN(bugprone-reserved-identifier): the compilers choose these names.
void GOMP_parallel(void (*region)(void *), void *data, unsigned threads, unsigned flags) {
    region(data);
}

int omp_get_num_threads(void) {
    return 1;
}

int omp_get_thread_num(void) {
    return 0;
}

void __kmpc_fork_call(void *place, int count, void (*region)(int *, int *, void *), ...) {
    va_list arguments;
    va_start(arguments, region);
    int thread = 0;
    region(&thread, &thread, va_arg(arguments, void *));
    va_end(arguments);
}

int __kmpc_global_thread_num(void) {
    return 0;
}

void __kmpc_push_num_threads(void) {
}

void __kmpc_for_static_init_4(void) {
}

void __kmpc_for_static_fini(void) {
}
// NOLINTEND(bugprone-reserved-identifier)
