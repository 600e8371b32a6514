#include "writer/indexed/show.h"

#include "core/text.h"
#include "writer/llvm_common.h"

#include <inttypes.h>

static const char *const flag_names[] = {"loop entries",           NULL,
                                         "context-sensitive",      "entry first",
                                         "debug-info correlation", "single-byte coverage",
                                         "function entries only"};
static const char *const summary_names[SUMMARY_FIELD_END] = {"functions",          "counters",
                                                             "max_function_count", "max_count",
                                                             "max_internal_count", "total_count"};
static const char *const memprof_summary_names[MEMPROF_SUMMARY_END] = {
    "contexts", "cold_contexts", "hot_contexts", "max_cold_size", "max_warm_size", "max_hot_size"};
static const char *const kind_names[VALUE_KIND_END] = {"call_targets", "memory_sizes", "vtables"};
static const char *const class_names[MEMPROF_CLASS_END] = {"cold", "warm", "hot"};

// Stacks share their callers in a file but not here, so a small file can stand for very many
// frames.
#define MAX_SHOWN_FRAMES 100000000

struct describer {
    const fdotap_indexed *profile;
    // What a file holds once and refers to often is described once too.
    GHashTable *names;  // By hash.
    GHashTable *frames; // By the stack whose leaf it is.
};

static json_t *hex(uint64_t value) {
    return json_sprintf("0x%016" PRIx64, value);
}

// A count past JSON's signed range comes as a string of digits, so that no value is altered.
static json_t *number(uint64_t value) {
    return value > INT64_MAX ? json_sprintf("%" PRIu64, value) : count_to_json(value);
}

static void know_name(const struct describer *d, uint64_t hash, json_t *name) {
    g_hash_table_insert(d->names, GSIZE_TO_POINTER(hash), name);
}

static json_t *find_name(const fdotap_indexed *profile, uint64_t hash) {
    struct table_item item;
    bool found;
    g_autoptr(fdotap_error) err = table_find(&profile->functions, hash, NULL, 0, &item, &found);
    if (err || !found)
        return hex(hash);
    g_autofree char *name = g_strndup((const char *)item.key.data, item.key.size);
    return text_to_json(name);
}

// The name behind a hash if the file has it, else the hash.
static json_t *name_of(const struct describer *d, uint64_t hash) {
    if (!g_hash_table_contains(d->names, GSIZE_TO_POINTER(hash)))
        know_name(d, hash, find_name(d->profile, hash));
    return json_incref(g_hash_table_lookup(d->names, GSIZE_TO_POINTER(hash)));
}

static json_t *named_numbers(const char *const *names, const uint64_t *values, size_t count) {
    json_t *object = json_object();
    for (size_t i = 0; i < count; i++)
        json_object_set_new(object, names[i], number(values[i]));
    return object;
}

// Adds to the list under `key`, which exists only once it has an element.
static void append(json_t *object, const char *key, json_t *value) {
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_array());
    json_array_append_new(json_object_get(object, key), value);
}

static json_t *describe_counters(const struct describer *d, const counters *record) {
    json_t *function = json_pack("{sososo}", "name", text_to_json(record->name), "hash",
                                 hex(record->hash), "counters", json_array());
    for (size_t i = 0; i < record->count; i++)
        append(function, "counters", number(record->counts[i]));
    for (size_t i = 0; i < record->bitmap_size; i++)
        append(function, "bitmap", number(record->bitmap[i]));
    for (int kind = 0; kind < VALUE_KIND_END; kind++)
        for (size_t i = 0; i < record->site_count[kind]; i++)
            for (size_t j = 0; j < record->sites[kind][i].size; j++) {
                struct value_count seen = record->sites[kind][i].values[j];
                json_t *value =
                    kind == VALUE_MEMORY_SIZE ? number(seen.value) : name_of(d, seen.value);
                append(function, kind_names[kind],
                       json_pack("{sososo}", "site", number(i), "value", value, "count",
                                 number(seen.count)));
            }
    return function;
}

static json_t *describe_stack(const struct describer *d, const struct memprof_stack *stack) {
    json_t *frames = json_array();
    for (; stack; stack = stack->callers) {
        const struct memprof_frame *leaf = &stack->frame;
        if (!g_hash_table_contains(d->frames, stack))
            g_hash_table_insert(d->frames, (void *)stack,
                                json_pack("{sosososb}", "function", name_of(d, leaf->function),
                                          "line_offset", number(leaf->line_offset), "column",
                                          number(leaf->column), "inline", leaf->is_inline));
        json_array_append(frames, g_hash_table_lookup(d->frames, stack));
    }
    return frames;
}

