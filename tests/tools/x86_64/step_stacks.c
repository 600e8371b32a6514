// Single-steps a command between its two breakpoint instructions, and keeps the true stack: a call
// adds a frame, which lasts until the stack pointer rises past it. At every few instructions it
// unwinds a copy of the stack, which must give those frames. It also covers the whole run with
// look-ahead traces, whose branches must be counted in the true contexts. Prints totals as JSON.
#include "collector/aggregate/call_stacks.h"
#include "collector/aggregate/process_table.h"
#include "collector/lookahead/interpreter/interpreter.h"
#include "collector/system/maps.h"
#include "core/stack_contexts.h"

#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

enum { TRACE_BRANCHES = 300, LIBRARY_STRIDE = 7, BREAKPOINT = 0xcc };

static struct {
    pid_t pid;
    struct user_regs_struct registers;
    struct process_code code;
    struct recorded_binary *program;
    struct interpreter *tracer, *copier;
    struct caller frames[STACK_MAX_DEPTH]; // The outermost first.
    size_t depth;
    struct stack_table contexts;
    uint64_t steps, unwound, wrong_in_program, wrong_elsewhere, signals, deepest;
} truth;

static int resume(enum __ptrace_request request, intptr_t signal) {
    int status;
    if (ptrace(request, truth.pid, NULL, signal) < 0 || waitpid(truth.pid, &status, 0) < 0 ||
        !WIFSTOPPED(status) || ptrace(PTRACE_GETREGS, truth.pid, NULL, &truth.registers) < 0)
        errx(1, "the command has ended");
    return WSTOPSIG(status);
}

static uint64_t peek(uint64_t address) {
    return ptrace(PTRACE_PEEKDATA, truth.pid, address, NULL);
}

static void run_link(struct interpreter *interpreter, uint32_t branches, struct link *ret) {
    struct link_request request = {.pid = truth.pid,
                                   .max_branches = branches,
                                   .mappings_key = 1,
                                   .stack_bytes = INTERPRETER_MAX_STACK};
    *ret = (struct link){0};
    if (interpreter_load_stopped(interpreter, truth.pid) == CAPTURE_OK)
        interpreter_run(interpreter, &request, ret);
}

static bool unwind_now(struct callers *ret) {
    struct link link;
    run_link(truth.copier, 1, &link);
    if (link.stack)
        unwind_copy(&truth.code.map, link.stack, (struct call_chain){0}, ret);
    return link.stack;
}

static uint64_t offset_in_program(uint64_t address) {
    const struct code_span *span = code_map_find(&truth.code.map, address);
    return span && span->binary == truth.program ? code_span_offset(span, address)
                                                 : ADDRESS_OUTSIDE;
}

static void check_unwinding(void) {
    bool is_in_program = offset_in_program(truth.registers.rip) != ADDRESS_OUTSIDE;
    struct callers found;
    if ((!is_in_program && truth.steps % LIBRARY_STRIDE) || !unwind_now(&found))
        return;
    bool is_same = found.count == truth.depth;
    for (size_t i = 0; is_same && i < found.count; i++)
        is_same =
            memcmp(&found.items[i], &truth.frames[truth.depth - 1 - i], sizeof *found.items) == 0;
    truth.unwound++;
    *(is_in_program ? &truth.wrong_in_program : &truth.wrong_elsewhere) += !is_same;
    if (!is_same)
        warnx("%zu frames for %zu at %#llx", found.count, truth.depth, truth.registers.rip);
}

static void add_frame(uint64_t return_address, uint64_t stack_pointer) {
    g_assert(truth.depth < STACK_MAX_DEPTH);
    truth.frames[truth.depth++] = (struct caller){return_address, stack_pointer};
    truth.deepest = MAX(truth.deepest, truth.depth);
}

static void step(void) {
    check_unwinding();
    struct user_regs_struct before = truth.registers;
    truth.steps++;
    int signal = resume(PTRACE_SINGLESTEP, 0);
    const struct user_regs_struct *now = &truth.registers;
    if (signal != SIGTRAP) {
        add_frame(now->rip + 1, now->rsp);
        resume(PTRACE_SINGLESTEP, signal);
        add_frame(peek(now->rsp), now->rsp + 8);
        truth.signals++;
        return;
    }
    while (truth.depth && now->rsp >= truth.frames[truth.depth - 1].stack_pointer)
        truth.depth--;
    uint64_t top = now->rsp == before.rsp - 8 ? peek(now->rsp) : 0;
    if (top - before.rip - 1 < 15 && top != now->rip)
        add_frame(top, before.rsp);
}

