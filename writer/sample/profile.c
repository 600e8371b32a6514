#include "writer/sample/profile.h"

#include "core/numbers.h"
#include "core/sorted.h"
#include "writer/sample/context_names.h"

#include <stdlib.h>
#include <string.h>

// A large program has a million nodes with a few items each, too many for three GArrays apiece. An
// array has room for the next power of two instead.
#define APPEND(array, count, ...)                                                                  \
    do {                                                                                           \
        if (((count) & ((count) - 1)) == 0)                                                        \
            (array) = g_realloc_n(array, MAX((size_t)(count) * 2, 1), sizeof(typeof(*(array))));   \
        (array)[(count)++] = (__VA_ARGS__);                                                        \
    } while (0)

sample_profile *sample_profile_new(struct sample_encoding encoding) {
    sample_profile *profile = g_new0(sample_profile, 1);
    profile->encoding = encoding;
    profile->symbols = g_hash_table_new(g_str_hash, g_str_equal);
    profile->strings = g_string_chunk_new(1 << 16);
    return profile;
}

static void node_free(struct sample_node *node);

static void node_deinit(struct sample_node *node) {
    for (uint32_t i = 0; i < node->child_count; i++)
        node_free(node->children[i]);
    g_free(node->records);
    g_free(node->calls);
    g_free(node->vtables);
    g_free(node->children);
}

static void node_free(struct sample_node *node) {
    node_deinit(node);
    g_free(node);
}

void sample_profile_free(sample_profile *profile) {
    if (!profile)
        return;
    node_deinit(&profile->top);
    g_hash_table_unref(profile->symbols);
    g_string_chunk_free(profile->strings);
    g_free(profile);
}

const char *sample_profile_string(sample_profile *profile, const char *text, size_t length) {
    return g_string_chunk_insert_len(profile->strings, text, (gssize)length);
}

void sample_profile_add_symbol(sample_profile *profile, const char *name) {
    if (!g_hash_table_contains(profile->symbols, name))
        g_hash_table_add(profile->symbols, g_string_chunk_insert(profile->strings, name));
}

void sample_node_add_record(struct sample_node *node, uint64_t place, uint64_t count) {
    APPEND(node->records, node->record_count, (struct sample_record){place, count});
}

void sample_node_add_call(struct sample_node *node, uint64_t place, const char *target,
                          uint64_t count) {
    APPEND(node->calls, node->call_count, (struct sample_call){place, count, target});
}

void sample_node_add_vtable(struct sample_node *node, uint64_t place, const char *vtable,
                            uint64_t count) {
    APPEND(node->vtables, node->vtable_count, (struct sample_call){place, count, vtable});
}

struct sample_node *sample_node_add_child(struct sample_node *node, uint64_t place,
                                          const char *name) {
    struct sample_node *child = g_new(struct sample_node, 1);
    *child = (struct sample_node){.place = place, .name = name};
    APPEND(node->children, node->child_count, child);
    return child;
}

static int compare_names(const char *a, const char *b) {
    return a == b ? 0 : strcmp(a, b);
}

static int compare_records(const void *left, const void *right) {
    const struct sample_record *a = left, *b = right;
    return COMPARE(a->place, b->place);
}

static int compare_calls(const void *left, const void *right) {
    const struct sample_call *a = left, *b = right;
    return COMPARE(a->place, b->place) ?: compare_names(a->target, b->target);
}

static int compare_sites(const void *left, const void *right) {
    const struct sample_node *a = *(void *const *)left, *b = *(void *const *)right;
    return COMPARE(a->place, b->place) ?: compare_names(a->name, b->name);
}

static int compare_children(const void *left, const void *right) {
    const struct sample_node *a = *(void *const *)left, *b = *(void *const *)right;
    return compare_sites(left, right) ?: COMPARE(a->checksum, b->checksum);
}

// Files are mostly in order already. Returns whether the items were, with no two equal.
static inline bool sort_if_needed(void *items, size_t count, size_t size, GCompareFunc compare) {
    for (size_t i = 1; i < count; i++) {
        if (compare((char *)items + (i - 1) * size, (char *)items + i * size) >= 0) {
            qsort(items, count, size, compare);
            return false;
        }
    }
    return true;
}

static void combine_records(struct sample_node *node, enum record_rule rule) {
    if (sort_if_needed(node->records, node->record_count, sizeof *node->records, compare_records))
        return;
    struct sample_record *last = node->records;
    for (uint32_t i = 1; i < node->record_count; i++) {
        struct sample_record record = node->records[i];
        if (record.place != last->place)
            *++last = record;
        else if (rule == RECORDS_ADD)
            last->count = saturating_add(last->count, record.count);
        else
            last->count = MAX(last->count, record.count);
    }
    node->record_count = last + 1 - node->records;
}

