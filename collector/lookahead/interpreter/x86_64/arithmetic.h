// Integer operations and their flags, shared by the micro-operations and the general models.
//
// The host computes both, and one word holds the outcome: the six status flags in its low half,
// where `lahf; seto %al` leaves them, and in its high half which of them are unknown. Flags that
// the architecture leaves undefined become unknown.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    FLAG_OVERFLOW = 0x0001,
    FLAG_CARRY = 0x0100,
    FLAG_PARITY = 0x0400,
    FLAG_ADJUST = 0x1000,
    FLAG_ZERO = 0x4000,
    FLAG_SIGN = 0x8000,
    STATUS_FLAGS = 0xd501,
};
#define UNKNOWN_FLAGS(flags) ((uint32_t)(flags) << 16)

enum {
    RFLAGS_TRAP = 0x100,
    RFLAGS_RESUME = 0x10000,
    RFLAGS_DIRECTION = 0x400,
    RFLAGS_OVERFLOW = 0x800,
    RFLAGS_STATUS = 0x8d5
};

static inline uint32_t flags_from_rflags(uint64_t rflags) {
    return ((rflags & 0xff) << 8 | !!(rflags & RFLAGS_OVERFLOW)) & STATUS_FLAGS;
}

static inline uint64_t flags_to_rflags(uint32_t flags) {
    return (flags & STATUS_FLAGS) >> 8 | (flags & FLAG_OVERFLOW ? RFLAGS_OVERFLOW : 0);
}

// Takes the flags `which`, known or not, from `changed`.
static inline uint32_t merge_flags(uint32_t flags, uint32_t changed, uint32_t which) {
    which |= UNKNOWN_FLAGS(which);
    return (flags & ~which) | (changed & which);
}

// A condition is the low four bits of the opcode of a jcc, setcc or cmovcc.
static inline uint32_t condition_flags(unsigned condition) {
    static const uint16_t tested[] = {FLAG_OVERFLOW,
                                      FLAG_CARRY,
                                      FLAG_ZERO,
                                      FLAG_CARRY | FLAG_ZERO,
                                      FLAG_SIGN,
                                      FLAG_PARITY,
                                      FLAG_SIGN | FLAG_OVERFLOW,
                                      FLAG_SIGN | FLAG_OVERFLOW | FLAG_ZERO};
    return tested[condition / 2];
}

static inline bool condition_is_known(unsigned condition, uint32_t flags) {
    return !(flags & UNKNOWN_FLAGS(condition_flags(condition)));
}

static inline bool condition_holds(unsigned condition, uint32_t flags) {
    // For the signed comparisons, fold the sign into the overflow flag.
    uint32_t folded = (flags & ~FLAG_SIGN) ^ ((flags & FLAG_SIGN) >> 15);
    bool is_set = (condition >= 12 ? folded : flags) & condition_flags(condition);
    return is_set != (condition & 1);
}

static inline uint64_t truncate_to(unsigned size, uint64_t value) {
    return value & (UINT64_MAX >> (64 - 8 * size));
}

static inline int64_t sign_extend(unsigned size, uint64_t value) {
    return (int64_t)(value << (64 - 8 * size)) >> (64 - 8 * size);
}

// Takes operands of `size` bytes, ignoring higher ones, and returns the result zero-extended.
typedef uint64_t arithmetic(unsigned size, uint64_t a, uint64_t b, uint32_t *flags);

// Ends an asm statement whose output %[flags] is "=&a" and was cleared at its start.
#define READ_FLAGS "; lahf; seto %%al"
#define CLEAR_FLAGS "xor %k[flags], %k[flags]; "

#define HOST_SIZED(type, text, constraint)                                                         \
    {                                                                                              \
        type sized = a;                                                                            \
        __asm__(CLEAR_FLAGS text READ_FLAGS                                                        \
                : [flags] "=&a"(host_flags), [a] "+r"(sized)                                       \
                : [b] constraint((type)b), [old] "g"(*flags)                                       \
                : "cc");                                                                           \
        result = sized;                                                                            \
    }

// Declares `result` and `host_flags`.
#define ON_HOST_WIDE(text, constraint)                                                             \
    uint64_t result;                                                                               \
    uint32_t host_flags;                                                                           \
    if (size == 8)                                                                                 \
        HOST_SIZED(uint64_t, text, constraint)                                                     \
    else if (size == 4)                                                                            \
        HOST_SIZED(uint32_t, text, constraint)                                                     \
    else if (size == 2)                                                                            \
    HOST_SIZED(uint16_t, text, constraint)
