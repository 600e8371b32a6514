// The part of the interpreter's interface that no architecture changes, and all of it for
// architectures that have no interpreter.
#include "collector/lookahead/interpreter/interpreter.h"

const char *link_stop_name(enum link_stop stop) {
    static const char *const names[STOP_COUNT] = {
        [STOP_BRANCH_BUDGET] = "branch_budget",
        [STOP_DEADLINE] = "time_budget",
        [STOP_MEMORY_BUDGET] = "memory_budget",
        [STOP_SYSTEM_CALL] = "system_call",
        [STOP_SPIN] = "spin",
        [STOP_UNKNOWN_BRANCH] = "unknown_branch",
        [STOP_UNKNOWN_ADDRESS] = "unknown_address",
        [STOP_UNSUPPORTED] = "unsupported",
        [STOP_UNREADABLE] = "unreadable",
        [STOP_CHANGED_CODE] = "changed_code",
        [STOP_ESCAPED] = "escaped",
        [STOP_FAULT] = "fault",
    };
    return names[stop];
}

#ifndef __x86_64__

uint64_t registers_mask(void) {
    return 0;
}

uint64_t registers_ip(const struct registers *sampled) {
    return 0;
}

uint64_t registers_stack_pointer(const struct registers *sampled) {
    return 0;
}

bool code_may_set_float_modes(const uint8_t *code, size_t size) {
    return true;
}

bool interpreter_is_available(void) {
    return false;
}

struct interpreter *interpreter_new(void) {
    return NULL;
}

void interpreter_free(struct interpreter *interpreter) {
}

bool interpreter_load_sample(struct interpreter *interpreter, pid_t tid,
                             const struct registers *sampled, bool is_at_breakpoint,
                             struct thread_facts *facts) {
    return false;
}

enum capture_result interpreter_load_stopped(struct interpreter *interpreter, pid_t tid) {
    return CAPTURE_FOREIGN;
}

void interpreter_run(struct interpreter *interpreter, const struct link_request *request,
                     struct link *ret) {
    *ret = (struct link){.stop = STOP_UNSUPPORTED};
}

#endif
