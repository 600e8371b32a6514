// A link from start to end, and where the thread goes after it.
#include "collector/lookahead/interpreter/x86_64/machine.h"

#include "collector/lookahead/interpreter/links.h"
#include "collector/lookahead/interpreter/memory/reserve.h"
#include "collector/lookahead/interpreter/x86_64/models.h"

struct interpreter *interpreter_new(void) {
    models_init();
    machine *m = reserve_region(sizeof *m);
    run_init(&m->run);
    return m;
}

void interpreter_free(struct interpreter *interpreter) {
    if (!interpreter)
        return;
    run_deinit(&interpreter->run);
    release_region(interpreter);
}

static void dispatch_until_stop(machine *m) {
    if (_setjmp(m->run.exit))
        return;
    if (m->other_rflags & RFLAGS_TRAP)
        machine_stop(m, STOP_UNSUPPORTED, "trap flag");
    dispatch(m);
}

// The CPU runs the instruction that the model could not, unless it is a branch: that one the next
// link can take, from fresh registers.
static void go_past_instruction(const machine *m, struct link *link) {
    if (link->stop == STOP_SYSTEM_CALL) {
        link->next_ip = m->next_ip;
        link_foresee_system_call(link, m->registers[RAX], m->unknown_bytes[RAX]);
    } else if (link->stop == STOP_SPIN || !m->running->ends_block) {
        link->next_ip = m->next_ip;
    } else {
        link->next_ip = m->ip;
    }
}

struct link machine_run_to_stop(machine *m) {
    uint64_t start_ip = m->ip;
    m->suspect = NULL;
    m->running = NULL;
    m->vdso_return = 0;
    m->raised = 0;
    m->accesses_are_noted = false;
    struct host_state host = floating_point_begin(m);
    dispatch_until_stop(m);
    floating_point_end(m, host);

    struct link link = run_result(&m->run, start_ip);
    link.skips_breakpoint = m->is_at_breakpoint || m->other_rflags & RFLAGS_RESUME;
    link.is_in_vdso = m->vdso_return;
    if (m->vdso_return)
        link.next_ip = m->vdso_return;
    else if (m->running && link.stop != STOP_ESCAPED && link.stop != STOP_DEADLINE)
        go_past_instruction(m, &link);
    return link;
}

// Notes whether the next link can go on with the memory as this one leaves it.
static void prepare_seam(machine *m, const struct link *link) {
    bool is_at_branch = link->stop == STOP_UNKNOWN_BRANCH && m->running && link->next_ip == m->ip;
    bool is_clock = link->is_in_vdso && !(m->unknown_bytes[RDI] | m->unknown_bytes[RSI]);
    if (link->is_cut || m->trials.are_needed ||
        !(is_at_branch || is_clock || m->run.is_at_checkpoint))
        return;
    if (is_clock)
        run_outdate_clock(&m->run, m->registers[RDI], m->registers[RSI], m->registers[RSP]);
    m->seamless_ip = link->next_ip;
}

// The clocks return 0. The vDSO's other functions, which may write more, do not.
static bool is_seamless(const machine *m, const struct link_request *request) {
    return request->follows_last_run && m->ip == m->seamless_ip &&
           !(m->vdso_return && (uint32_t)m->registers[RAX]);
}

void interpreter_run(struct interpreter *interpreter, const struct link_request *request,
                     struct link *ret) {
    machine *m = interpreter;
    bool keeps_writable = is_seamless(m, request);
    m->seamless_ip = 0;
    if (!run_begin(&m->run, request, m->tid, m->registers[RSP], keeps_writable)) {
        *ret = (struct link){.start_ip = m->ip, .stop = STOP_UNREADABLE, .is_refused = true};
        return;
    }
    pages_prefetch(&m->run.pages, m->ip);
    const struct stack_copy *stack = NULL;
    if (request->stack_bytes)
        stack = run_copy_stack(&m->run, machine_frame_registers(m), request->stack_bytes);
    if (!m->run.keeps_code)
        blocks_begin(m);
    if (m->facts)
        thread_pointer_find(m);
    rounding_begin(m, request->has_initial_float_modes);
    *ret = machine_run_to_stop(m);
    if (m->modes_are_assumed)
        rounding_settle(m, ret);
    run_confirm(&m->run, ret);
    ret->stack = stack;
    prepare_seam(m, ret);
}
