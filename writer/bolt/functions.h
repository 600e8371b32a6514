// A binary's functions as llvm-bolt divides them, which a profile has to match. Unlike in the
// symbol index, any symbol in code may start one, a symbol inside another function is only an entry
// of it, an FDE without a symbol counts too, and padding belongs to the function before it.
#pragma once

#include "symbolizer/symbol_table.h"

enum function_kind {
    FUNCTION_SYMBOL,
    FUNCTION_FRAME,      // Known only by its FDE.
    FUNCTION_STUB,       // In the PLT.
    FUNCTION_PLT_HEADER, // The start of a PLT section, and stubs that have no relocation.
};

struct bolt_function {
    uint64_t address, size;
    uint64_t end; // With the padding.
    uint64_t lsda;
    union {
        struct {
            uint32_t symbol;      // The alias that names it, as an index into the table.
            uint32_t file_symbol; // The first local alias with a known source file, or 0.
        };
        const char *name; // Of a stub's target, or of a header's section.
    };
    uint64_t resolver; // For a stub whose target has no name.
    // A ring through a function and its .cold parts. Others of the same name may be in it too.
    uint32_t next_relative;
    uint8_t kind; // enum function_kind.
};

typedef struct bolt_functions {
    const elf_file *binary;
    symbol_table table;
    struct bolt_function *all; // By address.
    size_t count;
    // The addresses from the first function on are cut into about `count` equal slices. For each,
    // and for one more, this has how many functions start before it.
    uint32_t *before_slice;
    size_t slice_count;
    unsigned slice_bits;
    GArray *inner_symbols; // Addresses (uint64_t) inside functions that have a symbol, sorted.
} bolt_functions;

// Refuses a stripped binary and a debug file, as llvm-bolt does.
fdotap_error *bolt_functions_load(const elf_file *binary, bolt_functions **ret);
void bolt_functions_free(bolt_functions *functions);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(bolt_functions, bolt_functions_free)

// The function that owns the address, or NULL. `guess`, which may be NULL, is tried first.
const struct bolt_function *bolt_function_at(const bolt_functions *functions, uint64_t address,
                                             const struct bolt_function *guess);

// Whether the address is in the function's code, without the padding.
static inline bool bolt_function_holds(const struct bolt_function *function, uint64_t address) {
    return address - function->address < function->size;
}
