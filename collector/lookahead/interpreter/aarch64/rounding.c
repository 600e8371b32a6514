// The thread's floating-point modes, which the host's unit has while a link runs. See trials.h.
#include "collector/lookahead/interpreter/aarch64/machine.h"

enum {
    TINY = FPSR_UNDERFLOW | FPSR_DENORMAL,
    DEPENDENT = FPSR_INEXACT | TINY,
};

static void load_modes(uint64_t fpcr) {
    __asm__ volatile("msr fpcr, %0; msr fpsr, xzr" : : "r"(fpcr));
}

static void collect_flags(machine *m) {
    uint64_t fpsr;
    __asm__ volatile("mrs %0, fpsr" : "=r"(fpsr));
    if (m->cpu.modes == MODES_ASSUMED)
        m->raised |= fpsr;
}

void rounding_set(struct cpu *cpu, uint64_t fpcr, bool is_unknown) {
    bool is_usable =
        !is_unknown && !(fpcr & ~(uint64_t)(FPCR_ROUNDING | FPCR_FLUSH_TO_ZERO | FPCR_DEFAULT_NAN));
    cpu->modes = is_usable ? MODES_KNOWN : MODES_UNUSABLE;
    cpu->fpcr = is_usable ? fpcr : 0;
}

uint64_t rounding_enter(machine *m) {
    uint64_t host_fpcr;
    __asm__ volatile("mrs %0, fpcr" : "=r"(host_fpcr));
    m->raised = 0;
    load_modes(m->cpu.fpcr);
    return host_fpcr;
}

void rounding_leave(machine *m, uint64_t host_fpcr) {
    collect_flags(m);
    load_modes(host_fpcr);
}

void rounding_change(machine *m, uint64_t fpcr, bool is_unknown) {
    collect_flags(m);
    rounding_set(&m->cpu, fpcr, is_unknown);
    load_modes(m->cpu.fpcr);
}

void rounding_watch(machine *m) {
    collect_flags(m);
    trials_watch(&m->trials, &m->run, m->raised & DEPENDENT);
}

void rounding_settle(machine *m, struct link *link) {
    if (!(m->raised & DEPENDENT) || link->stop == STOP_FAULT)
        return;
    trials_start(&m->trials, &m->run);
    bool awaits_register = m->awaits_register;
    uint64_t modes = FPCR_ROUNDING | (m->raised & TINY ? FPCR_FLUSH_TO_ZERO : 0);
    // Counts down through the subsets of `modes`.
    for (uint64_t changed = modes; changed; changed = (changed - 1) & modes) {
        trials_rewind(&m->run, link);
        m->cpu = m->start;
        m->cpu.fpcr ^= changed;
        struct link trial = machine_run_to_stop(m);
        trials_compare(&m->trials, link, &trial);
    }
    m->awaits_register = awaits_register;
}
