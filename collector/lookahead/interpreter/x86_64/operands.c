// Reading and writing the operands of integer instructions, with their unknown bytes.
#include "collector/lookahead/interpreter/x86_64/models.h"

#include <string.h>

struct value read_register(const machine *m, unsigned number, unsigned size) {
    return (struct value){truncate_to(size, m->registers[number]),
                          m->unknown_bytes[number] & low_bits(size)};
}

// Replaces `size` bytes, from byte `first` on.
static void merge_into_register(machine *m, unsigned number, unsigned first, unsigned size,
                                struct value value) {
    uint64_t bits = low_bits(8 * size) << 8 * first, bytes = low_bits(size) << first;
    m->registers[number] = (m->registers[number] & ~bits) | (value.bits << 8 * first & bits);
    uint8_t unknown = (m->unknown_bytes[number] & ~bytes) | (value.unknown << first & bytes);
    m->unknown_bytes[number] = unknown;
    m->unknown_registers = (m->unknown_registers & ~(1U << number)) | (unknown != 0) << number;
}

void write_register(machine *m, unsigned number, unsigned size, struct value value) {
    if (size == 4)
        value = (struct value){(uint32_t)value.bits, value.unknown & 0xf};
    merge_into_register(m, number, 0, size == 4 ? 8 : size, value);
}

struct value effective_address(const machine *m, const struct instruction *in) {
    uint64_t address = m->registers[in->base] + in->displacement;
    uint8_t unknown = m->unknown_bytes[in->base];
    if (!in->index_size) {
        address += m->registers[in->index] << in->scale;
        unknown |= m->unknown_bytes[in->index];
    }
    return derived(in->has_short_address ? (uint32_t)address : address, unknown);
}

struct value operand_address(const machine *m, const struct instruction *in) {
    struct value address = effective_address(m, in);
    address.bits += m->registers[in->segment];
    address.unknown |= m->unknown_bytes[in->segment];
    return address;
}

static void note_access(machine *m, uint64_t address, bool is_store) {
    if (m->run.access_period && !m->accesses_are_noted)
        machine_note_access(m, m->ip, address, is_store);
}

uint64_t load_bytes(machine *m, struct value address, size_t size, void *ret) {
    if (address.unknown) {
        memset(ret, 0, size);
        return low_bits(size);
    }
    note_access(m, address.bits, false);
    uint64_t unknown = 0;
    void *copy;
    if (translate(m->run.pages.loads, address.bits, size, &copy))
        memcpy(ret, copy, size);
    else
        machine_check(m, pages_load(&m->run.pages, address.bits, size, ret, &unknown));
    return unknown;
}

void store_bytes(machine *m, struct value address, size_t size, const void *bytes,
                 uint64_t unknown) {
    if (address.unknown)
        machine_stop(m, STOP_UNKNOWN_ADDRESS, m->suspect);
    note_access(m, address.bits, true);
    unknown &= low_bits(size);
    void *copy;
    if (!unknown && translate(m->run.pages.stores, address.bits, size, &copy))
        memcpy(copy, bytes, size);
    else
        machine_check(m, pages_store(&m->run.pages, address.bits, size, bytes, unknown));
}

struct value load_value(machine *m, struct value address, unsigned size) {
    struct value value = {0};
    value.unknown = load_bytes(m, address, size, &value.bits);
    return value;
}

void store_value(machine *m, struct value address, unsigned size, struct value value) {
    store_bytes(m, address, size, &value.bits, value.unknown);
}

void push_value(machine *m, unsigned size, struct value value) {
    store_value(m, known(m->registers[RSP] - size), size, value);
    m->registers[RSP] -= size;
}

struct value pop_value(machine *m, unsigned size) {
    struct value value = load_value(m, read_register(m, RSP, 8), size);
    m->registers[RSP] += size;
    return value;
}

struct value read_operand(machine *m, const struct instruction *in, unsigned index) {
    struct operand operand = in->operands[index];
    switch (operand.kind) {
    case OPERAND_REGISTER:
        return read_register(m, operand.number, operand.size);
    case OPERAND_HIGH_BYTE: {
        struct value word = read_register(m, operand.number, 2);
        return (struct value){word.bits >> 8, word.unknown >> 1};
    }
    case OPERAND_MASK:
        return derived(m->masks[operand.number], m->unknown_masks >> operand.number & 1);
    case OPERAND_MEMORY:
        if (m->unknown_bytes[in->segment] && thread_pointer_reads_guard(m, in))
            return known(truncate_to(operand.size, m->facts->stack_guard));
        return load_value(m, operand_address(m, in), operand.size);
    default:
        return known(in->immediate);
    }
}

void write_operand(machine *m, const struct instruction *in, unsigned index, struct value value) {
    struct operand operand = in->operands[index];
    switch (operand.kind) {
    case OPERAND_REGISTER:
        write_register(m, operand.number, operand.size, value);
        break;
    case OPERAND_HIGH_BYTE:
        merge_into_register(m, operand.number, 1, 1, value);
        break;
    case OPERAND_MASK:
        m->masks[operand.number] = value.bits;
        m->unknown_masks &= ~(1U << operand.number);
        m->unknown_masks |= (value.unknown != 0) << operand.number;
        break;
    default:
        store_value(m, operand_address(m, in), operand.size, value);
    }
}
