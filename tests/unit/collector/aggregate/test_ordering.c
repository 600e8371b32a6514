#include "tests/support/test.h"

#include "collector/aggregate/ordering.h"

struct log {
    struct event_sink sink;
    GString *names;
};

static void take(struct event_sink *sink, const struct event *event) {
    g_string_append(((struct log *)sink)->names, event->name.text);
}

static const struct order_case {
    const char *name;
    const char *script; // A letter and its time; | ends a round; ! flushes.
    size_t room;        // In events.
    const char *want;   // With the script's marks, where they came.
} cases[] = {
    {"sorts", "a3b1c2!", 9, "bca!"},
    {"keeps the order of equal times", "a2b1c2d1!", 9, "bdac!"},
    {"a round waits for the next", "a5b7|c6d9|e8|!", 9, "|acb|ed|!"},
    {"what has no time goes first", "a5b0!", 9, "ba!"},
    {"a full queue lets the oldest go", "a5b4c3d2e6f1!", 4, "dcbfae!"},
};

static void test_order(void **state) {
    const struct order_case *t = *state;
    g_autoptr(GString) names = g_string_new(NULL);
    struct log log = {{take}, names};
    g_autoptr(ordering) order = ordering_new(&log.sink, t->room * (sizeof(struct event) + 2));
    char text[2] = {0}; // Reused, so the queue must copy it.
    for (const char *step = t->script; *step; step++) {
        if (g_ascii_isalpha(*step)) {
            text[0] = *step++;
            emit(ordering_sink(order),
                 &(struct event){EVENT_NAME, .time = *step - '0', .name = {text}});
        } else {
            (*step == '|' ? ordering_end_round : ordering_flush)(order);
            g_string_append_c(names, *step);
        }
    }
    assert_string_equal(names->str, t->want);
}

int main(void) {
    return RUN_ROWS(test_order, cases);
}
