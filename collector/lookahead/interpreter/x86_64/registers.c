// Where a link's registers come from: a perf sample, which has only the general ones, or ptrace.
#include "collector/lookahead/interpreter/x86_64/models.h"

#include <asm/perf_regs.h>
#include <elf.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

enum {
    USER_CODE_SEGMENT = 0x33,
    SHADOW_STACK_NOTE = 0x204, // NT_X86_SHSTK, which older headers lack.
};

// A sample has the registers up to the flags, and then r8 to r15.
enum { SAMPLED_R8 = PERF_REG_X86_FLAGS + 1 };

// No address near it is mapped, so a micro-operation that uses it hands over to a general model.
#define UNKNOWN_BASE (UINT64_C(1) << 63)

uint64_t registers_mask(void) {
    return low_bits(SAMPLED_R8) | low_bits(8) << PERF_REG_X86_R8;
}

uint64_t registers_ip(const struct registers *sampled) {
    return sampled->values[PERF_REG_X86_IP];
}

uint64_t registers_stack_pointer(const struct registers *sampled) {
    return sampled->values[PERF_REG_X86_SP];
}

bool registers_of_stopped(pid_t tid, struct registers *ret) {
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &r) < 0)
        return false;
    *ret = (struct registers){PERF_SAMPLE_REGS_ABI_64,
                              {r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.rsp, r.rip,
                               r.eflags, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15}};
    return true;
}

static void set_position(machine *m, uint64_t ip, uint64_t rflags) {
    memset(m->unknown_bytes, 0, sizeof m->unknown_bytes);
    m->unknown_registers = 0;
    m->registers[NO_REGISTER] = 0;
    m->flags = flags_from_rflags(rflags);
    m->other_rflags = rflags & ~RFLAGS_STATUS;
    m->ip = ip;
}

void machine_set_registers(machine *m, pid_t tid, const struct user_regs_struct *registers) {
    const struct user_regs_struct *r = registers;
    // clang-format off
    const uint64_t general[] = {r->rax, r->rcx, r->rdx, r->rbx, r->rsp, r->rbp, r->rsi, r->rdi,
                                r->r8,  r->r9,  r->r10, r->r11, r->r12, r->r13, r->r14, r->r15};
    // clang-format on
    memcpy(m->registers, general, sizeof general);
    m->registers[FS_BASE] = r->fs_base;
    m->registers[GS_BASE] = r->gs_base;
    set_position(m, r->rip, r->eflags);
    m->tid = tid;
    m->facts = NULL;
    m->is_at_breakpoint = m->may_have_shadow_stack = false;
}

static void set_base(machine *m, unsigned number, uint64_t base) {
    m->registers[number] = base ?: UNKNOWN_BASE;
    m->unknown_bytes[number] = base ? 0 : UINT8_MAX;
}

void machine_set_thread_pointer(machine *m) {
    set_base(m, FS_BASE, m->facts->thread_pointer);
}

void machine_set_sampled(machine *m, uint32_t mxcsr) {
    static const uint8_t places[] = {
        [RAX] = PERF_REG_X86_AX, [RCX] = PERF_REG_X86_CX, [RDX] = PERF_REG_X86_DX,
        [RBX] = PERF_REG_X86_BX, [RSP] = PERF_REG_X86_SP, [RBP] = PERF_REG_X86_BP,
        [RSI] = PERF_REG_X86_SI, [RDI] = PERF_REG_X86_DI,
    };
    const uint64_t *values = m->sampled.values;
    for (size_t i = 0; i < 8; i++) {
        m->registers[i] = values[places[i]];
        m->registers[8 + i] = values[SAMPLED_R8 + i];
    }
    set_position(m, values[PERF_REG_X86_IP], values[PERF_REG_X86_FLAGS]);
    machine_set_thread_pointer(m);
    set_base(m, GS_BASE, 0);
    forget_extended_state(m, mxcsr);
}

struct frame_registers machine_frame_registers(const machine *m) {
    static const uint8_t by_dwarf_number[] = {RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP};
    struct frame_registers registers = {0};
    for (unsigned i = 0; i < 16; i++)
        frame_registers_set(&registers, i, m->registers[i < 8 ? by_dwarf_number[i] : i]);
    frame_registers_set(&registers, UNWIND_IP, m->ip);
    return registers;
}

bool interpreter_load_sample(struct interpreter *interpreter, pid_t tid,
                             const struct registers *sampled, bool is_at_breakpoint,
                             struct thread_facts *facts) {
    if (sampled->abi != PERF_SAMPLE_REGS_ABI_64)
        return false;
    interpreter->tid = tid;
    interpreter->sampled = *sampled;
    interpreter->is_at_breakpoint = is_at_breakpoint;
    interpreter->may_have_shadow_stack = true;
    interpreter->facts = facts;
    machine_set_sampled(interpreter, MXCSR_FIRST_ASSUMED);
    return true;
}

enum capture_result interpreter_load_stopped(struct interpreter *interpreter, pid_t tid) {
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &registers) < 0)
        return CAPTURE_FAILED;
    if ((int64_t)registers.orig_rax >= 0)
        return CAPTURE_IN_SYSTEM_CALL;
    if (registers.cs != USER_CODE_SEGMENT)
        return CAPTURE_FOREIGN;
    _Alignas(64) uint8_t image[MAX_EXTENDED_STATE];
    struct iovec buffer = {image, sizeof image};
    if (ptrace(PTRACE_GETREGSET, tid, NT_X86_XSTATE, &buffer) < 0 &&
        ptrace(PTRACE_GETREGSET, tid, NT_PRFPREG, &buffer) < 0)
        return CAPTURE_FAILED;
    machine_set_registers(interpreter, tid, &registers);
    machine_set_extended_state(interpreter, image, buffer.iov_len);
    buffer.iov_len = sizeof(uint64_t);
    interpreter->may_have_shadow_stack =
        ptrace(PTRACE_GETREGSET, tid, SHADOW_STACK_NOTE, &buffer) == 0;
    return CAPTURE_OK;
}
