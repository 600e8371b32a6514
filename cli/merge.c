#include "cli/cli.h"

#include "cli/merge_inputs.h"
#include "cli/recording_sum.h"
#include "collector/import/load.h"
#include "core/log.h"
#include "core/output.h"
#include "writer/profile_file.h"
#include "writer/profile_sum.h"

enum { KEY_WEIGHTED = 256, KEY_SKIP, KEY_SELECT, KEY_RECURSIVE, KEY_SHARD, KEY_ONCE, KEY_EMPTY };

static const struct argp_option options[] = {
    {"output", 'o', "FILE", 0, "Where to write the sum; it may be one of the inputs"},
    {"weighted-input", KEY_WEIGHTED, "WEIGHT,FILE", 0, "An input that counts WEIGHT times"},
    {"input-files", 'f', "LIST", 0, "A file that names inputs, one a line, as FILE or WEIGHT,FILE"},
    {"skip-corrupt", KEY_SKIP, NULL, 0, "Warn of an input that cannot be read, and go on"},
    {"recursive", KEY_RECURSIVE, NULL, 0, "A directory stands for all files below it"},
    {"shard", KEY_SHARD, "I/N", 0,
     "Only part I of N of the inputs, by their names; I counts from 0"},
    {.doc = "For recordings:"},
    {"select", KEY_SELECT, "KEY=VALUE", 0, SELECT_SUMMARY},
    {"skip-duplicates", KEY_ONCE, NULL, 0, "Count files with the same contents once"},
    {"allow-empty", KEY_EMPTY, NULL, 0, "Write a recording even if no input or no count is left"},
    {0},
};

struct arguments {
    const char *output_path;
    merge_inputs *plain, *weighted, *lists; // With directories as they are.
    GPtrArray *selector;
    bool skips_corrupt, skips_duplicates, allows_empty, is_recursive;
    uint64_t shard, shards;
};

static void parse_shard(struct argp_state *state, const char *text, struct arguments *arguments) {
    g_auto(GStrv) numbers = g_strsplit(text, "/", 2);
    if (g_strv_length(numbers) != 2)
        argp_error(state, "--shard takes I/N, such as 0/8, not '%s'", text);
    arguments->shards = parse_count(state, "the N of --shard", numbers[1], 1, UINT32_MAX);
    arguments->shard = parse_count(state, "the I of --shard", numbers[0], 0, arguments->shards - 1);
}

