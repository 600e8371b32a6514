// Models of loads and stores.
#include "collector/lookahead/interpreter/aarch64/models.h"

#define IS_VECTOR bit(word, 26)

static void note_access(machine *m, uint64_t address, bool is_store) {
    if (m->run.access_period)
        run_note_access(&m->run, m->cpu.pc, address, is_store, untagged(m->cpu.x[SP]));
}

uint64_t load(machine *m, uint64_t address, size_t size, void *ret) {
    if (m->is_tainted) {
        memset(ret, 0, size);
        return low_bits(size);
    }
    address = untagged(address);
    uint64_t unknown = 0;
    void *copy;
    if (translate(m->run.pages.loads, address, size, &copy))
        memcpy(ret, copy, size);
    else
        machine_check(m, pages_load(&m->run.pages, address, size, ret, &unknown));
    note_access(m, address, false);
    return unknown;
}

void store(machine *m, uint64_t address, size_t size, const void *bytes, uint64_t unknown) {
    if (m->is_tainted)
        machine_stop(m, STOP_UNKNOWN_ADDRESS, m->suspect);
    address = untagged(address);
    void *copy;
    if (!unknown && translate(m->run.pages.stores, address, size, &copy))
        memcpy(copy, bytes, size);
    else
        machine_check(m, pages_store(&m->run.pages, address, size, bytes, unknown));
    note_access(m, address, true);
}

void load_registers(machine *m, uint64_t address, unsigned size, unsigned count,
                    const unsigned numbers[]) {
    uint8_t bytes[16];
    uint64_t unknown = load(m, address, (size_t)size * count, bytes);
    for (size_t i = 0; i < count; i++) {
        if (numbers[i] == SP)
            continue;
        m->cpu.x[numbers[i]] = 0;
        memcpy(&m->cpu.x[numbers[i]], bytes + i * size, size);
        m->cpu.unknown[numbers[i]] = unknown >> i * size & low_bits(size);
    }
}

void store_registers(machine *m, uint64_t address, unsigned size, unsigned count,
                     const unsigned numbers[]) {
    uint8_t bytes[16] = {0};
    uint64_t unknown = 0;
    for (size_t i = 0; i < count; i++) {
        if (numbers[i] == SP)
            continue;
        memcpy(bytes + i * size, &m->cpu.x[numbers[i]], size);
        unknown |= (m->cpu.unknown[numbers[i]] & low_bits(size)) << i * size;
    }
    store(m, address, (size_t)size * count, bytes, unknown);
}

static void transfer_vectors(machine *m, uint64_t address, unsigned size, unsigned count,
                             const unsigned numbers[], bool loads) {
    uint8_t bytes[32];
    uint64_t unknown = loads ? load(m, address, (size_t)size * count, bytes) : 0;
    for (size_t i = 0; i < count; i++) {
        struct vector *vector = &m->cpu.vectors[numbers[i]];
        if (loads) {
            *vector = (struct vector){.unknown = unknown >> i * size & low_bits(size)};
            memcpy(vector->bytes, bytes + i * size, size);
        } else {
            memcpy(bytes + i * size, vector->bytes, size);
            unknown |= (vector->unknown & low_bits(size)) << i * size;
        }
    }
    if (!loads)
        store(m, address, (size_t)size * count, bytes, unknown);
}

// What an instruction moves, wherever that is.
struct transfer {
    unsigned size, count, numbers[2];
    unsigned signed_bits; // The width to which a load extends the sign, or 0.
    bool loads, is_prefetch;
};

static void extend_sign(machine *m, unsigned number, unsigned size, unsigned bits) {
    bool address_is_unknown = m->is_tainted;
    set(m, number, bits, sign_extend(get(m, number, 8 * size), 8 * size));
    m->is_tainted = address_is_unknown;
}

