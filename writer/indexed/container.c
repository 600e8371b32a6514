#include "writer/indexed/container.h"

#include "core/input.h"
#include "core/numbers.h"
#include "writer/indexed/damage.h"
#include "writer/indexed/names.h"
#include "writer/llvm_common.h"

#include <inttypes.h>

#define RAW_COUNTERS_MAGIC UINT64_C(0xff6c70726f667281)
#define RAW_MEMPROF_MAGIC UINT64_C(0xff6d70726f667281)
#define HASH_TYPE_MD5 0

struct offsets {
    uint64_t functions, memprof, binary_ids, traces, vtables;
};

bool indexed_recognizes(const uint8_t *head, size_t size) {
    struct cursor c = cursor_over(head, size);
    uint64_t magic = cursor_le64(&c);
    return magic == INDEXED_MAGIC || magic == RAW_COUNTERS_MAGIC || magic == RAW_MEMPROF_MAGIC;
}

static fdotap_error *check_magic(uint64_t magic) {
    if (magic == INDEXED_MAGIC)
        return NULL;
    if (magic != RAW_COUNTERS_MAGIC && magic != RAW_MEMPROF_MAGIC)
        return error_new(FDOTAP_ERR_BAD_MAGIC, "not an indexed profile (bad magic)");
    return error_with_hint(
        error_new(FDOTAP_ERR_BAD_MAGIC, "a raw profile, not an indexed one (bad magic)"),
        "index it with 'llvm-profdata merge -o FILE.profdata %sFILE'",
        magic == RAW_MEMPROF_MAGIC ? "--profiled-binary PROGRAM " : "");
}

// Reads the offset of a section that files have from version `since`, and that is `used`.
static fdotap_error *read_offset(struct cursor *c, const fdotap_indexed *profile, uint32_t since,
                                 bool used, uint64_t *ret) {
    if (profile->version < since)
        return NULL;
    uint64_t offset = cursor_le64(c);
    if (c->failed)
        return indexed_truncated("header");
    if (used && offset < c->pos)
        return indexed_bad_header("the offset at byte %zu points into the header", c->pos - 8);
    *ret = used ? offset : 0;
    return NULL;
}

static fdotap_error *read_header(struct cursor *c, fdotap_indexed *profile, struct offsets *ret) {
    TRY(check_magic(cursor_le64(c)));
    profile->version = cursor_le32(c);
    profile->flags = cursor_le32(c);
    cursor_le64(c);
    uint64_t hash_type = cursor_le64(c);
    if (c->failed)
        return indexed_truncated("header");
    if (profile->version < 1 || profile->version > INDEXED_VERSION_LATEST ||
        profile->flags % INDEXED_LOOP_ENTRIES)
        return error_with_hint(
            error_new(FDOTAP_ERR_VERSION, "unsupported version %u of indexed profile, flags %#x",
                      profile->version, profile->flags),
            "fdotap reads versions 1 to %d, as LLVM writes them up to release 22",
            INDEXED_VERSION_LATEST);
    if (hash_type != HASH_TYPE_MD5)
        return indexed_damage(FDOTAP_ERR_HASH_TYPE,
                              "unsupported hash type %" PRIu64 " in indexed profile: MD5 is 0",
                              hash_type);
    bool has_memprof = profile->flags & INDEXED_MEMPROF;
    bool has_traces = profile->flags & INDEXED_TRACES;
    if ((has_memprof && profile->version < INDEXED_VERSION_MEMPROF) ||
        (has_traces && profile->version < INDEXED_VERSION_TRACES))
        return indexed_bad_header("it flags a section that version %u lacks", profile->version);
    TRY(read_offset(c, profile, 1, true, &ret->functions));
    TRY(read_offset(c, profile, INDEXED_VERSION_MEMPROF, has_memprof, &ret->memprof));
    TRY(read_offset(c, profile, INDEXED_VERSION_BINARY_IDS, true, &ret->binary_ids));
    TRY(read_offset(c, profile, INDEXED_VERSION_TRACES, has_traces, &ret->traces));
    return read_offset(c, profile, INDEXED_VERSION_VTABLES, true, &ret->vtables);
}

static fdotap_error *read_summary(struct cursor *c, uint64_t ret[SUMMARY_FIELD_END]) {
    uint64_t field_count = cursor_le64(c), cutoff_count = cursor_le64(c);
    struct cursor fields = cursor_slice(c, saturating_mul(field_count, 8));
    cursor_array(c, cutoff_count, 3 * sizeof(uint64_t));
    for (int field = 0; field < SUMMARY_FIELD_END; field++)
        ret[field] = cursor_le64(&fields);
    return c->failed ? indexed_truncated("summary") : NULL;
}

