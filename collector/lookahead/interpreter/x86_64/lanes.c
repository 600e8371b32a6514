#include "collector/lookahead/interpreter/x86_64/lanes.h"

enum { ROUND_BY_MXCSR = 4 };

struct sources {
    const struct vector *a, *b, *c;
    struct vector storage[2];
};

static void read_sources(machine *m, const struct instruction *in, struct sources *ret) {
    static const struct vector nothing;
    unsigned variant = in->model->variant, last = in->count - 1;
    bool has_immediate = in->count < 4 && in->operands[in->count].kind == OPERAND_IMMEDIATE;
    ret->a = ret->c = &nothing;
    ret->b = read_vector(m, in, last, &ret->storage[0]);
    if (variant & SHIFTS && has_immediate) {
        ret->storage[1] = (struct vector){0};
        for (unsigned i = 0; i < 4; i++)
            ret->storage[1].lanes[i] = (lane){in->immediate & 0xff};
        ret->a = ret->b;
        ret->b = &ret->storage[1];
    } else if (variant & THREE_SOURCES && in->is_legacy) {
        ret->a = &m->vectors[in->operands[0].number];
        ret->c = &m->vectors[0];
    } else if (variant & THREE_SOURCES) {
        ret->c = ret->b;
        ret->b = read_vector(m, in, last - 1, &ret->storage[1]);
        ret->a = &m->vectors[in->operands[last - 2].number];
    } else if (!(variant & ONE_SOURCE) || variant & SCALAR) {
        ret->a = &m->vectors[in->operands[last - 1].number];
    }
}

static lane get_lane(const struct vector *vector, unsigned offset) {
    lane value;
    memcpy(&value, vector->bytes + offset, sizeof value);
    return value;
}

static void compute_scalar(const struct instruction *in, const struct sources *from,
                           struct vector *ret) {
    unsigned variant = in->model->variant, element = variant & ELEMENT_MASK;
    uint64_t computed = low_bits(element), taken = low_bits((variant >> 12 & 0xf) ?: element);
    uint64_t unknown = (from->b->unknown & taken) | (from->c->unknown & computed) |
                       (variant & ONE_SOURCE ? 0 : from->a->unknown & computed);
    ret->lanes[0] = ((lane_function *)in->model->function)(from->a->lanes[0], from->b->lanes[0],
                                                           from->c->lanes[0], in->immediate & 0xff);
    ret->unknown = (from->a->unknown & 0xffff & ~computed) | (unknown ? computed : 0);
}

// Marks all bytes of each element that has an unknown one.
static uint64_t whole_elements(uint64_t unknown, unsigned element) {
    uint64_t marked = 0;
    for (; unknown; unknown &= ~marked)
        marked |= low_bits(element) << (__builtin_ctzll(unknown) & -element);
    return marked;
}

static void compute_lanes(const struct instruction *in, const struct sources *from,
                          struct vector *ret) {
    unsigned variant = in->model->variant;
    unsigned takes = (variant >> 12 & 0xf) ?: 16, gives = (variant >> 16 & 0xf) ?: 16;
    bool cancels = variant & SELF_CANCELLING && from->a == from->b;
    for (unsigned i = 0; i < in->vector_size / 16; i++) {
        unsigned offset = variant & SHIFTS ? 0 : i * takes;
        lane value = ((lane_function *)in->model->function)(
            from->a->lanes[i], get_lane(from->b, offset), from->c->lanes[i],
            (in->immediate & 0xff) >> i * (variant >> 20));
        if (gives == sizeof value)
            ret->lanes[i] = value;
        else
            memcpy(ret->bytes + i * gives, &value, gives);
        if (!cancels && ((from->b->unknown >> offset & low_bits(takes)) ||
                         (uint16_t)((from->a->unknown | from->c->unknown) >> 16 * i)))
            ret->unknown |= low_bits(gives) << i * gives;
    }
    // A sample leaves vectors unknown, and code that uses only a part of one must still get on.
    if (ret->unknown && (variant & ELEMENTWISE || in->operands[0].kind == OPERAND_MASK))
        ret->unknown &= whole_elements(from->a->unknown | from->b->unknown | from->c->unknown,
                                       variant & ELEMENT_MASK);
}

void run_in_lanes(machine *m, const struct instruction *in) {
    unsigned variant = in->model->variant, element = variant & ELEMENT_MASK;
    if (variant & FLOATING)
        require_masked_exceptions(m);
    if (variant & ROUNDS && in->immediate & ROUND_BY_MXCSR)
        m->raised |= MXCSR_INEXACT; // The immediate may keep it from saying so.
    struct sources sources;
    read_sources(m, in, &sources);
    struct vector result = {0};
    if (variant & SCALAR)
        compute_scalar(in, &sources, &result);
    else
        compute_lanes(in, &sources, &result);
    // Elements that a mask leaves out were computed all the same.
    if (variant & FLOATING &&
        (in->mask || result.unknown & low_bits(variant & SCALAR ? element : 64)))
        m->mxcsr_status_is_unknown = true;
    if (variant & SCALAR)
        write_scalar(m, in, &result, element);
    else if (variant >> 16 & 0xf)
        write_narrowed(m, in, &result, element, in->vector_size / 16 * (variant >> 16 & 0xf));
    else
        write_vector(m, in, &result, element);
}
