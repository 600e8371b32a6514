// What a binary's file says about its frames and branches. Nothing is read until it is asked for.
// The file is read and not mapped, because a running program's files may be cut short at any time.
#pragma once

#include "collector/events.h"

#include <elfutils/libdw.h>

typedef struct code_file code_file;

// `fd` is borrowed, and must stay open.
code_file *code_file_new(int fd);
void code_file_free(code_file *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(code_file, code_file_free)

// Whether Clang built it with pseudo probes, and so can use calling contexts.
bool code_file_has_probes(code_file *file);

// How to find the caller's registers at one instruction. Each step is a DWARF expression. The first
// gives the canonical frame address (CFA), and each other one says where a register was saved.
struct frame_rule {
    bool is_outermost;
    bool is_signal_frame;   // The caller was interrupted, so its address is no return address.
    bool has_frame_pointer; // That register points to the caller's, and then the return address.
    size_t step_count;
    struct frame_step {
        unsigned number; // Of the register.
        size_t length;
        const Dwarf_Op *operations;
    } *steps;
};

// From .eh_frame or Go's tables. NULL if they do not cover the offset. Valid until the next call.
const struct frame_rule *code_file_rule(code_file *file, uint64_t offset);

// What the branch at an offset is: BRANCH_CALL with its length, BRANCH_RETURN or BRANCH_JUMP.
struct branch_instruction {
    enum branch_kind kind;
    unsigned length;
};
struct branch_instruction code_file_branch(code_file *file, uint64_t offset);

// Addresses `start` to `start + size` of a process are code.
struct code_span {
    uint64_t start, size, offset;
    struct recorded_binary *binary; // NULL for generated code, and for code that is left out.
    code_file *file;                // NULL if it cannot be read.
};

// The code of one process. Embed it as the first member.
struct code_map {
    bool (*find)(struct code_map *map, uint64_t address, struct code_span *ret);
    struct code_span last;
};

// NULL if there is no code at the address. Valid until the next call.
static inline const struct code_span *code_map_find(struct code_map *map, uint64_t address) {
    if (address - map->last.start < map->last.size || map->find(map, address, &map->last))
        return &map->last;
    return NULL;
}

static inline uint64_t code_span_offset(const struct code_span *span, uint64_t address) {
    return address - span->start + span->offset;
}
