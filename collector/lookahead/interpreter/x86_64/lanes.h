// Most vector instructions do the same to each lane of 16 bytes. One model runs them all, with the
// host's own 16-byte form of the instruction as a function of up to three lanes. So results, NaNs,
// rounding and status flags are the CPU's, and a new instruction is one row.
#pragma once

#include "collector/lookahead/interpreter/x86_64/stubs.h"
#include "collector/lookahead/interpreter/x86_64/vector.h"

// `b` is the last source, and `a` the one before it; with three sources they are `a`, `b`, `c`.
typedef lane lane_function(lane a, lane b, lane c, uint64_t immediate);

// A row's variant is the size of an element of the result, and any of these.
enum {
    ELEMENT_MASK = 0xf,
    ONE_SOURCE = 1 << 4,
    THREE_SOURCES = 1 << 5,
    FLOATING = 1 << 6,        // Obeys MXCSR and sets its status flags.
    SCALAR = 1 << 7,          // Only the first element is computed; the rest is that of `a`.
    SELF_CANCELLING = 1 << 8, // With the same register twice, its value does not matter.
    SHIFTS = 1 << 9,          // The count is the immediate or the first lane of `b`.
    ELEMENTWISE = 1 << 10,    // Each element of the result depends only on those in its place.
    ROUNDS = 1 << 11,         // To an integer, as the immediate says.
};
// The bytes of the last source that a lane takes, or of a scalar, if they are not the usual ones.
#define TAKES(bytes) ((bytes) << 12)
// The bytes of the result that a lane gives, if not 16.
#define GIVES(bytes) ((bytes) << 16)
// The bits of the immediate that each lane uses up.
#define IMMEDIATE_STEP(bits) ((bits) << 20)

void run_in_lanes(machine *m, const struct instruction *in);

// The text of each form. The result is left in %0.
#define LEGACY_FORM(name) name " %1, %0"
#define VEX_FORM(name) name " %1, %0, %0"
#define VEX_UNARY_FORM(name) name " %1, %0"
#define TERNARY_FORM(name) name " %2, %1, %0"

#define PLAIN_FUNCTION(name, text)                                                                 \
    static lane host_##name(lane a, lane b, lane c, uint64_t immediate) {                          \
        __asm__ volatile("" text : "+x"(a) : "x"(b), "x"(c));                                      \
        return a;                                                                                  \
    }
#define IMMEDIATE_FUNCTION(name, count, text)                                                      \
    static lane host_##name(lane a, lane b, lane c, uint64_t immediate) {                          \
        immediate %= (count);                                                                      \
        __asm__ volatile(ONE_OF(count, text)                                                       \
                         : "+x"(a), "+x"(b), "+x"(c), [stub] "+r"(immediate)                       \
                         :                                                                         \
                         : STUB_CLOBBER);                                                          \
        return a;                                                                                  \
    }

// A list of instructions calls X(form, NAME, variant, feature) for each. With these as X, it
// becomes their functions, and their rows.
#define DEFINE_FUNCTION(form, name, variant, feature) FUNCTION_##form(name)
#define DEFINE_ROWS(form, name, variant, feature)                                                  \
    ROWS_##form(name, run_in_lanes, variant, FUNCTION(host_##name), HOST_##feature),

// In SSE, and with a V before its name in AVX and AVX-512.
#define FUNCTION_sse(name) PLAIN_FUNCTION(name, LEGACY_FORM(#name))
#define ROWS_sse WITH_VEX
#define FUNCTION_sse_immediate(name) IMMEDIATE_FUNCTION(name, 256, LEGACY_FORM(#name " $variant,"))
#define ROWS_sse_immediate WITH_VEX
// Only in SSE.
#define FUNCTION_legacy FUNCTION_sse
#define ROWS_legacy ROW
// Only in AVX or AVX-512.
#define FUNCTION_avx(name) PLAIN_FUNCTION(name, VEX_FORM(#name))
#define ROWS_avx ROW
#define FUNCTION_avx_unary(name) PLAIN_FUNCTION(name, VEX_UNARY_FORM(#name))
#define ROWS_avx_unary ROW
#define FUNCTION_avx_ternary(name) PLAIN_FUNCTION(name, TERNARY_FORM(#name))
#define ROWS_avx_ternary ROW
#define FUNCTION_avx_immediate(name) IMMEDIATE_FUNCTION(name, 256, VEX_FORM(#name " $variant,"))
#define ROWS_avx_immediate ROW

// A row for a function that is defined by other means.
#define LANE_ROW(name, function, variant, feature)                                                 \
    ROW(name, run_in_lanes, variant, FUNCTION(host_##function), HOST_##feature)
