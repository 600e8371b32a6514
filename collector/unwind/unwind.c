#include "collector/unwind/unwind.h"

#include <dwarf.h>

enum { MAX_OPERANDS = 16, RED_ZONE = 128 };

struct walk {
    const struct stack_copy *copy;
    struct frame_registers now;
    uint64_t cfa;
};

static bool get_register(const struct walk *walk, uint64_t number, uint64_t *ret) {
    if (number >= UNWIND_REGISTERS || !(walk->now.known >> number & 1))
        return false;
    *ret = walk->now.values[number];
    return true;
}

static bool load(const struct walk *walk, uint64_t address, uint64_t *ret) {
    uint64_t offset = address - walk->copy->address;
    if (offset > walk->copy->size || walk->copy->size - offset < sizeof *ret)
        return false;
    memcpy(ret, walk->copy->bytes + offset, sizeof *ret);
    return true;
}

static bool push_operand(const struct walk *walk, const Dwarf_Op *op, uint64_t *ret) {
    if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31) {
        *ret = op->atom - DW_OP_lit0;
    } else if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts) {
        *ret = op->number;
    } else if (op->atom == DW_OP_call_frame_cfa) {
        *ret = walk->cfa;
    } else if (op->atom == DW_OP_regx) {
        return get_register(walk, op->number, ret);
    } else if (op->atom == DW_OP_bregx && get_register(walk, op->number, ret)) {
        *ret += op->number2;
    } else if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31 &&
               get_register(walk, op->atom - DW_OP_breg0, ret)) {
        *ret += op->number;
    } else {
        return false;
    }
    return true;
}

static bool combine(uint8_t atom, uint64_t *left, uint64_t right) {
    switch (atom) {
    case DW_OP_plus:
        *left += right;
        return true;
    case DW_OP_minus:
        *left -= right;
        return true;
    case DW_OP_mul:
        *left *= right;
        return true;
    case DW_OP_and:
        *left &= right;
        return true;
    case DW_OP_shl:
        *left = right < 64 ? *left << right : 0;
        return true;
    case DW_OP_ge:
        *left = (int64_t)*left >= (int64_t)right;
        return true;
    default:
        return false;
    }
}

// These operations cover compilers' output, the PLT, signal frames and OpenSSL's assembly.
static bool evaluate(const struct walk *walk, const struct frame_step *step, uint64_t *ret) {
    uint64_t operands[MAX_OPERANDS];
    size_t count = 0;
    for (const Dwarf_Op *op = step->operations; op < step->operations + step->length; op++) {
        if (count && op->atom == DW_OP_plus_uconst) {
            operands[count - 1] += op->number;
        } else if (count && op->atom == DW_OP_deref) {
            if (!load(walk, operands[count - 1], &operands[count - 1]))
                return false;
        } else if (count > 1 && combine(op->atom, &operands[count - 2], operands[count - 1])) {
            count--;
        } else if (op->atom != DW_OP_stack_value) {
            if (count == MAX_OPERANDS || !push_operand(walk, op, &operands[count]))
                return false;
            count++;
        }
    }
    *ret = count ? operands[count - 1] : 0;
    return count;
}

static bool restore(const struct walk *walk, const struct frame_step *step, uint64_t *ret) {
    uint8_t last = step->operations[step->length - 1].atom;
    if (!evaluate(walk, step, ret))
        return false;
    if (last == DW_OP_stack_value || last == DW_OP_regx)
        return true;
    // An epilogue has popped the register already, and its rule still names the dead slot. In a
    // realigned frame, GCC's rule for the frame pointer then even leads into the caller's frame.
    bool is_dead = walk->copy->address - *ret - 1 < RED_ZONE ||
                   (step->number == UNWIND_FRAME_POINTER && *ret >= walk->cfa);
    if (is_dead && step->number != UNWIND_RETURN_ADDRESS)
        return get_register(walk, step->number, ret);
    return load(walk, *ret, ret);
}