static json_t *describe_record(const struct describer *d, const memprof *memory,
                               const struct memprof_record *record) {
    json_t *object = json_pack("{so}", "function", name_of(d, record->function));
    TREE_FOR_EACH(node, record->contexts) {
        const struct memprof_context *context = g_tree_node_value(node);
        json_t *entry = json_pack(
            "{ss}", "class", class_names[memprof_classify(&context->block, &memory->thresholds)]);
        for (int field = MEMPROF_ALLOC_COUNT; field < MEMPROF_FIELD_END; field++)
            if (memory->schema >> field & 1)
                json_object_set_new(entry, memprof_fields[field].name,
                                    number(context->block.field[field]));
        json_object_set_new(entry, "stack", describe_stack(d, context->stack));
        append(object, "allocations", entry);
    }
    TREE_FOR_EACH(node, record->call_sites) {
        const struct memprof_call_site *site = g_tree_node_value(node);
        json_t *entry = json_pack("{so}", "stack", describe_stack(d, site->stack));
        if (site->callees) {
            TREE_FOR_EACH(callee, site->callees) {
                append(entry, "callees", name_of(d, *(const uint64_t *)g_tree_node_key(callee)));
            }
        }
        append(object, "call_sites", entry);
    }
    return object;
}

static json_t *describe_data(const char *kind, json_t *name, const struct memprof_data *data) {
    json_t *object = json_pack("{soso}", kind, name, "accesses", number(data->accesses));
    TREE_FOR_EACH(node, data->locations) {
        const struct memprof_location *location = g_tree_node_key(node);
        append(object, "locations",
               json_pack("{soso}", "file", text_to_json(location->file), "line",
                         number(location->line)));
    }
    return object;
}

static json_t *describe_memprof(const struct describer *d, const memprof *memory) {
    const struct memprof_section *section = &d->profile->memprof;
    json_t *object = json_pack("{si}", "version", section->version);
    if (section->version >= MEMPROF_VERSION_STATIC_DATA)
        json_object_set_new(
            object, "summary",
            named_numbers(memprof_summary_names, section->summary, MEMPROF_SUMMARY_END));
    TREE_FOR_EACH(node, memory->records) {
        append(object, "records", describe_record(d, memory, g_tree_node_value(node)));
    }
    TREE_FOR_EACH(node, memory->symbols) {
        append(
            object, "static_data",
            describe_data("symbol", text_to_json(g_tree_node_key(node)), g_tree_node_value(node)));
    }
    TREE_FOR_EACH(node, memory->literals) {
        append(object, "static_data",
               describe_data("literal", hex(*(const uint64_t *)g_tree_node_key(node)),
                             g_tree_node_value(node)));
    }
    TREE_FOR_EACH(node, memory->cold_symbols) {
        append(object, "cold_symbols", text_to_json(g_tree_node_key(node)));
    }
    TREE_FOR_EACH(node, memory->cold_literals) {
        append(object, "cold_literals", hex(*(const uint64_t *)g_tree_node_key(node)));
    }
    return object;
}

static json_t *describe_header(const fdotap_indexed *profile) {
    json_t *object = json_pack("{sssi}", "format", "indexed", "version", profile->version);
    if (!profile->functions.item_count)
        return object;
    json_object_set_new(object, "instrumentation",
                        json_string(profile->flags & INDEXED_IR_LEVEL ? "IR" : "front end"));
    for (size_t i = 0; i < G_N_ELEMENTS(flag_names); i++)
        if (flag_names[i] && profile->flags & INDEXED_LOOP_ENTRIES << i)
            append(object, "flags", json_string(flag_names[i]));
    json_object_set_new(object, "summary",
                        named_numbers(summary_names, profile->summary, SUMMARY_FIELD_END));
    return object;
}

static void describe_small_sections(const struct describer *d, json_t *object) {
    const fdotap_indexed *profile = d->profile;
    for (size_t i = 0; i < profile->binary_ids->len; i++)
        append(object, "binary_ids", json_string(profile->binary_ids->pdata[i]));
    for (size_t i = 0; i < profile->vtable_names->len; i++)
        append(object, "vtable_names", text_to_json(profile->vtable_names->pdata[i]));
    if (profile->flags & INDEXED_TRACES)
        json_object_set_new(object, "traces_seen", number(profile->traces_seen));
    for (size_t i = 0; i < profile->traces->len; i++) {
        struct temporal_trace trace = g_array_index(profile->traces, struct temporal_trace, i);
        json_t *entry = json_pack("{so}", "weight", number(trace.weight));
        while (cursor_left(&trace.name_hashes))
            append(entry, "functions", name_of(d, cursor_le64(&trace.name_hashes)));
        append(object, "traces", entry);
    }
}

static uint64_t count_frames(GTree *by_stack) {
    uint64_t frames = 0;
    TREE_FOR_EACH(node, by_stack)
        frames += ((const struct memprof_stack *)g_tree_node_key(node))->depth;
    return frames;
}

