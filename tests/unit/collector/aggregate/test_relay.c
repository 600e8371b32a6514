#include "tests/support/test.h"

#include "collector/aggregate/relay.h"

struct checker {
    struct event_sink sink;
    uint64_t taken, wrong;
};

// It may run on another thread, where cmocka cannot fail.
static void take(struct event_sink *sink, const struct event *event) {
    struct checker *checker = (struct checker *)sink;
    const struct sample_event *sample = &event->sample;
    checker->wrong += event->time != checker->taken++ ||
                      sample->branches[sample->branch_count - 1].to != event->time;
}

static const struct relay_case {
    const char *name;
    size_t events, most_branches, flush_gap;
} cases[] = {
    {"less than a batch", 10, 32, 100},
    {"many batches", 50000, 32, 7001},
    {"events larger than a batch", 300, 20000, 100},
};

static void test_every_event_arrives_whole_and_in_order(void **state) {
    const struct relay_case *t = *state;
    struct checker checker = {{take}};
    g_autoptr(relay) self = relay_new(&checker.sink);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autofree struct branch_entry *entries = g_new0(struct branch_entry, t->most_branches);
    for (size_t i = 0; i < t->events; i++) {
        size_t count = 1 + g_rand_int(random) % t->most_branches;
        entries[count - 1].to = i;
        emit(relay_sink(self),
             &(struct event){EVENT_SAMPLE, .time = i, .sample = {.branches = entries, count}});
        if ((t->events - 1 - i) % t->flush_gap == 0) {
            relay_flush(self);
            assert_int_equal(checker.taken, i + 1);
        }
    }
    assert_int_equal(checker.wrong, 0);
}

int main(void) {
    return RUN_ROWS(test_every_event_arrives_whole_and_in_order, cases);
}
