// Where a link's registers come from: a perf sample, which has only the general ones, or ptrace.
#include "collector/lookahead/interpreter/aarch64/models.h"

#include <asm/perf_regs.h>
#include <elf.h>
#include <linux/perf_event.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

uint64_t registers_mask(void) {
    return low_bits(PERF_REG_ARM64_PC + 1);
}

uint64_t registers_ip(const struct registers *sampled) {
    return sampled->values[PERF_REG_ARM64_PC];
}

uint64_t registers_stack_pointer(const struct registers *sampled) {
    return sampled->values[PERF_REG_ARM64_SP];
}

// A sample lacks even the condition flags.
bool interpreter_load_sample(struct interpreter *interpreter, pid_t tid,
                             const struct registers *sampled, bool is_at_breakpoint,
                             struct thread_facts *facts) {
    if (sampled->abi != PERF_SAMPLE_REGS_ABI_64)
        return false;
    struct cpu *cpu = &interpreter->cpu;
    *cpu = (struct cpu){.pc = registers_ip(sampled),
                        .flags_are_unknown = true,
                        .fpcr = FPCR_FIRST_ASSUMED,
                        .modes = MODES_ASSUMED};
    memcpy(cpu->x, sampled->values, sizeof cpu->x);
    for (size_t i = 0; i < G_N_ELEMENTS(cpu->vectors); i++)
        cpu->vectors[i].unknown = UINT16_MAX;
    interpreter->tid = tid;
    interpreter->is_at_breakpoint = is_at_breakpoint;
    interpreter->facts = facts;
    return true;
}

void machine_set_registers(machine *m, pid_t tid, const struct user_regs_struct *general,
                           const struct user_fpsimd_struct *vectors, uint64_t thread_pointer) {
    struct cpu *cpu = &m->cpu;
    *cpu = (struct cpu){
        .pc = general->pc, .nzcv = field(general->pstate, 28, 4), .thread_pointer = thread_pointer};
    memcpy(cpu->x, general->regs, sizeof general->regs);
    cpu->x[SP] = general->sp;
    for (size_t i = 0; i < G_N_ELEMENTS(cpu->vectors); i++)
        memcpy(cpu->vectors[i].bytes, &vectors->vregs[i], sizeof cpu->vectors[i].bytes);
    rounding_set(cpu, vectors->fpcr, false);
    m->tid = tid;
    m->is_at_breakpoint = false;
    m->facts = NULL;
}

struct frame_registers machine_frame_registers(const machine *m) {
    struct frame_registers registers = {0};
    for (unsigned i = 0; i < REGISTER_COUNT; i++)
        frame_registers_set(&registers, i, m->cpu.x[i]);
    frame_registers_set(&registers, UNWIND_IP, m->cpu.pc);
    return registers;
}

// Returns how many bytes the kernel has for this set, or 0.
static size_t read_set(pid_t tid, int note, void *ret, size_t size) {
    struct iovec buffer = {ret, size};
    return ptrace(PTRACE_GETREGSET, tid, note, &buffer) < 0 ? 0 : buffer.iov_len;
}

bool registers_of_stopped(pid_t tid, struct registers *ret) {
    ret->abi = PERF_SAMPLE_REGS_ABI_64; // Both have x0 to x30, the stack pointer and the pc.
    return read_set(tid, NT_PRSTATUS, ret->values, sizeof(struct user_regs_struct));
}

// The kernel forgets the call's number before it stops the thread, and has moved the thread back
// to the instruction if the call will be restarted.
static bool is_at_system_call(pid_t tid, uint64_t pc) {
    enum { SVC = 0xd4000001 };
    uint64_t two_words = ptrace(PTRACE_PEEKTEXT, tid, pc - INSTRUCTION_BYTES, NULL);
    return (uint32_t)two_words == SVC || two_words >> 32 == SVC;
}

enum capture_result interpreter_load_stopped(struct interpreter *interpreter, pid_t tid) {
    struct user_regs_struct general;
    struct user_fpsimd_struct vectors;
    uint64_t thread_pointer;
    size_t size = read_set(tid, NT_PRSTATUS, &general, sizeof general);
    if (size != sizeof general)
        return size ? CAPTURE_FOREIGN : CAPTURE_FAILED;
    if (is_at_system_call(tid, general.pc))
        return CAPTURE_IN_SYSTEM_CALL;
    if (!read_set(tid, NT_PRFPREG, &vectors, sizeof vectors) ||
        !read_set(tid, NT_ARM_TLS, &thread_pointer, sizeof thread_pointer))
        return CAPTURE_FAILED;
    machine_set_registers(interpreter, tid, &general, &vectors, thread_pointer);
    return CAPTURE_OK;
}
