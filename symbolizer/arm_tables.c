#include "symbolizer/arm_tables.h"

#include "core/cursor.h"

// In instructions. Only the table's address is computed far ahead, outside loops.
enum { NEAR = 16, FAR = 4096 };

struct code {
    const uint8_t *bytes;
    uint64_t start;
};

// An instruction. Searches give the word 0, which is no instruction, if they find none.
struct found {
    uint64_t address;
    uint32_t word;
};

static unsigned field(struct found at, unsigned lowest, unsigned width) {
    return at.word >> lowest & ((1U << width) - 1);
}

static uint64_t sign_extend(uint64_t value, unsigned width) {
    return (uint64_t)((int64_t)(value << (64 - width)) >> (64 - width));
}

static struct found instruction_at(struct code code, uint64_t address) {
    struct cursor c = cursor_over(code.bytes + (address - code.start), 4);
    return (struct found){address, cursor_le32(&c)};
}

static struct found find_before(struct code code, struct found from, size_t reach, uint32_t mask,
                                uint32_t bits) {
    for (uint64_t address = from.address; from.word && reach-- && address >= code.start + 4;) {
        address -= 4;
        struct found at = instruction_at(code, address);
        if ((at.word & mask) == bits)
            return at;
    }
    return (struct found){0};
}

// Of adr or adrp.
static uint64_t named_address(struct found at) {
    uint64_t offset = sign_extend(field(at, 5, 19) << 2 | field(at, 29, 2), 21);
    return field(at, 31, 1) ? (at.address & ~UINT64_C(0xfff)) + (offset << 12)
                            : at.address + offset;
}

// 0 if it is not found.
static uint64_t address_in(struct code code, struct found user, unsigned number) {
    struct found whole = find_before(code, user, FAR, 0x9f00001f, 0x10000000 | number);
    struct found low = find_before(code, user, FAR, 0xffc0001f, 0x91000000 | number);
    if (whole.address > low.address) // Linkers shorten the pair to nop and adr.
        return named_address(whole);
    struct found page = find_before(code, low, FAR, 0x9f00001f, 0x90000000 | field(low, 5, 5));
    return page.word ? named_address(page) + field(low, 10, 12) : 0;
}

// The comparison must be of the index, or of what is copied to it, and lead to the load.
static size_t count_entries(struct code code, struct found load) {
    enum { HIGHER = 8 };
    unsigned index = field(load, 16, 5);
    struct found guard = find_before(code, load, NEAR, 0xff000010, 0x54000000);
    struct found direct = find_before(code, load, NEAR, 0x7c000000, 0x14000000);
    struct found indirect = find_before(code, load, NEAR, 0xfe000000, 0xd6000000);
    struct found compare = find_before(code, guard, NEAR, 0x7fc0001f, 0x7100001f);
    unsigned compared = field(compare, 5, 5);
    uint32_t move = 0x2a0003e0 | compared << 16 | index;
    bool is_index = compared == index || find_before(code, load, NEAR, 0x7fffffff, move).word;
    bool guards =
        field(guard, 0, 4) == HIGHER && guard.address > MAX(direct.address, indirect.address);
    return compare.word && guards && is_index ? field(compare, 10, 12) + 1 : 0;
}

static uint64_t scaled_entry(struct found add, struct found load, uint64_t entry) {
    if (field(load, 23, 1)) // ldrsw
        entry = sign_extend(entry, 8U << field(load, 30, 2));
    bool is_extended = field(add, 21, 1);
    if (!is_extended)
        return entry << field(add, 10, 6);
    if (field(add, 15, 1))
        entry = sign_extend(entry, 8U << field(add, 13, 2));
    return entry << field(add, 10, 3);
}

bool arm_table_targets(const elf_file *binary, uint64_t start, uint64_t jump, GArray *targets) {
    size_t size = 0;
    struct code code = {elf_file_bytes_at(binary, start, &size), start};
    if (!code.bytes || size < jump - start + 4)
        return false;
    struct found branch = instruction_at(code, jump);
    struct found add =
        find_before(code, branch, NEAR, 0xffc0001f, 0x8b000000 | field(branch, 5, 5));
    struct found base = find_before(code, add, NEAR, 0x9f00001f, 0x10000000 | field(add, 5, 5));
    struct found load = find_before(code, add, NEAR, 0x3f200c1f, 0x38200800 | field(add, 16, 5));
    uint64_t table = address_in(code, load, field(load, 5, 5));
    size_t count = count_entries(code, load), width = 1U << field(load, 30, 2);
    const uint8_t *entries = elf_file_bytes_at(binary, table, &size);
    if (!base.word || !table || !count || !entries || size < count * width)
        return false;
    for (size_t i = 0; i < count; i++) {
        uint64_t entry = 0;
        memcpy(&entry, entries + i * width, width);
        uint64_t target = named_address(base) + scaled_entry(add, load, entry);
        g_array_append_val(targets, target);
    }
    return true;
}
