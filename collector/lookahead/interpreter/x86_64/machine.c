// A trace from start to end: the capture, the budgets and the result.
#include "collector/lookahead/interpreter/x86_64/machine.h"

#include "collector/lookahead/interpreter/memory/reserve.h"
#include "collector/lookahead/interpreter/x86_64/models.h"

#include <elf.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

enum {
    USER_CODE_SEGMENT = 0x33,
    SHADOW_STACK_NOTE = 0x204, // NT_X86_SHSTK, which older headers lack.
    BRANCHES_PER_CHECKPOINT = 64,
    RED_ZONE = 128,
    MAX_STACK_BYTES = 8 << 20,
};

bool interpreter_is_available(void) {
    return true;
}

struct interpreter *interpreter_new(void) {
    models_init();
    machine *m = reserve_region(sizeof *m);
    m->branches = g_new0(struct branch_entry, INTERPRETER_MAX_BRANCHES);
    m->accesses = g_new(struct data_access, MAX_ACCESSES);
    pages_init(&m->pages);
    code_cache_init(&m->code, &m->pages);
    m->random = 1;
    return m;
}

void interpreter_free(struct interpreter *interpreter) {
    if (!interpreter)
        return;
    code_cache_deinit(&interpreter->code);
    pages_deinit(&interpreter->pages);
    g_free(interpreter->branches);
    g_free(interpreter->accesses);
    release_region(interpreter, sizeof *interpreter);
}

void machine_set_registers(machine *m, pid_t tid, const struct user_regs_struct *registers) {
    const struct user_regs_struct *r = registers;
    const uint64_t values[REGISTER_COUNT] = {r->rax,
                                             r->rcx,
                                             r->rdx,
                                             r->rbx,
                                             r->rsp,
                                             r->rbp,
                                             r->rsi,
                                             r->rdi,
                                             r->r8,
                                             r->r9,
                                             r->r10,
                                             r->r11,
                                             r->r12,
                                             r->r13,
                                             r->r14,
                                             r->r15,
                                             [FS_BASE] = r->fs_base,
                                             [GS_BASE] = r->gs_base};
    memcpy(m->registers, values, sizeof values);
    memset(m->unknown_bytes, 0, sizeof m->unknown_bytes);
    m->unknown_registers = 0;
    m->flags = flags_from_rflags(r->eflags);
    m->other_rflags = r->eflags & ~RFLAGS_STATUS;
    m->ip = r->rip;
    m->tid = tid;
    m->shadow_stack = SHADOW_STACK_UNASKED;
}

enum capture_result interpreter_capture(struct interpreter *interpreter, pid_t tid) {
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &registers) < 0)
        return CAPTURE_FAILED;
    if ((int64_t)registers.orig_rax >= 0)
        return CAPTURE_IN_SYSTEM_CALL;
    if (registers.cs != USER_CODE_SEGMENT)
        return CAPTURE_FOREIGN;
    machine_set_registers(interpreter, tid, &registers);
    return CAPTURE_OK;
}

// Nearly every deep trace needs a vector register, so there is no gain in waiting until it does.
static bool capture_extended_state(machine *m) {
    _Alignas(64) uint8_t image[MAX_EXTENDED_STATE];
    struct iovec buffer = {image, sizeof image};
    if (ptrace(PTRACE_GETREGSET, m->tid, NT_X86_XSTATE, &buffer) < 0 &&
        ptrace(PTRACE_GETREGSET, m->tid, NT_PRFPREG, &buffer) < 0)
        return false;
    machine_set_extended_state(m, image, buffer.iov_len);
    return true;
}

bool machine_has_shadow_stack(machine *m) {
    if (m->shadow_stack == SHADOW_STACK_UNASKED) {
        uint64_t pointer;
        struct iovec buffer = {&pointer, sizeof pointer};
        bool is_on = ptrace(PTRACE_GETREGSET, m->tid, SHADOW_STACK_NOTE, &buffer) == 0;
        m->shadow_stack = is_on ? SHADOW_STACK_ON : SHADOW_STACK_OFF;
    }
    return m->shadow_stack == SHADOW_STACK_ON;
}

void interpreter_run(struct interpreter *interpreter, const struct trace_request *request,
                     struct trace *ret) {
    if (capture_extended_state(interpreter))
        machine_run(interpreter, request, ret);
    else
        *ret = (struct trace){.start_ip = interpreter->ip, .stop = STOP_UNREADABLE};
}

