// Chains, against a kernel that this test plays. The thread is this process, which never runs the
// routines: the test writes the samples and switches that it would cause.
#include "collector/lookahead/holding/chain.h"
#include "core/clock.h"
#include "tests/support/test.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#define LABELS(...) extern const uint8_t __VA_ARGS__
LABELS(serve[], serve_call[], after_call[], back[], work[], work_return[]);
__asm__(".pushsection .text\n"
        "serve: call work\n"
        "serve_call: mov $39, %eax; syscall\n"
        "after_call: nop\n"
        "back: jmp serve\n"
        "work: nop\n"
        "work_return: ret\n"
        ".popsection");

enum { LEASE_FD = 1000, TRIGGER_FD, DELAY = 1000000, STANDS_FOR = 80000000, CPU = 3 };
enum { WORK = 32, WORK_OF_FIRST_LINK = 4 };
#define AT(label) ((uint64_t)(uintptr_t)(label))

static struct {
    struct perf_event_mmap_page *ring;
    struct perf_event_attr trigger;
    int samples_allowed, open_events, breakpoint_error;
} played;

static int play_open(struct perf_event_attr *attr, pid_t pid, int cpu, int group,
                     unsigned long flags) {
    assert_true(attr->disabled && attr->exclude_kernel && !attr->inherit && !attr->sigtrap);
    if (attr->type == PERF_TYPE_BREAKPOINT && (errno = played.breakpoint_error))
        return -1;
    played.open_events++;
    if (group < 0)
        return LEASE_FD;
    played.trigger = *attr;
    played.samples_allowed = 0;
    return TRIGGER_FD;
}

static int play_ioctl(int fd, unsigned long request, unsigned long argument) {
    if (request == PERF_EVENT_IOC_MODIFY_ATTRIBUTES) {
        assert_true(played.samples_allowed > 0); // A spent breakpoint would trap for ever.
        played.trigger = *(struct perf_event_attr *)argument;
        return 0;
    }
    assert_int_equal(request, PERF_EVENT_IOC_REFRESH); // Nothing is enabled without a limit.
    if (fd == TRIGGER_FD)
        played.samples_allowed += (int)argument;
    assert_in_range(played.samples_allowed, 0, 2);
    return 0;
}

