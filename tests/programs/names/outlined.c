// The same for C, where DWARF has no linkage names.
volatile unsigned out;
volatile int rounds = 300;

__attribute__((noinline)) void plain(int n) {
    for (int i = 0; i < n; i++)
        out = out * 3 + i; // plain loop
}

__attribute__((noinline)) void parallel(int n) {
#pragma omp parallel for num_threads(1)
    for (int i = 0; i < n; i++)
        out = out * 7 + i; // first region
#pragma omp parallel num_threads(1)
    {
        for (int i = 0; i < n; i++)
            out = out * 9 + i; // second region
    }
}

__attribute__((target_clones("default", "sse4.2"))) void cloned(int n) {
    for (int i = 0; i < n; i++)
        out = out * 13 + i; // target clone
}

int main(void) {
    plain(rounds);
    parallel(rounds);
    cloned(rounds);
#ifndef __clang__
    __attribute__((noinline)) void nested(int n) {
        for (int i = 0; i < n; i++)
            out = out * 15 + i; // nested function
    }
    nested(rounds);
#endif
}
