// Models that move data into, out of and between vectors. They keep track of each unknown byte.
// Unless a model says otherwise, its variant is the size of an element.
#include "collector/lookahead/interpreter/x86_64/vector.h"

MODEL(move_whole) {
    struct vector storage;
    write_vector(m, in, read_vector(m, in, 1, &storage), in->model->variant);
}

// movd and movq.
MODEL(move_low) {
    struct vector storage;
    struct vector value =
        vector_of(get_element(read_vector(m, in, 1, &storage), 0, in->model->variant));
    write_vector(m, in, &value, in->model->variant);
}

// Replaces part of the first source by the start of the last.
static struct vector merge(machine *m, const struct instruction *in, unsigned to, unsigned from,
                           unsigned size) {
    struct vector storage, result = copy_vector(m, in, in->count - 2);
    copy_bytes(&result, to, read_vector(m, in, in->count - 1, &storage), from, size);
    return result;
}

// movss and movsd.
MODEL(move_scalar) {
    unsigned size = in->model->variant;
    bool merges =
        in->operands[0].kind == OPERAND_VECTOR && last_operand(in)->kind == OPERAND_VECTOR;
    struct vector result = merges ? merge(m, in, 0, 0, size) : copy_vector(m, in, 1);
    write_scalar(m, in, &result, size);
}

static void extract_part(machine *m, const struct instruction *in, unsigned offset, unsigned size,
                         unsigned element) {
    struct vector result = {0};
    copy_bytes(&result, 0, &m->vectors[in->operands[1].number], offset, size);
    write_vector(m, in, &result, element);
}

// movlps, movhps and movlhps. The variant is the offset of the half.
MODEL(move_half) {
    if (in->operands[0].kind == OPERAND_MEMORY) {
        extract_part(m, in, in->model->variant, 8, 8);
        return;
    }
    struct vector result = merge(m, in, in->model->variant, 0, 8);
    write_vector(m, in, &result, 8);
}

MODEL(move_high_to_low) {
    struct vector result = merge(m, in, 0, 8, 8);
    write_vector(m, in, &result, 8);
}

// A variant for inserting, extracting and broadcasting parts that may hold several elements.
#define PART(size, element) ((size) << 8 | (element))

static unsigned part_size(const struct instruction *in) {
    return in->model->variant >> 8;
}

static unsigned part_element(const struct instruction *in) {
    return in->model->variant & 0xff;
}

static unsigned part_offset(const struct instruction *in, unsigned vector_index) {
    return in->immediate * part_size(in) & (in->operands[vector_index].size - 1);
}

MODEL(insert) {
    struct vector result = merge(m, in, part_offset(in, 0), 0, part_size(in));
    write_vector(m, in, &result, part_element(in));
}

MODEL(extract) {
    extract_part(m, in, part_offset(in, 1), part_size(in), part_element(in));
}

MODEL(insert_single) {
    unsigned from = last_operand(in)->kind == OPERAND_VECTOR ? in->immediate >> 6 & 3 : 0;
    struct vector result = merge(m, in, 4 * (in->immediate >> 4 & 3), 4 * from, 4), zero = {0};
    for (unsigned i = 0; i < 4; i++)
        if (in->immediate >> i & 1)
            copy_bytes(&result, 4 * i, &zero, 0, 4);
    write_vector(m, in, &result, 4);
}

MODEL(broadcast) {
    struct vector result = copy_vector(m, in, 1);
    for (unsigned size = part_size(in); size < in->operands[0].size; size *= 2)
        copy_bytes(&result, size, &result, 0, size);
    write_vector(m, in, &result, part_element(in));
}

// The variant is the number of bytes that stay.
MODEL(zero_vectors) {
    unsigned kept = in->model->variant;
    for (size_t i = 0; i < 16; i++) {
        struct vector *vector = &m->vectors[i];
        vector->lanes[0] = kept ? vector->lanes[0] : (lane){0};
        vector->lanes[1] = vector->lanes[2] = vector->lanes[3] = (lane){0};
        vector->unknown &= low_bits(kept);
    }
}