static void combine_calls(struct sample_call *calls, uint32_t *count) {
    if (sort_if_needed(calls, *count, sizeof *calls, compare_calls))
        return;
    struct sample_call *last = calls;
    for (uint32_t i = 1; i < *count; i++) {
        if (compare_calls(last, &calls[i]) != 0)
            *++last = calls[i];
        else
            last->count = saturating_add(last->count, calls[i].count);
    }
    *count = last + 1 - calls;
}

// GCC drops a function whose file is wrong, and takes one with no file for any of its name.
static void add_node_fields(struct sample_node *into, const struct sample_node *from,
                            uint64_t weight) {
    add_weighted(&into->total, from->total, weight);
    add_weighted(&into->head, from->head, weight);
    into->attributes |= from->attributes;
    if (from->timestamp && (!into->timestamp || from->timestamp < into->timestamp))
        into->timestamp = from->timestamp;
    if (into->file && g_strcmp0(into->file, from->file) != 0)
        into->file = NULL;
}

static void absorb(struct sample_node *into, struct sample_node *from) {
    add_node_fields(into, from, 1);
    for (uint32_t i = 0; i < from->record_count; i++)
        APPEND(into->records, into->record_count, from->records[i]);
    for (uint32_t i = 0; i < from->call_count; i++)
        APPEND(into->calls, into->call_count, from->calls[i]);
    for (uint32_t i = 0; i < from->vtable_count; i++)
        APPEND(into->vtables, into->vtable_count, from->vtables[i]);
    for (uint32_t i = 0; i < from->child_count; i++)
        APPEND(into->children, into->child_count, from->children[i]);
    from->child_count = 0;
    node_free(from);
}

static void combine_children(struct sample_node *node) {
    if (sort_if_needed(node->children, node->child_count, sizeof(void *), compare_children))
        return;
    struct sample_node **last = node->children;
    for (uint32_t i = 1; i < node->child_count; i++) {
        if (compare_children(last, &node->children[i]) != 0)
            *++last = node->children[i];
        else
            absorb(*last, node->children[i]);
    }
    node->child_count = last + 1 - node->children;
}

void sample_node_normalize(struct sample_node *node, enum record_rule rule) {
    combine_records(node, rule);
    combine_calls(node->calls, &node->call_count);
    combine_calls(node->vtables, &node->vtable_count);
    combine_children(node);
    for (uint32_t i = 0; i < node->child_count; i++)
        sample_node_normalize(node->children[i], rule);
}

static struct sample_node *find_among(struct sample_node **nodes, uint32_t count,
                                      const struct sample_node *key, GCompareFunc compare) {
    void **found = count ? bsearch(&key, nodes, count, sizeof(void *), compare) : NULL;
    return found ? *found : NULL;
}

struct sample_node *sample_node_find(const struct sample_node *node, uint64_t place,
                                     const char *name) {
    struct sample_node key = {.place = place, .name = name};
    return find_among(node->children, node->child_count, &key, compare_sites);
}

uint32_t sample_node_calls_at(const struct sample_node *node, uint32_t first, uint64_t place) {
    uint32_t end = first;
    while (end < node->call_count && node->calls[end].place == place)
        end++;
    return end - first;
}

const struct sample_call *sample_node_find_call(const struct sample_node *node, uint64_t place,
                                                const char *target) {
    struct sample_call key = {.place = place, .target = target};
    return node->call_count
               ? bsearch(&key, node->calls, node->call_count, sizeof key, compare_calls)
               : NULL;
}

static void remove_calls(struct sample_node *node, uint32_t first, uint32_t count) {
    node->call_count -= count;
    for (uint32_t i = first; i < node->call_count; i++)
        node->calls[i] = node->calls[i + count];
}

void sample_node_remove_call(struct sample_node *node, uint64_t place, const char *target) {
    struct sample_record *record = FIND_SORTED(node->records, node->record_count, .place, place);
    if (!record)
        return;
    const struct sample_call *call = sample_node_find_call(node, place, target);
    if (call) {
        uint64_t count = MIN(call->count, record->count);
        record->count -= count;
        node->total -= MIN(count, node->total);
        remove_calls(node, call - node->calls, 1);
    }
    if (record->count)
        return;
    uint32_t first_call = COUNT_BELOW(node->calls, node->call_count, .place, place);
    remove_calls(node, first_call, sample_node_calls_at(node, first_call, place));
    node->record_count--;
    memmove(record, record + 1, (node->records + node->record_count - record) * sizeof *record);
}

