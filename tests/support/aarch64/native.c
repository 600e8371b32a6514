// One signal's frame is given the registers, and the next one's has the results.
#include "tests/support/aarch64/native.h"

#include <glib.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>

static struct native_state *running;
static sigjmp_buf done;

static void enter(int signal, siginfo_t *info, void *context) {
    mcontext_t *frame = &((ucontext_t *)context)->uc_mcontext;
    struct fpsimd_context *vectors = (struct fpsimd_context *)frame->__reserved;
    g_assert(vectors->head.magic == FPSIMD_MAGIC);
    memcpy(frame->regs, running->general.regs, sizeof frame->regs);
    frame->sp = running->general.sp;
    frame->pc = running->general.pc;
    frame->pstate = running->general.pstate;
    memcpy(vectors->vregs, running->vectors.vregs, sizeof vectors->vregs);
    vectors->fpcr = running->vectors.fpcr;
}

static void leave(int signal, siginfo_t *info, void *context) {
    const mcontext_t *frame = &((ucontext_t *)context)->uc_mcontext;
    const struct fpsimd_context *vectors = (const struct fpsimd_context *)frame->__reserved;
    memcpy(running->general.regs, frame->regs, sizeof frame->regs);
    running->general.sp = frame->sp;
    running->general.pc = frame->pc;
    running->general.pstate = frame->pstate;
    memcpy(running->vectors.vregs, vectors->vregs, sizeof vectors->vregs);
    __asm__ volatile("msr fpcr, xzr");
    siglongjmp(done, signal);
}

uint32_t *native_code(void) {
    enum { SIZE = 2 << 20, PROTECTION = PROT_READ | PROT_WRITE | PROT_EXEC };
    static uint8_t *region;
    region = region ?: mmap(NULL, SIZE, PROTECTION, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    g_assert(region != MAP_FAILED);
    return (uint32_t *)(region + SIZE / 2 + 2048);
}

int native_run(struct native_state *state) {
    static const int signals[] = {SIGUSR1, SIGILL, SIGSEGV, SIGBUS};
    static uint8_t stack[1 << 18];
    struct sigaction before[G_N_ELEMENTS(signals)];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++) {
        struct sigaction action = {.sa_sigaction = i ? leave : enter,
                                   .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
        sigaction(signals[i], &action, &before[i]);
    }
    running = state;
    int signal = sigsetjmp(done, false);
    if (!signal)
        raise(SIGUSR1);
    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++)
        sigaction(signals[i], &before[i], NULL);
    return signal;
}