// pmovmskb, movmskps and vpmovb2m.
MODEL(move_top_bits) {
    const struct vector *source = &m->vectors[in->operands[1].number];
    unsigned size = in->operands[1].size;
    write_operand(
        m, in, 0,
        derived(top_bits(source, size, in->model->variant), source->unknown & low_bits(size)));
}

MODEL(spread_mask) {
    unsigned element = in->model->variant;
    struct value mask = read_operand(m, in, 1);
    struct vector result = {.unknown = mask.unknown ? UINT64_MAX : 0};
    for (unsigned i = 0; i < sizeof result.bytes; i++)
        result.bytes[i] = mask.bits >> i / element & 1 ? 0xff : 0;
    write_vector(m, in, &result, element);
}

// The top bits of a vector operand, which choose the elements to load or store.
static uint64_t selection(machine *m, const struct instruction *in, unsigned index, unsigned size) {
    const struct vector *vector = &m->vectors[in->operands[index].number];
    if (vector->unknown & low_bits(size))
        machine_stop(m, STOP_UNKNOWN_ADDRESS, m->suspect);
    return top_bits(vector, size, in->model->variant & 0xff);
}

static void transfer_element(machine *m, struct value address, struct vector *vector,
                             unsigned offset, unsigned size, bool is_store) {
    if (is_store) {
        store_bytes(m, address, size, vector->bytes + offset, vector->unknown >> offset);
    } else {
        struct vector loaded = vector_of(load_value(m, address, size));
        copy_bytes(vector, offset, &loaded, 0, size);
    }
}

// vmaskmovps and its kin.
MODEL(move_selected) {
    unsigned element = in->model->variant;
    bool is_store = in->operands[0].kind == OPERAND_MEMORY;
    struct vector data = is_store ? copy_vector(m, in, 2) : (struct vector){0};
    for (uint64_t mask = selection(m, in, 1, in->vector_size); mask; mask &= mask - 1) {
        unsigned offset = __builtin_ctzll(mask) * element;
        struct value address = operand_address(m, in);
        address.bits += offset;
        transfer_element(m, address, &data, offset, element, is_store);
    }
    if (!is_store)
        write_vector(m, in, &data, element);
}

// Gathers and scatters. The part's size is that of an index.
MODEL(move_scattered) {
    unsigned element = part_element(in), count = in->vector_size / MAX(element, part_size(in));
    bool is_store = in->operands[0].kind == OPERAND_MEMORY;
    struct vector *data = &m->vectors[in->operands[is_store].number];
    uint64_t mask = in->mask ? write_mask(m, in) : selection(m, in, 2, count * element);
    if (in->has_short_address)
        stop_unsupported(m, in);
    for (mask &= low_bits(count); mask; mask &= mask - 1) {
        unsigned i = __builtin_ctzll(mask);
        struct value index = get_element(&m->vectors[in->index], i, part_size(in));
        struct value address = operand_address(m, in);
        address.bits += (uint64_t)sign_extend(part_size(in), index.bits) << in->scale;
        address.unknown |= index.unknown;
        transfer_element(m, address, data, i * element, element, is_store);
    }
    if (!is_store) {
        memset(data->bytes + count * element, 0, sizeof data->bytes - count * element);
        data->unknown &= low_bits(count * element);
    }
    if (in->mask)
        m->masks[in->mask] = 0;
    else
        m->vectors[in->operands[2].number] = (struct vector){0};
}

