// Models of the instructions on mask registers, and of vector instructions that set the flags.
// For the former, the variant is the number of bytes that count.
#include "collector/lookahead/interpreter/x86_64/stubs.h"
#include "collector/lookahead/interpreter/x86_64/vector.h"

static struct value read_mask(machine *m, const struct instruction *in, unsigned index) {
    struct value value = read_operand(m, in, index);
    unsigned size = in->model->variant;
    return derived(truncate_to(size, value.bits), value.unknown & low_bits(size));
}

MODEL(move_mask) {
    write_operand(m, in, 0, read_mask(m, in, 1));
}

#define MASK_OPERATION(name, expression)                                                           \
    MODEL(name) {                                                                                  \
        struct value first = read_mask(m, in, 1), second = read_mask(m, in, 2);                    \
        uint64_t a = first.bits, b G_GNUC_UNUSED = second.bits;                                    \
        write_operand(m, in, 0,                                                                    \
                      derived(truncate_to(in->model->variant, expression),                         \
                              first.unknown || second.unknown));                                   \
    }
MASK_OPERATION(mask_and, (a & b))
MASK_OPERATION(mask_and_not, (~a & b))
MASK_OPERATION(mask_or, a | b)
MASK_OPERATION(mask_xor, a ^ b)
MASK_OPERATION(mask_xor_not, ~(a ^ b))
MASK_OPERATION(mask_add, a + b)
MASK_OPERATION(mask_not, ~a)
MASK_OPERATION(mask_shift_left, (b & 0xff) < 64 ? a << (b & 0xff) : 0)
MASK_OPERATION(mask_shift_right, (b & 0xff) < 64 ? a >> (b & 0xff) : 0)
MASK_OPERATION(mask_join, a << 4 * in->model->variant | truncate_to(in->model->variant / 2, b))

static void set_test_flags(machine *m, bool zero, bool carry, bool are_unknown) {
    set_flags(m, (zero ? FLAG_ZERO : 0) | (carry ? FLAG_CARRY : 0), are_unknown);
}

MODEL(test_union) {
    struct value a = read_mask(m, in, 0), b = read_mask(m, in, 1);
    uint64_t both = a.bits | b.bits;
    set_test_flags(m, !both, !truncate_to(in->model->variant, ~both), a.unknown || b.unknown);
}

MODEL(test_masks) {
    struct value a = read_mask(m, in, 0), b = read_mask(m, in, 1);
    set_test_flags(m, !(a.bits & b.bits), !(~a.bits & b.bits), a.unknown || b.unknown);
}

// ptest, or with an element's size as the variant, vtestps and vtestpd.
MODEL(test_vectors) {
    struct vector a = copy_vector(m, in, 0), b = copy_vector(m, in, 1);
    uint64_t tested = in->model->variant == 8   ? 0x8000000000000000
                      : in->model->variant == 4 ? 0x8000000080000000
                                                : UINT64_MAX;
    uint64_t common = 0, extra = 0;
    for (unsigned i = 0; i < in->vector_size / 8; i++) {
        common |= a.quads[i] & b.quads[i] & tested;
        extra |= ~a.quads[i] & b.quads[i] & tested;
    }
    set_test_flags(m, !common, !extra, (a.unknown | b.unknown) & low_bits(in->vector_size));
}

struct string_comparison {
    lane a, b, mask;
    uint64_t lengths[2];
    uint32_t index, flags;
};

#define STRING_COMPARISON(name)                                                                    \
    static void host_##name(struct string_comparison *c, uint64_t stub) {                          \
        uint64_t rax = c->lengths[0];                                                              \
        __asm__("movdqa %[a], %%xmm1; movdqa %[b], %%xmm2\n" ONE_OF(                               \
                    128, #name " $variant, %%xmm2, %%xmm1") READ_FLAGS "; movdqa %%xmm0, %[mask]"  \
                : [stub] "+r"(stub), "+a"(rax), "=&c"(c->index), [mask] "=m"(c->mask)              \
                : [a] "m"(c->a), [b] "m"(c->b), "d"(c->lengths[1])                                 \
                : STUB_CLOBBER, "xmm0", "xmm1", "xmm2", "cc");                                     \
        c->flags = (uint16_t)rax;                                                                  \
    }
STRING_COMPARISON(pcmpistri)
STRING_COMPARISON(pcmpistrm)
STRING_COMPARISON(pcmpestri)
STRING_COMPARISON(pcmpestrm)

enum { GIVES_MASK = 1, HAS_LENGTHS = 2 };

MODEL(compare_strings) {
    struct vector a = copy_vector(m, in, 0), b = copy_vector(m, in, 1);
    struct string_comparison comparison = {a.lanes[0], b.lanes[0]};
    bool is_unknown = (uint16_t)(a.unknown | b.unknown);
    for (unsigned i = 0; i < 2 && in->model->variant & HAS_LENGTHS; i++) {
        unsigned size = in->size == 8 ? 8 : 4;
        struct value length = read_register(m, i ? RDX : RAX, size);
        comparison.lengths[i] = CLAMP(sign_extend(size, length.bits), -16, 16);
        is_unknown |= length.unknown != 0;
    }
    ((void (*)(struct string_comparison *, uint64_t))in->model->function)(&comparison,
                                                                          in->immediate & 0x7f);
    set_flags(m, comparison.flags, is_unknown);
    if (in->model->variant & GIVES_MASK) {
        struct instruction to_first_vector = *in;
        to_first_vector.operands[0].number = 0;
        struct vector mask = {.lanes = {comparison.mask}, .unknown = is_unknown ? 0xffff : 0};
        write_vector(m, &to_first_vector, &mask, 1);
    } else {
        write_register(m, RCX, 4, derived(comparison.index, is_unknown));
    }
}

#define IN_WIDTHS(name, model)                                                                     \
    ROW(name##B, model, 1), ROW(name##W, model, 2), ROW(name##D, model, 4), ROW(name##Q, model, 8)

// clang-format off
const struct model mask_models[] = {
    IN_WIDTHS(KMOV, move_mask), IN_WIDTHS(KAND, mask_and), IN_WIDTHS(KANDN, mask_and_not),
    IN_WIDTHS(KOR, mask_or), IN_WIDTHS(KXOR, mask_xor), IN_WIDTHS(KXNOR, mask_xor_not),
    IN_WIDTHS(KADD, mask_add), IN_WIDTHS(KNOT, mask_not), IN_WIDTHS(KSHIFTL, mask_shift_left),
    IN_WIDTHS(KSHIFTR, mask_shift_right), IN_WIDTHS(KORTEST, test_union), IN_WIDTHS(KTEST, test_masks),
    ROW(KUNPCKBW, mask_join, 2), ROW(KUNPCKWD, mask_join, 4), ROW(KUNPCKDQ, mask_join, 8),
    WITH_VEX(PTEST, test_vectors), ROW(VTESTPS, test_vectors, 4), ROW(VTESTPD, test_vectors, 8),
    WITH_VEX(PCMPISTRI, compare_strings, 0, FUNCTION(host_pcmpistri), HOST_SSE4),
    WITH_VEX(PCMPISTRM, compare_strings, GIVES_MASK, FUNCTION(host_pcmpistrm), HOST_SSE4),
    WITH_VEX(PCMPESTRI, compare_strings, HAS_LENGTHS, FUNCTION(host_pcmpestri), HOST_SSE4),
    WITH_VEX(PCMPESTRM, compare_strings, HAS_LENGTHS | GIVES_MASK, FUNCTION(host_pcmpestrm), HOST_SSE4),
    {0},
};
// clang-format on