static void count_branch(uint64_t start, const struct branch_entry *entry) {
    uint32_t context = STACK_ROOT;
    for (size_t i = 0; i < truth.depth; i++) {
        uint64_t offset = offset_in_program(truth.frames[i].return_address);
        context = offset == ADDRESS_OUTSIDE
                      ? STACK_ROOT
                      : stack_contexts_enter(&truth.contexts, context, offset);
    }
    uint64_t source = offset_in_program(entry->from);
    if (context == STACK_ROOT || source == ADDRESS_OUTSIDE)
        return;
    struct count_row row = {.key = {stack_word(context, source), offset_in_program(entry->to),
                                    start ? offset_in_program(start) : ADDRESS_NONE},
                            .value = {1}};
    count_table_add(&truth.contexts.rows, &row, 1);
}

static void follow(const struct link *link) {
    uint64_t start = 0;
    for (size_t left = link->branch_count; left;) {
        const struct branch_entry *next = &link->branches[left - 1];
        if (truth.registers.rip == next->from) {
            count_branch(start, next);
            start = next->to;
            left--;
        }
        step();
    }
}

static void start_command(char **command) {
    truth.pid = fork();
    if (truth.pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        execvp(command[0], command);
        _exit(127);
    }
    if (truth.pid < 0 || waitpid(truth.pid, NULL, 0) < 0)
        err(1, "cannot start %s", command[0]);
    for (int signal = 0; signal != SIGTRAP;)
        signal = resume(PTRACE_CONT, signal);
}

static void read_mappings(process_table *table) {
    g_autofree char *path = g_strdup_printf("/proc/%d/maps", truth.pid), *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL))
        errx(1, "cannot read %s", path);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    struct maps_line line;
    for (char **next = lines; *next && maps_parse_line(*next, &line); next++)
        process_table_update(
            table,
            &(struct event){.kind = EVENT_MAPPING, .pid = truth.pid, .mapping = line.mapping});
}

static GString *encode(const struct stack_table *table) {
    GString *bytes = g_string_new(NULL);
    stack_table_encode(table, COUNT_KEY_WORDS, bytes);
    return bytes;
}

int main(int argc, char **argv) {
    if (argc < 2)
        errx(2, "name a command");
    start_command(argv + 1);
    g_autoptr(fdotap_recording) recording = fdotap_recording_new();
    struct aggregator_options options = {.is_live = true};
    mapped_files *files = mapped_files_new(recording, &options);
    process_table *table = process_table_new(files, true);
    read_mappings(table);
    truth.code = process_table_code(table, truth.pid);
    truth.program = code_map_find(&truth.code.map, truth.registers.rip)->binary;
    truth.tracer = interpreter_new();
    truth.copier = interpreter_new();

    // The frames around the first breakpoint were not seen to be made.
    struct callers outer;
    if (!unwind_now(&outer))
        errx(1, "cannot copy the stack");
    for (size_t i = outer.count; i-- > 0;)
        add_frame(outer.items[i].return_address, outer.items[i].stack_pointer);

    struct call_stacks stacks = {0};
    while ((peek(truth.registers.rip) & 0xff) != BREAKPOINT) {
        struct link link;
        run_link(truth.tracer, TRACE_BRANCHES, &link);
        if (!link.branch_count || !link.stack) {
            step();
            continue;
        }
        struct sample_event trace = {.mode = RECORDED_LOOKAHEAD,
                                     .ip = link.start_ip,
                                     .branches = link.branches,
                                     .branch_count = link.branch_count,
                                     .stack_copies = link.stack,
                                     .stack_copy_bytes = sizeof *link.stack + link.stack->size};
        call_stacks_count(&stacks, &truth.code.map, &trace, 0, 1, 1);
        follow(&link);
    }
    kill(truth.pid, SIGKILL);
    waitpid(truth.pid, NULL, 0);

    g_autoptr(GString) counted = encode(&truth.program->contexts),
                       expected = encode(&truth.contexts);
    printf(
        "{\"steps\": %lu, \"unwound\": %lu, \"wrong_in_program\": %lu, \"wrong_elsewhere\": %lu, "
        "\"signals\": %lu, \"outer\": %zu, \"deepest\": %lu, \"context_rows\": %zu, "
        "\"has_true_contexts\": %d}\n",
        truth.steps, truth.unwound, truth.wrong_in_program, truth.wrong_elsewhere, truth.signals,
        outer.count, truth.deepest, truth.contexts.rows.size, g_string_equal(counted, expected));
    stack_table_deinit(&truth.contexts);
    call_stacks_deinit(&stacks);
    interpreter_free(truth.tracer);
    interpreter_free(truth.copier);
    process_table_free(table);
    mapped_files_free(files);
    return 0;
}
