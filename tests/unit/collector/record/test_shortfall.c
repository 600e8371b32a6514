#include "tests/support/test.h"

#include "collector/record/shortfall.h"
#include "core/log.h"

#define MS UINT64_C(1000000)
#define USED(user_ms, system_ms)                                                                   \
    .has_cpu_times = true, .cpu_times = {(user_ms) * MS, (system_ms) * MS}

static const struct cause_case {
    const char *name, *want;
    struct run_facts facts;
    bool is_filtered;
    uint64_t samples, unattributed, lost;
} cases[] = {
    {"a short run", "too short, or idle", {USED(10, 10)}},
    {"a short run with a filter", "too short, or idle", {USED(0, 0)}, .is_filtered = true},
    {"time in the kernel", "2.00 s in the kernel", {USED(10, 2000)}},
    {"a busy program", "none was taken in 3.00 s", {USED(3000, 0)}},
    {"an unknown time", "none was taken; check"},
    {"a set-id program", "kept su from", {USED(0, 0), .closed_program = "su"}},
    {"a daemon", "in the background", {USED(0, 0), .orphans = 1}},
    {"a filter that nothing matches", "matches", {USED(3000, 0)}, .is_filtered = true},
    {"all lost", "all were lost", {USED(3000, 0)}, .lost = 9},
    {"generated code", "9 in generated", {USED(3000, 0)}, .samples = 9, .unattributed = 9},
    {"excluded code", "--only-binary leaves out", {USED(3000, 0)}, true, .samples = 9},
};

static void keep_last(enum fdotap_log_level level, const char *message, void *context) {
    g_string_assign(context, message);
}

static void test_cause(void **state) {
    const struct cause_case *t = *state;
    const char *patterns[] = {"app", NULL};
    struct fdotap_record_options options = {.only_binaries = t->is_filtered ? patterns : NULL};
    struct run_facts facts = t->facts;
    facts.options = &options;
    g_autoptr(fdotap_recording) recording = fdotap_recording_new();
    recording_count(recording, COUNTER_SAMPLES, t->samples);
    recording_count(recording, COUNTER_UNATTRIBUTED, t->unattributed);
    recording_count(recording, COUNTER_LOST, t->lost);
    g_autoptr(GString) said = g_string_new(NULL);
    fdotap_set_log_handler(keep_last, said);
    shortfall_warn(recording, &facts);
    fdotap_set_log_handler(NULL, NULL);
    if (!strstr(said->str, t->want))
        fail_msg("%s", said->str);
}

int main(void) {
    return RUN_ROWS(test_cause, cases);
}
