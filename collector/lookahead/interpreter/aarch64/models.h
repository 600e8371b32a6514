// What the models of instructions are written with. Reading an unknown value taints the running
// instruction, and what a tainted instruction writes is unknown. Vectors do that lane by lane.
#pragma once

#include "collector/lookahead/interpreter/aarch64/machine.h"

#include <string.h>

// The instructions whose word has `bits` under `mask`. The first row that matches counts.
struct form {
    uint32_t mask, bits;
    void (*run)(machine *m, uint32_t word);
    const char *name;
};

#define MODEL(name) static void name(machine *m, uint32_t word)
#define FORM(mask, bits, model) {mask, bits, model, #model}

// Each ends with a row of zeros.
extern const struct form integer_forms[], control_forms[], system_forms[], transfer_forms[],
    atomic_forms[], floating_point_forms[], packed_float_forms[], packed_integer_forms[],
    vector_move_forms[], scalable_forms[], unmodelled_forms[];

#define COUNT_BYTES_MASK 0xffffffe0 // cntb
#define COUNT_BYTES_BITS 0x0420e3e0

// All forms, in the order in which they are tried. The last one matches any word.
const struct form *forms_all(size_t *ret_count);
size_t form_index(uint32_t word);

// The form has no model for this word. The first ends the link; after the second, which is for
// instructions that only write the vector register Rd, that register is unknown.
_Noreturn void refuse(machine *m, uint32_t word);
void forget_vector(machine *m, uint32_t word);

// Whether the link can only end at this word.
bool is_beyond_models(uint32_t word);

static inline unsigned field(uint32_t word, unsigned lowest, unsigned width) {
    return word >> lowest & ((1U << width) - 1);
}

static inline bool bit(uint32_t word, unsigned number) {
    return word >> number & 1;
}

static inline int64_t sign_extend(uint64_t value, unsigned bits) {
    return (int64_t)(value << (64 - bits)) >> (64 - bits);
}

static inline uint64_t extend(uint64_t value, unsigned bits, bool is_signed) {
    return is_signed ? (uint64_t)sign_extend(value, bits) : value & low_bits(bits);
}

static inline uint64_t signed_field(uint32_t word, unsigned lowest, unsigned width) {
    return sign_extend(word >> lowest, width);
}

// Leading zeros, or else the bits after the sign that equal it.
static inline unsigned leading_bits(uint64_t value, unsigned bits, bool follows_sign) {
    if (follows_sign)
        return __builtin_clrsbll(sign_extend(value, bits)) - (64 - bits);
    return value ? __builtin_clzll(value) - (64 - bits) : bits;
}

// What a division or a square root takes, in simple instructions.
enum { WORK_PER_DIVISION = 30 };

// The fields that most instructions have in the same place.
#define RD field(word, 0, 5)
#define RN field(word, 5, 5)
#define RA field(word, 10, 5)
#define RM field(word, 16, 5)
#define WIDTH (32U << bit(word, 31))

static inline uint64_t get_or_sp(machine *m, unsigned number, unsigned bits) {
    m->is_tainted |= (m->cpu.unknown[number] & low_bits(bits / 8)) != 0;
    return m->cpu.x[number] & low_bits(bits);
}

static inline uint64_t get(machine *m, unsigned number, unsigned bits) {
    return number == SP ? 0 : get_or_sp(m, number, bits);
}

static inline void set_or_sp(machine *m, unsigned number, unsigned bits, uint64_t value) {
    m->cpu.x[number] = value & low_bits(bits);
    m->cpu.unknown[number] = m->is_tainted ? low_bits(bits / 8) : 0;
}

static inline void set(machine *m, unsigned number, unsigned bits, uint64_t value) {
    if (number != SP)
        set_or_sp(m, number, bits, value);
}

static inline void set_flags(machine *m, unsigned nzcv) {
    m->cpu.flags_origin = 0;
    m->cpu.nzcv = nzcv;
    m->cpu.flags_are_unknown = m->is_tainted;
}

static inline unsigned get_flags(machine *m) {
    m->is_tainted |= m->cpu.flags_are_unknown;
    return m->cpu.nzcv;
}

static inline bool condition_holds(machine *m, unsigned condition) {
    // For each condition, a bit for each value of NZCV.
    static const uint16_t truth[] = {0xf0f0, 0x0f0f, 0xcccc, 0x3333, 0xff00, 0x00ff, 0xaaaa,
                                     0x5555, 0x0c0c, 0xf3f3, 0xaa55, 0x55aa, 0x0a05, 0xf5fa};
    return condition >= G_N_ELEMENTS(truth) || truth[condition] >> get_flags(m) & 1;
}

