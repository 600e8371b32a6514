// Saving and restoring the extended state, which takes more than one instruction to judge.
#include "tests/support/test.h"
#include "tests/support/x86_64/native.h"

#include <string.h>

// Each acts on (%rbx), and the x87 and vector instructions between them spoil the registers.
#define FXSAVE "\x48\x0f\xae\x03"
#define FXRSTOR "\x48\x0f\xae\x0b"
#define XSAVE "\x0f\xae\x23"
#define XSAVEC "\x0f\xc7\x23"
#define XRSTOR "\x0f\xae\x2b"
#define SPOIL "\xd9\xe8\x0f\x5e\xc1\xc5\xfc\x77" // fld1; divps %xmm1, %xmm0; vzeroall

static const struct sequence {
    const char *name, *code;
    uint32_t components;
} sequences[] = {
    {"fxsave", FXSAVE SPOIL FXRSTOR},
    {"xsave", XSAVE SPOIL XRSTOR, 0xe7},
    {"xsave of some", XSAVE SPOIL XRSTOR, 0x44},
    {"xsavec as in the lazy resolver", XSAVEC SPOIL XRSTOR, 0xe6},
    {"xsavec with gaps", XSAVEC SPOIL XRSTOR, 0xa3},
    {"xrstor of the initial state", XRSTOR, 0xe7},
};

static void test_sequence(void **state) {
    const struct sequence *row = *state;
    if (!bench_open())
        skip();
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GString) difference = g_string_new(NULL);
    static struct bench_case test;
    test.code_size = strlen(row->code);
    memcpy(test.code, row->code, test.code_size);
    enum verdict verdict = VERDICT_SAME;
    for (unsigned i = 0; i < 20 && verdict == VERDICT_SAME; i++) {
        random_state(random, &test.state);
        test.state.registers[RAX] = row->components;
        test.state.registers[RDX] = 0;
        test.state.registers[RBX] = BENCH_DATA + PAGE_BYTES - 64 * i;
        test.secrets =
            (struct secrets){.vectors = i % 2 ? 0x10104 : 0, .vector_bytes = 0x100010001};
        memset((void *)BENCH_DATA, 0, BENCH_DATA_BYTES);
        verdict = bench_compare(&test, difference);
    }
    uint64_t unknown = bench_machine()->vectors[3].unknown;
    bench_close();
    if (verdict == VERDICT_NOT_ON_THIS_CPU)
        skip();
    assert_string_equal(difference->str, "");
    assert_int_equal(verdict, VERDICT_SAME);
    assert_int_equal(unknown, 0);
}

int main(void) {
    return RUN_ROWS(test_sequence, sequences);
}