void sample_node_raise_records_to_calls(struct sample_node *function) {
    for (uint32_t i = 0, call = 0; i < function->record_count; i++) {
        struct sample_record *record = &function->records[i];
        uint64_t sum = 0;
        for (uint32_t left = sample_node_calls_at(function, call, record->place); left; left--)
            sum = saturating_add(sum, function->calls[call++].count);
        record->count = MAX(record->count, sum);
    }
}

static void remove_below(struct sample_node *node, unsigned depth, sample_node_filter *unwanted,
                         void *context) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < node->child_count; i++) {
        struct sample_node *child = node->children[i];
        if (unwanted(child, depth, context)) {
            node_free(child);
        } else {
            remove_below(child, depth + 1, unwanted, context);
            node->children[kept++] = child;
        }
    }
    node->child_count = kept;
}

void sample_node_remove(struct sample_node *node, sample_node_filter *unwanted, void *context) {
    remove_below(node, 0, unwanted, context);
}

void sample_node_sum_totals(struct sample_node *node) {
    node->total = 0;
    for (uint32_t i = 0; i < node->record_count; i++)
        node->total = saturating_add(node->total, node->records[i].count);
    for (uint32_t i = 0; i < node->child_count; i++) {
        sample_node_sum_totals(node->children[i]);
        node->total = saturating_add(node->total, node->children[i]->total);
    }
}

// Without a profile, the text is borrowed.
static const char *shared_copy(sample_profile *profile, const char *text) {
    return profile && text ? g_string_chunk_insert_const(profile->strings, text) : text;
}

// The three merges add in place what both nodes have, which in a fleet's profiles is nearly all.
static void merge_records(struct sample_node *into, const struct sample_node *from,
                          uint64_t weight) {
    uint32_t known = into->record_count, at = 0;
    for (uint32_t i = 0; i < from->record_count; i++) {
        struct sample_record record = from->records[i];
        while (at < known && into->records[at].place < record.place)
            at++;
        if (at < known && into->records[at].place == record.place)
            add_weighted(&into->records[at].count, record.count, weight);
        else
            sample_node_add_record(into, record.place, saturating_mul(record.count, weight));
    }
    if (into->record_count > known)
        combine_records(into, RECORDS_ADD);
}

static void merge_calls(sample_profile *owner, struct sample_node *into,
                        const struct sample_node *from, uint64_t weight) {
    uint32_t known = into->call_count, at = 0;
    for (uint32_t i = 0; i < from->call_count; i++) {
        const struct sample_call *call = &from->calls[i];
        int order = 1;
        while (at < known && (order = compare_calls(&into->calls[at], call)) < 0)
            at++;
        if (order == 0)
            add_weighted(&into->calls[at++].count, call->count, weight);
        else
            sample_node_add_call(into, call->place, shared_copy(owner, call->target),
                                 saturating_mul(call->count, weight));
    }
    if (into->call_count > known)
        combine_calls(into->calls, &into->call_count);
}

void sample_node_add_counts(struct sample_node *into, const struct sample_node *from) {
    into->total = saturating_add(into->total, from->total);
    into->head = saturating_add(into->head, from->head);
    merge_records(into, from, 1);
    merge_calls(NULL, into, from, 1);
}

static void merge_vtables(sample_profile *owner, struct sample_node *into,
                          const struct sample_node *from, uint64_t weight) {
    for (uint32_t i = 0; i < from->vtable_count; i++) {
        const struct sample_call *vtable = &from->vtables[i];
        sample_node_add_vtable(into, vtable->place, shared_copy(owner, vtable->target),
                               saturating_mul(vtable->count, weight));
    }
    combine_calls(into->vtables, &into->vtable_count);
}

static void merge_nodes(sample_profile *owner, struct sample_node *into,
                        const struct sample_node *from, uint64_t weight) {
    add_node_fields(into, from, weight);
    merge_records(into, from, weight);
    merge_calls(owner, into, from, weight);
    merge_vtables(owner, into, from, weight);
    uint32_t known = into->child_count;
    for (uint32_t i = 0; i < from->child_count; i++) {
        const struct sample_node *child = from->children[i];
        struct sample_node *twin = find_among(into->children, known, child, compare_children);
        if (!twin) {
            twin = sample_node_add_child(into, child->place, shared_copy(owner, child->name));
            twin->file = shared_copy(owner, child->file);
            twin->checksum = child->checksum;
        }
        merge_nodes(owner, twin, child, weight);
    }
    if (into->child_count > known)
        combine_children(into);
}

