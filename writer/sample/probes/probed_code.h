// The pseudo probes of the code that ran, by instruction.
//
// With -gline-tables-only, DWARF has no mangled names, and leaves out the functions into which
// nothing was inlined. So functions are found by their symbols here.
#pragma once

#include "symbolizer/pseudo_probes.h"
#include "writer/sample/executed_code.h"
#include "writer/sample/profile.h"

typedef struct probed_code {
    const executed_code *code;
    pseudo_probes *table;
    // The probes of instruction i are those of `placed` from first_at[i] up to first_at[i + 1].
    const struct pseudo_probe **placed;
    uint32_t *first_at;
    uint32_t *entries; // For each instruction: the first of its function, or NO_INSTRUCTION.
} probed_code;

// Fails if none of the code that ran has probes.
fdotap_error *probed_code_new(const executed_code *code, probed_code **ret);
void probed_code_free(probed_code *probed);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(probed_code, probed_code_free)

// The call probe of an instruction, which may be NO_INSTRUCTION, or NULL.
const struct pseudo_probe *probed_code_call_at(const probed_code *probed, uint32_t instruction);

// The function with probes that starts at the instruction, or NULL.
const struct probe_function *probed_code_function(const probed_code *probed, uint32_t entry);

// The name of the function that starts at the instruction, or NULL. It lives as long as `profile`.
const char *probed_code_callee(const probed_code *probed, uint32_t instruction,
                               sample_profile *profile);

static inline uint64_t probe_place(const struct pseudo_probe *probe) {
    return sample_place(probe->index, probe->discriminator);
}

// Adds a node whose name lives as long as `profile`.
struct sample_node *probe_node_add(sample_profile *profile, struct sample_node *parent,
                                   uint32_t call_index, const struct probe_function *function);