static error_t parse(int key, char *argument, struct argp_state *state) {
    struct arguments *arguments = state->input;
    const char *path;
    uint64_t weight;
    switch (key) {
    case 'o':
        arguments->output_path = argument;
        return 0;
    case KEY_SKIP:
        arguments->skips_corrupt = true;
        return 0;
    case KEY_RECURSIVE:
        arguments->is_recursive = true;
        return 0;
    case KEY_SHARD:
        parse_shard(state, argument, arguments);
        return 0;
    case KEY_SELECT:
        parse_selector(state, argument, arguments->selector);
        return 0;
    case KEY_ONCE:
        arguments->skips_duplicates = true;
        return 0;
    case KEY_EMPTY:
        arguments->allows_empty = true;
        return 0;
    case KEY_WEIGHTED:
        usage_check(state, parse_weighted_input(argument, &weight, &path));
        merge_inputs_put(arguments->weighted, path, weight);
        return 0;
    case 'f':
    case ARGP_KEY_ARG:
        merge_inputs_put(key == 'f' ? arguments->lists : arguments->plain, argument, 1);
        return 0;
    case ARGP_KEY_END:
        if (!arguments->output_path)
            argp_error(state, "name the output with -o FILE");
        if (!arguments->plain->count && !arguments->weighted->count && !arguments->lists->count)
            argp_error(state, "name the files to merge");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static fdotap_error *offer_skipping(fdotap_error *err) {
    if (!err || err->code == FDOTAP_ERR_MISMATCH || err->code == FDOTAP_ERR_NO_SAMPLES)
        return err;
    return error_with_hint(err, "%s%s--skip-corrupt leaves such inputs out", err->hint ?: "",
                           err->hint ? "; " : "");
}

// Takes the error of one input, and returns it unless that input may be skipped.
static fdotap_error *unless_skipped(const struct arguments *arguments, fdotap_error *err) {
    if (!err || !arguments->skips_corrupt || err->code == FDOTAP_ERR_MISMATCH)
        return offer_skipping(err);
    log_warning("skipped %s", err->message);
    fdotap_error_free(err);
    return NULL;
}

static fdotap_error *nothing_to_merge(void) {
    return error_with_hint(error_new(FDOTAP_ERR_NO_SAMPLES, "there is nothing to merge"),
                           "name at least one recording or profile that can be read");
}

// The inputs from the first that is of a known kind, which has been opened.
struct rest {
    const struct weighted_input *inputs;
    size_t count;
    input *first;
};

static fdotap_error *merge_recordings(const struct arguments *arguments, struct rest rest,
                                      size_t *ret_count) {
    struct sum_options how = {.selector = (const char *const *)arguments->selector->pdata,
                              .skips_corrupt = arguments->skips_corrupt,
                              .skips_duplicates = arguments->skips_duplicates,
                              .allows_no_match = arguments->allows_empty,
                              .first = rest.first};
    g_autoptr(fdotap_recording) sum = NULL;
    struct sum_counts counts;
    TRY(offer_skipping(recording_sum(rest.inputs, rest.count, &how, &sum, &counts)));
    if (!counts.added && !arguments->allows_empty)
        return nothing_to_merge();
    *ret_count = counts.added;
    return fdotap_recording_save(sum, arguments->output_path);
}

static fdotap_error *add_profile(profile_sum *sum, const struct profile_reader *wanted,
                                 const struct weighted_input *file) {
    g_autoptr(input) in = NULL;
    TRY(input_open(file->path, &in));
    bool is_recording = recording_input_recognized(in);
    const struct profile_reader *reader = is_recording ? NULL : profile_reader_for(in);
    if (!reader && !is_recording)
        return profile_unrecognized(in);
    if (reader != wanted)
        return error_with_hint(error_new(FDOTAP_ERR_MISMATCH,
                                         "%s: its kind is %s, but that of the inputs before is %s",
                                         in->name, reader ? reader->name : "recording",
                                         wanted->name),
                               "merge recordings, or profiles of one format");
    return profile_sum_add(sum, in, file->weight);
}

// `*ret_count` stays 0, and nothing is written, if the first input is skipped.
static fdotap_error *merge_profiles(const struct arguments *arguments, struct rest rest,
                                    size_t *ret_count) {
    const struct profile_reader *reader = profile_reader_for(rest.first);
    if (arguments->selector->len || arguments->skips_duplicates)
        return error_new(
            FDOTAP_ERR_MISMATCH,
            "%s: its kind is %s, but --select and --skip-duplicates are for recordings",
            rest.first->name, reader->name);
    g_autoptr(profile_sum) sum = profile_sum_new(reader);
    fdotap_error *err = profile_sum_add(sum, rest.first, rest.inputs[0].weight);
    if (err)
        return unless_skipped(arguments, err);
    g_autofree bool *is_done = g_new0(bool, rest.count);
    *ret_count = 1 + profile_sum_add_many(sum, rest.inputs + 1, rest.count - 1, is_done + 1);
    for (size_t i = 1; i < rest.count; i++) {
        if (is_done[i])
            continue;
        log_progress("merging %zu of %zu", i + 1, rest.count);
        err = add_profile(sum, reader, &rest.inputs[i]);
        *ret_count += !err;
        TRY(unless_skipped(arguments, err));
    }
    return profile_sum_save(sum, arguments->output_path);
}

static fdotap_error *open_known(const char *path, input **ret) {
    g_autoptr(input) in = NULL;
    TRY(input_open(path, &in));
    if (!recording_input_recognized(in) && !profile_reader_for(in))
        return profile_unrecognized(in);
    *ret = g_steal_pointer(&in);
    return NULL;
}

// The first input that can be read sets the kind.
static fdotap_error *merge(const struct arguments *arguments, const merge_inputs *inputs,
                           size_t *ret_count) {
    for (size_t i = 0; i < inputs->count; i++) {
        g_autoptr(input) in = NULL;
        TRY(unless_skipped(arguments, open_known(inputs->items[i].path, &in)));
        if (!in)
            continue;
        struct rest rest = {.inputs = inputs->items + i, .count = inputs->count - i, .first = in};
        if (recording_input_recognized(in))
            return merge_recordings(arguments, rest, ret_count);
        TRY(merge_profiles(arguments, rest, ret_count));
        if (*ret_count)
            return NULL;
    }
    return merge_recordings(arguments, (struct rest){0}, ret_count);
}

static fdotap_error *add_all(merge_inputs *inputs, const merge_inputs *named,
                             const struct input_search *search) {
    for (size_t i = 0; i < named->count; i++)
        TRY(merge_inputs_add(inputs, named->items[i].path, named->items[i].weight, search));
    return NULL;
}

fdotap_error *command_merge(int argc, char **argv, int *ret_status) {
    static const struct argp parser = {
        options, parse, "-o FILE [INPUT...]",
        "Adds up recordings and perf.data files, or profiles of one format. A directory stands for "
        "the files in it.\vExample:\n  fdotap merge -o all.rec hosts/ --weighted-input 3,peak.rec"};
    g_autoptr(merge_inputs) plain = merge_inputs_create(), weighted = merge_inputs_create();
    g_autoptr(merge_inputs) lists = merge_inputs_create(), inputs = merge_inputs_create();
    g_autoptr(GPtrArray) selector = g_ptr_array_new_null_terminated(0, NULL, true);
    struct arguments arguments = {
        .selector = selector, .shards = 1, .plain = plain, .weighted = weighted, .lists = lists};
    parse_arguments(&parser, argc, argv, 0, &arguments);
    TRY(output_check(arguments.output_path));
    struct input_search search = {.output_path = arguments.output_path,
                                  .is_recursive = arguments.is_recursive};
    // In llvm-profdata's order: where instrumented profiles conflict, the first one wins.
    TRY(add_all(inputs, plain, &search));
    TRY(add_all(inputs, weighted, &search));
    for (size_t i = 0; i < lists->count; i++)
        TRY(merge_inputs_add_list(inputs, lists->items[i].path, &search));
    merge_inputs_keep_shard(inputs, arguments.shard, arguments.shards);
    size_t count = 0;
    TRY(merge(&arguments, inputs, &count));
    log_info("merged %zu of %u inputs into %s", count, inputs->count, arguments.output_path);
    return NULL;
}
