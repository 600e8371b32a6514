#include "cli/cli.h"

#include "cli/merge_inputs.h"
#include "collector/import/load.h"
#include "core/log.h"
#include "core/output.h"
#include "writer/profile_file.h"
#include "writer/profile_sum.h"

enum { KEY_WEIGHTED = 256, KEY_SKIP };

static const struct argp_option options[] = {
    {"output", 'o', "FILE", 0, "Where to write the sum; it may be one of the inputs"},
    {"weighted-input", KEY_WEIGHTED, "WEIGHT,FILE", 0, "An input that counts WEIGHT times"},
    {"input-files", 'f', "LIST", 0, "A file that names inputs, one a line, as FILE or WEIGHT,FILE"},
    {"skip-corrupt", KEY_SKIP, NULL, 0, "Warn of an input that cannot be read, and go on"},
    {0},
};

struct arguments {
    const char *output_path;
    merge_inputs *plain, *weighted, *lists; // With directories as they are.
    bool skips_corrupt;
};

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

// Either recordings or profiles of one format.
typedef struct sum {
    const struct profile_reader *reader; // NULL for recordings.
    fdotap_recording *recording;
    profile_sum *profiles;
    size_t inputs;
} sum;

static void sum_clear(sum *total) {
    fdotap_recording_free(total->recording);
    profile_sum_free(total->profiles);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(sum, sum_clear)

static const char *kind_name(const struct profile_reader *reader) {
    return reader ? reader->name : "recording";
}

static fdotap_error *add_recording(sum *total, input *in, uint64_t weight) {
    g_autoptr(fdotap_recording) recording = NULL;
    TRY(recording_load_labelled(in, &recording));
    return fdotap_recording_merge(total->recording, recording, weight);
}

static fdotap_error *add_input(sum *total, const struct weighted_input *file) {
    g_autoptr(input) in = NULL;
    TRY(input_open(file->path, &in));
    const struct profile_reader *reader = NULL;
    if (!recording_input_recognized(in)) {
        reader = profile_reader_for(in);
        if (!reader)
            return profile_unrecognized(in);
    }
    if (!total->inputs) { // The first input that can be read sets the kind.
        sum_clear(total);
        *total = (sum){.reader = reader,
                       .recording = reader ? NULL : fdotap_recording_new(),
                       .profiles = reader ? profile_sum_new(reader) : NULL};
    }
    if (reader != total->reader)
        return error_with_hint(error_new(FDOTAP_ERR_MISMATCH,
                                         "%s: its kind is %s, but that of the inputs before is %s",
                                         in->name, kind_name(reader), kind_name(total->reader)),
                               "merge recordings, or profiles of one format");
    TRY(reader ? profile_sum_add(total->profiles, in, file->weight)
               : add_recording(total, in, file->weight));
    total->inputs++;
    return NULL;
}

static fdotap_error *write_sum(const sum *total, const char *path) {
    if (!total->inputs)
        return error_with_hint(error_new(FDOTAP_ERR_NO_SAMPLES, "there is nothing to merge"),
                               "name at least one recording or profile that can be read");
    if (total->recording)
        return fdotap_recording_save(total->recording, path);
    return profile_sum_save(total->profiles, path);
}

static fdotap_error *merge(const struct arguments *arguments, const merge_inputs *inputs) {
    g_auto(sum) total = {0};
    g_autofree bool *is_done = g_new0(bool, inputs->count);
    for (size_t i = 0; i < inputs->count; i++) {
        if (i == 1 && total.inputs && total.profiles)
            total.inputs += profile_sum_add_many(total.profiles, inputs->items + i,
                                                 inputs->count - i, is_done + i);
        if (is_done[i])
            continue;
        log_progress("merging %zu of %u", i + 1, inputs->count);
        fdotap_error *err = add_input(&total, &inputs->items[i]);
        if (err && err->code == FDOTAP_ERR_MISMATCH)
            return err;
        if (err && !arguments->skips_corrupt)
            return error_with_hint(err, "%s%s--skip-corrupt leaves such inputs out",
                                   err->hint ?: "", err->hint ? "; " : "");
        if (err)
            log_warning("skipped %s", err->message);
        fdotap_error_free(err);
    }
    TRY(write_sum(&total, arguments->output_path));
    log_info("merged %zu of %u inputs into %s", total.inputs, inputs->count,
             arguments->output_path);
    return NULL;
}

static fdotap_error *add_all(merge_inputs *inputs, const merge_inputs *named,
                             const char *output_path) {
    for (size_t i = 0; i < named->count; i++)
        TRY(merge_inputs_add(inputs, named->items[i].path, named->items[i].weight, output_path));
    return NULL;
}

fdotap_error *command_merge(int argc, char **argv, int *ret_status) {
    static const struct argp parser = {
        options, parse, "-o FILE [INPUT...]",
        "Adds up recordings and perf.data files, or profiles of one format. A directory stands for "
        "the files in it.\vExample:\n  fdotap merge -o all.rec hosts/ --weighted-input 3,peak.rec"};
    g_autoptr(merge_inputs) plain = merge_inputs_create(), weighted = merge_inputs_create();
    g_autoptr(merge_inputs) lists = merge_inputs_create(), inputs = merge_inputs_create();
    struct arguments arguments = {.plain = plain, .weighted = weighted, .lists = lists};
    parse_arguments(&parser, argc, argv, 0, &arguments);
    TRY(output_check(arguments.output_path));
    // In llvm-profdata's order: where instrumented profiles conflict, the first one wins.
    TRY(add_all(inputs, plain, arguments.output_path));
    TRY(add_all(inputs, weighted, arguments.output_path));
    for (size_t i = 0; i < lists->count; i++)
        TRY(merge_inputs_add_list(inputs, lists->items[i].path, arguments.output_path));
    return merge(&arguments, inputs);
}