void summary_add(uint64_t summary[SUMMARY_FIELD_END], const counters *record) {
    summary[SUMMARY_FUNCTIONS]++;
    summary[SUMMARY_COUNTERS] += record->count;
    for (size_t i = 0; i < record->count; i++) {
        uint64_t count = record->counts[i];
        uint64_t *max = &summary[i ? SUMMARY_MAX_INTERNAL_COUNT : SUMMARY_MAX_FUNCTION_COUNT];
        *max = MAX(*max, count);
        summary[SUMMARY_MAX_COUNT] = MAX(summary[SUMMARY_MAX_COUNT], count);
        summary[SUMMARY_TOTAL_COUNT] = saturating_add(summary[SUMMARY_TOTAL_COUNT], count);
    }
}

static bool add_to_summary(counters **record, void *summary) {
    summary_add(summary, *record);
    return true;
}

static fdotap_error *read_binary_ids(struct cursor c, GPtrArray *ids) {
    uint64_t size = cursor_le64(&c);
    if (size % 8)
        return indexed_bad_header("the size of the binary ids is no multiple of 8");
    struct cursor section = cursor_slice(&c, size);
    if (c.failed)
        return indexed_truncated("binary ids");
    while (cursor_left(&section)) {
        struct cursor id = cursor_slice(&section, cursor_le64(&section));
        cursor_bytes(&section, -id.size % 8);
        if (!id.size)
            return indexed_malformed("a binary id is empty or overruns its section");
        GString *hex = g_string_new(NULL);
        while (cursor_left(&id))
            g_string_append_printf(hex, "%02x", cursor_u8(&id));
        g_ptr_array_add(ids, g_string_free(hex, false));
    }
    return NULL;
}

static fdotap_error *read_traces(struct cursor c, fdotap_indexed *profile) {
    uint64_t count = cursor_le64(&c);
    profile->traces_seen = cursor_le64(&c);
    for (uint64_t i = 0; i < count && !c.failed; i++) {
        struct temporal_trace trace = {.weight = cursor_le64(&c)};
        trace.name_hashes = cursor_slice(&c, saturating_mul(cursor_le64(&c), 8));
        g_array_append_val(profile->traces, trace);
    }
    return c.failed ? indexed_truncated("temporal traces") : NULL;
}

static struct cursor at(struct cursor file, uint64_t offset) {
    cursor_seek(&file, offset);
    return file;
}

fdotap_error *indexed_read(GBytes *contents, fdotap_indexed **ret) {
    g_autoptr(fdotap_indexed) profile = g_new(fdotap_indexed, 1);
    *profile = (fdotap_indexed){
        .contents = g_bytes_ref(contents),
        .binary_ids = g_ptr_array_new_with_free_func(g_free),
        .vtable_names = g_ptr_array_new_with_free_func(g_free),
        .traces = g_array_new(false, false, sizeof(struct temporal_trace)),
    };
    struct cursor file = cursor_over(g_bytes_get_data(contents, NULL), g_bytes_get_size(contents));
    struct offsets offsets = {0};
    TRY(read_header(&file, profile, &offsets));
    if (profile->version >= INDEXED_VERSION_SUMMARY) {
        TRY(read_summary(&file, profile->summary));
        if (profile->flags & INDEXED_CONTEXT_SENSITIVE)
            TRY(read_summary(&file, (uint64_t[SUMMARY_FIELD_END]){0}));
    }
    TRY(table_open("function table", file, offsets.functions, &profile->functions));
    if (profile->version < INDEXED_VERSION_SUMMARY)
        TRY(indexed_visit(profile, NULL, add_to_summary, profile->summary));
    if (offsets.memprof)
        TRY(memprof_section_open(at(file, offsets.memprof), &profile->memprof));
    if (offsets.binary_ids)
        TRY(read_binary_ids(at(file, offsets.binary_ids), profile->binary_ids));
    if (offsets.vtables) {
        struct cursor names = at(file, offsets.vtables);
        TRY(names_read(&names, "vtable names", profile->vtable_names));
    }
    if (offsets.traces)
        TRY(read_traces(at(file, offsets.traces), profile));
    *ret = g_steal_pointer(&profile);
    return NULL;
}

static fdotap_error *visit_item(const fdotap_indexed *profile, struct table_item item,
                                indexed_visit_fn *visit, void *context, bool *go_on) {
    g_autoptr(GRefString) name = g_ref_string_new_len((const char *)item.key.data, item.key.size);
    if (!*name || strlen(name) != item.key.size || llvm_name_hash(name, item.key.size) != item.hash)
        return indexed_malformed("the function name '%s' does not match its hash", name);
    do {
        g_autoptr(counters) record = NULL;
        TRY(error_in(counters_decode(&item.data, profile->version, name, &record), "function %s",
                     name));
        *go_on = visit(&record, context);
    } while (*go_on && cursor_left(&item.data));
    return NULL;
}

