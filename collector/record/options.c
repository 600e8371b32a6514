#include "collector/record/options.h"

#include "collector/perf/event_names.h"
#include "core/labels.h"
#include "core/log.h"
#include "core/options.h"
#include "core/output.h"

enum { HEAP_OVERHEAD = 30, COMMAND_OVERHEAD = 10, ATTACHED_OVERHEAD = 2, CHECKPOINT_SECONDS = 30 };
#define DEFAULT_DISK_LIMIT (UINT64_C(1) << 30)
#define DEFAULT_CACHE_LIMIT (UINT64_C(8) << 30)

static fdotap_error *misuse(const char *message, const char *hint) {
    return error_with_hint(error_new(FDOTAP_ERR_USAGE, "%s", message), "%s", hint);
}

static fdotap_error *check_ranges(const struct fdotap_record_options *options) {
    if (options->mode > FDOTAP_MODE_TIMER || options->flags >= 2 * FDOTAP_RECORD_BLIND_STOP)
        return misuse("the mode or a flag is unknown", "it may need a newer libfdotap");
    if (!(options->duration >= 0 && options->checkpoint_interval >= 0 &&
          options->rotate_interval >= 0 && options->overhead >= 0 && options->overhead < 100))
        return misuse("a time or the overhead is out of range",
                      "times are seconds from 0, and the overhead a percentage below 100");
    return NULL;
}

static fdotap_error *check_target(const struct fdotap_record_options *options) {
    int count = !!options->command + !!options->pids + !!options->cgroup +
                !!(options->flags & FDOTAP_RECORD_ALL);
    if (!count || (options->command && !*options->command) || (options->pids && !*options->pids))
        return misuse("there is nothing to record",
                      "give a command after --, or -p PID, --cgroup PATH or -a");
    if (count > 1)
        return misuse("only one of a command, -p, --cgroup and -a can be recorded",
                      "--duration SECONDS limits the time, where perf takes a 'sleep' command");
    if (options->flags & FDOTAP_RECORD_HEAP && !options->command)
        return misuse("--heap works only on a command that is started for it",
                      "it preloads a library, which a running process cannot take");
    return NULL;
}

static fdotap_error *check_sampling(const struct fdotap_record_options *options) {
    if (options->period && options->frequency)
        return misuse("-c and -F both set the rate", "give a period or a frequency");
    if (options->flags & FDOTAP_RECORD_BLIND_STOP && options->mode != FDOTAP_MODE_LOOKAHEAD)
        return misuse("--blind-stop is a way to run look-ahead", "leave out --mode");
    if (options->mode == FDOTAP_MODE_LOOKAHEAD && options->event)
        return misuse("look-ahead takes no event", "leave out -e, or choose another --mode");
    if (!options->branch_filter)
        return NULL;
    if (options->mode == FDOTAP_MODE_TIMER)
        return misuse("timer mode has no branch stacks", "leave out -b and -j, or --mode");
    uint64_t filter;
    TRY(branch_filter_parse(options->branch_filter, &filter));
    if (!(filter & PERF_SAMPLE_BRANCH_ANY))
        log_warning("-j %s leaves branches out, so the code between two entries is miscounted; "
                    "profiles need -j any",
                    options->branch_filter);
    return NULL;
}

static fdotap_error *check_files(const struct fdotap_record_options *options) {
    if (!options->rotate_directory != !options->rotate_interval)
        return misuse("--rotate and --output-dir go together", "give both");
    if (options->disk_limit && !options->rotate_directory)
        return misuse("--max-disk limits rotated recordings", "add --rotate and --output-dir");
    if (options->rotate_directory && (options->output || options->perf_data))
        return misuse("--rotate writes only into its folder", "leave out -o and --perf-data");
    if (options->output && options->perf_data && paths_collide(options->output, options->perf_data))
        return misuse("-o and --perf-data name the same file", "give each its own");
    const char *others[] = {options->output, options->perf_data};
    for (size_t i = 0; options->metrics && i < G_N_ELEMENTS(others); i++)
        if (others[i] && paths_collide(options->metrics, others[i]))
            return misuse("--metrics names the same file as another output", "give each its own");
    if (options->host_root && !g_file_test(options->host_root, G_FILE_TEST_IS_DIR))
        return error_with_hint(
            error_new(FDOTAP_ERR_NOT_FOUND, "--host-root %s is not a folder", options->host_root),
            "name the folder below which the host's /var/log is mounted");
    return NULL;
}

static double default_overhead(const struct fdotap_record_options *options) {
    if (options->flags & FDOTAP_RECORD_HEAP)
        return HEAP_OVERHEAD; // With less, most cold memory cannot be proved cold.
    return options->command ? COMMAND_OVERHEAD : ATTACHED_OVERHEAD;
}

fdotap_error *record_options_resolve(const struct fdotap_record_options *given,
                                     struct fdotap_record_options *ret) {
    TRY(options_import(given, ret, sizeof *ret));
    if (ret->flags & FDOTAP_RECORD_BLIND_STOP && ret->mode == FDOTAP_MODE_AUTO)
        ret->mode = FDOTAP_MODE_LOOKAHEAD;
    TRY(check_ranges(ret));
    TRY(check_target(ret));
    TRY(check_sampling(ret));
    TRY(check_files(ret));
    TRY(selector_check(ret->select));
    if (!ret->overhead)
        ret->overhead = default_overhead(ret);
    if (!ret->checkpoint_interval)
        ret->checkpoint_interval = CHECKPOINT_SECONDS;
    if (!ret->disk_limit)
        ret->disk_limit = DEFAULT_DISK_LIMIT;
    if (!ret->cache_limit)
        ret->cache_limit = DEFAULT_CACHE_LIMIT;
    return NULL;
}
