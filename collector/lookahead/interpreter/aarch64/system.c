// Models of hints, barriers, pointer authentication and system registers.
//
// A sample has neither the thread pointer nor FPCR. A link stops after the instruction that reads
// one, and the next link finds the value in a general register. The thread pointer is kept for the
// chain; FPCR, which programs change, only for that link.
#include "collector/lookahead/interpreter/aarch64/models.h"

// Bits 5 to 20 of mrs and msr.
enum {
    DCZID = 0xd807,
    NZCV = 0xda10,
    FPCR = 0xda20,
    FPSR = 0xda21,
    TPIDR = 0xde82,
};
#define SYSTEM_REGISTER field(word, 5, 16)

#define MOVE_MASK 0xfff00000
#define READ_BITS 0xd5300000
#define WRITE_BITS 0xd5100000

enum { STRIP_LINK_REGISTER = 7 };

uint64_t host_signature_bits(void) {
    const uint64_t all = low_bits(55);
    register uint64_t pointer __asm__("x30") = all;
    __asm__("hint %1" : "+r"(pointer) : "i"(STRIP_LINK_REGISTER));
    return all ^ pointer;
}

// Only the kernel has the keys, so a signature is unknown.
static void sign(machine *m, unsigned number) {
    for (unsigned i = 0; i < 8 && number != SP; i++)
        if ((uint8_t)(m->signature >> 8 * i))
            m->cpu.unknown[number] |= 1U << i;
}

static void authenticate(machine *m, unsigned number) {
    if (m->signature)
        set(m, number, 64, get_unsigned_pointer(m, number));
}

// With an address of the kernel's half, these would set the signature's bits rather than clear
// them. A signature that a link made itself hides that bit, but no program signs such an address.
static void strip(machine *m, unsigned number) {
    if (number != SP && !bit(m->cpu.unknown[number], 6) && m->cpu.x[number] >> 55 & 1)
        m->is_tainted = true;
    authenticate(m, number);
}

MODEL(sign_or_authenticate) {
    bool has_no_modifier = bit(word, 13);
    if (has_no_modifier && RN != 31)
        refuse(m, word);
    if (bit(word, 12))
        authenticate(m, RD);
    else
        sign(m, RD);
}

MODEL(strip_signature) {
    strip(m, RD);
}

MODEL(hint) {
    enum { CHECK_FEATURES = 40 };
    unsigned number = field(word, 5, 7);
    switch (number) {
    case 0:         // nop
    case 4 ... 6:   // sev, sevl, dgh
    case 16 ... 20: // Barriers, such as csdb.
    case 32 ... 38: // bti
        break;
    case 1 ... 3: // yield, wfe, wfi
        machine_stop(m, STOP_SPIN, NULL);
    case STRIP_LINK_REGISTER:
        strip(m, LINK_REGISTER);
        break;
    case 8:
    case 10:
    case 24 ... 27:
        sign(m, number < 24 ? 17 : LINK_REGISTER);
        break;
    case 12:
    case 14:
    case 28 ... 31:
        authenticate(m, number < 24 ? 17 : LINK_REGISTER);
        break;
    case CHECK_FEATURES:
        m->suspect = "chkfeat";
        m->cpu.unknown[16] = UINT8_MAX;
        break;
    default:
        refuse(m, word);
    }
}

MODEL(barrier) {
}

MODEL(clear_exclusive) {
    m->cpu.exclusive = 0;
}

// The thread is held on this CPU, or on one that Linux presents as alike.
static uint64_t host_zeroing_block(void) {
    uint64_t value;
    __asm__("mrs %0, dczid_el0" : "=r"(value));
    return value;
}

MODEL(zero_block) {
    static const uint8_t zeros[64];
    size_t size = (size_t)4 << field(host_zeroing_block(), 0, 4);
    uint64_t address = get(m, RD, 64) & ~(size - 1);
    for (size_t done = 0; done < size; done += sizeof zeros)
        store(m, address + done, MIN(size, sizeof zeros), zeros, 0);
}

void system_await(machine *m, uint32_t word, const char *what) {
    m->awaits_register = RD != 31;
    machine_stop(m, STOP_UNKNOWN_ADDRESS, what);
}

