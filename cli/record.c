// fdotap record
#include "cli/record.h"

#include "collector/system/target.h"
#include "core/labelled.h"
#include "core/log.h"
#include "writer/converter.h"

enum {
    KEY_MODE = 0x100,
    KEY_CGROUP,
    KEY_DURATION,
    KEY_ONLY_COMMAND,
    KEY_ONLY_BINARY,
    KEY_OVERHEAD,
    KEY_DEPTH,
    KEY_MAX_PAUSE,
    KEY_BLIND_STOP,
    KEY_LOADS,
    KEY_HEAP,
    KEY_HEAP_INTERVAL,
    KEY_PERF_DATA,
    KEY_CHECKPOINT,
    KEY_ROTATE,
    KEY_OUTPUT_DIR,
    KEY_MAX_DISK,
    KEY_MAX_CACHE,
    KEY_METRICS,
    KEY_LABEL,
    KEY_SELECT,
    KEY_HOST_ROOT,
};

static const struct argp_option flags[] = {
    {.doc = "What to record, other than a command:", .group = 1},
    {"pid", 'p', "PID[,PID...]", 0, "Running processes, with their threads and descendants"},
    {"cgroup", KEY_CGROUP, "PATH", 0, "A cgroup, such as a container's or a service's"},
    {"all-cpus", 'a', NULL, 0, "The whole machine"},
    {"only-command", KEY_ONLY_COMMAND, "PATTERN", 0, "Only processes of such a name (repeatable)"},
    {"only-binary", KEY_ONLY_BINARY, "PATTERN", 0,
     "Only binaries of such a path or base name (repeatable)"},
    {"select", KEY_SELECT, "KEY=VALUE", 0,
     "Only processes with such a label, such as namespace=shop (repeatable)"},
    {"duration", KEY_DURATION, "SECONDS", 0, "Stop after this long. A command runs on"},
    {.doc = "How to sample:", .group = 2},
    {"mode", KEY_MODE, "MODE", 0, "auto (default), hardware, lookahead or timer"},
    {"overhead", KEY_OVERHEAD, "PERCENT", 0,
     "Look-ahead's share of each thread's time (default 10 for a command, 30 with --heap, else 2)"},
    {"depth", KEY_DEPTH, "BRANCHES", 0, "The longest trace of look-ahead"},
    {"max-pause", KEY_MAX_PAUSE, "MICROSECONDS", 0, "The longest that look-ahead holds a thread"},
    {"blind-stop", KEY_BLIND_STOP, NULL, 0,
     "Look-ahead where perf events are denied. It can interrupt the program's system calls"},
    {"loads", KEY_LOADS, NULL, 0, "Also sample memory loads"},
    {"heap", KEY_HEAP, NULL, 0, "Also sample allocations (commands only)"},
    {"heap-interval", KEY_HEAP_INTERVAL, "SIZE", 0, "The mean bytes between sampled allocations"},
    {.doc = "As in perf record:", .group = 3},
    {"event", 'e', "EVENT", 0, "The event to sample (default: chosen for this CPU)"},
    {"count", 'c', "PERIOD", 0, "One sample in so many events"},
    {"freq", 'F', "HZ", 0, "So many samples a second, or 'max'"},
    {"branch-any", 'b', NULL, 0, "Insist on branch stacks"},
    {"branch-filter", 'j', "FILTER", 0, "The same, of these branches, such as any,u"},
    {.doc = "Where to save:", .group = 4},
    {"output", 'o', "FILE", 0, "The recording (default fdotap.rec)"},
    {"checkpoint", KEY_CHECKPOINT, "SECONDS", 0, "Save it this often meanwhile (default 30)"},
    {"perf-data", KEY_PERF_DATA, "FILE", 0, "Also write the raw samples as perf.data"},
    {"rotate", KEY_ROTATE, "SECONDS", 0, "Start a new recording this often"},
    {"output-dir", KEY_OUTPUT_DIR, "DIR", 0, "The folder for rotated recordings"},
    {"max-disk", KEY_MAX_DISK, "SIZE", 0, "Remove the oldest of them past this size (default 1G)"},
    {"label", KEY_LABEL, "KEY=VALUE", 0, "Say what is recorded, such as service=web (repeatable)"},
    {"host-root", KEY_HOST_ROOT, "DIR", 0, "Read the names of pods from DIR/var/log (default /)"},
    {"max-cache", KEY_MAX_CACHE, "SIZE", 0,
     "Keep at most this much of binaries that have no lasting path (default 8G)"},
    {"metrics", KEY_METRICS, "FILE", 0, "Keep the recorder's health here, for Prometheus"},
    {0},
};

#define LEAST_SECONDS 0.001
#define MOST_SECONDS 1e9

typedef struct request {
    struct fdotap_record_options options;
    GArray *pids;
    GPtrArray *commands, *binaries, *labels, *selector;
    fdotap_converter *converter;
} request;

