#include "tests/support/test.h"

#include "collector/aggregate/aggregator.h"
#include "collector/filter.h"

#include <inttypes.h>

static const struct match_case {
    const char *name, *pattern, *text;
    bool is_path, want;
} matches[] = {
    {"a pattern for a name", "red*", "redis-server", false, true},
    {"a part of a name is not it", "redis", "redis-server", false, false},
    {"a name that the kernel cut", "a-rather-long-program", "a-rather-long-p", false, true},
    {"a short name was not cut", "redis-server", "redis", false, false},
    {"a name with brackets", "worker[1]", "worker[1]", false, true},
    {"a base name", "lib*.so", "/usr/lib/libz.so", true, true},
    {"a whole path", "/opt/*", "/opt/bin/app", true, true},
    {"a folder's name is not the file's", "app", "/app/other", true, false},
    {"a deleted file", "app", "/opt/app (deleted)", true, true},
    {"a file with brackets", "app[1]", "/opt/app[1]", true, true},
};

static void test_match(void **state) {
    const struct match_case *t = *state;
    const char *patterns[] = {"unrelated", t->pattern, NULL};
    bool got =
        t->is_path ? filter_wants_binary(patterns, t->text) : filter_wants_name(patterns, t->text);
    assert_int_equal(got, t->want);
}

// A script is events separated by semicolons, each `WHAT PID NUMBER TEXT`, with the number in hex:
//     map PID START PATH (one page; files whose names end alike are copies)   ip PID ADDRESS
//     fork PID PARENT   exec PID 0 NAME   rename PID TID NAME   snapshot PID 0 PROGRAM
// The result gives the samples that passed, and then each binary with its own.
static const struct script_case {
    const char *name, *command, *binary, *script, *want;
} scripts[] = {
    {"a copy under an earlier name", NULL, "z1",
     "map 1 1000 /a1; map 2 1000 /z1; ip 1 1001; ip 2 1001; ip 2 1002", "2 /z1:2"},
    {"other code of a wanted process", NULL, "x2",
     "map 1 1000 /a1; map 1 2000 /x2; ip 1 1001; ip 1 2001", "2 /x2:1"},
    {"an excluded library where a wanted one was", NULL, "x2",
     "map 1 1000 /a1; map 1 2000 /x2; ip 1 2001; map 1 2000 /y3; ip 1 2001", "2 /x2:1"},
    {"a child inherits, and an exec forgets", "app", "a1",
     "exec 1 0 app; map 1 1000 /a1; fork 2 1; ip 2 1001; exec 2 0 app; map 2 1000 /b2; ip 2 1001",
     "1 /a1:1"},
    {"a process that takes the name later", "work*", NULL,
     "exec 1 0 app; map 1 1000 /a1; ip 1 1001; rename 1 1 worker; ip 1 1001", "1 /a1:1"},
    {"a thread's name is not the process's", "app", NULL,
     "exec 1 0 app; map 1 1000 /a1; rename 1 7 pool; ip 1 1001", "1 /a1:1"},
    {"an id that a stranger gets", "app", NULL,
     "exec 1 0 app; exec 2 0 sh; map 2 1000 /a1; fork 1 2; ip 1 1001", "0"},
    {"a snapshot that shows another program", NULL, "a1",
     "map 1 1000 /a1; ip 1 1001; snapshot 1 0 /b2; map 1 1000 /b2; ip 1 1001", "1 /a1:1"},
};

static void play(struct event_sink *sink, const char *line) {
    g_auto(GStrv) words = g_strsplit(line, " ", 4);
    uint32_t pid = g_ascii_strtoull(words[1], NULL, 16);
    uint64_t number = g_ascii_strtoull(words[2], NULL, 16);
    const char *what = words[0], *text = words[3];
    struct event event = {.pid = pid, .tid = pid};
    if (g_str_equal(what, "map")) {
        event.kind = EVENT_MAPPING;
        event.mapping = (struct mapping_event){
            .start = number,
            .size = 0x1000,
            .path = text,
            .is_code = true,
            .build_id = binary_id_make(BINARY_ID_BUILD, text + strlen(text) - 1, 1),
        };
    } else if (g_str_equal(what, "fork")) {
        event = (struct event){EVENT_FORK, pid, pid, .fork = {number, number}};
    } else if (g_str_equal(what, "snapshot")) {
        event = (struct event){EVENT_SNAPSHOT, pid, pid, .snapshot = {.program = text}};
    } else if (g_str_equal(what, "ip")) {
        event.sample = (struct sample_event){"cycles", RECORDED_TIMER, .ip = number};
    } else {
        event = (struct event){EVENT_NAME, pid, number ?: pid, .name = {text, !number}};
    }
    emit(sink, &event);
}

static void test_script(void **state) {
    const struct script_case *t = *state;
    const char *commands[] = {t->command, NULL}, *binaries[] = {t->binary, NULL};
    g_autoptr(aggregator) counts = aggregator_new(&(struct aggregator_options){0});
    g_autoptr(filter) wanted = filter_new(commands, binaries, aggregator_sink(counts));
    g_auto(GStrv) lines = g_strsplit(t->script, "; ", -1);
    for (char **line = lines; *line; line++)
        play(filter_sink(wanted), *line);

    g_autoptr(fdotap_recording) recording = aggregator_take(counts, true);
    g_autoptr(GPtrArray) sampled = recording_binaries_by_samples(recording);
    g_autoptr(GString) got = g_string_new(NULL);
    g_string_printf(got, "%" PRIu64, fdotap_recording_samples(recording));
    for (size_t i = 0; i < sampled->len; i++) {
        const struct recorded_binary *binary = sampled->pdata[i];
        g_string_append_printf(got, " %s:%" PRIu64, binary->path, binary->samples);
    }
    assert_string_equal(got->str, t->want);
    assert_int_equal(recording_counter(recording, COUNTER_UNATTRIBUTED), 0);
}

int main(void) {
    return RUN_ROWS(test_match, matches) + RUN_ROWS(test_script, scripts);
}
