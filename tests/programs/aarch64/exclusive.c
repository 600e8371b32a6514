// AArch64's exclusive pairs and system calls, each right where a link ends. A breakpoint in a pair
// would make its store fail again and again, and one on a system call would kill the program.
//
//     exclusive ROUNDS
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>

__attribute__((noinline)) static long count(long *counter) {
    long tries = 0, value, failed;
    __asm__ volatile("   mov x8, %[getppid]\n"
                     "   svc 0\n"
                     "1: ldxr %[value], [%[counter]]\n"
                     "   add %[tries], %[tries], 1\n"
                     "   add %[value], %[value], 1\n"
                     "   stxr %w[failed], %[value], [%[counter]]\n"
                     "   cbnz %w[failed], 1b\n"
                     : [tries] "+r"(tries), [value] "=&r"(value), [failed] "=&r"(failed)
                     : [counter] "r"(counter), [getppid] "i"(SYS_getppid)
                     : "x0", "x8", "memory");
    return tries;
}

__attribute__((noinline)) static void call_twice(void) {
    __asm__ volatile("mov x8, %0; svc 0; svc 0; nop" : : "i"(SYS_getppid) : "x0", "x8");
}

int main(int argc, char **argv) {
    long counter = 0, most_tries = 0;
    for (long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 0; rounds > 0; rounds--) {
        for (volatile int i = 0; i < 200; i++)
            ;
        call_twice();
        long tries = count(&counter);
        most_tries = tries > most_tries ? tries : most_tries;
    }
    printf("%ld %ld\n", counter, most_tries);
}
