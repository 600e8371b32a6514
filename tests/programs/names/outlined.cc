// Hot loops in functions that compilers outline, clone or rename. Each line that is marked runs
// often, and the compiler must find its count.
#include "task.h"

volatile unsigned out;
volatile int rounds = 300;

void never_called() {
    out = 1;
}

__attribute__((noinline)) void plain(int n) {
    for (int i = 0; i < n; i++)
        out = out * 25 + i; // plain loop
}

#ifdef __cpp_impl_coroutine
__attribute__((noinline)) Task coroutine(unsigned s) {
    for (;;) {
        out = s = s * 3 + out; // coroutine
        co_await std::suspend_always{};
    }
}

__attribute__((noinline)) static Task static_coroutine(unsigned s) {
    for (;;) {
        out = s = s * 5 + out; // static coroutine
        co_await std::suspend_always{};
    }
}
#endif

__attribute__((noinline)) void parallel(int n) {
#pragma omp parallel for num_threads(1)
    for (int i = 0; i < n; i++)
        out = out * 7 + i; // first region
#pragma omp parallel for num_threads(1)
    for (int i = 0; i < n; i++)
        out = out * 9 + i; // second region
}

__attribute__((noinline)) static void static_parallel(int n) {
#pragma omp parallel for num_threads(1)
    for (int i = 0; i < n; i++)
        out = out * 11 + i; // static region
}

__attribute__((target_clones("default", "sse4.2"))) void cloned(int n) {
    for (int i = 0; i < n; i++)
        out = out * 13 + i; // target clone
}

__attribute__((target_clones("default", "sse4.2"))) static void static_cloned(int n) {
    for (int i = 0; i < n; i++)
        out = out * 27 + i; // static target clone
}

__attribute__((target("default"))) void versioned(int n) {
    out = n;
}

__attribute__((target("sse4.2"))) void versioned(int n) {
    for (int i = 0; i < n; i++)
        out = out * 15 + i; // target version
}

__attribute__((noinline)) static void with_constant(int n, int factor) {
    for (int i = 0; i < n; i++)
        out = out * factor + i; // constant argument
}

namespace {
__attribute__((noinline)) void unnamed(const int *n) {
    int end = *n;
    for (int i = 0; i < end; i++)
        out = out * 19 + i; // unnamed namespace
}
} // namespace

#pragma omp declare simd notinbranch
__attribute__((noinline)) unsigned simd(unsigned x) {
    return x * x * 21 + (x >> 3); // simd clone
}

unsigned numbers[256];

int main() {
    int n = rounds;
#ifdef __cpp_impl_coroutine
    Task first = coroutine(1), second = static_coroutine(1);
    for (int i = 0; i < n; i++) {
        first.handle.resume();
        second.handle.resume();
    }
#endif
    plain(n);
    parallel(n);
    static_parallel(n);
    cloned(n);
    static_cloned(n);
    versioned(n);
    with_constant(n, 17);
    unnamed(&n);
    auto lambda = [](int end) __attribute__((noinline)) {
        for (int i = 0; i < end; i++)
            out = out * 23 + i; // lambda
    };
    lambda(n);
#pragma omp simd
    for (int i = 0; i < 256; i++)
        numbers[i] = simd(numbers[i]);
}
