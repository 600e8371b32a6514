#include "tests/support/test.h"

#include "collector/aggregate/aggregator.h"

#include <inttypes.h>
#include <stdio.h>

// A script is events separated by semicolons, with numbers in hex:
//     map PID START SIZE OFFSET PATH   (data: the same, not executable)
//     fork PID PARENT   thread PID TID   exit PID TID   exec PID   rename PID
//     ip PID ADDRESS    stack PID FROM TO FLAGS...   churn: ends a thousand other processes
// The result lists each binary's sampled offsets, and its triples with - for outside, . for none.
static const struct script_case {
    const char *name, *script, *want;
} cases[] = {
    {"load addresses do not matter",
     "map 1 5000 1000 0 /a; map 2 9000 1000 0 /a; ip 1 5010; ip 2 9010", "/a 10*2"},
    {"a mapping splits the one that it covers",
     "map 1 1000 3000 0 /a; map 1 2000 1000 0 /b; ip 1 1001; ip 1 2002; ip 1 3003",
     "/a 1*1 2003*1 /b 2*1"},
    {"a library replaced at one address",
     "map 1 1000 1000 0 /x.so; ip 1 1001; ip 1 1001; map 1 1000 1000 0 /y.so; ip 1 1002",
     "/x.so 1*2 /y.so 2*1"},
    {"a child keeps what its parent unloads",
     "map 1 1000 1000 0 /x.so; fork 2 1; map 1 1000 1000 0 /y.so; ip 2 1001", "/x.so 1*1"},
    {"a child works and then execs",
     "map 1 1000 2000 0 /a; fork 2 1; ip 2 1001; ip 2 1001; exec 2; map 2 1000 1000 0 /b; "
     "ip 2 1002; ip 2 2002",
     "/a 1*2 /b 2*1"},
    {"a rename is no exec", "map 1 1000 1000 0 /a; rename 1; ip 1 1001", "/a 1*1"},
    {"a process id used twice",
     "map 2 1000 1000 0 /a; exit 2 2; map 1 3000 1000 0 /b; fork 2 1; ip 2 1001; ip 2 3001",
     "/b 1*1"},
    {"a thread outlives the main thread",
     "map 1 1000 1000 0 /a; thread 1 7; exit 1 1; churn; ip 1 1001", "/a 1*1"},
    {"a sample just after the exit", "map 1 1000 1000 0 /a; exit 1 1; ip 1 1001", "/a 1*1"},
    {"ended processes are forgotten", "map 1 1000 1000 0 /a; exit 1 1; churn; ip 1 1001", ""},
    {"a deleted file keeps its name", "map 1 1000 1000 0 /a (deleted); ip 1 1001", "/a 1*1"},
    {"generated code where a library was",
     "map 1 1000 1000 0 /x.so; map 1 1000 1000 0 //anon; ip 1 1001", ""},
    {"text moved to huge pages",
     "map 1 1ff000 403000 1000 /a; data 1 200000 400000 0 //anon; map 1 200000 400000 0 //anon; "
     "ip 1 200010",
     "/a 2010*1"},
    {"text moved before, with its head left",
     "map 1 1ff000 1000 1000 /a; map 1 200000 200000 0 /anon_hugepage (deleted); ip 1 200010",
     "/a 2010*1"},
    {"text moved before, with its tail left",
     "map 1 200000 200000 0 //anon; map 1 400000 1000 201000 /a; ip 1 200010", "/a 1010*1"},
    {"triples", "map 1 1000 1000 0 /a; stack 1 1030 1040 2 1010 1020 1",
     "/a 10>20>30*1!1 30>40>.*1"},
    {"a call into a library and back",
     "map 1 1000 1000 0 /a; map 1 2000 1000 0 /b; stack 1 2009 1015 2 1010 2000 2; ip 1 1001",
     "/a 1*1 10>->.*1 ->15>.*1 /b 9>->.*1 ->0>9*1"},
    {"kernel entries leave their neighbours adjacent",
     "map 1 1000 1000 0 /a; stack 1 1030 1040 2 ffffffff81000000 1025 2 1010 1020 2",
     "/a 10>20>30*1 30>40>.*1"},
    {"generated code inside a stack",
     "map 1 1000 1000 0 /a; stack 1 9010 1015 2 9005 9008 2 1010 9000 2 1001 1005 2",
     "/a 1>5>10*1 10>->.*1 ->15>.*1"},
    {"no range across an empty entry",
     "map 1 1000 1000 0 /a; stack 1 1030 1040 2 0 0 0 1010 1020 2", "/a 10>20>.*1 30>40>.*1"},
    {"a wrong-path entry",
     "map 1 1000 1000 0 /a; stack 1 1030 1040 2 1025 1090 1000002 1010 1020 2",
     "/a 10>20>30*1 30>40>.*1"},
    {"Skylake's copy", "map 1 1000 1000 0 /a; stack 1 1010 1020 2 1010 1020 2", "/a 10>20>.*1"},
    {"a copy that jumps back into another binary",
     "map 1 1000 1000 0 /a; map 1 2000 1000 0 /b; stack 1 2009 1015 2 2009 1015 2; ip 1 1001",
     "/a 1*1 ->15>.*1 /b 9>->.*1"},
    {"a loop is no copy", "map 1 1000 1000 0 /a; stack 1 1020 1010 2 1020 1010 2",
     "/a 20>10>20*1 20>10>.*1"},
};

