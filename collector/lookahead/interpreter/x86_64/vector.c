#include "collector/lookahead/interpreter/x86_64/vector.h"

uint64_t write_mask(machine *m, const struct instruction *in) {
    if (in->mask && m->unknown_masks >> in->mask & 1)
        machine_stop(m, STOP_UNKNOWN_ADDRESS, m->suspect);
    return in->mask ? m->masks[in->mask] : UINT64_MAX;
}

static struct value aligned_address(machine *m, const struct instruction *in, unsigned size) {
    struct value address = operand_address(m, in);
    if (in->needs_alignment && size >= 16 && !address.unknown && address.bits % size &&
        write_mask(m, in) & low_bits(size / (in->operands[0].element ?: 1)))
        machine_stop(m, STOP_FAULT, NULL);
    return address;
}

// Elements that the mask leaves out cannot fault, so string functions use it at the ends of
// buffers.
static bool load_only_selected(machine *m, const struct instruction *in, struct value address,
                               struct operand operand, struct vector *ret) {
    if (address.unknown || !operand.element ||
        (pages_prepare(&m->run.pages, address.bits, false) != STOP_FAULT &&
         pages_prepare(&m->run.pages, address.bits + operand.size - 1, false) != STOP_FAULT))
        return false;
    if (operand.size != in->vector_size) // Its elements and the mask's may not pair up.
        stop_unsupported(m, in);
    uint64_t mask = write_mask(m, in);
    for (unsigned offset = 0; offset < operand.size; offset += operand.element, mask >>= 1)
        if (mask & 1)
            ret->unknown |=
                load_bytes(m, known(address.bits + offset), operand.element, ret->bytes + offset)
                << offset;
    return true;
}

const struct vector *read_vector(machine *m, const struct instruction *in, unsigned index,
                                 struct vector *storage) {
    struct operand operand = in->operands[index];
    if (operand.kind == OPERAND_VECTOR)
        return &m->vectors[operand.number];
    if (operand.kind != OPERAND_MEMORY) {
        *storage = vector_of(read_operand(m, in, index));
        return storage;
    }
    *storage = (struct vector){0};
    struct value address = aligned_address(m, in, operand.size);
    if (!in->spares_masked_memory || !load_only_selected(m, in, address, operand, storage))
        storage->unknown = load_bytes(m, address, operand.size, storage->bytes);
    for (unsigned size = operand.size; in->broadcasts && size < sizeof storage->bytes; size *= 2)
        copy_bytes(storage, size, storage, 0, size);
    return storage;
}

struct vector copy_vector(machine *m, const struct instruction *in, unsigned index) {
    struct vector storage;
    return *read_vector(m, in, index, &storage);
}

uint64_t top_bits(const struct vector *vector, unsigned size, unsigned element) {
    uint64_t bits = 0;
    if (element == 1) {
        typedef char bytes __attribute__((vector_size(16)));
        for (unsigned i = 0; i < size / 16; i++)
            bits |= (uint64_t)__builtin_ia32_pmovmskb128((bytes)vector->lanes[i]) << 16 * i;
        return bits;
    }
    for (unsigned i = 0; i < size / element; i++)
        bits |= (uint64_t)(vector->bytes[(i + 1) * element - 1] >> 7) << i;
    return bits;
}

static void store_vector(machine *m, const struct instruction *in, const struct vector *value,
                         unsigned element, uint64_t mask) {
    unsigned size = in->operands[0].size;
    struct value address = aligned_address(m, in, size);
    if (!in->mask) {
        store_bytes(m, address, size, value->bytes, value->unknown);
        return;
    }
    if (!in->spares_masked_memory && !address.unknown) {
        machine_check(m, pages_prepare(&m->run.pages, address.bits, true));
        machine_check(m, pages_prepare(&m->run.pages, address.bits + size - 1, true));
    }
    for (mask &= low_bits(size / element); mask;) { // A run of elements at a time.
        unsigned first = __builtin_ctzll(mask), offset = first * element;
        unsigned count = ~(mask >> first) ? __builtin_ctzll(~(mask >> first)) : 64;
        store_bytes(m, (struct value){address.bits + offset, address.unknown}, count * element,
                    value->bytes + offset, value->unknown >> offset);
        mask &= ~low_bits(first + count);
    }
}

static void set_vector(machine *m, const struct instruction *in, const struct vector *value) {
    struct vector *target = &m->vectors[in->operands[0].number];
    unsigned size = in->operands[0].size;
    uint64_t kept = in->is_legacy ? target->unknown & ~low_bits(16) : 0;
    target->unknown = kept | (value->unknown & low_bits(size));
    target->lanes[0] = value->lanes[0];
    for (unsigned i = 1; i < 4 && !in->is_legacy; i++)
        target->lanes[i] = i < size / 16 ? value->lanes[i] : (lane){0};
}

// Whether any of the elements that the mask selects, of the first `size` bytes, is unknown.
static bool selects_unknown(const struct vector *value, unsigned size, unsigned element,
                            uint64_t mask) {
    for (uint64_t unknown = value->unknown & low_bits(size); unknown; unknown &= unknown - 1)
        if (mask >> __builtin_ctzll(unknown) / element & 1)
            return true;
    return false;
}

static void write_masked(machine *m, const struct instruction *in, const struct vector *value,
                         unsigned element, uint64_t mask) {
    struct operand operand = in->operands[0];
    if (operand.kind == OPERAND_MEMORY) {
        store_vector(m, in, value, element, mask);
    } else if (operand.kind == OPERAND_MASK) {
        bool is_unknown = selects_unknown(value, in->vector_size, element, mask);
        write_operand(m, in, 0,
                      derived(top_bits(value, in->vector_size, element) & mask, is_unknown));
    } else if (operand.kind != OPERAND_VECTOR) {
        write_operand(m, in, 0, get_element(value, 0, 8));
    } else if (!in->mask) {
        set_vector(m, in, value);
    } else {
        struct vector merged = in->zeroes ? (struct vector){0} : m->vectors[operand.number];
        for (mask &= low_bits(operand.size / element); mask; mask &= mask - 1) {
            unsigned offset = __builtin_ctzll(mask) * element;
            copy_bytes(&merged, offset, value, offset, element);
        }
        set_vector(m, in, &merged);
    }
}

void write_vector(machine *m, const struct instruction *in, const struct vector *value,
                  unsigned element) {
    write_masked(m, in, value, element, write_mask(m, in));
}

void write_narrowed(machine *m, const struct instruction *in, const struct vector *value,
                    unsigned element, unsigned size) {
    write_masked(m, in, value, element, write_mask(m, in) | ~low_bits(size / element));
}

void write_scalar(machine *m, const struct instruction *in, const struct vector *value,
                  unsigned element) {
    uint64_t mask = write_mask(m, in);
    write_masked(m, in, value, element,
                 in->operands[0].kind == OPERAND_MASK ? mask & 1 : mask | ~UINT64_C(1));
}
