// A program for `optimize` to rewrite and compare. It sums up its standard input, computes, and
// logs each run to the file "runs". Its argument names a way to behave differently once llvm-bolt
// has rewritten it. -DLIBRARY builds only the computation, and -DLAUNCHER only the rest.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef TURNS
#define TURNS 20000000
#endif

unsigned compute(unsigned sum, int *is_new);

#ifndef LAUNCHER
static volatile int data;

__attribute__((noinline)) static unsigned step(unsigned x) {
    if (__builtin_expect(x % 97 != 0, 0)) // Wrong, so that there is something to gain.
        return x * 2654435761u + data;
    return x / 3 + 1;
}

// llvm-bolt puts the code that it rewrites behind the data.
__attribute__((noinline)) static int caller_was_moved(void) {
    return (char *)__builtin_return_address(0) > (char *)&data + data;
}

__attribute__((noinline)) unsigned compute(unsigned sum, int *is_new) {
    for (int i = 0; i < TURNS; i++)
        sum = step(sum + i);
    *is_new = caller_was_moved();
    return sum;
}
#endif

#ifndef LIBRARY
static void write_line(const char *path, const char *mode, const char *word, unsigned number) {
    FILE *file = fopen(path, mode);
    fprintf(file, "%s %u\n", word, number);
    fclose(file);
}

int main(int argc, char **argv) {
    const char *quirk = argc > 1 ? argv[1] : "";
    unsigned input = 0;
    for (int c; (c = getchar()) != EOF;)
        input += c;
    int is_new;
    unsigned sum = compute(input, &is_new);
    write_line("runs", "a", is_new ? "new" : "old", input);
    write_line("result", "w", "sum", sum + (is_new && strcmp(quirk, "file") == 0));

    if (strcmp(quirk, is_new ? "slower" : "faster") == 0)
        usleep(400000);
    else if (!is_new) // So that no test fails because the new binary happens to be slower.
        usleep(20000);
    if (strcmp(quirk, "varies") == 0)
        sum = getpid();
    if (strcmp(quirk, "silent") != 0)
        printf("%s %u\n", argv[0], sum + (is_new && strcmp(quirk, "output") == 0));
    return is_new && strcmp(quirk, "status") == 0 ? 3 : 0;
}
#endif