void machine_stop(machine *m, enum trace_stop stop, const char *detail) {
    m->stop = stop;
    m->stop_detail = detail;
    _longjmp(m->exit, 1);
}

void machine_check_clock(machine *m) {
    if (pages_are_overdue(&m->pages))
        machine_stop(m, STOP_DEADLINE, NULL);
}

static void set_checkpoint(machine *m) {
    m->checkpoint =
        m->newest_branch - MIN(BRANCHES_PER_CHECKPOINT, m->newest_branch - m->last_branch);
}

void machine_pass_checkpoint(machine *m) {
    if (m->newest_branch == m->last_branch)
        machine_stop(m, STOP_BRANCH_BUDGET, NULL);
    machine_check_clock(m);
    set_checkpoint(m);
}

struct progress machine_progress(const machine *m) {
    return (struct progress){.branches = m->branches + INTERPRETER_MAX_BRANCHES - m->newest_branch,
                             .accesses = m->access_count,
                             .instructions = m->instructions};
}

// Gaps are random, so that a loop cannot hide an access from them.
static uint32_t next_access_gap(machine *m) {
    m->random = m->random * 1664525 + 1013904223;
    return 1 + ((uint64_t)m->random * (2 * (uint64_t)m->access_period - 1) >> 32);
}

void machine_note_access(machine *m, uint64_t ip, uint64_t address, bool is_store) {
    if (--m->access_countdown)
        return;
    if (m->access_count == MAX_ACCESSES)
        machine_stop(m, STOP_MEMORY_BUDGET, NULL);
    m->access_countdown = next_access_gap(m);
    bool is_stack = address >= m->registers[RSP] - RED_ZONE && address < m->stack_end &&
                    address < m->registers[RSP] + MAX_STACK_BYTES;
    m->accesses[m->access_count++] = (struct data_access){
        ip, address, .is_store = is_store, .region = is_stack ? REGION_STACK : REGION_OTHER};
}

static void begin_accesses(machine *m, uint32_t period) {
    m->access_period = MIN(period, INT32_MAX);
    m->access_count = 0;
    m->accesses_are_noted = false;
    if (!period)
        return;
    m->access_countdown = next_access_gap(m);
    struct area stack;
    m->stack_end = remote_find(&m->pages.remote, m->registers[RSP], &stack) ? stack.end : 0;
}

static void run_until_stop(machine *m) {
    if (_setjmp(m->exit))
        return;
    if (m->other_rflags & RFLAGS_TRAP)
        machine_stop(m, STOP_UNSUPPORTED, "trap flag");
    dispatch(m);
}

// The vDSO serves clock_gettime from the kernel's clock data: a system call in all but cost.
static bool stopped_in_vdso(machine *m) {
    struct area area;
    return m->stop == STOP_UNKNOWN_BRANCH && remote_find(&m->pages.remote, m->ip, &area) &&
           area.kind == AREA_VDSO;
}

void machine_run(machine *m, const struct trace_request *request, struct trace *ret) {
    *ret = (struct trace){.start_ip = m->ip, .stop = STOP_UNREADABLE};
    if (!pages_begin(&m->pages, request->pid, m->tid, request->deadline)) {
        pages_end(&m->pages);
        return;
    }
    code_cache_begin(&m->code);
    blocks_begin(m);
    begin_accesses(m, request->access_period);
    struct branch_entry *end = m->newest_branch = m->branches + INTERPRETER_MAX_BRANCHES;
    m->last_branch = end - CLAMP(request->max_branches, 1, INTERPRETER_MAX_BRANCHES);
    set_checkpoint(m);
    m->instructions = 0;
    m->suspect = NULL;

    struct host_state host = floating_point_begin(m);
    run_until_stop(m);
    floating_point_end(m, host);

    if (stopped_in_vdso(m)) {
        m->stop = STOP_SYSTEM_CALL;
        m->stop_detail = NULL;
    }
    struct progress progress = machine_progress(m);
    bool is_confirmed = code_cache_confirm(&m->code, &progress);
    pages_end(&m->pages);
    *ret = (struct trace){.start_ip = ret->start_ip,
                          .branches = end - progress.branches,
                          .branch_count = progress.branches,
                          .accesses = m->accesses,
                          .access_count = progress.accesses,
                          .access_weight = m->access_period,
                          .instructions = progress.instructions,
                          .stop = is_confirmed ? m->stop : STOP_CHANGED_CODE,
                          .stop_detail = is_confirmed ? m->stop_detail : NULL};
}
