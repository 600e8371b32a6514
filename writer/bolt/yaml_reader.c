#include "writer/bolt/yaml_reader.h"

#include "core/numbers.h"
#include "core/sorted.h"
#include "core/text.h"
#include "symbolizer/demangle.h"
#include "writer/bolt/yaml_profile.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

fdotap_error *bolt_yaml_add(void **sum, GBytes *contents, uint64_t weight) {
    g_autoptr(yaml_profile) profile = NULL;
    TRY(yaml_profile_parse(g_bytes_get_data(contents, NULL), g_bytes_get_size(contents), weight,
                           &profile));
    if (*sum)
        return yaml_profile_absorb(*sum, profile);
    *sum = g_steal_pointer(&profile);
    return NULL;
}

fdotap_error *bolt_yaml_read(GBytes *contents, void **ret) {
    *ret = NULL;
    return bolt_yaml_add(ret, contents, 1);
}

fdotap_error *bolt_yaml_write(void *sum, FILE *out) {
    yaml_profile_write(sum, out);
    return NULL;
}

void bolt_yaml_free(void *profile) {
    yaml_profile_free(profile);
}

// A block's samples, or one of its edges or calls.
struct row {
    uint64_t block, count;
    const struct yaml_kind *kind;
    const struct yaml_item *item;
};
DEFINE_ARRAY(row_array, struct row);

static void add_rows(row_array *rows, const struct yaml_item *block, size_t list,
                     size_t count_field) {
    for (size_t i = 0; block->lists[list] && i < block->lists[list]->count; i++) {
        const struct yaml_item *item = &block->lists[list]->items[i];
        row_array_append(rows, (struct row){.block = block->values[YAML_BLOCK_ID],
                                            .count = item->values[count_field],
                                            .kind = yaml_blocks.lists[list],
                                            .item = item});
    }
}

static row_array *rows_of(const struct yaml_item *function) {
    row_array *rows = row_array_new();
    const yaml_items *blocks = function->lists[YAML_FUNCTION_BLOCKS];
    for (size_t i = 0; blocks && i < blocks->count; i++) {
        const struct yaml_item *block = &blocks->items[i];
        if (block->values[YAML_BLOCK_EVENTS])
            row_array_append(rows, (struct row){.block = block->values[YAML_BLOCK_ID],
                                                .count = block->values[YAML_BLOCK_EVENTS],
                                                .kind = &yaml_blocks,
                                                .item = block});
        add_rows(rows, block, YAML_BLOCK_CALLS, YAML_CALL_COUNT);
        add_rows(rows, block, YAML_BLOCK_SUCCESSORS, YAML_SUCCESSOR_COUNT);
    }
    return rows;
}

// Such as "block 2 -> block 5".
static char *describe_row(const yaml_profile *profile, const struct row *row) {
    const uint64_t *values = row->item->values;
    if (row->kind == &yaml_blocks)
        return g_strdup_printf("block %" PRIu64, row->block);
    if (row->kind == &yaml_successors)
        return g_strdup_printf("block %" PRIu64 " -> block %" PRIu64, row->block,
                               values[YAML_SUCCESSOR_BLOCK]);
    const struct yaml_item *callee =
        FIND_SORTED(profile->functions->items, profile->functions->count, .values[YAML_FUNCTION_ID],
                    values[YAML_CALL_FUNCTION]);
    g_autofree char *name = text_printable(callee ? callee->name : "[unknown]");
    return g_strdup_printf("block %" PRIu64 " +0x%" PRIx64 " calls %s", row->block,
                           values[YAML_CALL_OFFSET], name);
}

struct listing {
    const struct yaml_item *function;
    uint64_t total;
};
DEFINE_ARRAY(listing_array, struct listing);

static int compare_listings(const void *left, const void *right) {
    const struct listing *a = left, *b = right;
    return COMPARE(b->total, a->total) ?: strcmp(a->function->name, b->function->name);
}

// Hottest first. "f" also finds the static "f/1", and "f(*2)", which has two names.
static fdotap_error *list_functions(const yaml_profile *profile, const char *wanted,
                                    listing_array *listings) {
    for (size_t i = 0; i < profile->functions->count; i++) {
        struct listing listing = {.function = &profile->functions->items[i]};
        const char *name = listing.function->name;
        if (wanted && !(g_str_has_prefix(name, wanted) && strchr("/(", name[strlen(wanted)])))
            continue;
        g_autoptr(row_array) rows = rows_of(listing.function);
        for (size_t k = 0; k < rows->count; k++)
            listing.total = saturating_add(listing.total, rows->items[k].count);
        listing_array_append(listings, listing);
    }
    if (!listings->count)
        return error_with_hint(
            error_new(FDOTAP_ERR_UNKNOWN_FUNCTION, "no records for a function named %s", wanted),
            "names are mangled, as `fdotap show` lists them");
    g_array_sort(&listings->raw, compare_listings);
    return NULL;
}