#define ON_HOST(text, constraint)                                                                  \
    ON_HOST_WIDE(text, constraint) else HOST_SIZED(uint8_t, text, constraint)

#define ARITHMETIC(name)                                                                           \
    static inline uint64_t compute_##name(unsigned size, uint64_t a, uint64_t b, uint32_t *flags)

#define PLAIN_ARITHMETIC(name, text, undefined)                                                    \
    ARITHMETIC(name) {                                                                             \
        ON_HOST(text, "r")                                                                         \
        *flags = host_flags | UNKNOWN_FLAGS(undefined);                                            \
        return result;                                                                             \
    }

#define LOAD_CARRY "mov %[old], %k[flags]; and $0x100, %k[flags]; bt $8, %k[flags]; "

PLAIN_ARITHMETIC(add, "add %[b], %[a]", 0)
PLAIN_ARITHMETIC(sub, "sub %[b], %[a]", 0)
PLAIN_ARITHMETIC(cmp, "cmp %[b], %[a]", 0)
PLAIN_ARITHMETIC(neg, "neg %[a]", 0)
PLAIN_ARITHMETIC(adc, LOAD_CARRY "adc %[b], %[a]", 0) // The carry must be known,
PLAIN_ARITHMETIC(sbb, LOAD_CARRY "sbb %[b], %[a]", 0) // here too.
PLAIN_ARITHMETIC(and, "and %[b], %[a]", FLAG_ADJUST)
PLAIN_ARITHMETIC(or, "or %[b], %[a]", FLAG_ADJUST)
PLAIN_ARITHMETIC(xor, "xor %[b], %[a]", FLAG_ADJUST)
PLAIN_ARITHMETIC(test, "test %[b], %[a]", FLAG_ADJUST)

ARITHMETIC(mov) {
    return truncate_to(size, b);
}

ARITHMETIC(not) {
    return truncate_to(size, ~a);
}

#define COUNTING(name)                                                                             \
    ARITHMETIC(name) {                                                                             \
        ON_HOST(#name " %[a]", "r")                                                                \
        *flags = merge_flags(host_flags, *flags, FLAG_CARRY);                                      \
        return result;                                                                             \
    }
COUNTING(inc)
COUNTING(dec)

static inline unsigned shift_count(unsigned size, uint64_t count) {
    return count & (size == 8 ? 63 : 31);
}

#define SHIFT(name, changed)                                                                       \
    ARITHMETIC(name) {                                                                             \
        b = shift_count(size, b);                                                                  \
        ON_HOST(#name " %%cl, %[a]", "c")                                                          \
        host_flags |= UNKNOWN_FLAGS(FLAG_ADJUST | (b > 1 ? FLAG_OVERFLOW : 0) |                    \
                                    (size < 4 && b >= 8 * size ? FLAG_CARRY : 0));                 \
        if (b)                                                                                     \
            *flags =                                                                               \
                (changed) == STATUS_FLAGS ? host_flags : merge_flags(*flags, host_flags, changed); \
        return result;                                                                             \
    }
SHIFT(shl, STATUS_FLAGS)
SHIFT(shr, STATUS_FLAGS)
SHIFT(sar, STATUS_FLAGS)
SHIFT(rol, FLAG_CARRY | FLAG_OVERFLOW)
SHIFT(ror, FLAG_CARRY | FLAG_OVERFLOW)

static inline uint32_t multiplication_flags(bool overflows) {
    return (overflows ? FLAG_CARRY | FLAG_OVERFLOW : 0) |
           UNKNOWN_FLAGS(STATUS_FLAGS & ~(FLAG_CARRY | FLAG_OVERFLOW));
}

ARITHMETIC(imul) {
    int64_t product;
    bool overflows = __builtin_mul_overflow(sign_extend(size, a), sign_extend(size, b), &product) ||
                     product != sign_extend(size, product);
    *flags = multiplication_flags(overflows);
    return truncate_to(size, product);
}

ARITHMETIC(bt) {
    uint32_t carry = a >> (b & (8 * size - 1)) & 1 ? FLAG_CARRY : 0;
    *flags = merge_flags(carry | UNKNOWN_FLAGS(STATUS_FLAGS & ~FLAG_CARRY), *flags, FLAG_ZERO);
    return truncate_to(size, a);
}
