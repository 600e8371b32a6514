// Each form beside the CPU, on seeded random encodings and operands. Half of the cases hide some
// inputs, and whatever the model still claims to know must be right. FDOTAP_CASES sets how many
// cases a form gets.
#include "collector/lookahead/interpreter/aarch64/models.h"
#include "tests/support/aarch64/native.h"
#include "tests/support/test.h"

#include <signal.h>
#include <unistd.h>

enum { DATA_BYTES = 2 * PAGE_BYTES };

static _Alignas(PAGE_BYTES) uint8_t data[DATA_BYTES];
static uint8_t initial_data[DATA_BYTES];
static machine *m;
static GRand *draws;

static uint64_t any_bits(void) {
    return (uint64_t)g_rand_int(draws) << 32 | g_rand_int(draws);
}

static unsigned below(unsigned limit) {
    return g_rand_int(draws) % limit;
}

static uint64_t operand(void) {
    static const uint64_t edges[] = {0,
                                     UINT64_MAX,
                                     0x8000000000000000,
                                     0x80000000,
                                     0x7fffffffffffffff,
                                     0x8080808080808080,
                                     0x7ff0000000000000,
                                     0x7f8000007fc00001,
                                     0x7ff4000000000001,
                                     0x4004000000000000};
    union {
        double one;
        float two[2];
        uint64_t bits;
    } number;
    switch (below(7)) {
    case 0:
        return edges[below(G_N_ELEMENTS(edges))];
    case 1:
        return below(70);
    case 2:
        number.one = g_rand_double_range(draws, -1000, 1000);
        return number.bits;
    case 3:
        number.two[0] = (float)below(40) / 4 - 5;
        number.two[1] = (float)g_rand_double_range(draws, -5e9, 5e9);
        return number.bits;
    case 4:
        return any_bits() & 0x0301820300810203;
    default:
        return any_bits();
    }
}

static bool is_named(const struct form *form, const char *name) {
    return strcmp(form->name, name) == 0;
}

static uint32_t encoding(const struct form *form) {
    uint32_t unset = g_rand_int(draws);
    if (below(2)) // Many encodings need zeros in a field, and large offsets leave the data.
        unset &= ~(uint32_t)(below(2) ? 0x001f0000 : 0x003f8000);
    if (is_named(form, "sign_or_authenticate") && bit(unset, 13))
        unset |= 31 << 5;
    if (is_named(form, "hint"))
        unset &= ~(1U << 11);
    if (is_named(form, "jump") || is_named(form, "call_directly"))
        unset = sign_extend(unset, 18);
    if (g_str_has_suffix(form->name, "_system_register"))
        unset = (below(2) ? 0xda10 : bit(form->bits, 21) ? 0xda20 : 0xda21) << 5 | below(32);
    return form->bits | (unset & ~form->mask);
}

static struct native_state random_state(const struct form *form, uint32_t word) {
    struct native_state state = {
        .general = {.pc = (uintptr_t)native_code(), .pstate = (uint64_t)below(16) << 28},
        .vectors.fpcr = below(2) ? below(16) << 22 : 0};
    uint64_t x[REGISTER_COUNT];
    for (size_t i = 0; i < REGISTER_COUNT; i++) {
        x[i] = operand();
        state.vectors.vregs[i] = (unsigned __int128)operand() << 64 | operand();
    }
    uint64_t place = (uintptr_t)data + PAGE_BYTES - 64 + below(128), tag = (uint64_t)below(3) << 56;
    if ((word & 0x0a000000) == 0x08000000) {
        x[RM] = below(4) ? (uint64_t)below(64) - 32 : x[RM];
        x[RN] = below(2) ? (place & ~UINT64_C(15)) | tag : place;
        if (g_str_has_prefix(form->name, "compare_and_swap") && RM != RN && below(2)) {
            x[RM] = (uint64_t)-1;
            memset(initial_data + (place & ~UINT64_C(15)) - (uintptr_t)data, 0xff, 32);
            x[RM | 1] = (RM | 1) == RN ? x[RN] : x[RM];
        }
    } else if (is_named(form, "zero_block")) {
        x[RD] = place;
    } else if (passes_control(word) && (word & 0xfe000000) == 0xd6000000) {
        x[RN] = x[LINK_REGISTER] = (uintptr_t)(native_code() + 1 + below(100));
    } else if (is_named(form, "hint") || strstr(form->name, "sign")) {
        x[RD] = x[17] = x[LINK_REGISTER] = place;
    }
    memcpy(state.general.regs, x, sizeof state.general.regs);
    state.general.sp = (word & 0x0a000000) == 0x08000000 ? x[SP] & ~UINT64_C(15) : x[SP];
    return state;
}