static void request_clear(request *self) {
    g_array_unref(self->pids);
    g_ptr_array_unref(self->commands);
    g_ptr_array_unref(self->binaries);
    g_ptr_array_unref(self->labels);
    g_ptr_array_unref(self->selector);
    fdotap_converter_free(self->converter);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(request, request_clear)

enum fdotap_mode record_parse_mode(struct argp_state *state, const char *text) {
    static const char *const names[] = {
        [FDOTAP_MODE_AUTO] = "auto",
        [FDOTAP_MODE_HARDWARE] = "hardware",
        [FDOTAP_MODE_LOOKAHEAD] = "lookahead",
        [FDOTAP_MODE_TIMER] = "timer",
    };
    g_autofree char *name = g_strstrip(g_ascii_strdown(text, -1));
    for (size_t mode = 0; mode < G_N_ELEMENTS(names); mode++)
        if (g_str_equal(name, names[mode]))
            return mode;
    if (!g_str_equal(name, "look-ahead"))
        argp_error(state, "--mode takes auto, hardware, lookahead or timer, not '%s'", text);
    return FDOTAP_MODE_LOOKAHEAD;
}

double record_parse_overhead(struct argp_state *state, const char *text, double max) {
    g_autofree char *number = g_strndup(text, strlen(text) - g_str_has_suffix(text, "%"));
    return parse_real(state, "--overhead", number, 0.01, max);
}

// Bytes, or with K, M, G or T, powers of 1024.
static uint64_t parse_size(struct argp_state *state, const char *option, const char *text) {
    static const char units[] = "KMGT";
    g_autofree char *upper = g_strstrip(g_ascii_strup(text, -1));
    char *rest;
    double size = g_ascii_strtod(upper, &rest);
    rest += strspn(rest, " ");
    const char *unit = *rest ? strchr(units, *rest) : NULL;
    if (unit) {
        size *= (double)(UINT64_C(1024) << 10 * (unit - units));
        rest += rest[1] == 'I' ? 2 : 1;
    }
    if (rest[*rest == 'B'] || !(size >= 1 && size < 0x1p63))
        argp_error(state, "%s takes a size such as 4096, 500M or 2G, not '%s'", option, text);
    return (uint64_t)size;
}

// Blanks separate too, so that the output of pidof or pgrep will do.
static void parse_pids(struct argp_state *state, const char *text, GArray *pids) {
    g_auto(GStrv) words = g_strsplit_set(text, ", \t\r\n", -1);
    size_t before = pids->len;
    for (char **word = words; *word; word++)
        if (**word)
            g_array_append_vals(
                pids, &(int32_t){(int32_t)parse_count(state, "-p", *word, 1, INT32_MAX)}, 1);
    if (pids->len == before)
        argp_error(state, "-p takes process ids, and got none");
}

static bool parse_sampling(int key, char *text, struct argp_state *state,
                           struct fdotap_record_options *options) {
    switch (key) {
    case KEY_MODE:
        options->mode = record_parse_mode(state, text);
        break;
    case KEY_OVERHEAD:
        options->overhead = record_parse_overhead(state, text, 99);
        break;
    case KEY_DEPTH:
        options->lookahead_depth = parse_count(state, "--depth", text, 2, UINT32_MAX);
        break;
    case KEY_MAX_PAUSE:
        options->max_pause_us = parse_count(state, "--max-pause", text, 1, UINT32_MAX);
        break;
    case KEY_BLIND_STOP:
        options->flags |= FDOTAP_RECORD_BLIND_STOP;
        break;
    case KEY_LOADS:
        options->flags |= FDOTAP_RECORD_LOADS;
        break;
    case KEY_HEAP:
        options->flags |= FDOTAP_RECORD_HEAP;
        break;
    case KEY_HEAP_INTERVAL:
        options->heap_interval = parse_size(state, "--heap-interval", text);
        break;
    case 'e':
        if (options->event)
            argp_error(state, "a profile is made from one event, but -e is given twice");
        options->event = text;
        break;
    case 'c':
        options->period = parse_count(state, "-c", text, 1, INT64_MAX);
        break;
    case 'F':
        options->frequency = g_ascii_strcasecmp(text, "max") == 0
                                 ? INT32_MAX
                                 : parse_count(state, "-F", text, 1, INT32_MAX);
        break;
    case 'b':
        options->branch_filter = options->branch_filter ?: "any";
        break;
    case 'j':
        options->branch_filter = text;
        break;
    default:
        return false;
    }
    return true;
}

static error_t parse(int key, char *text, struct argp_state *state) {
    request *self = state->input;
    struct fdotap_record_options *options = &self->options;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = self->converter;
        break;
    case ARGP_KEY_ARG: // The rest is the command's, options and all.
        options->command = (const char *const *)&state->argv[state->next - 1];
        state->next = state->argc;
        break;
    case 'p':
        parse_pids(state, text, self->pids);
        options->pids = (const int32_t *)self->pids->data;
        break;
    case KEY_CGROUP:
        options->cgroup = text;
        break;
    case 'a':
        options->flags |= FDOTAP_RECORD_ALL;
        break;
    case KEY_ONLY_COMMAND:
        g_ptr_array_add(self->commands, text);
        options->only_commands = (const char *const *)self->commands->pdata;
        break;
    case KEY_ONLY_BINARY:
        g_ptr_array_add(self->binaries, text);
        options->only_binaries = (const char *const *)self->binaries->pdata;
        break;
    case KEY_SELECT:
        g_ptr_array_add(self->selector, text);
        options->select = (const char *const *)self->selector->pdata;
        break;
    case KEY_LABEL:
        g_ptr_array_add(self->labels, text);
        options->labels = (const char *const *)self->labels->pdata;
        break;
    case KEY_HOST_ROOT:
        options->host_root = text;
        break;
    case KEY_METRICS:
        options->metrics = text;
        break;
    case KEY_MAX_CACHE:
        options->cache_limit = parse_size(state, "--max-cache", text);
        break;
    case KEY_DURATION:
        options->duration = parse_real(state, "--duration", text, LEAST_SECONDS, MOST_SECONDS);
        break;
    case 'o':
        options->output = text;
        break;
    case KEY_CHECKPOINT:
        options->checkpoint_interval = parse_real(state, "--checkpoint", text, 0.1, MOST_SECONDS);
        break;
    case KEY_PERF_DATA:
        options->perf_data = text;
        break;
    case KEY_ROTATE:
        options->rotate_interval = parse_real(state, "--rotate", text, 0.1, MOST_SECONDS);
        break;
    case KEY_OUTPUT_DIR:
        options->rotate_directory = text;
        break;
    case KEY_MAX_DISK:
        options->disk_limit = parse_size(state, "--max-disk", text);
        break;
    default:
        return parse_sampling(key, text, state, options) ? 0 : ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static fdotap_error *write_profiles(const request *self, const fdotap_recording *recording) {
    if (!recording_default_binary(recording)) // The library has just said why.
        return error_new(FDOTAP_ERR_NO_SAMPLES, "no profile was written: no binary has samples");
    fdotap_error *err = fdotap_converter_run(self->converter, recording);
    if (!err)
        return NULL;
    log_info("the recording is safe in %s, for 'fdotap convert'", self->options.output);
    if (err->code == FDOTAP_ERR_USAGE) // The command has run: this is a failure now.
        err->code = FDOTAP_ERR_UNSUPPORTED;
    return err;
}

fdotap_error *command_record(int argc, char **argv, int *ret_status) {
    g_auto(request) self = {
        .options.size = sizeof self.options,
        .pids = g_array_new(true, true, sizeof(int32_t)),
        .commands = g_ptr_array_new_null_terminated(0, NULL, true),
        .binaries = g_ptr_array_new_null_terminated(0, NULL, true),
        .labels = g_ptr_array_new_null_terminated(0, NULL, true),
        .selector = g_ptr_array_new_null_terminated(0, NULL, true),
        .converter = fdotap_converter_new(),
    };
    const struct argp_child children[] = {{output_options_parser(), .group = 5}, {0}};
    const struct argp parser = {
        flags,
        parse,
        "-- COMMAND [ARG...]\n-p PID[,PID...]\n--cgroup PATH\n-a",
        "Records a program as it runs, and writes any profiles asked for. Ctrl-C and SIGTERM stop "
        "cleanly. The exit status is the command's, once everything is saved.\v"
        "Examples:\n"
        "  fdotap record --bolt app.fdata -- ./app input.txt\n"
        "  fdotap record -p 1234 --duration 60 -o server.rec",
        children,
    };
    parse_arguments(&parser, argc, argv, ARGP_IN_ORDER, &self);
    struct fdotap_record_options *options = &self.options;
    if (!options->output && !options->rotate_directory && !options->rotate_interval)
        options->output = "fdotap.rec";
    // A timer profile can make GCC's output slower, so it is written only if the mode is named.
    if (converter_has_format(self.converter, "gcov") && options->mode == FDOTAP_MODE_AUTO &&
        !options->branch_filter)
        options->branch_filter = "any";

    g_autoptr(launch) command = NULL;
    if (options->command)
        TRY(launch_new(options->command[0], &command));
    const char *program = command ? command->program : NULL;
    TRY(record_check_outputs(self.converter, options, program));

    TRY(record_signals_catch(&options->stopper));
    struct fdotap_record_result result = {.size = sizeof result};
    g_autoptr(fdotap_recording) recording = NULL;
    fdotap_error *err = fdotap_record(options, &result, &recording);
    record_signals_release();
    if (recording)
        recording_flatten(recording);
    if (!err && converter_has_outputs(self.converter))
        err = write_profiles(&self, recording);
    if (recording)
        record_summarize(recording, options, self.converter);
    *ret_status = record_command_status(result);
    return err;
}
