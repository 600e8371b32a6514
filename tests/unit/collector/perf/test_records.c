// Samples whose branch stack is absent, empty or full, with the fields that follow it.
#include "collector/perf/records.h"
#include "core/bytes.h"
#include "tests/support/test.h"

enum { ADDRESS = 0x7000, LATENCY = 77 };

#define ACCESS (PERF_SAMPLE_ADDR | PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC)
#define WORDS(...) {__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t)

static const struct sample_case {
    const char *name;
    uint64_t sample_type;
    uint64_t words[12];
    size_t word_count, branch_count;
} cases[] = {
    {"no stack", 0, WORDS(0)},
    {"empty stack", 0, WORDS(0, 5)},
    {"one branch", 0, WORDS(1, 5, 0x10, 0x20, 0), 1},
    {"no stack, then an access", ACCESS, WORDS(ADDRESS, 0, LATENCY, 0)},
    {"empty stack, then an access", ACCESS, WORDS(ADDRESS, 0, 5, LATENCY, 0)},
    {"no stack, then registers", ACCESS | PERF_SAMPLE_REGS_INTR | PERF_SAMPLE_CGROUP,
     WORDS(ADDRESS, 0, LATENCY, 0, 2, 8, 9, 1)},
    {"empty stack, then registers", ACCESS | PERF_SAMPLE_REGS_INTR | PERF_SAMPLE_CGROUP,
     WORDS(ADDRESS, 0, 5, LATENCY, 0, 2, 8, 9, 1)},
};

struct seen {
    struct event_sink sink;
    size_t samples, branch_count, latency;
};

static void take(struct event_sink *sink, const struct event *event) {
    struct seen *seen = (struct seen *)sink;
    seen->samples++;
    seen->branch_count = event->sample.branch_count;
    seen->latency = event->sample.access_count ? event->sample.accesses->latency : 0;
}

static void test_hardware_index(void **state) {
    const struct sample_case *row = *state;
    const struct perf_event_attr attr = {
        .sample_type = row->sample_type | PERF_SAMPLE_BRANCH_STACK,
        .branch_sample_type = PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_HW_INDEX,
        .sample_regs_intr = 3,
    };
    g_autoptr(GString) record = g_string_new(NULL);
    put_le64(record, PERF_RECORD_SAMPLE);
    for (size_t i = 0; i < row->word_count; i++)
        put_le64(record, row->words[i]);
    struct record_layout layout = record_layout_of(&attr, "cycles");
    struct seen seen = {.sink.take = take};
    assert_true(perf_record_decode(&layout, record->str, record->len, &seen.sink));
    assert_int_equal(seen.samples, 1);
    assert_int_equal(seen.branch_count, row->branch_count);
    assert_int_equal(seen.latency, row->sample_type ? LATENCY : 0);
}

int main(void) {
    return RUN_ROWS(test_hardware_index, cases);
}
