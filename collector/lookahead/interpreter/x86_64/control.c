// Models of branches, the stack, the flags register, and instructions that end a link.
#include "collector/lookahead/interpreter/x86_64/models.h"

static void take_branch(machine *m, struct value target, uint64_t flags) {
    if (target.unknown)
        machine_stop(m, STOP_UNKNOWN_BRANCH, m->suspect);
    *--m->run.newest_branch = (struct branch_entry){m->ip, target.bits, flags};
    m->next_ip = target.bits;
}

// Vendors disagree on branches with 16-bit operands.
static void require_wide_branch(machine *m, const struct instruction *in) {
    if (in->has_size_prefix)
        stop_unsupported(m, in);
}

static struct value branch_target(machine *m, const struct instruction *in) {
    require_wide_branch(m, in);
    return in->count ? read_operand(m, in, 0) : known(m->next_ip + in->immediate);
}

static void branch_if(machine *m, const struct instruction *in, bool is_taken, bool is_unknown) {
    struct value target = branch_target(m, in);
    if (is_unknown)
        machine_stop(m, STOP_UNKNOWN_BRANCH, m->suspect);
    if (is_taken)
        take_branch(m, target, 0);
}

MODEL(jump) {
    uint64_t flags = branch_flags(BRANCH_INDIRECT_JUMP, 0, m->registers[RSP]);
    take_branch(m, branch_target(m, in), in->count ? flags : 0);
}

MODEL(jump_if) {
    unsigned condition = in->opcode & 15;
    branch_if(m, in, condition_holds(condition, m->flags),
              !condition_is_known(condition, m->flags));
}

MODEL(jump_if_count_is_zero) {
    struct value count = read_register(m, RCX, in->has_short_address ? 4 : 8);
    branch_if(m, in, !count.bits, count.unknown);
}

MODEL(loop) {
    if (in->has_short_address)
        stop_unsupported(m, in);
    branch_if(m, in, --m->registers[RCX], m->unknown_bytes[RCX]);
}

MODEL(call) {
    struct value target = branch_target(m, in);
    uint64_t flags = branch_flags(BRANCH_CALL, in->length, m->registers[RSP]);
    push_value(m, 8, known(m->next_ip));
    take_branch(m, target, flags);
}

MODEL(return_to_caller) {
    require_wide_branch(m, in);
    struct value target = pop_value(m, 8);
    take_branch(m, target, branch_flags(BRANCH_RETURN, 0, m->registers[RSP]));
    m->registers[RSP] += (uint16_t)in->immediate;
}

MODEL(push) {
    push_value(m, in->size, read_operand(m, in, 0));
}

MODEL(pop) {
    write_operand(m, in, 0, pop_value(m, in->size));
}

MODEL(leave) {
    write_register(m, RSP, 8, read_register(m, RBP, 8));
    write_register(m, RBP, in->size, pop_value(m, in->size));
}

enum { RFLAGS_ALIGNMENT_CHECK = 0x40000, RFLAGS_USER = 0x204400 };

static struct value status_flags(const machine *m) {
    uint32_t unknown = m->flags >> 16 & STATUS_FLAGS;
    return (struct value){flags_to_rflags(m->flags) | 2,
                          (unknown > FLAG_OVERFLOW) | (unknown & FLAG_OVERFLOW) << 1};
}

MODEL(push_flags) {
    struct value flags = status_flags(m);
    flags.bits |= m->other_rflags & ~RFLAGS_RESUME;
    push_value(m, 8, flags);
}

MODEL(pop_flags) {
    struct value flags = pop_value(m, 8);
    if (flags.unknown & ~1 || flags.bits & (RFLAGS_TRAP | RFLAGS_ALIGNMENT_CHECK))
        stop_unsupported(m, in);
    set_flags(m, flags_from_rflags(flags.bits), flags.unknown);
    m->other_rflags = (m->other_rflags & ~RFLAGS_USER) | (flags.bits & RFLAGS_USER);
}