static void transfer(machine *m, uint32_t word, const struct transfer *t, uint64_t address) {
    if (t->is_prefetch)
        return;
    if (IS_VECTOR)
        transfer_vectors(m, address, t->size, t->count, t->numbers, t->loads);
    else if (t->loads)
        load_registers(m, address, t->size, t->count, t->numbers);
    else
        store_registers(m, address, t->size, t->count, t->numbers);
    for (size_t i = 0; t->signed_bits && i < t->count; i++)
        extend_sign(m, t->numbers[i], t->size, t->signed_bits);
}

enum indexing { POST_INDEXED = 1, PRE_INDEXED = 3 }; // Even values leave the base as it is.

static void transfer_indexed(machine *m, uint32_t word, const struct transfer *t, uint64_t offset,
                             enum indexing indexing) {
    bool writes_back = indexing & 1;
    bool moves_base = !IS_VECTOR && RN != SP && (RN == RD || RN == t->numbers[t->count - 1]);
    if (writes_back && (moves_base || t->is_prefetch))
        refuse(m, word);
    uint64_t base = get_or_sp(m, RN, 64);
    transfer(m, word, t, indexing == POST_INDEXED ? base : base + offset);
    if (writes_back)
        set_or_sp(m, RN, 64, base + offset);
}

static struct transfer single_transfer(machine *m, uint32_t word) {
    unsigned size = 1U << field(word, 30, 2), operation = field(word, 22, 2);
    struct transfer t = {.size = size, .count = 1, .numbers = {RD}, .loads = operation & 1};
    if (operation < 2)
        return t;
    if (IS_VECTOR ? size != 1 : operation == 3 && size >= 4)
        refuse(m, word);
    if (IS_VECTOR) {
        t.size = 16;
    } else {
        t.loads = true;
        t.signed_bits = operation == 2 ? 64 : 32;
        t.is_prefetch = size == 8;
    }
    return t;
}

MODEL(transfer_scaled) {
    struct transfer t = single_transfer(m, word);
    transfer_indexed(m, word, &t, (uint64_t)field(word, 10, 12) * t.size, 0);
}

MODEL(transfer_unscaled) {
    struct transfer t = single_transfer(m, word);
    bool is_unprivileged = field(word, 10, 2) == 2, is_ordered = bit(word, 24);
    if ((is_unprivileged && IS_VECTOR) || ((is_unprivileged || is_ordered) && t.is_prefetch))
        refuse(m, word);
    transfer_indexed(m, word, &t, signed_field(word, 12, 9), field(word, 10, 2));
}

MODEL(transfer_at_register) {
    struct transfer t = single_transfer(m, word);
    unsigned bits = 32U << bit(word, 13);
    uint64_t index = extend(get(m, RM, bits), bits, bit(word, 15));
    transfer_indexed(m, word, &t, bit(word, 12) ? index * t.size : index, 0);
}

MODEL(load_literal) {
    unsigned kind = field(word, 30, 2);
    if (IS_VECTOR && kind == 3)
        refuse(m, word);
    struct transfer t = {.size = 4U << (IS_VECTOR ? kind : kind & 1),
                         .count = 1,
                         .numbers = {RD},
                         .signed_bits = !IS_VECTOR && kind == 2 ? 64 : 0,
                         .loads = true,
                         .is_prefetch = kind == 3};
    transfer(m, word, &t, m->cpu.pc + signed_field(word, 5, 19) * INSTRUCTION_BYTES);
}

MODEL(transfer_pair) {
    unsigned kind = field(word, 30, 2), indexing = field(word, 23, 2);
    struct transfer t = {.size = 4U << (IS_VECTOR ? kind : kind / 2),
                         .count = 2,
                         .numbers = {RD, RA},
                         .signed_bits = !IS_VECTOR && kind == 1 ? 64 : 0,
                         .loads = bit(word, 22)};
    if (kind == 3 || (t.signed_bits && (!t.loads || !indexing)) || (t.loads && RD == RA))
        refuse(m, word);
    transfer_indexed(m, word, &t, signed_field(word, 15, 7) * t.size, indexing);
}

