#include "writer/indexed/sum.h"

#include "core/bytes.h"
#include "core/log.h"
#include "core/numbers.h"
#include "writer/indexed/names.h"
#include "writer/llvm_common.h"

#include <math.h>
#include <xxhash.h>

// The oldest container that MemProf 3 comes in, so that LLVM 19 to 22 all read it.
#define VERSION_FOR_MEMPROF 12
// llvm-profdata's defaults.
#define MAX_TRACES 100
#define MAX_TRACE_LENGTH 10000

// The flags that change what a counter means.
#define PLACEMENT_FLAGS                                                                            \
    (INDEXED_LOOP_ENTRIES | INDEXED_ENTRY_FIRST | INDEXED_BYTE_COVERAGE | INDEXED_ENTRY_ONLY)

struct kept_trace {
    uint64_t weight;
    GBytes *name_hashes;
    double priority;
};

struct indexed_sum {
    uint32_t version; // The newest of the inputs with counters; 0 without any.
    uint32_t flags;
    GHashTable *functions; // A set of counters.
    GHashTable *binary_ids, *vtable_names;
    GArray *traces; // struct kept_trace.
    uint64_t traces_seen;
    memprof *memprof;
    uint32_t memprof_version; // 0 without MemProf data.
};

static guint function_hash(const void *key) {
    const counters *record = key;
    return XXH3_64bits_withSeed(record->name, g_ref_string_length(record->name), record->hash);
}

static gboolean function_equal(const void *a, const void *b) {
    return counters_compare(&a, &b) == 0;
}

static void trace_clear(void *trace) {
    g_bytes_unref(((struct kept_trace *)trace)->name_hashes);
}

indexed_sum *indexed_sum_new(void) {
    indexed_sum *sum = g_new(indexed_sum, 1);
    *sum = (indexed_sum){
        .functions = g_hash_table_new_full(function_hash, function_equal,
                                           (GDestroyNotify)counters_free, NULL),
        .binary_ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .vtable_names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .traces = g_array_new(false, false, sizeof(struct kept_trace)),
        .memprof = memprof_new(),
    };
    g_array_set_clear_func(sum->traces, trace_clear);
    return sum;
}

void indexed_sum_free(indexed_sum *sum) {
    if (!sum)
        return;
    g_hash_table_unref(sum->functions);
    g_hash_table_unref(sum->binary_ids);
    g_hash_table_unref(sum->vtable_names);
    g_array_unref(sum->traces);
    memprof_free(sum->memprof);
    g_free(sum);
}

// The first container version in which Clang's front end hashes and counts as it does in this one.
static uint32_t front_end_generation(uint32_t version) {
    if (version <= 4)
        return 1;
    return version >= 7 && version <= 12 ? 7 : version;
}

static fdotap_error *check_kinds(const indexed_sum *sum, const fdotap_indexed *profile,
                                 bool has_memprof) {
    bool has_counters = profile->functions.item_count;
    if (has_counters && sum->version && (sum->flags ^ profile->flags) & INDEXED_IR_LEVEL)
        return error_with_hint(
            error_new(FDOTAP_ERR_MISMATCH, "front-end and IR-level counters cannot be added"),
            "build every run with -fprofile-generate, or every run with -fprofile-instr-generate");
    uint32_t version = MAX(sum->version, has_counters ? profile->version : 0);
    uint32_t flags = has_counters ? profile->flags : sum->flags;
    if ((has_memprof || sum->memprof_version) && version && !(flags & INDEXED_IR_LEVEL) &&
        front_end_generation(version) < front_end_generation(VERSION_FOR_MEMPROF))
        return error_with_hint(error_new(FDOTAP_ERR_MISMATCH,
                                         "front-end counters of version %u cannot share a file "
                                         "with MemProf data",
                                         version),
                               "keep the two files apart, or profile with a newer Clang");
    return NULL;
}

static void add_kind(indexed_sum *sum, const fdotap_indexed *profile) {
    if (sum->version && (sum->flags ^ profile->flags) & PLACEMENT_FLAGS)
        log_warning("the inputs were instrumented with different options, so their counters may "
                    "not mean the same");
    if (sum->version && !(sum->flags & INDEXED_IR_LEVEL) &&
        front_end_generation(sum->version) != front_end_generation(profile->version))
        log_warning("front-end profiles of versions %u and %u hash functions differently, so Clang "
                    "will ignore some of the older one's",
                    sum->version, profile->version);
    sum->version = MAX(sum->version, profile->version);
    sum->flags |= profile->flags & (PLACEMENT_FLAGS | INDEXED_IR_LEVEL | INDEXED_CONTEXT_SENSITIVE);
}

