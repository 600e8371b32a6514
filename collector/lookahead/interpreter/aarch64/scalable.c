// Models of the few SVE instructions with which glibc copies short blocks.
//
// A predicate is known only as a count of leading bytes. Other models know only the low 16 bytes of
// a register, so the rest stays known only through an unbroken series of these loads and stores.
#include "collector/lookahead/interpreter/aarch64/models.h"

enum { PIECE = 16 };

MODEL(count_vector_bytes) {
    if (!m->cpu.vector_length)
        system_await(m, word, "vector length");
    set(m, RD, 64, m->cpu.vector_length);
}

MODEL(while_lower) {
    uint64_t first = get(m, RN, 64), end = get(m, RM, 64);
    m->cpu.predicates[field(word, 0, 4)] = (struct predicate){
        .is_known = !m->is_tainted,
        .active = first < end ? MIN(end - first, LONGEST_VECTOR) : 0,
    };
    m->is_tainted = true;
    set_flags(m, 0);
}

MODEL(transfer_active_bytes) {
    struct predicate predicate = m->cpu.predicates[field(word, 10, 3)];
    size_t length = m->cpu.vector_length, active = MIN(predicate.active, length);
    if (!predicate.is_known || !length)
        refuse(m, word);
    if (m->series_end != m->run.instructions)
        m->whole_vectors = 0;
    bool loads = !bit(word, 30), is_whole = bit(m->whole_vectors, RD);
    uint64_t address = get_or_sp(m, RN, 64) + signed_field(word, 16, 4) * length;
    for (size_t done = 0; done < length; done += PIECE) {
        struct vector *piece = done ? &m->upper_parts[RD][done / PIECE] : &m->cpu.vectors[RD];
        size_t size = MIN(PIECE, active - MIN(active, done));
        uint64_t unknown = done && !is_whole ? UINT16_MAX : piece->unknown;
        if (loads)
            *piece = (struct vector){0};
        if (size && loads)
            piece->unknown = load(m, address + done, size, piece->bytes);
        else if (size)
            store(m, address + done, size, piece->bytes, unknown & low_bits(size));
    }
    m->whole_vectors |= (uint32_t)loads << RD;
    m->series_end = m->run.instructions + 1;
}

const struct form scalable_forms[] = {
    FORM(COUNT_BYTES_MASK, COUNT_BYTES_BITS, count_vector_bytes),
    FORM(0xffe0fc10, 0x25201c00, while_lower),
    FORM(0xfff0e000, 0xa400a000, transfer_active_bytes), // ld1b
    FORM(0xfff0e000, 0xe400e000, transfer_active_bytes), // st1b
    {0},
};