fdotap_error *indexed_visit(const fdotap_indexed *profile, const char *name,
                            indexed_visit_fn *visit, void *context) {
    struct table_item item;
    bool go_on = true;
    if (name) {
        size_t length = strlen(name);
        TRY(table_find(&profile->functions, llvm_name_hash(name, length), name, length, &item,
                       &go_on));
        return go_on ? visit_item(profile, item, visit, context, &go_on) : NULL;
    }
    struct table_walk walk = table_walk_start(&profile->functions);
    while (go_on && table_walk_next(&walk, &item))
        TRY(visit_item(profile, item, visit, context, &go_on));
    return walk.error;
}

static bool collect(counters **record, void *records) {
    g_ptr_array_add(records, g_steal_pointer(record));
    return true;
}

fdotap_error *indexed_load(const fdotap_indexed *profile, const char *name, GPtrArray **ret) {
    g_autoptr(GPtrArray) records = g_ptr_array_new_with_free_func((GDestroyNotify)counters_free);
    TRY(indexed_visit(profile, name, collect, records));
    g_ptr_array_sort(records, counters_compare);
    *ret = g_steal_pointer(&records);
    return NULL;
}

fdotap_error *indexed_unknown_function(const char *name) {
    return error_with_hint(
        error_new(FDOTAP_ERR_UNKNOWN_FUNCTION, "unknown function '%s'", name),
        "give the mangled name, and 'FILE;NAME' for the counters of a static function");
}

fdotap_error *fdotap_indexed_open(const char *path, fdotap_indexed **ret) {
    g_autoptr(input) in = NULL;
    g_autoptr(GBytes) contents = NULL;
    TRY(input_open(path, &in));
    TRY(input_contents(in, &contents));
    TRY(error_in(indexed_read(contents, ret), "%s", in->name));
    (*ret)->name = g_strdup(in->name);
    return NULL;
}

struct lookup {
    uint64_t hash;
    bool has_name;
    counters *match;
};

static bool match_hash(counters **record, void *context) {
    struct lookup *lookup = context;
    lookup->has_name = true;
    if ((*record)->hash == lookup->hash)
        lookup->match = g_steal_pointer(record);
    return !lookup->match;
}

static fdotap_error *find_record(const fdotap_indexed *profile, const char *name, uint64_t hash,
                                 counters **ret) {
    struct lookup lookup = {.hash = hash};
    TRY(indexed_visit(profile, name, match_hash, &lookup));
    if (!lookup.has_name)
        return indexed_unknown_function(name);
    if (!lookup.match)
        return error_with_hint(error_new(FDOTAP_ERR_HASH_MISMATCH,
                                         "hash mismatch: '%s' has no record with hash %#" PRIx64,
                                         name, hash),
                               "the function changed since it was profiled; profile it again");
    *ret = lookup.match;
    return NULL;
}

fdotap_error *fdotap_indexed_lookup(const fdotap_indexed *profile, const char *name, uint64_t hash,
                                    uint64_t **ret_counters, size_t *ret_count) {
    g_autoptr(counters) record = NULL;
    TRY(error_in(find_record(profile, name, hash, &record), "%s", profile->name));
    *ret_count = record->count;
    *ret_counters = g_steal_pointer(&record->counts); // GLib allocates with malloc.
    return NULL;
}

struct public_visit {
    fdotap_indexed_fn *visit;
    void *context;
};

static bool forward(counters **record, void *context) {
    const struct public_visit *caller = context;
    return caller->visit((*record)->name, (*record)->hash, (*record)->counts, (*record)->count,
                         caller->context);
}

fdotap_error *fdotap_indexed_each(const fdotap_indexed *profile, fdotap_indexed_fn *visit,
                                  void *context) {
    struct public_visit caller = {visit, context};
    return error_in(indexed_visit(profile, NULL, forward, &caller), "%s", profile->name);
}

uint64_t fdotap_indexed_max_function_count(const fdotap_indexed *profile) {
    return profile->summary[SUMMARY_MAX_FUNCTION_COUNT];
}

void fdotap_indexed_free(fdotap_indexed *profile) {
    if (!profile)
        return;
    g_bytes_unref(profile->contents);
    g_ptr_array_unref(profile->binary_ids);
    g_ptr_array_unref(profile->vtable_names);
    g_array_unref(profile->traces);
    g_free(profile->name);
    g_free(profile);
}
