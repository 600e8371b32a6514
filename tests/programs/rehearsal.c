// A program for `optimize` to rewrite and compare. It logs each run to the file "runs", sums up its
// standard input, and computes. With an argument it behaves differently once it has been rewritten,
// which it tells by the size of its file.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

__attribute__((noinline)) static unsigned step(unsigned x) {
    return x % 97 == 0 ? x / 3 + 1 : x * 2654435761u + 1;
}

int main(int argc, char **argv) {
    const char *quirk = argc > 1 ? argv[1] : "";
    struct stat self;
    int is_new = stat("/proc/self/exe", &self) == 0 && self.st_size > 100000;
    unsigned sum = 0;
    for (int c; (c = getchar()) != EOF;)
        sum += c;
    FILE *runs = fopen("runs", "a");
    fprintf(runs, "%s %u\n", is_new ? "new" : "old", sum);
    fclose(runs);

    for (int i = 0; i < 30000000; i++)
        sum = step(sum + i);
    if (strcmp(quirk, is_new ? "slower" : "faster") == 0)
        usleep(300000);
    if (strcmp(quirk, "varies") == 0)
        sum = getpid();
    printf("%s %u\n", argv[0], sum + (is_new && strcmp(quirk, "output") == 0));
    return is_new && strcmp(quirk, "status") == 0 ? 3 : 0;
}
