// The integer instructions that work lane by lane (lanes.h).
#include "collector/lookahead/interpreter/x86_64/lanes.h"

// clang-format off
#define IN_B_W(X, name, variant, feature)                                                          \
    X(sse, name##B, 1 | (variant), feature) X(sse, name##W, 2 | (variant), feature)
#define IN_B_W_D(X, name, variant, feature)                                                        \
    IN_B_W(X, name, variant, feature) X(sse, name##D, 4 | (variant), feature)
#define IN_D_Q(X, form, name, variant, feature)                                                    \
    X(form, name##D, 4 | (variant), feature) X(form, name##Q, 8 | (variant), feature)
#define EXTREMES(X, name)                                                                          \
    IN_B_W_D(X, name, 0, SSE4) X(avx, V##name##Q, 8, AVX512)
#define UNPACKINGS(X, name)                                                                        \
    X(sse, name##BW, 1, BASELINE) X(sse, name##WD, 2, BASELINE) X(sse, name##DQ, 4, BASELINE)      \
    X(sse, name##QDQ, 8, BASELINE)
#define WIDENINGS(X, name)                                                                         \
    X(sse, name##BW, 2 | ONE_SOURCE | TAKES(8), SSE4) X(sse, name##BD, 4 | ONE_SOURCE | TAKES(4), SSE4) \
    X(sse, name##BQ, 8 | ONE_SOURCE | TAKES(2), SSE4) X(sse, name##WD, 4 | ONE_SOURCE | TAKES(8), SSE4) \
    X(sse, name##WQ, 8 | ONE_SOURCE | TAKES(4), SSE4) X(sse, name##DQ, 8 | ONE_SOURCE | TAKES(8), SSE4)
#define NARROWINGS(X, name)                                                                        \
    X(avx_unary, name##WB, 1 | ONE_SOURCE | GIVES(8), AVX512)                                      \
    X(avx_unary, name##DB, 1 | ONE_SOURCE | GIVES(4), AVX512)                                      \
    X(avx_unary, name##QB, 1 | ONE_SOURCE | GIVES(2), AVX512)                                      \
    X(avx_unary, name##DW, 2 | ONE_SOURCE | GIVES(8), AVX512)                                      \
    X(avx_unary, name##QW, 2 | ONE_SOURCE | GIVES(4), AVX512)                                      \
    X(avx_unary, name##QD, 4 | ONE_SOURCE | GIVES(8), AVX512)

#define INSTRUCTIONS(X)                                                                            \
    IN_B_W(X, PADD, 0, BASELINE) IN_D_Q(X, sse, PADD, 0, BASELINE)                                 \
    IN_B_W(X, PSUB, SELF_CANCELLING, BASELINE) IN_D_Q(X, sse, PSUB, SELF_CANCELLING, BASELINE)     \
    IN_B_W(X, PADDS, 0, BASELINE) IN_B_W(X, PADDUS, 0, BASELINE)                                   \
    IN_B_W(X, PSUBS, 0, BASELINE) IN_B_W(X, PSUBUS, 0, BASELINE) IN_B_W(X, PAVG, 0, BASELINE)      \
    IN_B_W_D(X, PCMPEQ, SELF_CANCELLING, BASELINE) X(sse, PCMPEQQ, 8 | SELF_CANCELLING, SSE4)      \
    IN_B_W_D(X, PCMPGT, SELF_CANCELLING, BASELINE) X(sse, PCMPGTQ, 8 | SELF_CANCELLING, SSE4)      \
    EXTREMES(X, PMINU) EXTREMES(X, PMINS) EXTREMES(X, PMAXU) EXTREMES(X, PMAXS)                    \
    IN_B_W_D(X, PABS, ONE_SOURCE, SSE4) X(avx_unary, VPABSQ, 8 | ONE_SOURCE, AVX512)               \
    IN_B_W_D(X, PSIGN, 0, SSE4)                                                                    \
    X(sse, PAND, 8 | ELEMENTWISE, BASELINE) X(sse, PANDN, 8 | ELEMENTWISE, BASELINE)               \
    X(sse, POR, 8 | ELEMENTWISE, BASELINE) X(sse, PXOR, 8 | ELEMENTWISE | SELF_CANCELLING, BASELINE) \
    X(sse, PMULLW, 2, BASELINE) X(sse, PMULHW, 2, BASELINE) X(sse, PMULHUW, 2, BASELINE)           \
    X(sse, PMULHRSW, 2, SSE4) X(sse, PMULLD, 4, SSE4) X(avx, VPMULLQ, 8, AVX512)                   \
    X(sse, PMULUDQ, 8, BASELINE) X(sse, PMULDQ, 8, SSE4) X(sse, PMADDWD, 4, BASELINE)              \
    X(sse, PMADDUBSW, 2, SSE4) X(sse, PSADBW, 8, BASELINE)                                         \
    X(sse, PHADDW, 2, SSE4) X(sse, PHADDD, 4, SSE4) X(sse, PHADDSW, 2, SSE4)                       \
    X(sse, PHSUBW, 2, SSE4) X(sse, PHSUBD, 4, SSE4) X(sse, PHSUBSW, 2, SSE4)                       \
    X(sse, PHMINPOSUW, 2 | ONE_SOURCE, SSE4)                                                       \
    X(sse, PSLLW, 2 | SHIFTS, BASELINE) IN_D_Q(X, sse, PSLL, SHIFTS, BASELINE)                     \
    X(sse, PSRLW, 2 | SHIFTS, BASELINE) IN_D_Q(X, sse, PSRL, SHIFTS, BASELINE)                     \
    X(sse, PSRAW, 2 | SHIFTS, BASELINE) X(sse, PSRAD, 4 | SHIFTS, BASELINE)                        \
    X(avx, VPSRAQ, 8 | SHIFTS, AVX512)                                                             \
    IN_D_Q(X, avx, VPSLLV, 0, AVX2) IN_D_Q(X, avx, VPSRLV, 0, AVX2) X(avx, VPSRAVD, 4, AVX2)       \
    X(avx, VPSRAVQ, 8, AVX512) X(avx, VPSLLVW, 2, AVX512) X(avx, VPSRLVW, 2, AVX512)               \
    X(avx, VPSRAVW, 2, AVX512) IN_D_Q(X, avx, VPROLV, 0, AVX512) IN_D_Q(X, avx, VPRORV, 0, AVX512) \
    UNPACKINGS(X, PUNPCKL) UNPACKINGS(X, PUNPCKH)                                                  \
    X(sse, PACKSSWB, 1, BASELINE) X(sse, PACKUSWB, 1, BASELINE) X(sse, PACKSSDW, 2, BASELINE)      \
    X(sse, PACKUSDW, 2, SSE4) X(sse, PSHUFB, 1, SSE4)                                              \
    WIDENINGS(X, PMOVZX) WIDENINGS(X, PMOVSX)                                                      \
    NARROWINGS(X, VPMOV) NARROWINGS(X, VPMOVS) NARROWINGS(X, VPMOVUS)                              \
    X(sse_immediate, PSHUFD, 4 | ONE_SOURCE, BASELINE)                                             \
    X(sse_immediate, PSHUFLW, 2 | ONE_SOURCE, BASELINE)                                            \
    X(sse_immediate, PSHUFHW, 2 | ONE_SOURCE, BASELINE)                                            \
    X(sse_immediate, PALIGNR, 1, SSE4) X(sse_immediate, PBLENDW, 2, SSE4)                          \
    X(sse_immediate, MPSADBW, 2 | IMMEDIATE_STEP(3), SSE4)                                         \
    X(avx_immediate, VPBLENDD, 4 | IMMEDIATE_STEP(4), AVX2)                                        \
    IN_D_Q(X, avx_unary, VPLZCNT, ONE_SOURCE, AVX512)                                              \
    IN_D_Q(X, avx_unary, VPOPCNT, ONE_SOURCE, AVX512_ICE_LAKE)                                     \
    X(avx_unary, VPOPCNTB, 1 | ONE_SOURCE, AVX512_ICE_LAKE)                                        \
    X(avx, VPMULTISHIFTQB, 1, AVX512_ICE_LAKE)                                                     \
    X(avx_ternary, VPMADD52LUQ, 8 | THREE_SOURCES, AVX512_ICE_LAKE)                                \
    X(avx_ternary, VPMADD52HUQ, 8 | THREE_SOURCES, AVX512_ICE_LAKE)                                \
    X(avx_ternary, VPDPBUSD, 4 | THREE_SOURCES, AVX512_ICE_LAKE)                                   \
    X(avx_ternary, VPDPWSSD, 4 | THREE_SOURCES, AVX512_ICE_LAKE)                                   \
    X(sse, AESENC, 8, AES) X(sse, AESENCLAST, 8, AES) X(sse, AESDEC, 8, AES)                       \
    X(sse, AESDECLAST, 8, AES) X(sse, AESIMC, 8 | ONE_SOURCE, AES)                                 \
    X(sse_immediate, AESKEYGENASSIST, 8 | ONE_SOURCE, AES) X(sse_immediate, PCLMULQDQ, 8, AES)     \
    X(legacy, SHA1NEXTE, 4, SHA) X(legacy, SHA1MSG1, 4, SHA) X(legacy, SHA1MSG2, 4, SHA)           \
    X(legacy, SHA256MSG1, 4, SHA) X(legacy, SHA256MSG2, 4, SHA)                                    \
    X(sse, GF2P8MULB, 1, GFNI) X(sse_immediate, GF2P8AFFINEQB, 1, GFNI)
// clang-format on

INSTRUCTIONS(DEFINE_FUNCTION)
IMMEDIATE_FUNCTION(SHA1RNDS4, 4, "sha1rnds4 $variant, %1, %0")
IMMEDIATE_FUNCTION(rotate_left_4, 32, "vprold $variant, %1, %0")
IMMEDIATE_FUNCTION(rotate_left_8, 64, "vprolq $variant, %1, %0")
IMMEDIATE_FUNCTION(rotate_right_4, 32, "vprord $variant, %1, %0")
IMMEDIATE_FUNCTION(rotate_right_8, 64, "vprorq $variant, %1, %0")
IMMEDIATE_FUNCTION(ternary_logic, 256, "vpternlogd $variant, %2, %1, %0")

// For instructions whose third source is always xmm0.
#define WITH_XMM0(name)                                                                            \
    static lane host_##name(lane a, lane b, lane c, uint64_t immediate) {                          \
        __asm__(#name " %2, %1, %0" : "+x"(a) : "x"(b), "Yz"(c));                                  \
        return a;                                                                                  \
    }
WITH_XMM0(pblendvb)
WITH_XMM0(blendvps)
WITH_XMM0(blendvpd)
WITH_XMM0(sha256rnds2)

static lane host_shift_bytes_left(lane a, lane b, lane c, uint64_t immediate) {
    return (lane)(immediate < 16 ? (unsigned __int128)b << 8 * immediate : 0);
}

static lane host_shift_bytes_right(lane a, lane b, lane c, uint64_t immediate) {
    return (lane)(immediate < 16 ? (unsigned __int128)b >> 8 * immediate : 0);
}

// Comparisons into masks, as elements of all ones or all zeros. Bit 2 of a predicate negates it.
#define COMPARISON(name, type)                                                                     \
    static lane host_compare_##name(lane a, lane b, lane c, uint64_t immediate) {                  \
        typedef type elements __attribute__((vector_size(16)));                                    \
        lane equal = (lane)((elements)a == (elements)b), less = (lane)((elements)a < (elements)b); \
        const lane results[] = {equal, less, equal | less, {0}};                                   \
        return immediate & 4 ? ~results[immediate & 3] : results[immediate & 3];                   \
    }
#define COMPARISONS(letter, bits)                                                                  \
    COMPARISON(letter, int##bits##_t)                                                              \
    COMPARISON(U##letter, uint##bits##_t)                                                          \
    static lane host_share_bits_##letter(lane a, lane b, lane c, uint64_t immediate) {             \
        return host_compare_##letter(a & b, (lane){0}, c, 4);                                      \
    }                                                                                              \
    static lane host_share_no_bits_##letter(lane a, lane b, lane c, uint64_t immediate) {          \
        return host_compare_##letter(a & b, (lane){0}, c, 0);                                      \
    }
COMPARISONS(B, 8)
COMPARISONS(W, 16)
COMPARISONS(D, 32)
COMPARISONS(Q, 64)

#define COMPARISON_ROWS(letter, size)                                                              \
    LANE_ROW(VPCMP##letter, compare_##letter, size, BASELINE),                                     \
        LANE_ROW(VPCMPU##letter, compare_U##letter, size, BASELINE),                               \
        LANE_ROW(VPTESTM##letter, share_bits_##letter, size, BASELINE),                            \
        LANE_ROW(VPTESTNM##letter, share_no_bits_##letter, size, BASELINE)
#define LOGIC_ROWS(name, variant)                                                                  \
    LANE_ROW(V##name##D, name, 4 | (variant), BASELINE),                                           \
        LANE_ROW(V##name##Q, name, 8 | (variant), BASELINE)
#define ROWS_WITH_VEX(name, ...) LANE_ROW(name, __VA_ARGS__), LANE_ROW(V##name, __VA_ARGS__)

// clang-format off
const struct model lane_models[] = {
    INSTRUCTIONS(DEFINE_ROWS)
    COMPARISON_ROWS(B, 1), COMPARISON_ROWS(W, 2), COMPARISON_ROWS(D, 4), COMPARISON_ROWS(Q, 8),
    LOGIC_ROWS(PAND, 0), LOGIC_ROWS(PANDN, 0), LOGIC_ROWS(POR, 0), LOGIC_ROWS(PXOR, SELF_CANCELLING),
    LANE_ROW(VPTERNLOGD, ternary_logic, 4 | THREE_SOURCES, AVX512),
    LANE_ROW(VPTERNLOGQ, ternary_logic, 8 | THREE_SOURCES, AVX512),
    LANE_ROW(VPROLD, rotate_left_4, 4 | ONE_SOURCE, AVX512),
    LANE_ROW(VPROLQ, rotate_left_8, 8 | ONE_SOURCE, AVX512),
    LANE_ROW(VPRORD, rotate_right_4, 4 | ONE_SOURCE, AVX512),
    LANE_ROW(VPRORQ, rotate_right_8, 8 | ONE_SOURCE, AVX512),
    ROWS_WITH_VEX(PSLLDQ, shift_bytes_left, 8 | ONE_SOURCE, BASELINE),
    ROWS_WITH_VEX(PSRLDQ, shift_bytes_right, 8 | ONE_SOURCE, BASELINE),
    ROWS_WITH_VEX(PBLENDVB, pblendvb, 1 | THREE_SOURCES, SSE4),
    ROWS_WITH_VEX(BLENDVPS, blendvps, 4 | THREE_SOURCES | ELEMENTWISE, SSE4),
    ROWS_WITH_VEX(BLENDVPD, blendvpd, 8 | THREE_SOURCES | ELEMENTWISE, SSE4),
    LANE_ROW(SHA1RNDS4, SHA1RNDS4, 4, SHA),
    LANE_ROW(SHA256RNDS2, sha256rnds2, 4 | THREE_SOURCES, SHA),
    {0},
};
// clang-format on
