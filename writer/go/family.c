// The profile for `go build -pgo`. It has pprof's format, of which Go keeps only edges from a line
// of a caller to a callee. So each edge is one sample with two frames, whose value is its calls.
#include "writer/family.h"

#include "core/log.h"
#include "symbolizer/language.h"
#include "writer/go/calls.h"
#include "writer/go/slow_paths.h"
#include "writer/pprof/pprof.h"
#include "writer/pprof/protobuf.h"

// The string table starts with these. A name and a file for each function follow.
static const char *const fixed_strings[] = {"", "samples", "count"};
enum { STRING_SAMPLES = 1, STRING_COUNT, FIXED_STRINGS };

static void put_text(GString *profile, const char *text) {
    put_bytes_field(profile, PROFILE_STRING, text, strlen(text));
}

static void put_type(GString *profile, unsigned field) {
    g_autoptr(GString) type = g_string_new(NULL);
    put_number_field(type, TYPE_NAME, STRING_SAMPLES);
    put_number_field(type, TYPE_UNIT, STRING_COUNT);
    put_message_field(profile, field, type);
}

static void put_function(GString *profile, const struct go_callable *function, size_t index) {
    g_autoptr(GString) message = g_string_new(NULL);
    put_text(profile, function->name);
    put_text(profile, function->file ?: "");
    put_number_field(message, FUNCTION_ID, index + 1);
    put_number_field(message, FUNCTION_NAME, FIXED_STRINGS + 2 * index);
    put_number_field(message, FUNCTION_FILE, FIXED_STRINGS + 2 * index + 1);
    put_number_field(message, FUNCTION_START_LINE, function->start_line);
    put_message_field(profile, PROFILE_FUNCTION, message);
}

// Go drops an edge between two frames that are alike, as those of a recursive function of one line
// would be. Distinct addresses keep them apart.
static void put_location(GString *profile, uint64_t id, size_t function, uint64_t line) {
    g_autoptr(GString) location = g_string_new(NULL);
    g_autoptr(GString) frame = g_string_new(NULL);
    put_number_field(frame, LINE_FUNCTION, function + 1);
    put_number_field(frame, LINE_NUMBER, line);
    put_number_field(location, LOCATION_ID, id);
    put_number_field(location, LOCATION_ADDRESS, id);
    put_message_field(location, LOCATION_LINE, frame);
    put_message_field(profile, PROFILE_LOCATION, location);
}

static void put_calls(GString *profile, const go_calls *calls) {
    for (size_t i = 0; i < FIXED_STRINGS; i++)
        put_text(profile, fixed_strings[i]);
    put_type(profile, PROFILE_SAMPLE_TYPE);
    put_type(profile, PROFILE_PERIOD_TYPE);
    put_number_field(profile, PROFILE_PERIOD, 1);
    for (size_t i = 0; i < calls->functions->count; i++) {
        put_function(profile, &calls->functions->items[i], i);
        put_location(profile, i + 1, i, calls->functions->items[i].start_line);
    }
    g_autoptr(GString) sample = g_string_new(NULL);
    for (size_t i = 0; i < calls->edges->len; i++) {
        const struct count_row *edge = &g_array_index(calls->edges, struct count_row, i);
        uint64_t site = calls->functions->count + i + 1;
        put_location(profile, site, edge->key[CALL_CALLER], edge->key[CALL_LINE]);
        put_number_field(sample, SAMPLE_LOCATION, edge->key[CALL_CALLEE] + 1);
        put_number_field(sample, SAMPLE_LOCATION, site);
        // Go adds all weights up in a signed word.
        put_number_field(sample, SAMPLE_VALUE, MIN(edge->value[0], INT64_MAX / calls->edges->len));
        put_message_field(profile, PROFILE_SAMPLE, sample);
    }
}

static fdotap_error *open_table(const elf_file *binary, struct go_table *ret) {
    if (go_table_open(binary, ret))
        return NULL;
    if (language_of(binary) != LANGUAGE_GO)
        return error_with_hint(
            error_new(FDOTAP_ERR_UNSUPPORTED, "%s is not a Go program", binary->path),
            "name the Go program with --binary; Clang and rustc take --llvm, and GCC --gcov");
    return error_with_hint(error_new(FDOTAP_ERR_VERSION,
                                     "%s: its table of Go functions is damaged, or from before "
                                     "Go 1.20",
                                     binary->path),
                           "build it again with Go 1.20 or later");
}

static fdotap_error *write_go(writer_job *job, FILE *out) {
    struct go_table table;
    TRY(open_table(job->binary, &table));
    if (!job->branches->len && job->ips->len) {
        log_info("the recording has no branches, so the Go profile weighs calls by time");
        return pprof_write(job, out);
    }
    g_autoptr(go_calls) calls = NULL;
    TRY(go_calls_count(job, &table, &calls));
    go_calls_drop_slow_paths(calls);
    if (!calls->edges->len)
        return error_with_hint(error_new(FDOTAP_ERR_NO_SAMPLES,
                                         "no call between Go functions of %s was recorded",
                                         job->binary->path),
                               "record for longer, while the program is busy");
    g_autoptr(GString) profile = g_string_new(NULL);
    put_calls(profile, calls);
    fwrite(profile->str, 1, profile->len, out);
    return NULL;
}

static const struct output_format outputs[] = {
    {.name = "go",
     .extension = "pgo",
     .summary = "Call counts for go build -pgo",
     .write = write_go},
    {0},
};

const struct profile_family go_family = {.outputs = outputs};
