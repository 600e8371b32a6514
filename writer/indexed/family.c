#include "writer/family.h"

#include "writer/indexed/show.h"
#include "writer/indexed/sum.h"

#include <math.h>

// Accepts "4" and, as llvm-profdata's documentation writes it, "V4". Gives 0 for all else.
static uint32_t parse_version(const char *text) {
    guint64 version = 0;
    g_ascii_string_to_unsigned(text + (g_ascii_tolower(*text) == 'v'), 10, MEMPROF_VERSION_ARRAYS,
                               MEMPROF_VERSION_LATEST, &version, NULL);
    return version;
}

static fdotap_error *check_version(const char *value) {
    if (parse_version(value))
        return NULL;
    return error_with_hint(error_new(FDOTAP_ERR_USAGE, "cannot write MemProf version '%s'", value),
                           "give 3 for LLVM 19 and later, or 4 for LLVM 22");
}

static fdotap_error *check_threshold(const char *value) {
    char *end;
    double number = g_ascii_strtod(value, &end);
    if (end != value && !*end && isfinite(number) && number >= 0)
        return NULL;
    return error_new(FDOTAP_ERR_USAGE, "'%s' is not a number of 0 or more", value);
}

static fdotap_error *write_memprof(writer_job *job, FILE *out) {
    uint32_t version = parse_version(writer_job_option(job, OPTION_MEMPROF_VERSION) ?: "3");
    g_autoptr(memprof) profile = memprof_new();
    if (!writer_job_option(job, OPTION_MEMPROF_FULL_SCHEMA))
        profile->schema = MEMPROF_SCHEMA_HOT_COLD;
    TRY(memprof_from_recording(job, version >= MEMPROF_VERSION_STATIC_DATA, profile));
    return indexed_write_memprof(profile, version, out);
}

static fdotap_error *read_profile(GBytes *contents, void **ret) {
    return indexed_read(contents, (fdotap_indexed **)ret);
}

static fdotap_error *add_profile(void **sum, GBytes *contents, uint64_t weight) {
    g_autoptr(fdotap_indexed) profile = NULL;
    TRY(indexed_read(contents, &profile));
    g_autoptr(indexed_sum) first = *sum ? NULL : indexed_sum_new();
    TRY(indexed_sum_add(first ?: *sum, profile, weight));
    if (first)
        *sum = g_steal_pointer(&first);
    return NULL;
}

static fdotap_error *write_sum(void *sum, FILE *out) {
    return indexed_sum_write(sum, out);
}

static fdotap_error *show(void *profile, const char *function, FILE *out) {
    return indexed_show(profile, function, out);
}

static fdotap_error *to_json(void *profile, const char *function, json_t **ret) {
    return indexed_to_json(profile, function, ret);
}

static fdotap_error *each_count(void *profile, profile_count_fn *visit, void *context) {
    return indexed_each_count(profile, visit, context);
}

static void free_profile(void *pointer) {
    fdotap_indexed_free(pointer);
}

static void free_sum(void *pointer) {
    indexed_sum_free(pointer);
}

static const struct output_format outputs[] = {
    {"memprof", "profdata", "Heap profile for Clang's -fmemory-profile-use", write_memprof,
     .is_source_level = true},
    {0},
};

static const struct format_option options[] = {
    {OPTION_MEMPROF_VERSION, "3|4",
     "3 (default) suits LLVM 19 and later; 4 adds a summary and static data, for LLVM 22",
     check_version},
    {OPTION_MEMPROF_FULL_SCHEMA, NULL,
     "Write every MemProf field, not just the four that Clang reads"},
    {OPTION_MEMPROF_COLD_LIFETIME, "SECONDS",
     "Clang's -memprof-ave-lifetime-cold-threshold, for the summary and warnings (default 200)",
     check_threshold},
    {OPTION_MEMPROF_COLD_DENSITY, "DENSITY",
     "Clang's -memprof-lifetime-access-density-cold-threshold, likewise (default 0.05)",
     check_threshold},
    {0},
};

static const struct profile_reader readers[] = {
    {
        .name = "indexed profile",
        .recognizes = indexed_recognizes,
        .read = read_profile,
        .add = add_profile,
        .write = write_sum,
        .show = show,
        .to_json = to_json,
        .each_count = each_count,
        .free = free_profile,
        .free_sum = free_sum,
    },
    {0},
};

const struct profile_family indexed_family = {
    .outputs = outputs, .options = options, .readers = readers, .takes_mixed_counts = true};