MODEL(read_system_register) {
    uint64_t value = 0;
    switch (SYSTEM_REGISTER) {
    case NZCV:
        value = (uint64_t)get_flags(m) << 28;
        break;
    case DCZID:
        value = host_zeroing_block();
        break;
    case TPIDR:
        if (!(value = m->cpu.thread_pointer))
            system_await(m, word, "thread pointer");
        break;
    case FPCR:
        if (m->cpu.modes == MODES_ASSUMED)
            system_await(m, word, "rounding mode");
        value = m->cpu.fpcr;
        m->is_tainted = m->cpu.modes != MODES_KNOWN;
        break;
    default: // Counters, random numbers, FPSR and the CPU's identity.
        m->suspect = "mrs";
        m->is_tainted = true;
        if (field(word, 12, 7) == 0x32 && field(word, 8, 4) == 4) // rndr also sets the flags.
            set_flags(m, 0);
    }
    set(m, RD, 64, value);
}

MODEL(write_system_register) {
    uint64_t value = get(m, RD, 64);
    switch (SYSTEM_REGISTER) {
    case NZCV:
        set_flags(m, field(value, 28, 4));
        break;
    case FPCR:
        rounding_change(m, value, m->is_tainted);
        break;
    case FPSR:
        break;
    case TPIDR:
        m->cpu.thread_pointer = m->is_tainted ? 0 : value;
        if (m->facts)
            m->facts->thread_pointer = 0;
        break;
    default:
        refuse(m, word);
    }
}

bool code_may_set_float_modes(const uint8_t *code, size_t size) {
    for (size_t i = 0; i + INSTRUCTION_BYTES <= size; i += INSTRUCTION_BYTES) {
        uint32_t word;
        memcpy(&word, code + i, sizeof word);
        if ((word & MOVE_MASK) == WRITE_BITS && SYSTEM_REGISTER == FPCR)
            return true;
    }
    return false;
}

// glibc's memcpy sets its predicate before it asks for the length.
static void learn_vector_length(machine *m, uint64_t length, const struct link_request *request) {
    m->facts->vector_length = length;
    if (request->follows_last_run && m->kept_key && m->kept_key == request->mappings_key)
        memcpy(m->cpu.predicates, m->kept_predicates, sizeof m->cpu.predicates);
}

void system_learn(machine *m, const struct link_request *request) {
    struct thread_facts *facts = m->facts;
    // The key changes if the thread may have come here by another way.
    bool is_sequel = m->is_at_breakpoint && facts->awaited_ip == m->cpu.pc &&
                     facts->awaited_key == request->mappings_key;
    facts->awaited_ip = 0;
    uint32_t word;
    uint64_t unknown, address = m->cpu.pc - INSTRUCTION_BYTES;
    if (is_sequel && facts->awaited_branch) {
        m->cpu.pc = facts->awaited_branch;
        m->cpu.has_branched = true;
    } else if (is_sequel &&
               pages_load(&m->run.pages, address, sizeof word, &word, &unknown) == STOP_NONE) {
        if ((word & COUNT_BYTES_MASK) == COUNT_BYTES_BITS)
            learn_vector_length(m, m->cpu.x[RD], request);
        else if (SYSTEM_REGISTER == TPIDR)
            facts->thread_pointer = m->cpu.x[RD];
        else if (SYSTEM_REGISTER == FPCR)
            rounding_set(&m->cpu, m->cpu.x[RD], false);
    }
    m->cpu.thread_pointer = facts->thread_pointer;
    m->cpu.vector_length = facts->vector_length;
}

const struct form system_forms[] = {
    FORM(0xfffff01f, 0xd503201f, hint),
    FORM(0xfffff0ff, 0xd503305f, clear_exclusive),
    FORM(0xfffff0df, 0xd503309f, barrier), // dsb, dmb
    FORM(0xfffff0ff, 0xd50330df, barrier), // isb
    FORM(0xffffffe0, 0xd50b7420, zero_block),
    FORM(MOVE_MASK, READ_BITS, read_system_register),
    FORM(MOVE_MASK, WRITE_BITS, write_system_register),
    FORM(0xffffc000, 0xdac10000, sign_or_authenticate),
    FORM(0xfffffbe0, 0xdac143e0, strip_signature),
    {0},
};
