// Runs a few instructions on the CPU and in the interpreter, from one state, and compares. The code
// and its data lie at fixed low addresses of this process, which the interpreter reads like any
// other.
#pragma once

#include "collector/lookahead/interpreter/x86_64/models.h"

enum {
    BENCH_CODE = 0x30000000,
    BENCH_DATA = 0x30010000, // Two writable pages, a read-only one, and nothing after it.
    BENCH_DATA_BYTES = 2 * PAGE_BYTES,
    BENCH_BRANCH_DISTANCE = 16, // From the end of the code to the other place where it may end.
};

struct cpu_state {
    uint64_t registers[16];
    uint64_t rflags;
    _Alignas(64) struct legacy_state legacy; // With what follows, in the layout of xsave.
    uint64_t header[8];
    uint8_t extended[MAX_EXTENDED_STATE];
};

// What the interpreter is not told: it gets other values for these, marked as unknown.
struct secrets {
    uint8_t register_bytes[16];
    uint32_t flags, vectors, masks;
    uint64_t vector_bytes; // Of each of `vectors`.
    uint64_t address;      // Of 16 bytes of memory, or 0.
};

struct bench_case {
    struct cpu_state state;
    uint8_t code[64];
    size_t code_size;
    struct secrets secrets;
    uint32_t access_period;
};

enum verdict {
    VERDICT_SAME,
    VERDICT_DIFFERENT,
    VERDICT_MISSED_FAULT,
    VERDICT_BOTH_FAULT,
    VERDICT_NOT_FOLLOWED, // The interpreter gave up, so the CPU was not asked.
    VERDICT_NOT_ON_THIS_CPU,
};

// False if the CPU lacks xsave.
bool bench_open(void);
void bench_close(void);

// Where the code of a case starts.
uint64_t bench_code_address(void);
uint64_t bench_fs_base(void);

// Values that are often equal, small, at a boundary or otherwise special.
uint64_t random_integer(GRand *random);
void random_state(GRand *random, struct cpu_state *ret);
void randomize_data(GRand *random, uint64_t address, size_t size);

// Makes every element of a vector register a small number.
void make_indexes(struct cpu_state *state, unsigned number, unsigned element, GRand *random);

// `difference` gets a description of the first one.
enum verdict bench_compare(const struct bench_case *test, GString *difference);

// The interpreter and its link, as the last comparison left them.
const machine *bench_machine(void);
const struct link *bench_trace(void);