static void churn(struct event_sink *sink) {
    for (uint32_t pid = 1000; pid < 2000; pid++) {
        emit(sink, &(struct event){EVENT_FORK, pid, pid, .fork = {999, 999}});
        emit(sink, &(struct event){EVENT_EXIT, pid, pid});
    }
}

static void play(struct event_sink *sink, const char *line) {
    char *rest = strchr(line, ' ') ?: "";
    uint32_t pid = strtoul(rest, &rest, 16);
    uint64_t n[16] = {0};
    size_t count = 0;
    for (; *rest && rest[1] != '/'; count++)
        n[count] = strtoull(rest, &rest, 16);
    struct event event = {.pid = pid, .tid = pid};
    if (g_str_has_prefix(line, "churn")) {
        churn(sink);
        return;
    }
    if (g_str_has_prefix(line, "map") || g_str_has_prefix(line, "data")) {
        event.kind = EVENT_MAPPING;
        event.mapping = (struct mapping_event){n[0], n[1], n[2], rest + 1, *line == 'm'};
    } else if (g_str_has_prefix(line, "fork")) {
        event = (struct event){EVENT_FORK, pid, pid, .fork = {n[0], n[0]}};
    } else if (g_str_has_prefix(line, "thread")) {
        event = (struct event){EVENT_FORK, pid, n[0], .fork = {pid, pid}};
    } else if (g_str_has_prefix(line, "exit")) {
        event = (struct event){EVENT_EXIT, pid, n[0]};
    } else if (g_str_has_prefix(line, "exec") || g_str_has_prefix(line, "rename")) {
        event = (struct event){EVENT_NAME, pid, pid, .name = {"name", *line == 'e'}};
    } else {
        event.sample =
            (struct sample_event){"cycles", RECORDED_HARDWARE, .ip = count == 1 ? n[0] : 0,
                                  .branches = (void *)n, .branch_count = count / 3};
    }
    emit(sink, &event);
}

static void describe_table(GString *out, const struct count_table *table, size_t words) {
    g_autoptr(GArray) rows = count_table_sorted(table);
    for (size_t i = 0; i < rows->len; i++) {
        const struct count_row *row = &g_array_index(rows, struct count_row, i);
        for (size_t word = 0; word < words; word++) {
            g_string_append_c(out, word ? '>' : ' ');
            if (row->key[word] >= ADDRESS_OUTSIDE)
                g_string_append_c(out, row->key[word] == ADDRESS_NONE ? '.' : '-');
            else
                g_string_append_printf(out, "%" PRIx64, row->key[word]);
        }
        g_string_append_printf(out, "*%" PRIu64, row->value[BRANCH_COUNT]);
        if (row->value[BRANCH_MISPREDICTS])
            g_string_append_printf(out, "!%" PRIu64, row->value[BRANCH_MISPREDICTS]);
    }
}

static void assert_script(aggregator *counts, const char *script, const char *want) {
    g_auto(GStrv) lines = g_strsplit(script, "; ", -1);
    for (char **line = lines; *line; line++)
        play(aggregator_sink(counts), *line);
    g_autoptr(fdotap_recording) recording = aggregator_take(counts, false);
    g_autoptr(GPtrArray) binaries = recording_binaries_by_samples(recording);
    g_autoptr(GString) got = g_string_new(NULL);
    for (size_t i = 0; i < binaries->len; i++) {
        const struct recorded_binary *binary = binaries->pdata[i];
        g_string_append_printf(got, "%s%s", i ? " " : "", binary->path);
        describe_table(got, &binary->ips, 1);
        describe_table(got, &binary->branches, 3);
    }
    assert_string_equal(got->str, want);
}

