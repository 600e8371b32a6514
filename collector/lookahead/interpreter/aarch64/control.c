// Models of branches and system calls.
#include "collector/lookahead/interpreter/aarch64/models.h"

static void require_known(machine *m) {
    if (m->is_tainted)
        machine_stop(m, STOP_UNKNOWN_BRANCH, m->suspect);
}

static void take_branch(machine *m, uint64_t target, uint64_t flags) {
    require_known(m);
    m->cpu.flags_origin = 0;
    m->next_pc = untagged(target);
    if (m->next_pc % INSTRUCTION_BYTES)
        machine_stop(m, STOP_FAULT, NULL);
    *--m->run.newest_branch =
        (struct branch_entry){.from = m->cpu.pc, .to = m->next_pc, .flags = flags};
}

static void call(machine *m, uint64_t target) {
    take_branch(m, target, branch_flags(BRANCH_CALL, INSTRUCTION_BYTES, m->cpu.x[SP]));
    set(m, LINK_REGISTER, 64, m->cpu.pc + INSTRUCTION_BYTES);
}

static uint64_t relative_target(const machine *m, uint32_t word, unsigned lowest, unsigned width) {
    return m->cpu.pc + signed_field(word, lowest, width) * INSTRUCTION_BYTES;
}

static void branch_if(machine *m, bool is_taken, uint64_t target) {
    require_known(m);
    if (is_taken)
        take_branch(m, target, 0);
}

MODEL(jump) {
    take_branch(m, relative_target(m, word, 0, 26), 0);
}

MODEL(call_directly) {
    call(m, relative_target(m, word, 0, 26));
}

MODEL(jump_if) {
    bool is_taken = m->cpu.has_branched || condition_holds(m, field(word, 0, 4));
    m->cpu.has_branched = false;
    branch_if(m, is_taken, relative_target(m, word, 5, 19));
}

MODEL(jump_if_zero) {
    branch_if(m, (get(m, RD, WIDTH) != 0) == bit(word, 24), relative_target(m, word, 5, 19));
}

MODEL(jump_if_bit) {
    unsigned number = bit(word, 31) << 5 | field(word, 19, 5);
    bool is_set = get(m, RD, (number | 7) + 1) >> number & 1;
    branch_if(m, is_set == bit(word, 24), relative_target(m, word, 5, 14));
}

// A signature that does not hold would end the program, so it is taken to hold.
static uint64_t register_target(machine *m, uint32_t word, unsigned number) {
    bool authenticates = bit(word, 11);
    return authenticates ? get_unsigned_pointer(m, number) : get(m, number, 64);
}

// A call leaves the stack pointer as it is, so a jump in a function without a frame would look like
// one that leaves the function. Only longjmp does that, through the link register.
MODEL(jump_to_register) {
    uint64_t height = m->cpu.x[SP] - (RN == LINK_REGISTER ? 0 : sizeof(uint64_t));
    take_branch(m, register_target(m, word, RN), branch_flags(BRANCH_INDIRECT_JUMP, 0, height));
}

MODEL(call_register) {
    call(m, register_target(m, word, RN));
}

MODEL(return_to_caller) {
    uint64_t target = register_target(m, word, bit(word, 11) ? LINK_REGISTER : RN);
    take_branch(m, target, branch_flags(BRANCH_RETURN, 0, m->cpu.x[SP]));
}

MODEL(system_call) {
    machine_stop(m, STOP_SYSTEM_CALL, NULL);
}

MODEL(undefined) {
    machine_stop(m, STOP_FAULT, NULL);
}

const struct form control_forms[] = {
    FORM(0xfc000000, 0x14000000, jump),
    FORM(0xfc000000, 0x94000000, call_directly),
    FORM(0xff000010, 0x54000000, jump_if),
    FORM(0x7e000000, 0x34000000, jump_if_zero),
    FORM(0x7e000000, 0x36000000, jump_if_bit),
    FORM(0xfffffc1f, 0xd61f0000, jump_to_register),
    FORM(0xfffff81f, 0xd61f081f, jump_to_register), // braaz, brabz
    FORM(0xfffff800, 0xd71f0800, jump_to_register), // braa, brab
    FORM(0xfffffc1f, 0xd63f0000, call_register),
    FORM(0xfffff81f, 0xd63f081f, call_register),
    FORM(0xfffff800, 0xd73f0800, call_register),
    FORM(0xfffffc1f, 0xd65f0000, return_to_caller),
    FORM(0xfffffbff, 0xd65f0bff, return_to_caller), // retaa, retab
    FORM(0xffe0001f, 0xd4000001, system_call),
    FORM(0xffff0000, 0x00000000, undefined),
    {0},
};
