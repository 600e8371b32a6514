#include "writer/sample/readers.h"

#include "core/log.h"
#include "core/text.h"
#include "writer/sample/formats.h"

#include <inttypes.h>

static bool llvm_recognizes(const uint8_t *head, size_t size) {
    return extbinary_recognizes(head, size) || llvm_text_recognizes(head, size);
}

static fdotap_error *read_profile(GBytes *contents, void **ret) {
    gsize size;
    const uint8_t *data = g_bytes_get_data(contents, &size);
    if (gcov_recognizes(data, size))
        return gcov_read(data, size, (sample_profile **)ret);
    if (extbinary_recognizes(data, size))
        return extbinary_read(data, size, (sample_profile **)ret);
    return llvm_text_read(data, size, (sample_profile **)ret);
}

static char *describe(const sample_profile *profile) {
    const struct sample_encoding *encoding = &profile->encoding;
    const char *probes = encoding->probes ? ", pseudo probes" : "";
    const char *contexts = encoding->contexts     ? ", calling contexts"
                           : encoding->preinlined ? ", pre-inlined"
                                                  : "";
    if (encoding->format == SAMPLE_LLVM_TEXT)
        return g_strconcat("LLVM sample profile, text", probes, contexts, NULL);
    if (encoding->format == SAMPLE_LLVM_EXTBINARY)
        return g_strconcat(
            "LLVM sample profile, extbinary", probes, contexts, encoding->md5 ? ", MD5 names" : "",
            encoding->flow_sensitive ? ", flow-sensitive" : "",
            encoding->partial ? ", partial" : "", encoding->compressed ? ", compressed" : "", NULL);
    if (encoding->gcov_version == GCOV_VERSION_LLVM)
        return g_strdup("AutoFDO gcov, version llvm");
    return g_strdup_printf("AutoFDO gcov, version %" PRIu32, encoding->gcov_version);
}

// Text does not say whether it is flow-sensitive.
static fdotap_error *check_compatible(const sample_profile *sum, const sample_profile *next) {
    const struct sample_encoding *a = &sum->encoding, *b = &next->encoding;
    if (a->gcov_version == b->gcov_version && a->md5 == b->md5 && a->probes == b->probes &&
        a->contexts == b->contexts &&
        (a->format != SAMPLE_LLVM_EXTBINARY || b->format != SAMPLE_LLVM_EXTBINARY ||
         a->flow_sensitive == b->flow_sensitive))
        return NULL;
    g_autofree char *this_one = describe(next), *earlier = describe(sum);
    return error_with_hint(error_new(FDOTAP_ERR_MISMATCH,
                                     "this profile (%s) cannot be added to the earlier ones (%s)",
                                     this_one, earlier),
                           "convert all of them with the same options, from builds alike");
}

static fdotap_error *add_profile(void **sum, GBytes *contents, uint64_t weight) {
    g_autoptr(sample_profile) next = NULL;
    TRY(read_profile(contents, (void **)&next));
    if (*sum)
        TRY(check_compatible(*sum, next));
    else
        *sum = sample_profile_new(next->encoding);
    sample_profile_merge(*sum, next, weight);
    return NULL;
}

// A sum that began as text may hide extbinary profiles that do not fit.
static bool absorb_sum(void *sum, void *other) {
    sample_profile *into = sum;
    const sample_profile *from = other;
    g_autoptr(fdotap_error) mismatch = check_compatible(into, from);
    if (mismatch || into->encoding.format != from->encoding.format)
        return false;
    sample_profile_merge(into, from, 1);
    return true;
}

void sample_profile_write(const sample_profile *profile, FILE *out) {
    static void (*const writers[])(const sample_profile *, GString *) = {
        [SAMPLE_LLVM_TEXT] = llvm_text_write,
        [SAMPLE_LLVM_EXTBINARY] = extbinary_write,
        [SAMPLE_GCOV] = gcov_write,
    };
    g_autoptr(GString) bytes = g_string_new(NULL);
    writers[profile->encoding.format](profile, bytes);
    fwrite(bytes->str, 1, bytes->len, out);
}