void sample_profile_merge(sample_profile *into, const sample_profile *from, uint64_t weight) {
    merge_nodes(into, &into->top, &from->top, weight);
    into->encoding.flow_sensitive |= from->encoding.flow_sensitive;
    into->encoding.preinlined |= from->encoding.preinlined;
    into->encoding.partial |= from->encoding.partial;
    into->names_are_hashes |= from->names_are_hashes;
    into->encoding.unique_names |= from->encoding.unique_names;
    GHashTableIter symbols;
    g_hash_table_iter_init(&symbols, from->symbols);
    for (void *name; g_hash_table_iter_next(&symbols, &name, NULL);)
        sample_profile_add_symbol(into, name);
}

size_t sample_node_keep_hottest_versions(struct sample_node *node) {
    size_t dropped = 0;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < node->child_count; i++) {
        struct sample_node *child = node->children[i];
        if (!kept || compare_sites(&node->children[kept - 1], &child) != 0) {
            node->children[kept++] = child;
            continue;
        }
        struct sample_node *colder = child;
        if (child->total > node->children[kept - 1]->total) {
            colder = node->children[kept - 1];
            node->children[kept - 1] = child;
        }
        node->total -= MIN(node->total, colder->total);
        node_free(colder);
        dropped++;
    }
    node->child_count = kept;
    for (uint32_t i = 0; i < kept; i++) {
        uint64_t before = node->children[i]->total;
        dropped += sample_node_keep_hottest_versions(node->children[i]);
        node->total -= MIN(node->total, before - node->children[i]->total);
    }
    return dropped;
}

const char *sample_node_function(const sample_profile *profile, const struct sample_node *node) {
    return profile->encoding.contexts ? context_name_function(node->name) : node->name;
}

static int compare_totals(const void *left, const void *right) {
    const struct sample_node *a = *(void *const *)left, *b = *(void *const *)right;
    return COMPARE(b->total, a->total) ?: strcmp(a->name, b->name);
}

GPtrArray *sample_profile_hottest(const sample_profile *profile) {
    GPtrArray *functions = g_ptr_array_sized_new(profile->top.child_count);
    for (uint32_t i = 0; i < profile->top.child_count; i++)
        g_ptr_array_add(functions, profile->top.children[i]);
    g_ptr_array_sort(functions, compare_totals);
    return functions;
}

static int compare_call_counts(const void *left, const void *right) {
    const struct sample_call *a = left, *b = right;
    return COMPARE(b->count, a->count) ?: strcmp(a->target, b->target);
}

struct sample_call *sample_calls_hottest(const struct sample_call *calls, uint32_t count) {
    struct sample_call *copy = g_memdup2(calls, count * sizeof *calls);
    sort_if_needed(copy, count, sizeof *copy, compare_call_counts);
    return copy;
}

static void collect_counts(const struct sample_node *node, GArray *counts) {
    for (uint32_t i = 0; i < node->record_count; i++)
        g_array_append_val(counts, node->records[i].count);
    for (uint32_t i = 0; i < node->child_count; i++)
        if (!(node->children[i]->attributes & ATTRIBUTE_ALSO_IN_FUNCTION))
            collect_counts(node->children[i], counts);
}

static struct sample_summary summarize(const struct sample_node *top) {
    g_autoptr(GArray) counts = g_array_new(false, false, sizeof(uint64_t));
    struct sample_summary summary = {.functions = top->child_count};
    for (uint32_t i = 0; i < top->child_count; i++) {
        collect_counts(top->children[i], counts);
        summary.max_head = MAX(summary.max_head, top->children[i]->head);
    }
    summary.records = summarize_counts(counts);
    return summary;
}

struct sample_summary sample_profile_summarize(const sample_profile *profile) {
    if (!profile->encoding.contexts)
        return summarize(&profile->top);
    struct sample_node top = {0};
    for (uint32_t i = 0; i < profile->top.child_count; i++) {
        const struct sample_node *context = profile->top.children[i];
        const char *function = context_name_function(context->name);
        merge_nodes(NULL, sample_node_add_child(&top, 0, function), context, 1);
    }
    sample_node_normalize(&top, RECORDS_ADD);
    struct sample_summary summary = summarize(&top);
    node_deinit(&top);
    return summary;
}
