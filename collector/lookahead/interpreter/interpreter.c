// The part of the interpreter's interface that no architecture changes.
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