static fdotap_error *check_frame_count(const memprof *memory) {
    uint64_t frames = 0;
    TREE_FOR_EACH(node, memory->records) {
        const struct memprof_record *record = g_tree_node_value(node);
        frames += count_frames(record->contexts) + count_frames(record->call_sites);
    }
    if (frames <= MAX_SHOWN_FRAMES)
        return NULL;
    return error_with_hint(error_new(FDOTAP_ERR_TOO_LARGE,
                                     "its call stacks have %" PRIu64
                                     " frames; at most %d are shown",
                                     frames, MAX_SHOWN_FRAMES),
                           "choose one function with --function");
}

static void release(void *value) {
    json_decref(value);
}

fdotap_error *indexed_to_json(const fdotap_indexed *profile, const char *function, json_t **ret) {
    g_autoptr(GPtrArray) records = NULL;
    g_autoptr(memprof) memory = NULL;
    TRY(indexed_load(profile, function, &records));
    TRY(memprof_section_load(&profile->memprof, function, &memory));
    if (function && !records->len && memprof_is_empty(memory))
        return indexed_unknown_function(function);
    TRY(check_frame_count(memory));

    g_autoptr(GHashTable) names = g_hash_table_new_full(NULL, NULL, NULL, release);
    g_autoptr(GHashTable) frames = g_hash_table_new_full(NULL, NULL, NULL, release);
    struct describer d = {profile, names, frames};
    for (size_t i = 0; i < profile->vtable_names->len; i++) {
        const char *name = profile->vtable_names->pdata[i];
        know_name(&d, llvm_name_hash(name, strlen(name)), text_to_json(name));
    }
    if (function)
        know_name(&d, memprof_function_id(function), text_to_json(function));

    json_t *object = describe_header(profile);
    if (!function)
        describe_small_sections(&d, object);
    json_object_set_new(object, "functions", json_array());
    for (size_t i = 0; i < records->len; i++)
        append(object, "functions", describe_counters(&d, records->pdata[i]));
    if (profile->memprof.version)
        json_object_set_new(object, "memprof", describe_memprof(&d, memory));
    *ret = object;
    return NULL;
}

static bool is_scalar(const json_t *value) {
    return !json_is_object(value) && !json_is_array(value);
}

static void print_scalar(const json_t *value, FILE *out) {
    if (json_is_string(value)) {
        g_autofree char *text = text_printable(json_string_value(value));
        fputs(text, out);
    } else if (json_is_integer(value)) {
        fprintf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    } else {
        fputs(json_is_true(value) ? "yes" : "no", out);
    }
}

// Prints the object's plain values on the current line, and the others indented below it.
static void print_object(json_t *object, int indent, FILE *out) {
    const char *key, *separator = "";
    json_t *value, *element;
    size_t i;
    json_object_foreach(object, key, value) {
        if (!is_scalar(value))
            continue;
        fprintf(out, "%s%s: ", separator, key);
        print_scalar(value, out);
        separator = ", ";
    }
    json_object_foreach(object, key, value) {
        if (is_scalar(value) || (json_is_array(value) && !json_array_size(value)))
            continue;
        if (*separator)
            fprintf(out, "\n%*s", indent, "");
        separator = "\n";
        fprintf(out, "%s:", key);
        if (json_is_object(value)) {
            fputc(' ', out);
            print_object(value, indent + 2, out);
        }
        json_array_foreach(value, i, element) {
            if (is_scalar(element)) {
                fputs(i ? ", " : " ", out);
                print_scalar(element, out);
            } else {
                fprintf(out, "\n%*s- ", indent, "");
                print_object(element, indent + 2, out);
            }
        }
    }
}

fdotap_error *indexed_show(const fdotap_indexed *profile, const char *function, FILE *out) {
    json_auto_t *description = NULL;
    TRY(indexed_to_json(profile, function, &description));
    print_object(description, 0, out);
    fputc('\n', out);
    return NULL;
}

fdotap_error *indexed_each_count(const fdotap_indexed *profile, profile_count_fn *visit,
                                 void *context) {
    g_autoptr(GPtrArray) records = NULL;
    g_autoptr(memprof) memory = NULL;
    TRY(indexed_load(profile, NULL, &records));
    TRY(memprof_section_load(&profile->memprof, NULL, &memory));
    for (size_t i = 0; i < records->len; i++) {
        const counters *record = records->pdata[i];
        for (size_t j = 0; j < record->count && !counters_is_marker(record); j++)
            visit(record->name, record->hash + j, record->counts[j], context);
    }
    TREE_FOR_EACH(record_node, memory->records) {
        const struct memprof_record *record = g_tree_node_value(record_node);
        g_autofree char *name = g_strdup_printf("0x%016" PRIx64, record->function);
        TREE_FOR_EACH(node, record->contexts) {
            const struct memprof_context *allocation = g_tree_node_value(node);
            if (allocation->stack->frame.function == record->function)
                visit(name, allocation->stack->digest, allocation->block.field[MEMPROF_TOTAL_SIZE],
                      context);
        }
    }
    return NULL;
}
