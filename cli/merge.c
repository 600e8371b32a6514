#include "cli/cli.h"

#include "cli/merge_inputs.h"
#include "cli/merge_threads.h"
#include "collector/import/load.h"
#include "core/log.h"
#include "core/output.h"
#include "writer/profile_file.h"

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
    GArray *plain, *weighted, *lists; // struct merge_input, with directories as they are.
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
        merge_inputs_append(arguments->weighted, path, weight);
        return 0;
    case 'f':
    case ARGP_KEY_ARG:
        merge_inputs_append(key == 'f' ? arguments->lists : arguments->plain, argument, 1);
        return 0;
    case ARGP_KEY_END:
        if (!arguments->output_path)
            argp_error(state, "name the output with -o FILE");
        if (!arguments->plain->len && !arguments->weighted->len && !arguments->lists->len)
            argp_error(state, "name the files to merge");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

// Either recordings or profiles of one format.
typedef struct sum {
    fdotap_recording *recording;
    const struct profile_reader *reader;
    void *profile;
    size_t inputs;
} sum;

static void sum_clear(sum *total) {
    fdotap_recording_free(total->recording);
    if (total->profile)
        total->reader->free_sum(total->profile);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(sum, sum_clear)

static const char *kind_name(const struct profile_reader *reader) {
    return reader ? reader->name : "recording";
}

static fdotap_error *add_input(sum *total, const struct merge_input *file) {
    g_autoptr(input) in = NULL;
    TRY(input_open(file->path, &in));
    const struct profile_reader *reader = NULL;
    if (!recording_input_recognized(in) && !(reader = profile_reader_for(in)))
        return profile_unrecognized(in);
    if (total->inputs && reader != total->reader)
        return error_with_hint(error_new(FDOTAP_ERR_MISMATCH,
                                         "%s: its kind is %s, but that of the inputs before is %s",
                                         in->name, kind_name(reader), kind_name(total->reader)),
                               "merge recordings, or profiles of one format");
    if (total->profile && reader != total->reader) // Left by an input that was skipped.
        total->reader->free_sum(g_steal_pointer(&total->profile));
    total->reader = reader;
    if (reader) {
        g_autoptr(GBytes) contents = NULL;
        TRY(input_contents(in, &contents));
        TRY(error_in(reader->add(&total->profile, contents, file->weight), "%s", in->name));
    } else {
        g_autoptr(fdotap_recording) recording = NULL;
        TRY(recording_load_input(in, &recording));
        total->recording = total->recording ?: fdotap_recording_new();
        TRY(fdotap_recording_merge(total->recording, recording, file->weight));
    }
    total->inputs++;
    return NULL;
}

static fdotap_error *write_sum(const sum *total, const char *path) {
    if (!total->inputs)
        return error_with_hint(error_new(FDOTAP_ERR_NO_SAMPLES, "there is nothing to merge"),
                               "name at least one recording or profile that can be read");
    if (total->recording)
        return fdotap_recording_save(total->recording, path);
    g_autoptr(output) out = NULL;
    TRY(output_open(path, OUTPUT_SHARED, &out));
    TRY(error_in(total->reader->write(total->profile, output_stream(out)), "%s", path));
    return output_commit(out);
}

static fdotap_error *merge(const struct arguments *arguments, const GArray *inputs) {
    g_auto(sum) total = {0};
    g_autofree bool *is_done = g_new0(bool, inputs->len);
    for (size_t i = 0; i < inputs->len; i++) {
        if (i == 1 && total.profile)
            total.inputs += merge_on_threads(total.reader, total.profile, inputs, i, is_done);
        if (is_done[i])
            continue;
        log_progress("merging %zu of %u", i + 1, inputs->len);
        fdotap_error *err = add_input(&total, &g_array_index(inputs, struct merge_input, i));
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
    log_info("merged %zu of %u inputs into %s", total.inputs, inputs->len, arguments->output_path);
    return NULL;
}

fdotap_error *command_merge(int argc, char **argv, int *ret_status) {
    static const struct argp parser = {
        options, parse, "-o FILE [INPUT...]",
        "Adds up recordings and perf.data files, or profiles of one format. A directory stands for "
        "the files in it.\vExample:\n  fdotap merge -o all.rec hosts/ --weighted-input 3,peak.rec"};
    g_autoptr(GArray) plain = merge_inputs_new(), weighted = merge_inputs_new();
    g_autoptr(GArray) lists = merge_inputs_new(), inputs = merge_inputs_new();
    struct arguments arguments = {.plain = plain, .weighted = weighted, .lists = lists};
    parse_arguments(&parser, argc, argv, 0, &arguments);
    TRY(output_check(arguments.output_path));
    // In llvm-profdata's order: where instrumented profiles conflict, the first one wins.
    for (size_t i = 0; i < plain->len + weighted->len; i++) {
        const struct merge_input *each =
            i < plain->len ? &g_array_index(plain, struct merge_input, i)
                           : &g_array_index(weighted, struct merge_input, i - plain->len);
        TRY(merge_inputs_add(inputs, each->path, each->weight, arguments.output_path));
    }
    for (size_t i = 0; i < lists->len; i++)
        TRY(merge_inputs_add_list(inputs, g_array_index(lists, struct merge_input, i).path,
                                  arguments.output_path));
    return merge(&arguments, inputs);
}