static void add_functions(indexed_sum *sum, GPtrArray *records, uint64_t weight) {
    struct problem {
        unsigned bit;
        const char *text, *example;
        size_t count;
    } problems[] = {
        {COUNTERS_OVERFLOW, "counts that overflow and stay at the maximum"},
        {COUNTERS_MISFIT, "counters that do not fit those of an earlier input, which are kept"},
    };
    for (size_t i = 0; i < records->len; i++) {
        counters *record = records->pdata[i],
                 *earlier = g_hash_table_lookup(sum->functions, record);
        unsigned found =
            earlier ? counters_add(earlier, record, weight) : counters_scale(record, weight);
        if (!earlier)
            g_hash_table_add(sum->functions, g_steal_pointer(&records->pdata[i]));
        for (size_t j = 0; j < G_N_ELEMENTS(problems); j++)
            if (found & problems[j].bit && !problems[j].count++)
                problems[j].example = record->name;
    }
    for (size_t j = 0; j < G_N_ELEMENTS(problems); j++)
        if (problems[j].count)
            log_warning("%s and %zu more functions have %s", problems[j].example,
                        problems[j].count - 1, problems[j].text);
}

static void add_names(GHashTable *set, const GPtrArray *names) {
    for (size_t i = 0; i < names->len; i++)
        g_hash_table_add(set, g_strdup(names->pdata[i]));
}

// Keeps a sample of the traces in which each counts for as many runs as it stands for in its file
// (Efraimidis and Spirakis). The random numbers are hashes, so that the result is reproducible.
static void add_traces(indexed_sum *sum, const fdotap_indexed *profile) {
    uint64_t seen = MAX(profile->traces_seen, profile->traces->len);
    for (size_t i = 0; i < profile->traces->len; i++) {
        const struct temporal_trace *trace =
            &g_array_index(profile->traces, struct temporal_trace, i);
        size_t size = MIN(trace->name_hashes.size, 8 * MAX_TRACE_LENGTH);
        if (!size)
            continue;
        uint64_t draw = XXH3_64bits_withSeed(trace->name_hashes.data, size, sum->traces_seen + i);
        struct kept_trace kept = {trace->weight, g_bytes_new(trace->name_hashes.data, size),
                                  log(ldexp(draw, -64)) * profile->traces->len / seen};
        g_array_append_val(sum->traces, kept);
        if (sum->traces->len <= MAX_TRACES)
            continue;
        const struct kept_trace *all = (const struct kept_trace *)sum->traces->data;
        size_t least = 0;
        for (size_t j = 1; j < sum->traces->len; j++)
            least = all[j].priority < all[least].priority ? j : least;
        g_array_remove_index(sum->traces, least);
    }
    sum->traces_seen = saturating_add(sum->traces_seen, seen);
}

fdotap_error *indexed_sum_add(indexed_sum *sum, const fdotap_indexed *profile, uint64_t weight) {
    g_autoptr(GPtrArray) records = NULL;
    g_autoptr(memprof) memory = NULL;
    TRY(indexed_load(profile, NULL, &records));
    TRY(memprof_section_load(&profile->memprof, NULL, &memory));
    TRY(memprof_check_merge(sum->memprof, memory));
    TRY(check_kinds(sum, profile, !memprof_is_empty(memory)));

    if (records->len)
        add_kind(sum, profile);
    add_functions(sum, records, weight);
    add_names(sum->binary_ids, profile->binary_ids);
    add_names(sum->vtable_names, profile->vtable_names);
    add_traces(sum, profile);
    if (!memprof_is_empty(memory)) {
        memprof_merge(sum->memprof, memory, weight);
        sum->memprof_version =
            MAX(sum->memprof_version, MAX(profile->memprof.version, MEMPROF_VERSION_ARRAYS));
    }
    return NULL;
}

static void put_summary(const GPtrArray *records, bool context_sensitive, GString *out) {
    uint64_t fields[SUMMARY_FIELD_END] = {0};
    g_autoptr(GArray) counts = g_array_new(false, false, sizeof(uint64_t));
    for (size_t i = 0; i < records->len; i++) {
        const counters *record = records->pdata[i];
        if (counters_is_context_sensitive(record) != context_sensitive ||
            counters_is_marker(record))
            continue;
        summary_add(fields, record);
        g_array_append_vals(counts, record->counts, record->count);
    }
    struct count_summary summary = summarize_counts(counts);
    put_le64(out, SUMMARY_FIELD_END);
    put_le64(out, SUMMARY_CUTOFFS);
    for (int field = 0; field < SUMMARY_FIELD_END; field++)
        put_le64(out, fields[field]);
    for (int i = 0; i < SUMMARY_CUTOFFS; i++) {
        put_le64(out, summary.cutoffs[i].cutoff);
        put_le64(out, summary.cutoffs[i].min_count);
        put_le64(out, summary.cutoffs[i].count);
    }
}

// `first` points into a sorted array of counters that ends with NULL.
static void encode_name(const void *first, GString *out, void *version) {
    counters *const *record = first;
    do
        counters_encode(*record++, *(const uint32_t *)version, out);
    while (*record && g_str_equal((*record)->name, record[-1]->name));
}

