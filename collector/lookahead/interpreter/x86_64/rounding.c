// A sample does not say how the thread rounds, nor whether it flushes tiny numbers to zero. So a
// link assumes one setting, and the CPU's status flags tell whether any result depended on it. If
// one did, the link is run again under each other setting, and cut where they part.
#include "collector/lookahead/interpreter/links.h"
#include "collector/lookahead/interpreter/x86_64/machine.h"
#include "core/clock.h"

#include <xmmintrin.h>

enum {
    TINY = MXCSR_DENORMAL | MXCSR_UNDERFLOW,
    DEPENDENT = MXCSR_INEXACT | TINY,
    TINY_MODES = MXCSR_FLUSH_TO_ZERO | MXCSR_DENORMALS_ARE_ZERO,
};

// The three trials find the code decoded and most pages copied, so they need less than the first.
#define TRIAL_PART 0.7

void rounding_begin(machine *m, bool has_initial_modes) {
    if (m->modes_are_assumed && has_initial_modes) {
        m->mxcsr = MXCSR_MASKS;
        m->modes_are_assumed = false;
    }
    uint64_t now = monotonic_ns(), deadline = m->run.pages.deadline;
    m->trial_time = deadline > now ? (uint64_t)((double)(deadline - now) * TRIAL_PART) : 0;
    m->exact_branches = 0;
    m->is_inexact = false;
}

static void note_dependence(machine *m) {
    m->is_inexact = true;
    m->run.pages.deadline -= m->trial_time;
}

void rounding_watch(machine *m) {
    if (!m->modes_are_assumed || m->is_inexact)
        return;
    if ((m->raised | _mm_getcsr()) & DEPENDENT)
        note_dependence(m);
    else
        m->exact_branches = run_progress(&m->run).branches;
}

static void try_modes(machine *m, uint32_t mxcsr, struct link *link) {
    // One more branch shows whether the trial gets as far in the straight code at the end.
    bool ends_at_target = link->branch_count && link->next_ip == link->branches->to;
    run_begin_trial(&m->run, link->branch_count + !ends_at_target);
    machine_set_sampled(m, mxcsr);
    struct link trial = machine_run_to_stop(m);
    if (link_agree(link, &trial, m->exact_branches))
        return;
    bool is_cut_short = trial.stop == STOP_DEADLINE || trial.stop == STOP_ESCAPED;
    link->stop = is_cut_short ? trial.stop : STOP_UNKNOWN_BRANCH;
    link->stop_detail = is_cut_short ? NULL : "rounding mode";
}

void rounding_settle(machine *m, struct link *link) {
    uint32_t raised = m->raised;
    if (!(raised & DEPENDENT) || link->stop == STOP_FAULT)
        return;
    if (!m->is_inexact)
        note_dependence(m);
    m->run.pages.deadline += m->trial_time;
    uint64_t start = monotonic_ns();
    uint32_t modes = MXCSR_ROUNDING | (raised & TINY ? TINY_MODES : 0);
    // Counts down through the subsets of `modes`.
    for (uint32_t changed = modes; changed; changed = (changed - 1) & modes)
        try_modes(m, MXCSR_FIRST_ASSUMED ^ changed, link);
    link->trial_time = monotonic_ns() - start;
}

// Decoding falls into step with the instructions within a few of them, wherever it starts.
static bool is_within_setter(const uint8_t *code, size_t size, size_t offset) {
    enum { RUN_UP = 128 };
    for (size_t start = offset - MIN(offset, RUN_UP);;) {
        struct instruction decoded;
        bool is_valid = instruction_decode(code + start, size - start, 0, &decoded);
        start += is_valid ? decoded.length : 1;
        if (start <= offset)
            continue;
        unsigned mnemonic = is_valid ? decoded.mnemonic : ZYDIS_MNEMONIC_INVALID;
        return mnemonic == ZYDIS_MNEMONIC_LDMXCSR || mnemonic == ZYDIS_MNEMONIC_VLDMXCSR ||
               mnemonic == ZYDIS_MNEMONIC_FXRSTOR || mnemonic == ZYDIS_MNEMONIC_FXRSTOR64 ||
               mnemonic == ZYDIS_MNEMONIC_XRSTOR || mnemonic == ZYDIS_MNEMONIC_XRSTOR64;
    }
}

bool code_may_set_float_modes(const uint8_t *code, size_t size) {
    enum { OPCODE = 0xae, ESCAPE = 0x0f, VEX_END = 0x78 }; // The last may have its top bit set.
    const uint8_t *end = code + size;
    for (const uint8_t *at = code + 1; at < end && (at = memchr(at, OPCODE, end - at)); at++)
        if ((at[-1] == ESCAPE || (at[-1] & 0x7f) == VEX_END) &&
            is_within_setter(code, size, at - code))
            return true;
    return false;
}
