// Models of SSE and AVX floating point. The host computes under the program's MXCSR (state.c).
#include "collector/lookahead/interpreter/x86_64/lanes.h"

// clang-format off
#define PACKED(X, form, name, variant, feature)                                                    \
    X(form, name##PS, 4 | (variant), feature) X(form, name##PD, 8 | (variant), feature)
#define ALL_FOUR(X, form, name, variant, feature)                                                  \
    PACKED(X, form, name, FLOATING | (variant), feature)                                           \
    X(form, name##SS, 4 | FLOATING | SCALAR | (variant), feature)                                  \
    X(form, name##SD, 8 | FLOATING | SCALAR | (variant), feature)
#define FUSED(X, kind, name, variant)                                                              \
    kind(X, avx_ternary, name##132, THREE_SOURCES | (variant), FMA)                                \
    kind(X, avx_ternary, name##213, THREE_SOURCES | (variant), FMA)                                \
    kind(X, avx_ternary, name##231, THREE_SOURCES | (variant), FMA)
#define CONVERSION(X, form, name, variant, feature) X(form, name, FLOATING | ONE_SOURCE | (variant), feature)

#define INSTRUCTIONS(X)                                                                            \
    ALL_FOUR(X, sse, ADD, 0, BASELINE) ALL_FOUR(X, sse, SUB, 0, BASELINE)                          \
    ALL_FOUR(X, sse, MUL, 0, BASELINE) ALL_FOUR(X, sse, DIV, 0, BASELINE)                          \
    ALL_FOUR(X, sse, MIN, 0, BASELINE) ALL_FOUR(X, sse, MAX, 0, BASELINE)                          \
    ALL_FOUR(X, sse, SQRT, ONE_SOURCE, BASELINE) ALL_FOUR(X, round, ROUND, ONE_SOURCE | ROUNDS, SSE4) \
    ALL_FOUR(X, compare, CMP, 0, BASELINE) ALL_FOUR(X, avx_compare, VCMP, 0, AVX2)                 \
    PACKED(X, sse, AND, ELEMENTWISE, BASELINE) PACKED(X, sse, ANDN, ELEMENTWISE, BASELINE)         \
    PACKED(X, sse, OR, ELEMENTWISE, BASELINE)                                                      \
    PACKED(X, sse, XOR, ELEMENTWISE | SELF_CANCELLING, BASELINE)                                   \
    PACKED(X, sse, UNPCKL, 0, BASELINE) PACKED(X, sse, UNPCKH, 0, BASELINE)                        \
    PACKED(X, sse, HADD, FLOATING, SSE4) PACKED(X, sse, HSUB, FLOATING, SSE4)                      \
    PACKED(X, sse, ADDSUB, FLOATING, SSE4) PACKED(X, sse_immediate, DP, FLOATING, SSE4)            \
    X(sse_immediate, SHUFPS, 4, BASELINE) X(sse_immediate, SHUFPD, 8 | IMMEDIATE_STEP(2), BASELINE) \
    X(sse_immediate, BLENDPS, 4 | IMMEDIATE_STEP(4), SSE4)                                         \
    X(sse_immediate, BLENDPD, 8 | IMMEDIATE_STEP(2), SSE4)                                         \
    X(sse, MOVDDUP, 8 | ONE_SOURCE, SSE4) X(sse, MOVSLDUP, 4 | ONE_SOURCE, SSE4)                   \
    X(sse, MOVSHDUP, 4 | ONE_SOURCE, SSE4)                                                         \
    X(sse, RCPPS, 4 | ONE_SOURCE, BASELINE) X(sse, RCPSS, 4 | ONE_SOURCE | SCALAR, BASELINE)       \
    X(sse, RSQRTPS, 4 | ONE_SOURCE, BASELINE) X(sse, RSQRTSS, 4 | ONE_SOURCE | SCALAR, BASELINE)   \
    FUSED(X, ALL_FOUR, VFMADD, 0) FUSED(X, ALL_FOUR, VFMSUB, 0)                                    \
    FUSED(X, ALL_FOUR, VFNMADD, 0) FUSED(X, ALL_FOUR, VFNMSUB, 0)                                  \
    FUSED(X, PACKED, VFMADDSUB, FLOATING) FUSED(X, PACKED, VFMSUBADD, FLOATING)                    \
    CONVERSION(X, sse, CVTSS2SD, 8 | SCALAR | TAKES(4), BASELINE)                                  \
    CONVERSION(X, sse, CVTSD2SS, 4 | SCALAR | TAKES(8), BASELINE)                                  \
    CONVERSION(X, sse, CVTDQ2PS, 4, BASELINE) CONVERSION(X, sse, CVTPS2DQ, 4, BASELINE)            \
    CONVERSION(X, sse, CVTTPS2DQ, 4, BASELINE) CONVERSION(X, sse, CVTPS2PD, 8 | TAKES(8), BASELINE) \
    CONVERSION(X, sse, CVTDQ2PD, 8 | TAKES(8), BASELINE)                                           \
    CONVERSION(X, sse, CVTPD2PS, 4 | GIVES(8), BASELINE)                                           \
    CONVERSION(X, sse, CVTPD2DQ, 4 | GIVES(8), BASELINE)                                           \
    CONVERSION(X, sse, CVTTPD2DQ, 4 | GIVES(8), BASELINE)                                          \
    CONVERSION(X, avx_unary, VCVTPH2PS, 4 | TAKES(8), AVX2)                                        \
    CONVERSION(X, avx_unary, VCVTQQ2PD, 8, AVX512) CONVERSION(X, avx_unary, VCVTUQQ2PD, 8, AVX512) \
    CONVERSION(X, avx_unary, VCVTTPD2QQ, 8, AVX512) CONVERSION(X, avx_unary, VCVTTPD2UQQ, 8, AVX512) \
    CONVERSION(X, avx_unary, VCVTUDQ2PS, 4, AVX512) CONVERSION(X, avx_unary, VCVTTPS2UDQ, 4, AVX512) \
    CONVERSION(X, avx_unary, VCVTUDQ2PD, 8 | TAKES(8), AVX512)
// clang-format on

#define FUNCTION_round(name) IMMEDIATE_FUNCTION(name, 16, LEGACY_FORM(#name " $variant,"))
#define ROWS_round WITH_VEX
#define FUNCTION_compare(name) IMMEDIATE_FUNCTION(name, 8, LEGACY_FORM(#name " $variant,"))
#define ROWS_compare ROW
#define FUNCTION_avx_compare(name) IMMEDIATE_FUNCTION(name, 32, VEX_FORM(#name " $variant,"))
#define ROWS_avx_compare ROW

INSTRUCTIONS(DEFINE_FUNCTION)
IMMEDIATE_FUNCTION(VCVTPS2PH, 8, "vcvtps2ph $variant, %1, %0")
IMMEDIATE_FUNCTION(VRNDSCALESS, 256, VEX_FORM("vrndscaless $variant,"))
IMMEDIATE_FUNCTION(VRNDSCALESD, 256, VEX_FORM("vrndscalesd $variant,"))
IMMEDIATE_FUNCTION(VRNDSCALEPS, 256, VEX_UNARY_FORM("vrndscaleps $variant,"))
IMMEDIATE_FUNCTION(VRNDSCALEPD, 256, VEX_UNARY_FORM("vrndscalepd $variant,"))
PLAIN_FUNCTION(VPERMILPS, VEX_FORM("vpermilps"))
PLAIN_FUNCTION(VPERMILPD, VEX_FORM("vpermilpd"))

static lane host_shuffle_singles(lane a, lane b, lane c, uint64_t immediate) {
    return host_SHUFPS(b, b, c, immediate);
}

static lane host_shuffle_doubles(lane a, lane b, lane c, uint64_t immediate) {
    return host_SHUFPD(b, b, c, immediate);
}

// vpermilps and vpermilpd take their order from a vector or from an immediate.
MODEL(permute_in_lanes) {
    static const struct model by_immediate[] = {
        LANE_ROW(VPERMILPS, shuffle_singles, 4 | ONE_SOURCE, BASELINE),
        LANE_ROW(VPERMILPD, shuffle_doubles, 8 | ONE_SOURCE | IMMEDIATE_STEP(2), BASELINE)};
    struct instruction chosen = *in;
    if (in->count == 2)
        chosen.model = &by_immediate[in->mnemonic == ZYDIS_MNEMONIC_VPERMILPD];
    run_in_lanes(m, &chosen);
}

// For the models below, the variant is the size of the floating-point number.
static bool note_unknown_input(machine *m, uint64_t unknown, unsigned size) {
    require_masked_exceptions(m);
    bool is_unknown = unknown & low_bits(size);
    m->mxcsr_status_is_unknown |= is_unknown;
    return is_unknown;
}

#define COMPARISON(name)                                                                           \
    static uint32_t host_##name(lane a, lane b) {                                                  \
        uint32_t flags;                                                                            \
        __asm__ volatile(CLEAR_FLAGS #name " %2, %1" READ_FLAGS                                    \
                         : [flags] "=&a"(flags)                                                    \
                         : "x"(a), "x"(b)                                                          \
                         : "cc");                                                                  \
        return flags;                                                                              \
    }
COMPARISON(comiss)
COMPARISON(comisd)
COMPARISON(ucomiss)
COMPARISON(ucomisd)

MODEL(compare_scalars) {
    struct vector storage;
    const struct vector *a = &m->vectors[in->operands[0].number],
                        *b = read_vector(m, in, 1, &storage);
    bool is_unknown = note_unknown_input(m, a->unknown | b->unknown, in->model->variant);
    set_flags(m, ((uint32_t (*)(lane, lane))in->model->function)(a->lanes[0], b->lanes[0]),
              is_unknown);
}

#define TO_INTEGER(name)                                                                           \
    static uint64_t host_##name(lane a, bool is_wide) {                                            \
        uint64_t result;                                                                           \
        if (is_wide)                                                                               \
            __asm__ volatile(#name " %1, %q0" : "=r"(result) : "x"(a));                            \
        else                                                                                       \
            __asm__ volatile(#name " %1, %k0" : "=r"(result) : "x"(a));                            \
        return result;                                                                             \
    }
// NOLINTBEGIN(bugprone-branch-clone): the branches differ in their assembly.
TO_INTEGER(cvtss2si)
TO_INTEGER(cvtsd2si)
TO_INTEGER(cvttss2si)
TO_INTEGER(cvttsd2si)
TO_INTEGER(vcvttss2usi)
TO_INTEGER(vcvttsd2usi)
// NOLINTEND(bugprone-branch-clone)

MODEL(convert_to_integer) {
    struct vector storage;
    const struct vector *a = read_vector(m, in, 1, &storage);
    bool is_unknown = note_unknown_input(m, a->unknown, in->model->variant);
    uint64_t result =
        ((uint64_t (*)(lane, bool))in->model->function)(a->lanes[0], in->operands[0].size == 8);
    write_operand(m, in, 0, derived(result, is_unknown));
}

#define FROM_INTEGER(name, operands)                                                               \
    static lane host_##name(lane a, uint64_t integer) {                                            \
        __asm__ volatile(#name operands : "+x"(a) : "r"(integer));                                 \
        return a;                                                                                  \
    }
FROM_INTEGER(cvtsi2ss, " %1, %0")
FROM_INTEGER(cvtsi2sd, " %1, %0")
FROM_INTEGER(vcvtusi2ss, " %1, %0, %0")
FROM_INTEGER(vcvtusi2sd, " %1, %0, %0")

MODEL(convert_from_integer) {
    unsigned size = in->model->variant;
    struct vector result = copy_vector(m, in, in->count - 2);
    struct value integer = read_operand(m, in, in->count - 1);
    if (in->mnemonic != ZYDIS_MNEMONIC_VCVTUSI2SS && in->mnemonic != ZYDIS_MNEMONIC_VCVTUSI2SD)
        integer.bits = sign_extend(last_operand(in)->size, integer.bits);
    result.unknown &= ~low_bits(size);
    result.unknown |= note_unknown_input(m, integer.unknown, 8) ? low_bits(size) : 0;
    result.lanes[0] =
        ((lane (*)(lane, uint64_t))in->model->function)(result.lanes[0], integer.bits);
    write_vector(m, in, &result, size);
}

// clang-format off
const struct model floating_point_models[] = {
    INSTRUCTIONS(DEFINE_ROWS)
    LANE_ROW(VCVTPS2PH, VCVTPS2PH, 2 | FLOATING | ONE_SOURCE | GIVES(8), AVX2),
    LANE_ROW(VRNDSCALESS, VRNDSCALESS, 4 | FLOATING | ROUNDS | ONE_SOURCE | SCALAR, AVX512),
    LANE_ROW(VRNDSCALESD, VRNDSCALESD, 8 | FLOATING | ROUNDS | ONE_SOURCE | SCALAR, AVX512),
    LANE_ROW(VRNDSCALEPS, VRNDSCALEPS, 4 | FLOATING | ROUNDS | ONE_SOURCE, AVX512),
    LANE_ROW(VRNDSCALEPD, VRNDSCALEPD, 8 | FLOATING | ROUNDS | ONE_SOURCE, AVX512),
    ROW(VPERMILPS, permute_in_lanes, 4, FUNCTION(host_VPERMILPS), HOST_AVX2),
    ROW(VPERMILPD, permute_in_lanes, 8, FUNCTION(host_VPERMILPD), HOST_AVX2),
    WITH_VEX(COMISS, compare_scalars, 4, FUNCTION(host_comiss)),
    WITH_VEX(COMISD, compare_scalars, 8, FUNCTION(host_comisd)),
    WITH_VEX(UCOMISS, compare_scalars, 4, FUNCTION(host_ucomiss)),
    WITH_VEX(UCOMISD, compare_scalars, 8, FUNCTION(host_ucomisd)),
    WITH_VEX(CVTSS2SI, convert_to_integer, 4, FUNCTION(host_cvtss2si)),
    WITH_VEX(CVTSD2SI, convert_to_integer, 8, FUNCTION(host_cvtsd2si)),
    WITH_VEX(CVTTSS2SI, convert_to_integer, 4, FUNCTION(host_cvttss2si)),
    WITH_VEX(CVTTSD2SI, convert_to_integer, 8, FUNCTION(host_cvttsd2si)),
    ROW(VCVTTSS2USI, convert_to_integer, 4, FUNCTION(host_vcvttss2usi), HOST_AVX512),
    ROW(VCVTTSD2USI, convert_to_integer, 8, FUNCTION(host_vcvttsd2usi), HOST_AVX512),
    WITH_VEX(CVTSI2SS, convert_from_integer, 4, FUNCTION(host_cvtsi2ss)),
    WITH_VEX(CVTSI2SD, convert_from_integer, 8, FUNCTION(host_cvtsi2sd)),
    ROW(VCVTUSI2SS, convert_from_integer, 4, FUNCTION(host_vcvtusi2ss), HOST_AVX512),
    ROW(VCVTUSI2SD, convert_from_integer, 8, FUNCTION(host_vcvtusi2sd), HOST_AVX512),
    {0},
};
// clang-format on