static fdotap_error *write_sum(void *sum, FILE *out) {
    sample_profile *profile = sum;
    if (!profile->top.child_count)
        return error_new(FDOTAP_ERR_NO_SAMPLES, "the profiles have no functions");
    size_t dropped = sample_node_keep_hottest_versions(&profile->top);
    if (dropped)
        log_warning("the profiles are of different builds: where a function's control flow "
                    "differs, the version with the most counts is kept (left out: %zu)",
                    dropped);
    sample_profile_write(profile, out);
    return NULL;
}

// Nobody can be asked to type the number in a unique name.
static bool is_named(const char *function, const char *name) {
    if (!g_str_has_prefix(function, name))
        return false;
    const char *rest = function + strlen(name);
    return !*rest || g_str_has_prefix(rest, ".__uniq.");
}

// All functions, hottest first, or the one of that name in each of its contexts.
static fdotap_error *select_functions(const sample_profile *profile, const char *name,
                                      GPtrArray **ret) {
    g_autoptr(GPtrArray) all = sample_profile_hottest(profile);
    if (!name) {
        *ret = g_steal_pointer(&all);
        return NULL;
    }
    g_autofree char *hash = g_strdup_printf("%" PRIu64, llvm_name_hash(name, strlen(name)));
    g_autoptr(GPtrArray) chosen = g_ptr_array_new();
    for (guint i = 0; i < all->len; i++) {
        const char *function = sample_node_function(profile, all->pdata[i]);
        if (is_named(function, name) || (profile->names_are_hashes && g_str_equal(function, hash)))
            g_ptr_array_add(chosen, all->pdata[i]);
    }
    if (!chosen->len)
        return error_with_hint(
            error_new(FDOTAP_ERR_UNKNOWN_FUNCTION, "the profile has no function %s", name),
            "give the mangled name; a function that was always inlined is under its callers");
    *ret = g_steal_pointer(&chosen);
    return NULL;
}

// The view is itself a text profile, so `show` also turns any of the formats into text.
static fdotap_error *show_profile(void *opaque, const char *name, FILE *out) {
    const sample_profile *profile = opaque;
    g_autoptr(GPtrArray) functions = NULL;
    TRY(select_functions(profile, name, &functions));
    struct sample_summary summary = sample_profile_summarize(profile);
    g_autofree char *format = describe(profile);
    fprintf(out, "# %s\n# %" PRIu64 " functions, %" PRIu64 " counts, %" PRIu64 " in all", format,
            summary.functions, summary.records.count, summary.records.total);
    if (g_hash_table_size(profile->symbols))
        fprintf(out, "; %u symbols listed", g_hash_table_size(profile->symbols));
    fputc('\n', out);
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint i = 0; i < functions->len; i++) {
        llvm_text_write_function(profile, functions->pdata[i], g_string_truncate(text, 0));
        for (char *line = text->str, *end; (end = strchr(line, '\n')); line = end + 1) {
            *end = 0;
            g_autofree char *printable = text_printable(line);
            fprintf(out, "%s\n", printable);
        }
    }
    return NULL;
}

static json_t *place_to_json(uint64_t place) {
    return json_pack("{sIsI}", "line", (json_int_t)place_line(place), "discriminator",
                     (json_int_t)place_discriminator(place));
}

static json_t *records_to_json(const struct sample_node *node) {
    json_t *records = json_array();
    for (uint32_t i = 0, call = 0; i < node->record_count; i++) {
        json_t *record = place_to_json(node->records[i].place), *calls = json_array();
        uint32_t end = call + sample_node_calls_at(node, call, node->records[i].place);
        for (; call < end; call++)
            json_array_append_new(calls, json_pack("{soso}", "name",
                                                   text_to_json(node->calls[call].target), "count",
                                                   count_to_json(node->calls[call].count)));
        json_object_set_new(record, "count", count_to_json(node->records[i].count));
        json_object_set_new(record, "calls", calls);
        json_array_append_new(records, record);
    }
    return records;
}

static json_t *vtables_to_json(const struct sample_node *node) {
    json_t *vtables = json_array();
    for (uint32_t i = 0; i < node->vtable_count; i++) {
        json_t *vtable = place_to_json(node->vtables[i].place);
        json_object_set_new(vtable, "name", text_to_json(node->vtables[i].target));
        json_object_set_new(vtable, "count", count_to_json(node->vtables[i].count));
        json_array_append_new(vtables, vtable);
    }
    return vtables;
}