MODEL(flags_to_accumulator) {
    struct value flags = status_flags(m), low = read_register(m, RAX, 1);
    write_register(m, RAX, 2,
                   (struct value){flags.bits << 8 | low.bits, flags.unknown << 1 | low.unknown});
}

MODEL(flags_from_accumulator) {
    struct value word = read_register(m, RAX, 2);
    m->flags =
        merge_flags(m->flags, word.bits | (word.unknown & 2 ? UNKNOWN_FLAGS(STATUS_FLAGS) : 0),
                    STATUS_FLAGS & ~FLAG_OVERFLOW);
}

MODEL(set_carry) {
    m->flags = merge_flags(m->flags, in->model->variant, FLAG_CARRY);
}

MODEL(complement_carry) {
    m->flags ^= FLAG_CARRY;
}

MODEL(set_direction) {
    m->other_rflags = (m->other_rflags & ~RFLAGS_DIRECTION) | in->model->variant;
}

MODEL(read_segment_base) {
    write_operand(m, in, 0, read_register(m, in->model->variant, 8));
}

// The unwinder asks. Without a shadow stack this does nothing, which it takes for a zero.
MODEL(read_shadow_stack) {
    if (!m->may_have_shadow_stack)
        return;
    m->suspect = "rdssp";
    write_register(m, in->operands[0].number, 8, derived(0, true));
}

MODEL(do_nothing) {
}

MODEL(stop) {
    machine_stop(m, in->model->variant, NULL);
}

// clang-format off
const struct model control_models[] = {
    ROW(JMP, jump), ROW(CALL, call), ROW(RET, return_to_caller), ROW(LOOP, loop),
    ROW(JO, jump_if), ROW(JNO, jump_if), ROW(JB, jump_if), ROW(JNB, jump_if),
    ROW(JZ, jump_if), ROW(JNZ, jump_if), ROW(JBE, jump_if), ROW(JNBE, jump_if),
    ROW(JS, jump_if), ROW(JNS, jump_if), ROW(JP, jump_if), ROW(JNP, jump_if),
    ROW(JL, jump_if), ROW(JNL, jump_if), ROW(JLE, jump_if), ROW(JNLE, jump_if),
    ROW(JRCXZ, jump_if_count_is_zero), ROW(JECXZ, jump_if_count_is_zero),
    ROW(PUSH, push), ROW(POP, pop), ROW(LEAVE, leave),
    ROW(PUSHFQ, push_flags), ROW(POPFQ, pop_flags),
    ROW(LAHF, flags_to_accumulator), ROW(SAHF, flags_from_accumulator),
    ROW(CLC, set_carry, 0), ROW(STC, set_carry, FLAG_CARRY), ROW(CMC, complement_carry),
    ROW(CLD, set_direction, 0), ROW(STD, set_direction, RFLAGS_DIRECTION),
    ROW(RDFSBASE, read_segment_base, FS_BASE), ROW(RDGSBASE, read_segment_base, GS_BASE),
    ROW(RDSSPD, read_shadow_stack), ROW(RDSSPQ, read_shadow_stack),
    ROW(NOP, do_nothing), ROW(ENDBR64, do_nothing), ROW(ENDBR32, do_nothing), ROW(FWAIT, do_nothing),
    ROW(LFENCE, do_nothing), ROW(SFENCE, do_nothing), ROW(MFENCE, do_nothing),
    ROW(PREFETCH, do_nothing), ROW(PREFETCHW, do_nothing), ROW(PREFETCHNTA, do_nothing),
    ROW(PREFETCHT0, do_nothing), ROW(PREFETCHT1, do_nothing), ROW(PREFETCHT2, do_nothing),
    ROW(CLFLUSH, do_nothing), ROW(CLFLUSHOPT, do_nothing), ROW(CLWB, do_nothing),
    ROW(SYSCALL, stop, STOP_SYSTEM_CALL),
    ROW(PAUSE, stop, STOP_SPIN),
    ROW(UD0, stop, STOP_FAULT), ROW(UD1, stop, STOP_FAULT), ROW(UD2, stop, STOP_FAULT),
    ROW(HLT, stop, STOP_FAULT),
    {0},
};
// clang-format on