// clang-format off
const struct model vector_move_models[] = {
    WITH_VEX(MOVUPS, move_whole, 4), WITH_VEX(MOVAPS, move_whole, 4), WITH_VEX(MOVNTPS, move_whole, 4),
    WITH_VEX(MOVUPD, move_whole, 8), WITH_VEX(MOVAPD, move_whole, 8), WITH_VEX(MOVNTPD, move_whole, 8),
    WITH_VEX(MOVDQU, move_whole, 8), WITH_VEX(MOVDQA, move_whole, 8), WITH_VEX(LDDQU, move_whole, 8),
    WITH_VEX(MOVNTDQ, move_whole, 8), WITH_VEX(MOVNTDQA, move_whole, 8),
    ROW(VMOVDQU8, move_whole, 1), ROW(VMOVDQU16, move_whole, 2), ROW(VMOVDQU32, move_whole, 4),
    ROW(VMOVDQU64, move_whole, 8), ROW(VMOVDQA32, move_whole, 4), ROW(VMOVDQA64, move_whole, 8),
    WITH_VEX(MOVD, move_low, 4), WITH_VEX(MOVQ, move_low, 8),
    WITH_VEX(MOVSS, move_scalar, 4), WITH_VEX(MOVSD, move_scalar, 8),
    WITH_VEX(MOVLPS, move_half, 0), WITH_VEX(MOVLPD, move_half, 0),
    WITH_VEX(MOVHPS, move_half, 8), WITH_VEX(MOVHPD, move_half, 8),
    WITH_VEX(MOVLHPS, move_half, 8), WITH_VEX(MOVHLPS, move_high_to_low),
    WITH_VEX(PINSRB, insert, PART(1, 1)), WITH_VEX(PINSRW, insert, PART(2, 2)),
    WITH_VEX(PINSRD, insert, PART(4, 4)), WITH_VEX(PINSRQ, insert, PART(8, 8)),
    WITH_VEX(PEXTRB, extract, PART(1, 1)), WITH_VEX(PEXTRW, extract, PART(2, 2)),
    WITH_VEX(PEXTRD, extract, PART(4, 4)), WITH_VEX(PEXTRQ, extract, PART(8, 8)),
    WITH_VEX(INSERTPS, insert_single), WITH_VEX(EXTRACTPS, extract, PART(4, 4)),
#define IN_PARTS(name, model)                                                                      \
    ROW(name##128, model, PART(16, 8)), ROW(name##32X4, model, PART(16, 4)),                       \
        ROW(name##64X2, model, PART(16, 8)), ROW(name##32X8, model, PART(32, 4)),                  \
        ROW(name##64X4, model, PART(32, 8))
    IN_PARTS(VINSERTI, insert), IN_PARTS(VINSERTF, insert),
    IN_PARTS(VEXTRACTI, extract), IN_PARTS(VEXTRACTF, extract),
    IN_PARTS(VBROADCASTI, broadcast), IN_PARTS(VBROADCASTF, broadcast),
    ROW(VBROADCASTI32X2, broadcast, PART(8, 4)), ROW(VBROADCASTF32X2, broadcast, PART(8, 4)),
    ROW(VPBROADCASTB, broadcast, PART(1, 1)), ROW(VPBROADCASTW, broadcast, PART(2, 2)),
    ROW(VPBROADCASTD, broadcast, PART(4, 4)), ROW(VPBROADCASTQ, broadcast, PART(8, 8)),
    ROW(VBROADCASTSS, broadcast, PART(4, 4)), ROW(VBROADCASTSD, broadcast, PART(8, 8)),
    ROW(VZEROUPPER, zero_vectors, 16), ROW(VZEROALL, zero_vectors, 0),
    WITH_VEX(PMOVMSKB, move_top_bits, 1), WITH_VEX(MOVMSKPS, move_top_bits, 4),
    WITH_VEX(MOVMSKPD, move_top_bits, 8),
    ROW(VPMOVB2M, move_top_bits, 1), ROW(VPMOVW2M, move_top_bits, 2),
    ROW(VPMOVD2M, move_top_bits, 4), ROW(VPMOVQ2M, move_top_bits, 8),
    ROW(VPMOVM2B, spread_mask, 1), ROW(VPMOVM2W, spread_mask, 2),
    ROW(VPMOVM2D, spread_mask, 4), ROW(VPMOVM2Q, spread_mask, 8),
    ROW(VMASKMOVPS, move_selected, 4), ROW(VMASKMOVPD, move_selected, 8),
    ROW(VPMASKMOVD, move_selected, 4), ROW(VPMASKMOVQ, move_selected, 8),
#define SCATTERED(name, single, double)                                                            \
    ROW(name##D##single, move_scattered, PART(4, 4)), ROW(name##D##double, move_scattered, PART(4, 8)), \
    ROW(name##Q##single, move_scattered, PART(8, 4)), ROW(name##Q##double, move_scattered, PART(8, 8))
    SCATTERED(VPGATHER, D, Q), SCATTERED(VGATHER, PS, PD),
    SCATTERED(VPSCATTER, D, Q), SCATTERED(VSCATTER, PS, PD),
    {0},
};
// clang-format on