// The model authenticates only what the CPU has signed, so sign it with the same key and modifier.
static void sign_operand(const struct form *form, uint32_t word, struct native_state *state) {
    uint32_t signer = 0, number = field(word, 5, 7);
    if (is_named(form, "sign_or_authenticate") && bit(word, 12) && RD != RN)
        signer = word & ~(1U << 12);
    else if (is_named(form, "hint") && (number == 12 || number == 14 || number / 4 == 7))
        signer = word & ~(4U << 5);
    else if ((word & 0xfffffbff) == 0xd65f0bff)
        signer = bit(word, 10) ? 0xd503237f : 0xd503233f;
    else if ((word & 0xfe000800) == 0xd6000800)
        signer = 0xdac10000 | (word & 0x400) | RD << 5 | RN | !bit(word, 24) << 13;
    if (!signer)
        return;
    *native_code() = signer;
    __builtin___clear_cache((char *)native_code(), (char *)(native_code() + 1));
    native_run(state);
    state->general.pc = (uintptr_t)native_code();
}

static void hide_inputs(struct cpu *cpu) {
    for (size_t i = 0; i < REGISTER_COUNT; i++) {
        // NOLINTNEXTLINE(misc-redundant-expression): each call draws anew.
        uint8_t hidden = i != SP && !below(4) ? g_rand_int(draws) & g_rand_int(draws) : 0;
        cpu->unknown[i] = hidden;
        // NOLINTNEXTLINE(misc-redundant-expression)
        cpu->vectors[i].unknown = below(3) ? 0 : 1U << below(16) | 1U << below(16);
        for (unsigned byte = 0; byte < 16; byte++) {
            if (byte < 8 && bit(hidden, byte))
                cpu->x[i] ^= (any_bits() & 0xff) << 8 * byte;
            if (bit(cpu->vectors[i].unknown, byte))
                cpu->vectors[i].bytes[byte] = g_rand_int(draws);
        }
    }
    if ((cpu->flags_are_unknown = below(2)))
        cpu->nzcv = below(16);
}

// False if the model stops the link.
static bool run_model(const struct form *form, uint32_t word) {

    // qemu-user lacks the call that reads memory by an old list of mappings.
    for (size_t i = 0; i < G_N_ELEMENTS(m->run.pages.remote.listings); i++)
        m->run.pages.remote.listings[i].expiry = 0;
    assert_true(run_begin(
        &m->run, &(struct link_request){.pid = getpid(), .max_branches = 2, .mappings_key = 1},
        getpid(), 0, false));
    m->next_pc = m->cpu.pc + INSTRUCTION_BYTES;
    m->is_tainted = false;
    m->suspect = NULL;
    uint64_t host_fpcr = rounding_enter(m);
    volatile bool has_run = false;
    if (!_setjmp(m->run.exit)) {
        form->run(m, word);
        has_run = true;
    }
    rounding_leave(m, host_fpcr);
    return has_run;
}

// Adds the bytes that are unknown to `*unknown_count`.
static bool agree(const void *model, const void *real, size_t size, uint64_t unknown,
                  size_t *unknown_count) {
    *unknown_count += __builtin_popcountll(unknown);
    if (!unknown)
        return memcmp(model, real, size) == 0;
    for (size_t i = 0; i < size; i++)
        if (!(unknown >> i & 1) && ((const uint8_t *)model)[i] != ((const uint8_t *)real)[i])
            return false;
    return true;
}

struct memory {
    uint8_t bytes[DATA_BYTES];
    uint64_t unknown[DATA_BYTES / 64];
};