// Goes to the caller's frame.
static bool step_out(struct walk *walk, const struct frame_rule *rule) {
    if (!evaluate(walk, &rule->steps[0], &walk->cfa))
        return false;
    struct frame_registers next = walk->now;
    for (size_t i = 1; i < rule->step_count; i++) {
        uint64_t value;
        if (restore(walk, &rule->steps[i], &value))
            frame_registers_set(&next, rule->steps[i].number, value);
        else
            next.known &= ~(UINT64_C(1) << rule->steps[i].number);
    }
    bool goes_outward = walk->cfa >= walk->now.values[UNWIND_STACK_POINTER];
    if (!(next.known >> UNWIND_RETURN_ADDRESS & 1) || !(goes_outward || rule->is_signal_frame))
        return false;
    frame_registers_set(&next, UNWIND_STACK_POINTER, walk->cfa);
    frame_registers_set(&next, UNWIND_IP, next.values[UNWIND_RETURN_ADDRESS] & UNWIND_ADDRESS_MASK);
    bool has_moved = memcmp(&next, &walk->now, sizeof next) != 0;
    walk->now = next;
    return has_moved;
}

// Code without tables, such as generated code, is taken to keep a frame pointer.
static const struct frame_rule *rule_at(struct code_map *code, uint64_t address) {
    static const Dwarf_Op cfa = {DW_OP_bregx, UNWIND_FRAME_POINTER, 16};
    static const Dwarf_Op saved_pointer = {DW_OP_bregx, UNWIND_FRAME_POINTER, 0};
    static const Dwarf_Op return_address = {DW_OP_bregx, UNWIND_FRAME_POINTER, 8};
    static struct frame_step steps[] = {{UNWIND_STACK_POINTER, 1, &cfa},
                                        {UNWIND_FRAME_POINTER, 1, &saved_pointer},
                                        {UNWIND_RETURN_ADDRESS, 1, &return_address}};
    static const struct frame_rule by_frame_pointer = {
        .has_frame_pointer = true, .step_count = G_N_ELEMENTS(steps), .steps = steps};
    const struct code_span *span = code_map_find(code, address);
    const struct frame_rule *rule = NULL;
    if (span && span->file)
        rule = code_file_rule(span->file, code_span_offset(span, address));
    return rule ?: &by_frame_pointer;
}

static bool add_caller(struct code_map *code, struct caller caller, struct callers *callers) {
    if (callers->count == STACK_MAX_DEPTH || !code_map_find(code, caller.return_address - 1))
        return false;
    callers->items[callers->count++] = caller;
    return true;
}

static bool add_from_chain(struct code_map *code, struct call_chain chain, size_t index,
                           struct callers *callers) {
    return index < chain.length &&
           add_caller(code, (struct caller){chain.entries[index].address}, callers);
}

void unwind_copy(struct code_map *code, const struct stack_copy *copy, struct call_chain chain,
                 struct callers *ret) {
    struct walk walk = {.copy = copy, .now = copy->registers};
    // The frame record from which the kernel took `chain.entries[index]`.
    uint64_t record = walk.now.values[UNWIND_FRAME_POINTER];
    size_t index = 0;
    ret->count = 0;
    for (uint64_t address = walk.now.values[UNWIND_IP];;) {
        const struct frame_rule *rule = rule_at(code, address);
        uint64_t pointer;
        bool is_in_chain = rule->has_frame_pointer &&
                           get_register(&walk, UNWIND_FRAME_POINTER, &pointer) && pointer == record;
        if (rule->is_outermost)
            return;
        if (!step_out(&walk, rule)) {
            if (!is_in_chain)
                return;
            break;
        }
        if (is_in_chain) {
            record = walk.now.values[UNWIND_FRAME_POINTER];
            index++;
        }
        struct caller caller = {walk.now.values[UNWIND_IP] + rule->is_signal_frame, walk.cfa};
        if (!add_caller(code, caller, ret))
            return;
        address = caller.return_address - 1;
    }
    for (; add_from_chain(code, chain, index, ret); index++) {
        const struct frame_rule *rule = rule_at(code, chain.entries[index].address - 1);
        if (!rule->has_frame_pointer || rule->is_outermost)
            return;
    }
}

void unwind_chain(struct code_map *code, struct call_chain chain, struct callers *ret) {
    ret->count = 0;
    while (add_from_chain(code, chain, ret->count, ret))
        ;
}