fdotap_error *bolt_yaml_show(void *opaque, const char *function, FILE *out) {
    const yaml_profile *profile = opaque;
    g_autoptr(listing_array) listings = listing_array_new();
    TRY(list_functions(profile, function, listings));
    g_autofree char *binary = text_printable(profile->header[YAML_BINARY_NAME] ?: "a binary");
    fprintf(out, "BOLT YAML: %u functions of %s\n", profile->functions->count, binary);
    for (size_t i = 0; i < listings->count; i++) {
        const struct listing *listing = &listings->items[i];
        g_autofree char *name = text_printable(listing->function->name), *plain = demangle(name);
        fprintf(out, "\n%s: %" PRIu64 " in all, entered %" PRIu64 " times\n", name, listing->total,
                listing->function->values[YAML_FUNCTION_EXEC]);
        if (!g_str_equal(plain, name))
            fprintf(out, "  %s\n", plain);
        g_autoptr(row_array) rows = rows_of(listing->function);
        for (size_t k = 0; k < rows->count; k++) {
            g_autofree char *place = describe_row(profile, &rows->items[k]);
            fprintf(out, "%14" PRIu64 "  %s\n", rows->items[k].count, place);
        }
    }
    return NULL;
}

// With the keys of the file. JSON's integers are signed, so hashes are strings.
static json_t *item_to_json(const struct yaml_kind *kind, const struct yaml_item *item) {
    json_t *object = json_object();
    if (item->name)
        json_object_set_new(object, "name", text_to_json(item->name));
    for (size_t i = 0; kind->fields[i].name; i++)
        json_object_set_new(object, kind->fields[i].name,
                            kind->fields[i].is_hex ? json_sprintf("0x%" PRIx64, item->values[i])
                                                   : count_to_json(item->values[i]));
    for (size_t i = 0; kind->lists[i]; i++) {
        json_t *list = json_array();
        for (size_t k = 0; item->lists[i] && k < item->lists[i]->count; k++)
            json_array_append_new(list, item_to_json(kind->lists[i], &item->lists[i]->items[k]));
        json_object_set_new(object, kind->lists[i]->list_name, list);
    }
    return object;
}

fdotap_error *bolt_yaml_to_json(void *opaque, const char *function, json_t **ret) {
    const yaml_profile *profile = opaque;
    g_autoptr(listing_array) listings = listing_array_new();
    TRY(list_functions(profile, function, listings));
    json_t *header = json_object(), *functions = json_array();
    for (enum yaml_header i = 0; i < YAML_HEADER_COUNT; i++)
        if (profile->header[i])
            json_object_set_new(header, yaml_header_names[i], text_to_json(profile->header[i]));
    for (size_t i = 0; i < listings->count; i++) {
        json_t *object = item_to_json(&yaml_functions, listings->items[i].function);
        json_object_set_new(object, "total", count_to_json(listings->items[i].total));
        json_array_append_new(functions, object);
    }
    *ret = json_pack("{ss so so}", "format", "bolt-yaml", "header", header, "functions", functions);
    return NULL;
}

// A call's place has no callee, since another profile need not list that function.
fdotap_error *bolt_yaml_each_count(void *opaque, profile_count_fn *visit, void *context) {
    const yaml_profile *profile = opaque;
    for (size_t i = 0; i < profile->functions->count; i++) {
        const struct yaml_item *function = &profile->functions->items[i];
        g_autoptr(row_array) rows = rows_of(function);
        for (size_t k = 0; k < rows->count; k++) {
            const struct row *row = &rows->items[k];
            bool is_call = row->kind == &yaml_calls, is_edge = row->kind == &yaml_successors;
            uint64_t key = row->item->values[is_call ? YAML_CALL_OFFSET : YAML_SUCCESSOR_BLOCK];
            uint64_t place[] = {row->block, is_call, is_edge, key};
            visit(function->name, XXH3_64bits(place, sizeof place), row->count, context);
        }
    }
    return NULL;
}
