#include "collector/lookahead/interpreter/run.h"

#include "core/clock.h"

enum { BRANCHES_PER_CHECKPOINT = 64, MOST_LATE_BRANCHES = 1024, MAX_STACK_BYTES = 8 << 20 };

// What each branch still takes of the pause once the run is over, to be searched and handed on.
enum { ENDING_NS_PER_BRANCH = 6 };

// Code that keeps touching new pages misses the cache. The first pages of a link tell nothing,
// since every link begins without any.
enum { USUAL_PAGES = 64, WORK_PER_PAGE = 1500 };

// A stack ends with its mapping. Where that is far away, the stack is likely one of many in a heap.
enum { COPIED_OF_HEAP = 32 << 10 };

void run_init(struct run *run) {
    run->branches = g_new0(struct branch_entry, INTERPRETER_MAX_BRANCHES);
    run->trial_branches = g_new0(struct branch_entry, INTERPRETER_MAX_BRANCHES);
    run->accesses = g_new(struct data_access, MAX_ACCESSES);
    run->stack = g_malloc(sizeof *run->stack + INTERPRETER_MAX_STACK);
    run->random = 1;
    pages_init(&run->pages);
    code_cache_init(&run->code, &run->pages);
}

void run_deinit(struct run *run) {
    code_cache_deinit(&run->code);
    pages_deinit(&run->pages);
    g_free(run->branches);
    g_free(run->trial_branches);
    g_free(run->accesses);
    g_free(run->stack);
}

static void set_checkpoint(struct run *run) {
    run->checkpoint =
        run->newest_branch - MIN(BRANCHES_PER_CHECKPOINT, run->newest_branch - run->last_branch);
}

static void begin_branches(struct run *run, struct branch_entry *buffer, size_t max_branches) {
    run->newest_branch = run->branches_end = buffer + INTERPRETER_MAX_BRANCHES;
    run->last_branch = run->branches_end - CLAMP(max_branches, 1, INTERPRETER_MAX_BRANCHES);
    run->instructions = run->slow_work = run->seen_count = run->late_branches = 0;
    run->is_at_checkpoint = false;
    set_checkpoint(run);
}

// Gaps are random, so that a loop cannot hide an access from them.
static uint32_t next_access_gap(struct run *run) {
    run->random = run->random * 1664525 + 1013904223;
    return 1 + ((uint64_t)run->random * (2 * (uint64_t)run->access_period - 1) >> 32);
}

static void begin_accesses(struct run *run, uint32_t period, uint64_t stack_pointer) {
    run->access_period = MIN(period, INT32_MAX);
    run->access_count = 0;
    if (!period)
        return;
    run->access_countdown = next_access_gap(run);
    struct area stack;
    run->stack_end = remote_find(&run->pages.remote, stack_pointer, &stack) ? stack.end : 0;
}

static uint64_t page_work(const struct run *run) {
    return (run->pages.reads - MIN(run->pages.reads, USUAL_PAGES)) * WORK_PER_PAGE;
}

static size_t known_pages(const struct run *run) {
    return run->pages.page_count + run->code.visit_count;
}

bool run_begin(struct run *run, const struct link_request *request, pid_t tid,
               uint64_t stack_pointer, bool keeps_writable) {
    if (!pages_begin(&run->pages, request, tid, keeps_writable))
        return false;
    run->keeps_code = code_cache_begin(&run->code);
    begin_accesses(run, request->access_period, stack_pointer);
    run->max_work = request->max_work ?: UINT64_MAX;
    run->page_work_before = page_work(run);
    run->pages_before = known_pages(run);
    run->soft_deadline = request->soft_deadline;
    begin_branches(run, run->branches, request->max_branches);
    return true;
}

const struct stack_copy *run_copy_stack(struct run *run, struct frame_registers registers,
                                        size_t most) {
    struct pages *pages = &run->pages;
    struct stack_copy *copy = run->stack;
    *copy = (struct stack_copy){.registers = registers,
                                .address = page_start(registers.values[UNWIND_STACK_POINTER])};
    struct area area;
    if (!remote_find(&pages->remote, copy->address, &area) || area.kind == AREA_OPAQUE ||
        !area.writable)
        return NULL;
    size_t size = area.end - copy->address;
    if (size > INTERPRETER_MAX_STACK && area.kind != AREA_MAIN_STACK)
        size = COPIED_OF_HEAP;
    size = MIN(size, MIN(most, INTERPRETER_MAX_STACK));
    while (copy->size < size && !pages_are_overdue(pages) &&
           remote_read_page(&pages->remote, &area, copy->address + copy->size,
                            copy->bytes + copy->size))
        copy->size += PAGE_BYTES;
    bool has_escaped = pages->has_escaped && pages->has_escaped(pages->context);
    return copy->size && !has_escaped ? copy : NULL;
}

