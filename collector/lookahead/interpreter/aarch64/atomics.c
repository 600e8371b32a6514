// Models of atomic and exclusive accesses. No other thread runs in a link's memory, so a store
// succeeds after its exclusive load. Without one it fails: the trap that took the sample has
// cleared the monitor.
#include "collector/lookahead/interpreter/aarch64/models.h"

#define ACCESS_SIZE (1U << field(word, 30, 2))
#define LOADS bit(word, 22)

static void transfer(machine *m, uint32_t word, uint64_t address, unsigned size, unsigned count) {
    const unsigned numbers[] = {RD, RA};
    if (LOADS)
        load_registers(m, address, size, count, numbers);
    else
        store_registers(m, address, size, count, numbers);
}

MODEL(transfer_in_order) {
    transfer(m, word, get_or_sp(m, RN, 64), ACCESS_SIZE, 1);
}

MODEL(load_in_order) {
    load_registers(m, get_or_sp(m, RN, 64), ACCESS_SIZE, 1, (const unsigned[]){RD});
}

static uint64_t known_address(machine *m, uint32_t word) {
    uint64_t address = untagged(get_or_sp(m, RN, 64));
    if (m->is_tainted)
        machine_stop(m, STOP_UNKNOWN_ADDRESS, m->suspect);
    return address;
}

MODEL(transfer_exclusively) {
    unsigned count = 1 + bit(word, 21);
    bool overlaps = LOADS ? count == 2 && RD == RA
                          : RM == RD || (count == 2 && RM == RA) || (RM == RN && RN != SP);
    if (overlaps)
        refuse(m, word);
    uint64_t address = known_address(m, word);
    bool succeeds = LOADS || m->cpu.exclusive == address;
    if (succeeds)
        transfer(m, word, address, ACCESS_SIZE, count);
    m->cpu.exclusive = LOADS ? address : 0;
    if (!LOADS)
        set(m, RM, 32, !succeeds);
}

static void compare_and_swap(machine *m, uint32_t word, unsigned size, unsigned count) {
    uint64_t address = known_address(m, word);
    size_t total = (size_t)size * count;
    struct vector old = {0}, new = {0};
    old.unknown = load(m, address, total, old.bytes);
    bool is_equal = true;
    for (unsigned i = 0; i < count; i++)
        is_equal &= lane_of(m, &old, i, size) == get(m, RM + i, 8 * size);
    bool is_in_doubt = m->is_tainted;
    for (unsigned i = 0; i < count; i++) {
        m->is_tainted = is_in_doubt;
        put_lane(m, &new, i, size, get(m, RD + i, 8 * size));
    }
    if (is_equal || is_in_doubt)
        store(m, address, total, new.bytes, new.unknown);
    for (unsigned i = 0; i < count; i++) {
        m->is_tainted = false;
        set(m, RM + i, 8 * size, lane_of(m, &old, i, size));
    }
}

MODEL(compare_and_swap_one) {
    compare_and_swap(m, word, ACCESS_SIZE, 1);
}

MODEL(compare_and_swap_pair) {
    compare_and_swap(m, word, 4U << bit(word, 30), 2);
}

static uint64_t operate(unsigned operation, uint64_t old, uint64_t operand, unsigned bits) {
    enum { ADD, CLEAR, FLIP, SET, SIGNED_MAX, SIGNED_MIN, UNSIGNED_MAX, UNSIGNED_MIN };
    bool is_less = sign_extend(old, bits) < sign_extend(operand, bits);
    switch (operation) {
    case ADD:
        return old + operand;
    case CLEAR:
        return old & ~operand;
    case FLIP:
        return old ^ operand;
    case SET:
        return old | operand;
    case SIGNED_MAX:
        return is_less ? operand : old;
    case SIGNED_MIN:
        return is_less ? old : operand;
    case UNSIGNED_MAX:
        return MAX(old, operand);
    case UNSIGNED_MIN:
        return MIN(old, operand);
    default: // swp
        return operand;
    }
}

MODEL(modify_atomically) {
    unsigned size = ACCESS_SIZE;
    uint64_t address = known_address(m, word);
    struct vector old = {0}, new = {0};
    old.unknown = load(m, address, size, old.bytes);
    uint64_t operand = get(m, RM, 8 * size);
    put_lane(m, &new, 0, size,
             operate(field(word, 12, 4), lane_of(m, &old, 0, size), operand, 8 * size));
    store(m, address, size, new.bytes, new.unknown);
    set(m, RD, 8 * size, lane_of(m, &old, 0, size));
}

const struct form atomic_forms[] = {
    FORM(0x3fbffc00, 0x089ffc00, transfer_in_order),
    FORM(0x3ffffc00, 0x38bfc000, load_in_order),
    FORM(0x3fa07c00, 0x08007c00, transfer_exclusively),
    FORM(0xbfa00000, 0x88200000, transfer_exclusively), // Of a pair.
    FORM(0x3fa07c00, 0x08a07c00, compare_and_swap_one),
    FORM(0xbfa17c01, 0x08207c00, compare_and_swap_pair),
    FORM(0x3f208c00, 0x38200000, modify_atomically),
    FORM(0x3f20fc00, 0x38208000, modify_atomically), // swp
    {0},
};