static void test_script(void **state) {
    const struct script_case *t = *state;
    g_autoptr(aggregator) counts = aggregator_new(&(struct aggregator_options){0});
    assert_script(counts, t->script, t->want);
}

static void test_taking_keeps_the_mappings_only(void **state) {
    g_autoptr(aggregator) counts = aggregator_new(&(struct aggregator_options){0});
    assert_script(counts, "map 1 1000 1000 0 /a; ip 1 1001", "/a 1*1");
    assert_script(counts, "ip 1 1002", "/a 2*1");
}

static void test_a_stack_with_more_triples_than_the_first_table_holds(void **state) {
    enum { DEPTH = 100000 };
    g_autofree struct branch_entry *entries = g_new(struct branch_entry, DEPTH);
    for (uint64_t i = 0; i < DEPTH; i++)
        entries[DEPTH - 1 - i] = (struct branch_entry){0x1000 + 4 * i, 0x1002 + 4 * i};
    g_autoptr(aggregator) counts = aggregator_new(&(struct aggregator_options){0});
    play(aggregator_sink(counts), "map 1 1000 100000 0 /a");
    struct event event = {EVENT_SAMPLE, 1, 1, .sample = {.branches = entries, DEPTH}};
    emit(aggregator_sink(counts), &event);
    emit(aggregator_sink(counts), &event);
    g_autoptr(fdotap_recording) recording = aggregator_take(counts, true);
    g_autoptr(GPtrArray) binaries = recording_binaries_by_samples(recording);
    g_autoptr(GArray) rows =
        count_table_sorted(&((struct recorded_binary *)binaries->pdata[0])->branches);
    assert_int_equal(rows->len, DEPTH);
    for (uint64_t i = 0; i < DEPTH - 1; i++) {
        const struct count_row *row = &g_array_index(rows, struct count_row, i);
        assert_memory_equal(row->key, ((uint64_t[]){4 * i, 4 * i + 2, 4 * i + 4}), sizeof row->key);
        assert_int_equal(row->value[BRANCH_COUNT], 2);
    }
}

static void test_each_trace_has_its_own_weight(void **state) {
    g_autoptr(aggregator) counts = aggregator_new(&(struct aggregator_options){0});
    play(aggregator_sink(counts), "map 1 1000 1000 0 /a");
    // What would be Skylake's copy, and a gap.
    const struct branch_entry entries[] = {
        {0x1010, 0x1020}, {0x1010, 0x1020}, {0}, {0x1030, 0x1040}};
    struct event event = {.kind = EVENT_SAMPLE, .pid = 1, .tid = 1};
    event.sample = (struct sample_event){.event_name = "lookahead",
                                         .mode = RECORDED_LOOKAHEAD,
                                         .ip = 0x1001,
                                         .period = 400,
                                         .branches = entries,
                                         .branch_count = 4};
    emit(aggregator_sink(counts), &event);
    event.sample.period = 1000;
    event.sample.branches = &entries[3];
    event.sample.branch_count = 1;
    emit(aggregator_sink(counts), &event);
    g_autoptr(fdotap_recording) recording = aggregator_take(counts, true);
    const struct recorded_binary *binary = recording_default_binary(recording);
    g_autoptr(GString) got = g_string_new(NULL);
    describe_table(got, &binary->ips, 1);
    describe_table(got, &binary->branches, 3);
    assert_string_equal(got->str, " 1*4200 10>20>10*300 10>20>.*300 30>40>.*3300");
    assert_true(binary->branch_weight.counts == 4 && binary->branch_weight.cycles == 3900);
    assert_true(binary->sample_squares == 1200 * 1200 + 3000 * 3000);
    assert_int_equal(recording_counter(recording, COUNTER_DROPPED_ENTRIES), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_trace_has_its_own_weight),
        cmocka_unit_test(test_taking_keeps_the_mappings_only),
        cmocka_unit_test(test_a_stack_with_more_triples_than_the_first_table_holds),
    };
    return RUN_ROWS(test_script, cases) + cmocka_run_group_tests(tests, NULL, NULL);
}