// Returns whether the model knew every result.
static bool assert_alike(uint32_t word, const struct native_state *real,
                         const struct memory *memory) {
    const struct cpu *cpu = &m->cpu;
    size_t unknown = cpu->flags_are_unknown;
    if (m->next_pc != real->general.pc)
        fail_msg("%08x goes to %llx, not %lx", word, real->general.pc, m->next_pc);
    if (!cpu->flags_are_unknown && cpu->nzcv != field(real->general.pstate, 28, 4))
        fail_msg("%08x sets the flags %llx, not %x", word, real->general.pstate, cpu->nzcv);
    for (size_t i = 0; i < REGISTER_COUNT; i++) {
        uint64_t value = i == SP ? real->general.sp : real->general.regs[i];
        if (!agree(&cpu->x[i], &value, sizeof value, cpu->unknown[i], &unknown))
            fail_msg("%08x sets x%zu to %lx, not %lx", word, i, value, cpu->x[i]);
        const struct vector *vector = &cpu->vectors[i];
        if (!agree(vector->bytes, &real->vectors.vregs[i], 16, vector->unknown, &unknown))
            fail_msg("%08x sets v%zu otherwise", word, i);
    }
    for (size_t i = 0; memory && i < DATA_BYTES; i += 64)
        if (!agree(memory->bytes + i, data + i, 64, memory->unknown[i / 64], &unknown))
            fail_msg("%08x stores otherwise near byte %zu", word, i);
    return !unknown;
}

// Returns whether the model computed the whole instruction.
static bool try_case(const struct form *form, uint32_t word, bool hides) {
    static struct memory memory;
    bool uses_memory = (word & 0x0a000000) == 0x08000000 || is_named(form, "zero_block");
    struct native_state state = random_state(form, word);
    sign_operand(form, word, &state);
    if (uses_memory)
        memcpy(data, initial_data, sizeof data);
    *native_code() = word;
    __builtin___clear_cache((char *)native_code(), (char *)(native_code() + 1));
    machine_set_registers(m, getpid(), &state.general, &state.vectors, 0);
    if (hides)
        hide_inputs(&m->cpu);
    bool stays_in_data = !uses_memory || is_named(form, "load_literal") ||
                         !(is_named(form, "transfer_scaled") && field(word, 18, 4));
    if (!stays_in_data || !run_model(form, word) || m->next_pc == m->cpu.pc)
        return false;
    for (size_t i = 0; uses_memory && i < DATA_BYTES; i += 64)
        assert_int_equal(pages_load(&m->run.pages, (uintptr_t)data + i, 64, memory.bytes + i,
                                    &memory.unknown[i / 64]),
                         STOP_NONE);
    int signal = native_run(&state);
    if (state.general.pc != m->cpu.pc)
        return assert_alike(word, &state, uses_memory ? &memory : NULL);
    // A model need not foresee a fault, but must not make up a result for a reserved encoding.
    if (signal == SIGILL && !m->suspect)
        fail_msg("%08x is undefined", word);
    return false;
}

// Those whose result the CPU cannot confirm, and those that authenticate what was not signed.
static bool is_comparable(const struct form *form, uint32_t word) {
    bool signs_modifier = is_named(form, "sign_or_authenticate") && RD == RN;
    bool branches_to_modifier = (word & 0xff000800) == 0xd7000800 && RD == RN;
    bool branches_to_zero = (word & 0xfe400800) == 0xd6000800 && RN == 31;
    return &forms_all(&(size_t){0})[form_index(word)] == form && !signs_modifier &&
           !branches_to_modifier && !branches_to_zero;
}

static void test_form(void **state) {
    const struct form *form = *state;
    unsigned cases = g_ascii_strtoull(g_getenv("FDOTAP_CASES") ?: "300", NULL, 10), whole = 0;
    g_rand_set_seed(draws, form->bits);
    for (size_t i = 0; i < sizeof initial_data; i += 8)
        memcpy(initial_data + i, &(uint64_t){operand()}, 8);
    for (unsigned i = 0; i < cases; i++) {
        uint32_t word = encoding(form);
        if (is_comparable(form, word))
            whole += try_case(form, word, i % 2);
    }
    if (form->run != forget_vector)
        assert_in_range(whole, cases / 100 + 1, cases);
}

// The guest's checks compare these with single-stepping.
static bool is_sve(const struct form *form) {
    return (form->bits & 0x1e000000) == 0x04000000;
}

int main(void) {
    m = interpreter_new();
    draws = g_rand_new();
    native_code();
    size_t count, chosen = 0;
    const struct form *forms = forms_all(&count);
    g_autofree struct CMUnitTest *tests = g_new0(struct CMUnitTest, count);
    for (const struct form *form = forms; form < forms + count; form++)
        if (form->run != refuse && !is_sve(form) && !is_named(form, "system_call") &&
            !is_named(form, "undefined"))
            tests[chosen++] =
                (struct CMUnitTest){form->name, test_form, .initial_state = (void *)form};
    int failures = _cmocka_run_group_tests("forms", tests, chosen, NULL, NULL);
    g_rand_free(draws);
    interpreter_free(m);
    return failures;
}
