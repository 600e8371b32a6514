// The pseudo probes of a binary from `clang -fpseudo-probe-for-profiling`. Clang numbers the blocks
// and calls of each function before it optimizes, and notes where every copy of them ends up.
#pragma once

#include "core/array.h"
#include "core/elf_file.h"

#define PROBE_MAX_DEPTH 1000   // Of inlined calls.
#define PROBE_MAX_INDEX 0xffff // A profile cannot hold more, so higher probes are left out.
#define PROBE_ENTRY_INDEX 1    // Of a function's first block.
#define PROBE_NO_BODY UINT32_MAX

struct probe_function {
    uint64_t guid;     // The hash of its name.
    uint64_t checksum; // Of its control-flow graph.
    const char *name;
};
DEFINE_ARRAY(probe_function_array, struct probe_function);

// A function out of line, or one inlined instance.
struct probe_body {
    const struct probe_function *function;
    uint32_t caller;     // The body that it is inlined into, which comes earlier, or PROBE_NO_BODY.
    uint32_t call_index; // Of that call's probe, or 0 if it has none.
    uint32_t first_probe, probe_count;
};
DEFINE_ARRAY(probe_body_array, struct probe_body);

// Calls that were merged before they were inlined have no probe, so no profile can name them.
static inline bool probe_body_has_call(const struct probe_body *body) {
    return body->caller != PROBE_NO_BODY && body->call_index;
}

struct pseudo_probe {
    uint64_t address;
    uint32_t index, discriminator;
    uint32_t body;
    bool is_call; // Or else it marks a block.
};
DEFINE_ARRAY(pseudo_probe_array, struct pseudo_probe);

typedef struct pseudo_probes {
    probe_function_array *functions; // By GUID. All of the binary's, inlined ones too.
    probe_body_array *bodies;
    pseudo_probe_array *probes; // By body, index and discriminator.
    GStringChunk *names;
} pseudo_probes;

void pseudo_probes_free(pseudo_probes *probes);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(pseudo_probes, pseudo_probes_free)

bool pseudo_probes_are_in(const elf_file *file);

typedef bool address_filter(uint64_t address, const void *context);

// Reads all functions, and the bodies of those whose symbols `is_wanted` picks. With a NULL filter
// it reads no bodies. `symbol_file` may be the binary, and either of the two may hold the probes.
fdotap_error *pseudo_probes_load(const elf_file *binary, const elf_file *symbol_file,
                                 address_filter *is_wanted, const void *context,
                                 pseudo_probes **ret);

// Probes are placed relative to a symbol, which they name by its GUID.
struct probe_symbol {
    uint64_t guid, address;
};
DEFINE_ARRAY(probe_symbol_array, struct probe_symbol);

// The same from the bytes of .pseudo_probe_desc and .pseudo_probe. Sorts `symbols`.
fdotap_error *pseudo_probes_parse(struct cursor descriptors, struct cursor bodies,
                                  probe_symbol_array *symbols, pseudo_probes **ret);

// NULL if there is none.
const struct probe_function *pseudo_probes_function(const pseudo_probes *probes, uint64_t guid);

// The index of the call probe in the DWARF discriminator of a call.
static inline uint32_t probe_index_in_discriminator(uint32_t discriminator) {
    bool shares_bits = discriminator & 1U << 28;
    return discriminator >> 3 & (shares_bits ? 0x1fff : 0xffff);
}
