#include "collector/lookahead/switches.h"
#include "tests/support/test.h"

// A ring that the test writes as the kernel does, from a script: S is a sample, I a switch in, P a
// preemption and O a switch out to sleep, each followed by its thread. Records are 10 ns apart.
struct fake_ring {
    struct ring ring;
    struct perf_event_mmap_page control;
    uint64_t words[64], time;
};

static void start(struct fake_ring *fake) {
    *fake = (struct fake_ring){
        .ring = {.control = &fake->control,
                 .data = (uint8_t *)fake->words,
                 .size = sizeof fake->words},
    };
}

static void push(struct fake_ring *fake, uint64_t word) {
    fake->control.data_head -= sizeof word;
    fake->words[fake->control.data_head / sizeof word % G_N_ELEMENTS(fake->words)] = word;
}

static void play(struct fake_ring *fake, const char *script) {
    for (const char *step = script; *step; step += step[2] ? 3 : 2) {
        uint64_t tid = (uint64_t)(step[1] - '0');
        uint64_t type = *step == 'S' ? PERF_RECORD_SAMPLE : PERF_RECORD_SWITCH;
        uint64_t misc = (*step == 'P' || *step == 'O' ? PERF_RECORD_MISC_SWITCH_OUT : 0) |
                        (*step == 'P' ? PERF_RECORD_MISC_SWITCH_OUT_PREEMPT : 0);
        push(fake, fake->time += 10);
        push(fake, tid << 32 | 100);
        push(fake, UINT64_C(24) << 48 | misc << 32 | type);
    }
}

static uint64_t ran[10];

static void count(struct switch_reader *reader, pid_t pid, pid_t tid, uint64_t ns, uint64_t until) {
    ran[tid] += ns;
}

static const struct ending_case {
    const char *name, *script;
    enum ring_ending ending;
    uint64_t first_ran;
} cases[] = {
    {"preempted at the sample", "I1 S1 P1", ENDS_IN_PREEMPTION, 20},
    {"then our own arrival", "I1 S1 P1 I9", ENDS_IN_PREEMPTION, 20},
    {"an event opened twice", "I1 I1 S1 P1 P1", ENDS_IN_PREEMPTION, 30},
    {"after other threads", "I1 O1 I2 S2 O2 I1 S1 P1", ENDS_IN_PREEMPTION, 30},
    {"went to sleep", "I1 S1 O1", ENDS_AFTER_SAMPLE, 20},
    {"still running", "I1 S1", ENDS_AFTER_SAMPLE, 10},
    {"ran again", "I1 S1 P1 I1 P1", ENDS_AFTER_SAMPLE, 30},
    {"another thread came between", "I1 S1 P1 I2 P2", ENDS_AFTER_SAMPLE, 20},
    {"no sample", "I1 P1", ENDS_WITHOUT_SAMPLE, 10},
};

static void test_ending(void **state) {
    const struct ending_case *row = *state;
    struct fake_ring fake;
    start(&fake);
    struct switch_reader reader = {&fake.ring, count};
    for (int lap = 0; lap < 30; lap++) { // So that records wrap at every place.
        memset(ran, 0, sizeof ran);
        play(&fake, row->script);
        struct preemption found = {0};
        assert_int_equal(switches_read(&reader, &found), row->ending);
        assert_int_equal(found.tid, row->ending != ENDS_WITHOUT_SAMPLE);
        assert_int_equal(ran[1], row->first_ran);
    }
}

static void test_thread_that_moved(void **state) {
    struct fake_ring here, there;
    start(&here);
    start(&there);
    event_set set = {.rings = (struct ring[]){here.ring, there.ring}, .ring_count = 2};
    play(&here, "I1 S1 P1");
    play(&there, "I1 O1 I2 O2 I3 O3");
    assert_int_equal(switches_last_in(&set, 1, 30), 0);
    play(&there, "I1 O1 I2");
    assert_int_equal(switches_last_in(&set, 1, 30), 70);
    for (int i = 0; i < 20; i++)
        play(&there, "O2 I2");
    assert_int_equal(switches_last_in(&set, 1, 30), UINT64_MAX);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_thread_that_moved)};
    return RUN_ROWS(test_ending, cases) + cmocka_run_group_tests(tests, NULL, NULL);
}
