// The part of the interpreter's interface that no architecture changes, and all of it for
// architectures that have no interpreter.
#include "collector/lookahead/interpreter/interpreter.h"

const char *trace_stop_name(enum trace_stop stop) {
    static const char *const names[STOP_COUNT] = {
        [STOP_BRANCH_BUDGET] = "branch_budget",
        [STOP_DEADLINE] = "time_budget",
        [STOP_SYSTEM_CALL] = "system_call",
        [STOP_SPIN] = "spin",
        [STOP_UNKNOWN_BRANCH] = "unknown_branch",
        [STOP_UNKNOWN_ADDRESS] = "unknown_address",
        [STOP_UNSUPPORTED] = "unsupported",
        [STOP_UNREADABLE] = "unreadable",
        [STOP_CHANGED_CODE] = "changed_code",
        [STOP_MEMORY_BUDGET] = "memory_budget",
        [STOP_FAULT] = "fault",
    };
    return names[stop];
}

#ifndef __x86_64__

bool interpreter_is_available(void) {
    return false;
}

struct interpreter *interpreter_new(void) {
    return NULL;
}

void interpreter_free(struct interpreter *interpreter) {
}

enum capture_result interpreter_capture(struct interpreter *interpreter, pid_t tid) {
    return CAPTURE_FOREIGN;
}

void interpreter_run(struct interpreter *interpreter, const struct trace_request *request,
                     struct trace *ret) {
    *ret = (struct trace){.stop = STOP_UNSUPPORTED};
}

#endif