static fdotap_error *put_functions(const indexed_sum *sum, uint32_t version, GString *out,
                                   uint64_t *ret_offset) {
    g_autoptr(GPtrArray) records = g_ptr_array_new_null_terminated(1, NULL, true);
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, sum->functions);
    for (void *record; g_hash_table_iter_next(&iter, &record, NULL);)
        g_ptr_array_add(records, record);
    g_ptr_array_sort(records, counters_compare);
    put_summary(records, false, out);
    if (sum->flags & INDEXED_CONTEXT_SENSITIVE)
        put_summary(records, true, out);

    g_autoptr(GArray) entries = g_array_new(false, false, sizeof(struct table_entry));
    counters **sorted = (counters **)records->pdata;
    for (size_t i = 0; i < records->len; i++) {
        char *name = sorted[i]->name;
        if (i && g_str_equal(name, sorted[i - 1]->name))
            continue;
        size_t length = g_ref_string_length(name);
        struct table_entry entry = {llvm_name_hash(name, length), name, length, &sorted[i]};
        g_array_append_val(entries, entry);
    }
    return table_write(entries, encode_name, &version, out, ret_offset);
}

static void put_binary_ids(GHashTable *ids, GString *out) {
    g_autoptr(GPtrArray) sorted = names_sorted(ids);
    g_autoptr(GString) section = g_string_new(NULL);
    for (size_t i = 0; i < sorted->len; i++) {
        const char *hex = sorted->pdata[i];
        put_le64(section, strlen(hex) / 2);
        for (; *hex; hex += 2)
            put_le(section, g_ascii_xdigit_value(hex[0]) << 4 | g_ascii_xdigit_value(hex[1]), 1);
        put_padding(section, 8);
    }
    put_le64(out, section->len);
    put_bytes(out, section->str, section->len);
}

static void put_traces(const indexed_sum *sum, GString *out) {
    put_le64(out, sum->traces->len);
    put_le64(out, sum->traces_seen);
    for (size_t i = 0; i < sum->traces->len; i++) {
        const struct kept_trace *trace = &g_array_index(sum->traces, struct kept_trace, i);
        size_t size = g_bytes_get_size(trace->name_hashes);
        put_le64(out, trace->weight);
        put_le64(out, size / 8);
        put_bytes(out, g_bytes_get_data(trace->name_hashes, NULL), size);
    }
}

// Where the header holds each offset.
enum { AT_FUNCTIONS = 32, AT_MEMPROF = 40, AT_BINARY_IDS = 48, AT_TRACES = 56, AT_VTABLES = 64 };

static void put_header(uint32_t version, uint32_t flags, GString *out) {
    put_le64(out, INDEXED_MAGIC);
    put_le32(out, version);
    put_le32(out, flags);
    int words = 3 + (version >= INDEXED_VERSION_MEMPROF) + (version >= INDEXED_VERSION_BINARY_IDS) +
                (version >= INDEXED_VERSION_TRACES) + (version >= INDEXED_VERSION_VTABLES);
    while (words--)
        put_le64(out, 0);
}

static void start_section(size_t offset_field, GString *out) {
    put_padding(out, 8);
    patch_le(out, offset_field, out->len, 8);
}

static fdotap_error *write_file(const indexed_sum *sum, const memprof *memory,
                                uint32_t memprof_version, FILE *stream) {
    if (!sum->version && memprof_is_empty(memory))
        return error_with_hint(
            error_new(FDOTAP_ERR_NO_SAMPLES, "the profile has neither counters nor MemProf data"),
            "check that the profiled program ran");
    uint32_t version = MAX(sum->version, INDEXED_VERSION_SUMMARY), flags = sum->flags;
    if (memprof_version) {
        version = MAX(version, VERSION_FOR_MEMPROF);
        flags |= INDEXED_MEMPROF;
    }
    if (sum->traces->len && version >= INDEXED_VERSION_TRACES)
        flags |= INDEXED_TRACES;

    g_autoptr(GString) out = g_string_new(NULL);
    put_header(version, flags, out);
    uint64_t functions;
    TRY(put_functions(sum, version, out, &functions));
    patch_le(out, AT_FUNCTIONS, functions, 8);
    if (memprof_version) {
        start_section(AT_MEMPROF, out);
        TRY(memprof_section_write(memory, memprof_version, out));
    }
    if (version >= INDEXED_VERSION_BINARY_IDS) {
        start_section(AT_BINARY_IDS, out);
        put_binary_ids(sum->binary_ids, out);
    }
    if (version >= INDEXED_VERSION_VTABLES) {
        start_section(AT_VTABLES, out);
        g_autoptr(GPtrArray) names = names_sorted(sum->vtable_names);
        names_write(names, out);
    }
    if (flags & INDEXED_TRACES) {
        start_section(AT_TRACES, out);
        put_traces(sum, out);
    }
    fwrite(out->str, 1, out->len, stream);
    return NULL;
}

fdotap_error *indexed_sum_write(const indexed_sum *sum, FILE *out) {
    return write_file(sum, sum->memprof, sum->memprof_version, out);
}

fdotap_error *indexed_write_memprof(const memprof *profile, uint32_t version, FILE *out) {
    g_autoptr(indexed_sum) nothing_else = indexed_sum_new();
    return write_file(nothing_else, profile, version, out);
}
