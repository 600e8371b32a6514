// BOLT address translation: the note that `llvm-bolt --enable-bat` leaves in its output, which maps
// each block and branch back to its offset in the original function.
//
// After the note's header come a table of hot functions and a table of their cold parts. U and S
// are unsigned and signed LEB128. One running address takes every address delta.
//
//   table     U functions
//   function  U address delta
//             hot:  8-byte hash, U blocks, U secondary entries
//             cold: U delta of the parent's index in the hot table, U skew
//             U entries, U Q, a mask of Q bits; the entries; a U for each secondary entry
//   entry     U address delta
//             from index Q on: S delta of (input offset * 2 + is branch). Before it, the input
//             offset is the output offset plus the skew, and the mask tells the branches.
//             if it is a block: 8-byte hash, U delta of its index
#pragma once

#include "core/error.h"

#define BAT_SECTION ".note.bolt_bat"

struct bat_entry {
    uint32_t output;
    uint32_t input : 31, is_branch : 1; // Else it starts a block.
};

struct bat_function {
    uint64_t address;
    uint64_t parent; // The address of the hot part, which is its own unless it is cold.
    const struct bat_entry *entries; // By output offset. Deleted blocks repeat an offset.
    size_t entry_count;
};

typedef struct bat bat;

fdotap_error *bat_parse(const void *note, size_t size, bat **ret);
void bat_free(bat *tables);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(bat, bat_free)

// NULL if BOLT left the function at this address as it was.
const struct bat_function *bat_function_at(const bat *tables, uint64_t address);

// How many entries are at or below an output offset.
size_t bat_entries_up_to(const struct bat_function *function, uint64_t offset);

// The offset in the original function. BOLT may have changed a block's instructions, so a branch's
// source becomes the start of its entry.
uint64_t bat_translate(const struct bat_function *function, uint64_t offset, bool is_source);
