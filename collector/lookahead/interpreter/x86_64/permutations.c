// Models that choose or reorder elements across a whole vector. The variant is an element's size.
#include "collector/lookahead/interpreter/x86_64/vector.h"

// Picks from the elements of `low` followed by those of `high`.
static void look_up(machine *m, const struct instruction *in, const struct vector *indexes,
                    const struct vector *low, const struct vector *high) {
    unsigned element = in->model->variant, count = in->vector_size / element;
    struct vector result = {0};
    for (unsigned i = 0; i < count; i++) {
        struct value index = get_element(indexes, i, element);
        copy_bytes(&result, i * element, index.bits & count ? high : low,
                   index.bits % count * element, element);
        if (index.unknown)
            result.unknown |= low_bits(element) << i * element;
    }
    write_vector(m, in, &result, element);
}

MODEL(permute) {
    struct vector table = copy_vector(m, in, in->count - 1), indexes = {0};
    if (in->count == 3)
        indexes = copy_vector(m, in, 1);
    for (unsigned i = 0; in->count == 2 && i < 8; i++) // The immediate serves each 32 bytes.
        indexes.quads[i] = (i & 4) | (in->immediate >> 2 * (i & 3) & 3);
    look_up(m, in, &indexes, &table, &table);
}

// vpermi2 overwrites its indexes.
MODEL(permute_two_over_indexes) {
    struct vector a = copy_vector(m, in, 0), b = copy_vector(m, in, 1), c = copy_vector(m, in, 2);
    look_up(m, in, &a, &b, &c);
}

// vpermt2 overwrites its first table.
MODEL(permute_two_over_table) {
    struct vector a = copy_vector(m, in, 0), b = copy_vector(m, in, 1), c = copy_vector(m, in, 2);
    look_up(m, in, &b, &a, &c);
}

// vperm2i128.
MODEL(choose_two_lanes) {
    struct vector sources[] = {copy_vector(m, in, 1), copy_vector(m, in, 2)}, result = {0};
    for (unsigned i = 0; i < 2; i++) {
        unsigned choice = in->immediate >> 4 * i;
        if (!(choice & 8))
            copy_bytes(&result, 16 * i, &sources[choice >> 1 & 1], 16 * (choice & 1), 16);
    }
    write_vector(m, in, &result, in->model->variant);
}

// vshufi32x4.
MODEL(shuffle_lanes) {
    struct vector sources[] = {copy_vector(m, in, 1), copy_vector(m, in, 2)}, result = {0};
    unsigned count = in->vector_size / 16, bits = count / 2;
    for (unsigned i = 0; i < count; i++)
        copy_bytes(&result, 16 * i, &sources[i >= count / 2],
                   16 * (in->immediate >> bits * i & (count - 1)), 16);
    write_vector(m, in, &result, in->model->variant);
}

MODEL(align) {
    struct vector high = copy_vector(m, in, 1), low = copy_vector(m, in, 2), result = {0};
    unsigned size = in->vector_size, shift = in->immediate * in->model->variant & (size - 1);
    copy_bytes(&result, 0, &low, shift, size - shift);
    if (shift)
        copy_bytes(&result, size - shift, &high, 0, shift);
    write_vector(m, in, &result, in->model->variant);
}

// For instructions that give their mask another meaning than a write mask's.
static struct instruction without_mask(const struct instruction *in) {
    struct instruction plain = *in;
    plain.mask = 0;
    plain.spares_masked_memory = false;
    return plain;
}

MODEL(blend_by_mask) {
    unsigned element = in->model->variant;
    struct vector result = in->zeroes ? (struct vector){0} : copy_vector(m, in, 1);
    struct vector chosen = copy_vector(m, in, 2);
    uint64_t mask = write_mask(m, in);
    for (unsigned offset = 0; offset < in->vector_size; offset += element, mask >>= 1)
        if (mask & 1)
            copy_bytes(&result, offset, &chosen, offset, element);
    struct instruction plain = without_mask(in);
    write_vector(m, &plain, &result, element);
}

static void pack_or_spread(machine *m, const struct instruction *in, bool packs) {
    unsigned element = in->model->variant;
    uint64_t mask = write_mask(m, in) & low_bits(in->vector_size / element);
    struct instruction plain = without_mask(in);
    for (unsigned i = 0; i < 2; i++) // Memory holds only the packed elements.
        if (plain.operands[i].kind == OPERAND_MEMORY)
            plain.operands[i].size = __builtin_popcountll(mask) * element;
    struct vector source = copy_vector(m, &plain, 1), result = {0};
    if (in->operands[0].kind == OPERAND_VECTOR && !in->zeroes)
        result = copy_vector(m, in, 0);
    for (unsigned packed = 0; mask; mask &= mask - 1, packed += element) {
        unsigned spread = __builtin_ctzll(mask) * element;
        copy_bytes(&result, packs ? packed : spread, &source, packs ? spread : packed, element);
    }
    if (plain.operands[0].size)
        write_vector(m, &plain, &result, element);
}

MODEL(compress) {
    pack_or_spread(m, in, true);
}

MODEL(expand) {
    pack_or_spread(m, in, false);
}

#define IN_ELEMENTS(integer, floating, model)                                                      \
    ROW(integer##B, model, 1), ROW(integer##W, model, 2), ROW(integer##D, model, 4),               \
        ROW(integer##Q, model, 8), ROW(floating##PS, model, 4), ROW(floating##PD, model, 8)

// clang-format off
const struct model permutation_models[] = {
    IN_ELEMENTS(VPERM, VPERM, permute),
    IN_ELEMENTS(VPERMI2, VPERMI2, permute_two_over_indexes),
    IN_ELEMENTS(VPERMT2, VPERMT2, permute_two_over_table),
    IN_ELEMENTS(VPBLENDM, VBLENDM, blend_by_mask),
    IN_ELEMENTS(VPCOMPRESS, VCOMPRESS, compress),
    IN_ELEMENTS(VPEXPAND, VEXPAND, expand),
    ROW(VPERM2I128, choose_two_lanes, 8), ROW(VPERM2F128, choose_two_lanes, 8),
    ROW(VSHUFI32X4, shuffle_lanes, 4), ROW(VSHUFF32X4, shuffle_lanes, 4),
    ROW(VSHUFI64X2, shuffle_lanes, 8), ROW(VSHUFF64X2, shuffle_lanes, 8),
    ROW(VALIGND, align, 4), ROW(VALIGNQ, align, 8),
    {0},
};
// clang-format on
