// A link from start to end, and where the thread goes after it.
#include "collector/lookahead/interpreter/aarch64/models.h"
#include "collector/lookahead/interpreter/links.h"
#include "collector/lookahead/interpreter/memory/reserve.h"

#include <sys/syscall.h>

enum { SYSTEM_CALL_NUMBER = 8 };

struct interpreter *interpreter_new(void) {
    machine *m = reserve_region(sizeof *m);
    m->signature = host_signature_bits();
    run_init(&m->run);
    m->run.bars_breakpoint = breakpoint_is_barred;
    return m;
}

void interpreter_free(struct interpreter *interpreter) {
    if (!interpreter)
        return;
    run_deinit(&interpreter->run);
    release_region(interpreter);
}

static void dispatch_until_stop(machine *m) {
    if (!_setjmp(m->run.exit))
        dispatch(m);
}

struct link machine_run_to_stop(machine *m) {
    uint64_t start_ip = m->cpu.pc;
    m->suspect = NULL;
    m->is_running = m->awaits_register = false;
    m->vdso_return = m->whole_vectors = 0;
    uint64_t host_fpcr = rounding_enter(m);
    dispatch_until_stop(m);
    rounding_leave(m, host_fpcr);

    struct link link = run_result(&m->run, start_ip);
    link.skips_breakpoint = m->is_at_breakpoint;
    link.past_branches = m->start.has_branched && link.branch_count;
    if (link.stop == STOP_SYSTEM_CALL && !m->is_running) {
        link.is_in_vdso = m->vdso_return;
        link.next_ip = m->vdso_return;
    } else if (link.stop == STOP_SYSTEM_CALL) {
        link.next_ip = m->cpu.pc + INSTRUCTION_BYTES;
        link_foresee_system_call(&link, m->cpu.x[SYSTEM_CALL_NUMBER],
                                 m->cpu.unknown[SYSTEM_CALL_NUMBER]);
        if (m->facts && m->cpu.x[SYSTEM_CALL_NUMBER] == SYS_prctl)
            m->facts->vector_length = 0;
    } else if (m->is_running && link.stop != STOP_ESCAPED && link.stop != STOP_DEADLINE) {
        dispatch_go_past(m, &link);
    }
    return link;
}

// Notes whether the next link can go on with the memory as this one leaves it.
static void prepare_seam(machine *m, const struct link *link) {
    const struct cpu *cpu = &m->cpu;
    bool is_at_branch = link->stop == STOP_UNKNOWN_BRANCH && link->next_ip == cpu->pc;
    bool is_clock = link->is_in_vdso && !(cpu->unknown[0] | cpu->unknown[1]);
    if (link->is_cut || m->trials.are_needed ||
        !(is_at_branch || is_clock || m->run.is_at_checkpoint))
        return;
    if (is_clock)
        run_outdate_clock(&m->run, untagged(cpu->x[0]), untagged(cpu->x[1]), cpu->x[SP]);
    m->seamless_ip = link->next_ip;
}

// The clocks return 0. The vDSO's other functions, which may write more, do not.
static bool is_seamless(const machine *m, const struct link_request *request) {
    return request->follows_last_run && m->cpu.pc == m->seamless_ip &&
           !(m->vdso_return && (uint32_t)m->cpu.x[0]);
}

void interpreter_run(struct interpreter *interpreter, const struct link_request *request,
                     struct link *ret) {
    machine *m = interpreter;
    bool keeps_writable = is_seamless(m, request);
    m->seamless_ip = 0;
    if (!run_begin(&m->run, request, m->tid, untagged(m->cpu.x[SP]), keeps_writable)) {
        *ret = (struct link){.start_ip = m->cpu.pc, .stop = STOP_UNREADABLE, .is_refused = true};
        return;
    }
    pages_prefetch(&m->run.pages, m->cpu.pc);
    const struct stack_copy *stack = NULL;
    if (request->stack_bytes)
        stack = run_copy_stack(&m->run, machine_frame_registers(m), request->stack_bytes);
    if (!m->run.keeps_code)
        dispatch_begin(m);
    if (m->facts && request->has_initial_float_modes)
        rounding_set(&m->cpu, 0, false);
    if (m->facts)
        system_learn(m, request);
    m->start = m->cpu;
    trials_begin(&m->trials, &m->run);
    *ret = machine_run_to_stop(m);
    rounding_settle(m, ret);
    run_confirm(&m->run, ret);
    ret->stack = stack;
    if (m->facts && (m->awaits_register || ret->fork_ip) && !ret->is_cut) {
        m->facts->awaited_ip = ret->fork_ip ?: ret->next_ip;
        m->facts->awaited_branch = ret->fork_ip ? ret->next_ip - INSTRUCTION_BYTES : 0;
        m->facts->awaited_key = m->kept_key = request->mappings_key;
        memcpy(m->kept_predicates, m->cpu.predicates, sizeof m->kept_predicates);
    }
    prepare_seam(m, ret);
}