// ld1 to ld4 and st1 to st4. Memory has `lanes` lanes of each of `registers` registers.
struct structures {
    unsigned size, registers, first_lane, lanes;
    bool interleaves, clears, replicates;
};

static void transfer_structures(machine *m, uint32_t word, struct structures s) {
    bool loads = bit(word, 22), writes_back = bit(word, 23);
    if (!writes_back && RM)
        refuse(m, word);
    uint8_t bytes[64];
    size_t total = (size_t)s.size * s.registers * s.lanes;
    uint64_t address = get_or_sp(m, RN, 64), unknown = loads ? load(m, address, total, bytes) : 0;
    for (size_t r = 0; r < s.registers; r++) {
        struct vector *vector = &m->cpu.vectors[(RD + r) % 32];
        if (loads && s.clears)
            *vector = (struct vector){0};
        for (size_t i = 0; i < (s.replicates ? (8U << IS_FULL) / s.size : s.lanes); i++) {
            size_t element = s.interleaves ? i * s.registers + r : r * s.lanes + i;
            size_t there = (s.replicates ? r : element) * s.size,
                   here = (s.first_lane + i) * s.size;
            if (loads) {
                memcpy(vector->bytes + here, bytes + there, s.size);
                vector->unknown &= ~(low_bits(s.size) << here);
                vector->unknown |= (unknown >> there & low_bits(s.size)) << here;
            } else {
                memcpy(bytes + there, vector->bytes + here, s.size);
                unknown |= (vector->unknown >> here & low_bits(s.size)) << there;
            }
        }
    }
    if (!loads)
        store(m, address, total, bytes, unknown);
    if (writes_back)
        set_or_sp(m, RN, 64, address + (RM == 31 ? total : get(m, RM, 64)));
}

MODEL(transfer_whole_vectors) {
    static const uint8_t registers[16] = {4, 0, 4, 0, 3, 0, 3, 1, 2, 0, 2};
    unsigned opcode = field(word, 12, 4), size = 1U << field(word, 10, 2);
    struct structures s = {.size = size,
                           .registers = registers[opcode],
                           .lanes = (8U << IS_FULL) / size,
                           .interleaves = opcode % 4 == 0,
                           .clears = true};
    if (!s.registers || (s.interleaves && s.lanes == 1))
        refuse(m, word);
    transfer_structures(m, word, s);
}

MODEL(transfer_lanes) {
    enum { REPLICATING = 3 };
    unsigned scale = field(word, 14, 2), place = IS_FULL << 3 | field(word, 10, 3);
    struct structures s = {.registers = (bit(word, 13) << 1 | bit(word, 21)) + 1, .lanes = 1};
    if (scale == REPLICATING) {
        if (!bit(word, 22) || bit(word, 12))
            refuse(m, word);
        s.size = 1U << field(word, 10, 2);
        s.clears = s.replicates = true;
    } else {
        bool is_double = scale == 2 && place & 1;
        s.size = 1U << (scale + is_double);
        if ((place - is_double) % s.size)
            refuse(m, word);
        s.first_lane = place / s.size;
    }
    transfer_structures(m, word, s);
}

const struct form transfer_forms[] = {
    FORM(0x3b000000, 0x39000000, transfer_scaled),
    FORM(0x3b200000, 0x38000000, transfer_unscaled),
    FORM(0x3f200c00, 0x19000000, transfer_unscaled), // ldapur, stlur
    FORM(0x3b204c00, 0x38204800, transfer_at_register),
    FORM(0x3b000000, 0x18000000, load_literal),
    FORM(0x3a000000, 0x28000000, transfer_pair),
    FORM(0xbf200000, 0x0c000000, transfer_whole_vectors),
    FORM(0xbf000000, 0x0d000000, transfer_lanes),
    {0},
};
