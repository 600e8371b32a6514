#include "collector/record/health.h"

#include "core/clock.h"
#include "core/log.h"
#include "core/output.h"
#include "core/thread.h"

#include <inttypes.h>
#include <stdatomic.h>

#define WRITE_INTERVAL_US (10 * G_TIME_SPAN_SECOND)

enum figure {
    SAMPLES,
    BRANCHES,
    LOST,
    THROTTLES,
    PAUSED,
    COST,
    TRACED,
    OWN_CPU,
    SAVES,
    FAILED_SAVES,
    REMOVED,
    KEPT_BYTES,
    START_TIME,
    LAST_SAVE_TIME,
    FIGURES
};

// Those with "_seconds" in their name are kept in nanoseconds.
static const struct metric {
    const char *name, *help;
    const char *counter; // The recording's counter that it follows, or NULL.
} metrics[FIGURES] = {
    [SAMPLES] = {"samples_total", "Samples recorded."},
    [BRANCHES] = {"branches_total", "Taken branches recorded."},
    [LOST] = {"lost_samples_total", "Samples lost to full buffers.", COUNTER_LOST},
    [THROTTLES] = {"throttles_total", "Times that the kernel throttled sampling.",
                   COUNTER_THROTTLES},
    [PAUSED] = {"paused_seconds_total", "Time for which look-ahead held threads.", COUNTER_PAUSED},
    [COST] = {"cost_seconds_total", "What look-ahead cost the threads, as --overhead counts it.",
              COUNTER_COST},
    [TRACED] = {"traced_cpu_seconds_total", "CPU time of the threads that look-ahead watched.",
                COUNTER_TRACED_CPU},
    [OWN_CPU] = {"cpu_seconds_total", "CPU time of the recorder's process."},
    [SAVES] = {"saves_total", "Recordings and checkpoints written."},
    [FAILED_SAVES] = {"failed_saves_total",
                      "Recordings and checkpoints that could not be written."},
    [REMOVED] = {"removed_recordings_total", "Recordings removed to stay within --max-disk."},
    [KEPT_BYTES] = {"kept_recordings_bytes", "Size of the rotated recordings at the last save."},
    [START_TIME] = {"start_timestamp_seconds", "When the recording began."},
    [LAST_SAVE_TIME] = {"last_save_timestamp_seconds", "When the last save succeeded, or 0."},
};

struct health {
    struct event_sink sink, *next;
    const char *path;
    _Atomic uint64_t figures[FIGURES];
    GThread *writer;
    GAsyncQueue *requests; // Of the writer: `path` to write now, or the health itself to end.
    bool has_warned;
};

static void take(struct event_sink *sink, const struct event *event) {
    health *self = (health *)sink;
    if (event->kind == EVENT_SAMPLE) {
        self->figures[SAMPLES]++;
        self->figures[BRANCHES] += event->sample.branch_count;
    }
    for (size_t i = 0; event->kind == EVENT_COUNTER && i < FIGURES; i++)
        if (g_strcmp0(metrics[i].counter, event->counter.name) == 0)
            self->figures[i] += event->counter.value;
    emit(self->next, event);
}

static void put_header(GString *text, const char *name, const char *help) {
    const char *type = g_str_has_suffix(name, "_total") ? "counter" : "gauge";
    g_string_append_printf(text, "# HELP fdotap_%s %s\n# TYPE fdotap_%s %s\nfdotap_%s ", name, help,
                           name, type, name);
}

static void put_real(GString *text, double value) {
    char digits[G_ASCII_DTOSTR_BUF_SIZE];
    g_string_append_printf(text, "%s\n", g_ascii_formatd(digits, sizeof digits, "%.6f", value));
}

static void write_file(health *self) {
    self->figures[OWN_CPU] = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < FIGURES; i++) {
        put_header(text, metrics[i].name, metrics[i].help);
        if (strstr(metrics[i].name, "_seconds"))
            put_real(text, (double)self->figures[i] / 1e9);
        else
            g_string_append_printf(text, "%" PRIu64 "\n", self->figures[i]);
    }
    uint64_t traced = self->figures[TRACED];
    if (traced) { // Other modes hold no thread, and the kernel does not say what sampling costs.
        put_header(text, "overhead_ratio", "That cost over the traced CPU time, since the start.");
        put_real(text, (double)self->figures[COST] / (double)traced);
    }
    g_autoptr(fdotap_error) err =
        output_write_file(self->path, OUTPUT_SHARED, text->str, text->len);
    if (err && !self->has_warned)
        log_warning("%s; recording goes on", err->message);
    self->has_warned = err != NULL;
}

static void *keep_writing(void *argument) {
    health *self = argument;
    do
        write_file(self);
    while (g_async_queue_timeout_pop(self->requests, WRITE_INTERVAL_US) != self);
    write_file(self);
    return NULL;
}

fdotap_error *health_new(const char *path, struct event_sink *next, health **ret) {
    if (path)
        TRY(output_check(path));
    health *self = g_new0(health, 1);
    self->sink.take = take;
    self->next = next;
    self->path = path;
    self->requests = g_async_queue_new();
    *ret = self;
    return NULL;
}

fdotap_error *health_start(health *self) {
    self->figures[START_TIME] = clock_ns(CLOCK_REALTIME);
    return self->path ? thread_start("health", keep_writing, self, &self->writer) : NULL;
}

void health_free(health *self) {
    if (!self)
        return;
    if (self->writer) {
        g_async_queue_push_front(self->requests, self);
        g_thread_join(self->writer);
    }
    g_async_queue_unref(self->requests);
    g_free(self);
}

struct event_sink *health_sink(health *self) {
    return self->path ? &self->sink : self->next;
}

void health_note_save(health *self, const struct save_outcome *outcome) {
    self->figures[outcome->has_failed ? FAILED_SAVES : SAVES]++;
    if (!outcome->has_failed) {
        self->figures[REMOVED] += outcome->removed;
        self->figures[KEPT_BYTES] = outcome->kept_bytes;
        self->figures[LAST_SAVE_TIME] = clock_ns(CLOCK_REALTIME);
    }
    if (self->writer)
        g_async_queue_push(self->requests, (void *)self->path);
}