static void *play_map(int fd, size_t size) {
    return played.ring =
               mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static int play_close(int fd) {
    played.open_events--;
    return 0;
}

static const struct kernel played_kernel = {
    .open = play_open, .ioctl = play_ioctl, .map = play_map, .close = play_close};

static void write_record(uint32_t type, uint16_t misc, const uint64_t *words, size_t count) {
    uint8_t *place = (uint8_t *)played.ring + getpagesize() + played.ring->data_head;
    struct perf_event_header header = {type, misc, sizeof header + count * sizeof *words};
    memcpy(mempcpy(place, &header, sizeof header), words, count * sizeof *words);
    played.ring->data_head += header.size;
}

static void write_switch(uint16_t misc, int cpu) {
    write_record(PERF_RECORD_SWITCH, misc, (uint64_t[]){monotonic_ns(), cpu}, 2);
}

static uint64_t stack[64];

static void write_sample(const void *ip, int cpu, uint64_t count, size_t depth) {
    enum { SP = 4 + 7, IP };
    uint64_t words[4 + 18] = {monotonic_ns(), cpu, count, PERF_SAMPLE_REGS_ABI_64};
    words[SP] = AT(&stack[G_N_ELEMENTS(stack) - depth]);
    words[IP] = AT(ip);
    assert_true(played.samples_allowed-- > 0);
    write_record(PERF_RECORD_SAMPLE, 0, words, G_N_ELEMENTS(words));
}

static struct {
    struct event_sink sink;
    struct lookahead_settings settings;
    struct chain_context context;
    struct interpreter *interpreter;
    struct chain chain;
    struct branch_entry entries[100]; // Oldest first.
    size_t entry_count;
} rig;

static void take_event(struct event_sink *sink, const struct event *event) {
    if (event->kind != EVENT_SAMPLE)
        return;
    for (size_t i = event->sample.branch_count; i--;)
        rig.entries[rig.entry_count++] = event->sample.branches[i];
}

static void begin(uint32_t branches, unsigned moments) {
    struct assignment task = {.pid = getpid(),
                              .tid = getpid(),
                              .moments = moments,
                              .delay = DELAY,
                              .work = WORK,
                              .stands_for = STANDS_FOR,
                              .most_cost = UINT64_MAX};
    rig.settings.depth = branches;
    assert_int_equal(chain_open(&rig.chain, &rig.context, &task), 0);
    chain_arm(&rig.chain);
    assert_int_equal(played.trigger.type, PERF_TYPE_SOFTWARE);
    assert_int_equal(played.trigger.sample_period, DELAY);
}

static void wake(struct wakeup wakeup) {
    wakeup.time = wakeup.time ?: monotonic_ns();
    chain_step(&rig.chain, &wakeup, rig.interpreter);
    chain_arm(&rig.chain);
}

#define PREEMPTED (PERF_RECORD_MISC_SWITCH_OUT | PERF_RECORD_MISC_SWITCH_OUT_PREEMPT)

static void hold_at(const void *ip, uint64_t count, size_t depth) {
    write_switch(0, CPU);
    write_sample(ip, CPU, count, depth);
    write_switch(PREEMPTED, CPU);
    wake((struct wakeup){.cpu = CPU});
}

static void assert_waits_after_call(void) {
    assert_false(rig.chain.has_ended);
    assert_int_equal(played.trigger.type, PERF_TYPE_BREAKPOINT);
    assert_int_equal(played.trigger.bp_addr, AT(after_call));
    assert_int_equal(played.trigger.sample_period, 1);
    assert_true(played.samples_allowed > 0);
}

static void finish(void) {
    chain_close(&rig.chain);
    assert_int_equal(played.open_events, 0);
    outbox_drain(rig.context.box, &rig.sink);
}

static void assert_unbroken_rounds(size_t count) {
    const struct branch_entry round[] = {
        {AT(serve), AT(work)}, {AT(work_return), AT(serve_call)}, {AT(back), AT(serve)}};
    assert_int_equal(rig.entry_count, count);
    for (size_t i = 0; i < count; i++)
        assert_memory_equal(&rig.entries[i], &round[i % 3], offsetof(struct branch_entry, flags));
}

static void test_a_trace_goes_on_across_system_calls(void **state) {
    begin(10, 1);
    hold_at(serve, DELAY, 1);
    for (int link = 0; link < 3; link++) {
        assert_waits_after_call();
        hold_at(after_call, 0, 1);
    }
    assert_true(rig.chain.has_ended);
    finish();
    assert_int_equal(rig.chain.outcome.kind, OUTCOME_TRACED);
    assert_unbroken_rounds(10);
}

static void test_a_trace_ends_when_it_has_its_work(void **state) {
    begin(100, 1);
    hold_at(serve, DELAY, 1);
    while (!rig.chain.has_ended)
        hold_at(after_call, 0, 1);
    finish();
    assert_in_range(rig.chain.outcome.work, WORK, WORK + 5);
    assert_int_equal(rig.chain.outcome.left.stands_for, 0);
}

static const struct miss_case {
    const char *name;
    int sample_cpu;
    uint16_t switches[3];
    size_t switch_count;
    struct wakeup wakeup;
} miss_cases[] = {
    {"it is on another CPU", CPU + 1, {PREEMPTED}, 1, {CPU}},
    {"it is still running", CPU, {0}, 0, {CPU}},
    {"it went to sleep", CPU, {PERF_RECORD_MISC_SWITCH_OUT}, 1, {CPU}},
    {"it has had another turn", CPU, {PREEMPTED, 0, PREEMPTED}, 3, {CPU}},
    {"it was preempted only later", CPU, {PREEMPTED}, 1, {CPU, .wait = 1}},
    {"we were not listening", CPU, {PREEMPTED}, 1, {CPU, .listening_since = UINT64_MAX}},
    {"something else had woken us", CPU, {PREEMPTED}, 1, {CPU, .time = 1}},
};

static void test_a_miss_adds_nothing_and_waits_for_the_next_pass(void **state) {
    const struct miss_case *row = *state;
    begin(5, 1);
    hold_at(serve, DELAY, 1);
    write_sample(after_call, row->sample_cpu, 0, 1);
    for (size_t i = 0; i < row->switch_count; i++)
        write_switch(row->switches[i], row->sample_cpu);
    wake(row->wakeup);
    assert_int_equal(rig.chain.outcome.branches, 2);
    assert_int_equal(rig.chain.tap.cpu, row->sample_cpu);
    assert_waits_after_call();

    hold_at(after_call, 0, 9); // From another caller.
    assert_int_equal(rig.chain.outcome.branches, 2);
    hold_at(after_call, 0, 1);
    finish();
    assert_unbroken_rounds(5);
}

static void test_a_turn_before_the_trigger_is_set_outdates_the_copied_pages(void **state) {
    begin(10, 1);
    write_sample(serve, CPU, DELAY, 1);
    write_switch(PREEMPTED, CPU);
    chain_step(&rig.chain, &(struct wakeup){.cpu = CPU, .time = monotonic_ns()}, rig.interpreter);
    uint64_t key = rig.chain.mappings_key;
    write_switch(0, CPU);
    chain_arm(&rig.chain);
    assert_int_not_equal(rig.chain.mappings_key, key);

    hold_at(after_call, 0, 1);
    key = rig.chain.mappings_key;
    hold_at(after_call, 0, 1);
    assert_int_equal(rig.chain.mappings_key, key);
    finish();
}

static void test_moments_in_the_kernel_are_passed_over(void **state) {
    begin(2, 4);
    hold_at(serve, 3 * DELAY + 5000, 1);
    finish();
    assert_int_equal(rig.chain.outcome.left.moments, 1);
    assert_unbroken_rounds(2);

    begin(2, 4);
    hold_at(serve, 5 * DELAY + 5000, 1);
    finish();
    assert_int_equal(rig.chain.outcome.kind, OUTCOME_IN_KERNEL);
    assert_int_equal(rig.chain.outcome.branches, 0);
}

static void test_without_breakpoints_a_timer_goes_on_after_a_gap(void **state) {
    played.breakpoint_error = ENOSPC;
    begin(4, 1);
    hold_at(serve, DELAY, 1);
    assert_int_equal(played.trigger.type, PERF_TYPE_SOFTWARE);
    hold_at(serve, 0, 1);
    finish();
    assert_int_equal(rig.entry_count, 5);
    assert_int_equal(rig.entries[2].from | rig.entries[2].to, 0);
}

static void test_an_exit_leaves_the_rest_of_the_assignment(void **state) {
    begin(8, 1);
    hold_at(serve, DELAY, 1);
    wake((struct wakeup){.cpu = CPU, .has_hung_up = true});
    finish();
    assert_int_equal(rig.chain.outcome.kind, OUTCOME_EXITED);
    assert_int_equal(rig.chain.outcome.left.work, WORK - WORK_OF_FIRST_LINK);
    assert_int_equal(rig.chain.outcome.left.stands_for, STANDS_FOR / 8 * 7);
}

static void test_the_end_of_the_lease_ends_the_trace_with_its_whole_weight(void **state) {
    begin(8, 1);
    hold_at(serve, DELAY, 1);
    write_record(PERF_RECORD_SAMPLE, 0, (uint64_t[]){monotonic_ns(), CPU}, 2);
    wake((struct wakeup){.cpu = CPU});
    assert_true(rig.chain.has_ended);
    finish();
    assert_int_equal(rig.chain.outcome.left.stands_for, 0);
    assert_unbroken_rounds(2);
}

static int set_up(void **state) {
    memset(&played, 0, sizeof played);
    memset(&rig, 0, sizeof rig);
    kernel = &played_kernel;
    rig.sink.take = take_event;
    rig.settings = (struct lookahead_settings){.max_pause = UINT64_C(60000000000)};
    rig.context.settings = &rig.settings;
    rig.context.processes = snapshots_new(&rig.settings);
    rig.interpreter = interpreter_new();
    assert_ok(outbox_new(&rig.settings, &rig.context.box));
    return 0;
}

static int tear_down(void **state) {
    outbox_free(rig.context.box);
    snapshots_free(rig.context.processes);
    interpreter_free(rig.interpreter);
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    struct CMUnitTest misses[G_N_ELEMENTS(miss_cases)];
    for (size_t i = 0; i < G_N_ELEMENTS(misses); i++)
        misses[i] = (struct CMUnitTest){miss_cases[i].name,
                                        test_a_miss_adds_nothing_and_waits_for_the_next_pass,
                                        set_up, tear_down, (void *)&miss_cases[i]};
    const struct CMUnitTest tests[] = {
        TEST(test_a_trace_goes_on_across_system_calls),
        TEST(test_a_trace_ends_when_it_has_its_work),
        TEST(test_a_turn_before_the_trigger_is_set_outdates_the_copied_pages),
        TEST(test_moments_in_the_kernel_are_passed_over),
        TEST(test_without_breakpoints_a_timer_goes_on_after_a_gap),
        TEST(test_an_exit_leaves_the_rest_of_the_assignment),
        TEST(test_the_end_of_the_lease_ends_the_trace_with_its_whole_weight),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) + cmocka_run_group_tests(misses, NULL, NULL);
}
