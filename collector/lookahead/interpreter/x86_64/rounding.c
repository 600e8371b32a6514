// The thread's floating-point modes, which a sample lacks. See trials.h.
#include "collector/lookahead/interpreter/x86_64/machine.h"

#include <xmmintrin.h>

enum {
    TINY = MXCSR_DENORMAL | MXCSR_UNDERFLOW,
    DEPENDENT = MXCSR_INEXACT | TINY,
    TINY_MODES = MXCSR_FLUSH_TO_ZERO | MXCSR_DENORMALS_ARE_ZERO,
};

void rounding_begin(machine *m, bool has_initial_modes) {
    if (m->modes_are_assumed && has_initial_modes) {
        m->mxcsr = MXCSR_MASKS;
        m->modes_are_assumed = false;
    }
    trials_begin(&m->trials, &m->run);
}

void rounding_watch(machine *m) {
    if (m->modes_are_assumed)
        trials_watch(&m->trials, &m->run, (m->raised | _mm_getcsr()) & DEPENDENT);
}

static void try_modes(machine *m, uint32_t mxcsr, struct link *link) {
    trials_rewind(&m->run, link);
    machine_set_sampled(m, mxcsr);
    struct link trial = machine_run_to_stop(m);
    trials_compare(&m->trials, link, &trial);
}

void rounding_settle(machine *m, struct link *link) {
    uint32_t raised = m->raised;
    if (!(raised & DEPENDENT) || link->stop == STOP_FAULT)
        return;
    trials_start(&m->trials, &m->run);
    uint32_t modes = MXCSR_ROUNDING | (raised & TINY ? TINY_MODES : 0);
    // Counts down through the subsets of `modes`.
    for (uint32_t changed = modes; changed; changed = (changed - 1) & modes)
        try_modes(m, MXCSR_FIRST_ASSUMED ^ changed, link);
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