// A pointer without its signature. The bytes that held nothing else are known again.
static inline uint64_t get_unsigned_pointer(machine *m, unsigned number) {
    if (number == SP)
        return 0;
    uint64_t cleared = m->signature ? m->signature | UINT64_C(1) << 55 : 0;
    for (unsigned i = 0; i < 8; i++)
        m->is_tainted |= bit(m->cpu.unknown[number], i) && (uint8_t)(cleared >> 8 * i) != UINT8_MAX;
    return m->cpu.x[number] & ~cleared;
}

// Lanes. `size` is in bytes.

static inline uint64_t lane_of(machine *m, const struct vector *vector, unsigned index,
                               unsigned size) {
    uint64_t value = 0;
    memcpy(&value, vector->bytes + (size_t)index * size, size);
    m->is_tainted |= (vector->unknown >> index * size & low_bits(size)) != 0;
    return value;
}

static inline uint64_t lane(machine *m, unsigned number, unsigned index, unsigned size) {
    return lane_of(m, &m->cpu.vectors[number % 32], index, size);
}

// Ends the work on one lane, so that the next starts untainted.
static inline void put_lane(machine *m, struct vector *vector, unsigned index, unsigned size,
                            uint64_t value) {
    uint16_t bytes = low_bits(size) << index * size;
    memcpy(vector->bytes + (size_t)index * size, &value, size);
    vector->unknown = m->is_tainted ? vector->unknown | bytes : vector->unknown & ~bytes;
    m->is_tainted = false;
}

static inline void set_scalar(machine *m, unsigned number, unsigned size, uint64_t value) {
    m->cpu.vectors[number] = (struct vector){0};
    put_lane(m, &m->cpu.vectors[number], 0, size, value);
}

// Lane `index` of Rn and Rm, laid end to end with `count` lanes each.
static inline uint64_t joined_lane(machine *m, uint32_t word, unsigned index, unsigned count,
                                   unsigned size) {
    return lane(m, index < count ? RN : RM, index % count, size);
}

#define IS_FULL bit(word, 30)     // Q: all 16 bytes, or else the upper half of a narrow operand.
#define IS_UNSIGNED bit(word, 29) // U
#define IS_SCALAR bit(word, 28)
#define LANE_SIZE (1U << field(word, 22, 2))

// 0 for a vector of one lane, which is reserved.
static inline unsigned lane_count(uint32_t word, unsigned size) {
    unsigned count = (IS_FULL ? 16 : 8) / size;
    return IS_SCALAR ? 1 : count > 1 ? count : 0;
}

// Computes lane `index` of Rd, which has `size` bytes. False if the instruction has no model.
typedef bool lane_model(machine *m, uint32_t word, unsigned index, uint64_t *ret);

// Lays `count` lanes into `result`, from lane `first` on, and makes that Rd.
static inline void fill_lanes(machine *m, uint32_t word, struct vector result, unsigned first,
                              unsigned count, unsigned size, lane_model *model) {
    unsigned done = 0;
    for (uint64_t value; done < count && model(m, word, done, &value); done++)
        put_lane(m, &result, first + done, size, value);
    if (done)
        m->cpu.vectors[RD] = result;
    else
        forget_vector(m, word);
}

static inline void each_lane(machine *m, uint32_t word, unsigned size, lane_model *model) {
    fill_lanes(m, word, (struct vector){0}, 0, lane_count(word, size), size, model);
}

// What an instruction that narrows starts from: its second form keeps the lower half of Rd.
static inline struct vector narrowing_start(const machine *m, uint32_t word) {
    return IS_FULL ? m->cpu.vectors[RD] : (struct vector){0};
}

// Memory (transfers.c). The instruction's taint so far is that of the address, and is left as it
// is. Bit i of a mask of unknown bytes stands for byte i; `load` returns one.
uint64_t load(machine *m, uint64_t address, size_t size, void *ret);
void store(machine *m, uint64_t address, size_t size, const void *bytes, uint64_t unknown);

// Moves up to two general registers of `size` bytes each, with their unknown bytes.
void load_registers(machine *m, uint64_t address, unsigned size, unsigned count,
                    const unsigned numbers[]);
void store_registers(machine *m, uint64_t address, unsigned size, unsigned count,
                     const unsigned numbers[]);

static inline bool is_exclusive(uint32_t word) {
    bool is_compare_and_swap = (word & 0x80200000) == 0x00200000;
    return (word & 0x3f800000) == 0x08000000 && !is_compare_and_swap;
}

// Branches, system calls and traps.
static inline bool passes_control(uint32_t word) {
    return (word & 0x1c000000) == 0x14000000 && (word & 0xff000000) != 0xd5000000;
}