static json_t *node_to_json(const sample_profile *profile, const struct sample_node *node,
                            bool is_inlined) {
    json_t *object = is_inlined ? place_to_json(node->place) : json_object();
    json_object_set_new(object, "name", text_to_json(sample_node_function(profile, node)));
    if (profile->encoding.contexts && !is_inlined)
        json_object_set_new(object, "context", text_to_json(node->name));
    if (profile->encoding.probes)
        json_object_set_new(object, "checksum", json_sprintf("%" PRIu64, node->checksum));
    if (node->attributes)
        json_object_set_new(object, "attributes", json_integer(node->attributes));
    if (node->file)
        json_object_set_new(object, "file", text_to_json(node->file));
    json_object_set_new(object, "total", count_to_json(node->total));
    if (!is_inlined)
        json_object_set_new(object, "head", count_to_json(node->head));
    json_object_set_new(object, "records", records_to_json(node));
    if (node->vtable_count)
        json_object_set_new(object, "vtables", vtables_to_json(node));
    json_t *inlined = json_array();
    for (uint32_t i = 0; i < node->child_count; i++)
        json_array_append_new(inlined, node_to_json(profile, node->children[i], true));
    json_object_set_new(object, "inlined", inlined);
    return object;
}

static fdotap_error *profile_to_json(void *opaque, const char *name, json_t **ret) {
    const sample_profile *profile = opaque;
    g_autoptr(GPtrArray) functions = NULL;
    TRY(select_functions(profile, name, &functions));
    json_t *list = json_array();
    for (guint i = 0; i < functions->len; i++)
        json_array_append_new(list, node_to_json(profile, functions->pdata[i], false));
    g_autofree char *description = describe(profile);
    *ret = json_pack("{sssssosIso}", "format",
                     profile->encoding.format == SAMPLE_GCOV ? "gcov" : "llvm", "encoding",
                     description, "total",
                     count_to_json(sample_profile_summarize(profile).records.total), "symbols",
                     (json_int_t)g_hash_table_size(profile->symbols), "functions", list);
    return NULL;
}

// An inlined body counts under its own name, wherever it was inlined. Two builds that inline
// differently then still agree.
static void visit_counts(const sample_profile *profile, const struct sample_node *node,
                         profile_count_fn *visit, void *context) {
    const char *function = sample_node_function(profile, node);
    for (uint32_t i = 0; i < node->record_count; i++)
        if (node->records[i].count)
            visit(function, node->records[i].place, node->records[i].count, context);
    for (uint32_t i = 0; i < node->child_count; i++)
        if (!(node->children[i]->attributes & ATTRIBUTE_ALSO_IN_FUNCTION))
            visit_counts(profile, node->children[i], visit, context);
}

static fdotap_error *each_count(void *opaque, profile_count_fn *visit, void *context) {
    const sample_profile *profile = opaque;
    for (uint32_t i = 0; i < profile->top.child_count; i++)
        visit_counts(profile, profile->top.children[i], visit, context);
    return NULL;
}

static bool places_agree(const void *left, const void *right) {
    const sample_profile *a = left, *b = right;
    return a->encoding.probes == b->encoding.probes;
}

static void free_profile(void *pointer) {
    sample_profile_free(pointer);
}

#define SAMPLE_READER(reader_name, recognizer)                                                     \
    {                                                                                              \
        .name = (reader_name),                                                                     \
        .recognizes = (recognizer),                                                                \
        .read = read_profile,                                                                      \
        .add = add_profile,                                                                        \
        .write = write_sum,                                                                        \
        .show = show_profile,                                                                      \
        .to_json = profile_to_json,                                                                \
        .each_count = each_count,                                                                  \
        .free = free_profile,                                                                      \
        .free_sum = free_profile,                                                                  \
        .places_agree = places_agree,                                                              \
        .absorb = absorb_sum,                                                                      \
    }

const struct profile_reader sample_readers[] = {
    SAMPLE_READER("AutoFDO gcov", gcov_recognizes),
    SAMPLE_READER("LLVM sample profile", llvm_recognizes),
    {0},
};
