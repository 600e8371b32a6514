// Operands of vector instructions, for their models. Reading and writing hide what SSE, AVX and
// AVX-512 do differently: broadcasts, write masks, and the fate of a register's upper bytes.
//
// With the write mask left out, the sources of an instruction are its last operands in every
// encoding, so one model serves `paddb a, b` and `vpaddb d {k}, a, b`.
#pragma once

#include "collector/lookahead/interpreter/x86_64/models.h"

#include <string.h>

// Any operand but an immediate: a register in place, anything else zero-extended in `storage`.
const struct vector *read_vector(machine *m, const struct instruction *in, unsigned index,
                                 struct vector *storage);

// A copy that the caller may change.
struct vector copy_vector(machine *m, const struct instruction *in, unsigned index);

// To the first operand, whose elements have `element` bytes. A mask register takes the top bit of
// each element of the whole vector.
void write_vector(machine *m, const struct instruction *in, const struct vector *value,
                  unsigned element);

// Like write_vector, for instructions whose write mask governs only the first element.
void write_scalar(machine *m, const struct instruction *in, const struct vector *value,
                  unsigned element);

// Like write_vector, for a result that fills only `size` bytes. The rest of it is zero.
void write_narrowed(machine *m, const struct instruction *in, const struct vector *value,
                    unsigned element, unsigned size);

// The write mask, or all ones without one. Stops the link if it is unknown.
uint64_t write_mask(machine *m, const struct instruction *in);

// Of the first `size` bytes.
uint64_t top_bits(const struct vector *vector, unsigned size, unsigned element);

static inline void copy_bytes(struct vector *to, unsigned to_offset, const struct vector *from,
                              unsigned from_offset, unsigned size) {
    memmove(to->bytes + to_offset, from->bytes + from_offset, size);
    uint64_t unknown = from->unknown >> from_offset & low_bits(size);
    to->unknown = (to->unknown & ~(low_bits(size) << to_offset)) | unknown << to_offset;
}

static inline struct value get_element(const struct vector *vector, unsigned index, unsigned size) {
    struct value value = {.unknown = vector->unknown >> index * size & low_bits(size)};
    memcpy(&value.bits, vector->bytes + index * size, size);
    return value;
}

static inline struct vector vector_of(struct value value) {
    return (struct vector){.quads = {value.bits}, .unknown = value.unknown};
}

static inline const struct operand *last_operand(const struct instruction *in) {
    return &in->operands[in->count - 1];
}