void run_begin_trial(struct run *run, size_t max_branches) {
    run->access_period = 0;
    run->max_work = UINT64_MAX;
    run->soft_deadline = 0;
    begin_branches(run, run->trial_branches, max_branches);
    pages_undo_stores(&run->pages);
}

void run_stop(struct run *run, enum link_stop stop, const char *detail) {
    run->stop = stop;
    run->stop_detail = detail;
    _longjmp(run->exit, 1);
}

void run_check_clock(struct run *run) {
    if (pages_are_overdue(&run->pages))
        run_stop(run, STOP_DEADLINE, NULL);
}

static uint64_t work_of(const struct run *run) {
    return run->instructions + run->slow_work + page_work(run) - run->page_work_before;
}

static bool has_reached_new_place(struct run *run) {
    size_t count = run->branches_end - run->newest_branch;
    if (!run->seen_count)
        run->seen = (struct target_set){0};
    bool is_new = false;
    while (run->seen_count < count)
        is_new = target_set_add(&run->seen, (run->branches_end - ++run->seen_count)->to);
    if (!is_new)
        return false;
    struct link so_far =
        run_result(run, UINT64_MAX); // Without the stretch before its first branch.
    return link_can_meet(&so_far);
}

void run_pass_checkpoint(struct run *run) {
    run->is_at_checkpoint = true;
    if (run->newest_branch == run->last_branch || work_of(run) >= run->max_work)
        run_stop(run, STOP_BRANCH_BUDGET, NULL);
    uint64_t ending = run_progress(run).branches * ENDING_NS_PER_BRANCH;
    uint64_t now = run->pages.deadline ? monotonic_ns() + ending : 0;
    if (now > run->pages.deadline)
        run_stop(run, STOP_DEADLINE, NULL);
    bool is_late = run->soft_deadline && now > run->soft_deadline;
    if (is_late && has_reached_new_place(run))
        run_stop(run, STOP_DEADLINE, NULL);
    // A loop that is still going after so many branches is not worth looking at each of.
    if (is_late && run->late_branches++ < MOST_LATE_BRANCHES)
        run->checkpoint = run->newest_branch - 1;
    else
        set_checkpoint(run);
    run->is_at_checkpoint = false;
}

struct progress run_progress(const struct run *run) {
    return (struct progress){.branches = run->branches_end - run->newest_branch,
                             .accesses = run->access_count,
                             .instructions = run->instructions};
}

void run_note_access(struct run *run, uint64_t ip, uint64_t address, bool is_store,
                     uint64_t stack_start) {
    if (--run->access_countdown)
        return;
    if (run->access_count == MAX_ACCESSES)
        run_stop(run, STOP_MEMORY_BUDGET, NULL);
    run->access_countdown = next_access_gap(run);
    bool is_stack = address >= stack_start && address < run->stack_end &&
                    address - stack_start < MAX_STACK_BYTES;
    run->accesses[run->access_count++] = (struct data_access){
        .ip = ip,
        .address = address,
        .is_store = is_store,
        .region = is_stack ? REGION_STACK : REGION_OTHER,
    };
}

void run_outdate_clock(struct run *run, uint64_t first, uint64_t second, uint64_t stack_pointer) {
    enum { RESULT_BYTES = 16, STACK_BYTES = 1024 };
    pages_outdate(&run->pages, first, RESULT_BYTES);
    pages_outdate(&run->pages, second, RESULT_BYTES);
    pages_outdate(&run->pages, stack_pointer - STACK_BYTES, STACK_BYTES);
}

struct link run_result(const struct run *run, uint64_t start_ip) {
    struct progress progress = run_progress(run);
    return (struct link){
        .start_ip = start_ip,
        .branches = run->newest_branch,
        .branch_count = progress.branches,
        .accesses = run->accesses,
        .access_count = progress.accesses,
        .instructions = progress.instructions,
        .work = work_of(run),
        .bars_breakpoint = run->bars_breakpoint,
        .remote = (struct remote *)&run->pages.remote,
        .stop = run->stop,
        .stop_detail = run->stop_detail,
        .next_ip = progress.branches ? run->newest_branch->to : start_ip,
    };
}

void run_confirm(struct run *run, struct link *link) {
    struct progress confirmed;
    if (!code_cache_confirm(&run->code, &confirmed) && confirmed.branches <= link->branch_count) {
        link_cut(link, confirmed.branches);
        link->access_count = MIN(link->access_count, confirmed.accesses);
        link->instructions = confirmed.instructions;
        link->stop = STOP_CHANGED_CODE;
        link->stop_detail = NULL;
    }
    link->new_pages = known_pages(run) - run->pages_before;
    link->mappings = run->pages.remote.used->items;
    link->mapping_count = run->pages.remote.used->count;
}
