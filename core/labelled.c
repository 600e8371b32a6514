#include "core/labelled.h"

#include "core/numbers.h"

#include <string.h>

// By group first, so that a group's parts are neighbours.
static int compare_parts(const void *left, const void *right, void *unused) {
    const fdotap_recording *a = left, *b = right;
    return strcmp(a->group, b->group) ?: strcmp(a->labels, b->labels);
}

static GTree *parts_of(fdotap_recording *recording) {
    if (!recording->labelled)
        recording->labelled =
            g_tree_new_full(compare_parts, NULL, NULL, (GDestroyNotify)fdotap_recording_free);
    return recording->labelled;
}

GPtrArray *recording_parts(const fdotap_recording *recording) {
    GPtrArray *parts = g_ptr_array_new();
    g_ptr_array_add(parts, (void *)recording);
    GTreeNode *node = recording->labelled ? g_tree_node_first(recording->labelled) : NULL;
    for (; node; node = g_tree_node_next(node))
        g_ptr_array_add(parts, g_tree_node_value(node));
    return parts;
}

static void set_labels(fdotap_recording *part, const char *labels) {
    g_free(part->labels);
    g_free(part->group);
    part->labels = g_strdup(labels);
    part->group = labels_of_group(labels);
    part->is_folded = labels_are_folded(labels);
}

fdotap_recording *recording_part(fdotap_recording *recording, const char *labels) {
    if (!*labels)
        return recording;
    g_autoptr(fdotap_recording) fresh = fdotap_recording_new();
    set_labels(fresh, labels);
    fdotap_recording *part = g_tree_lookup(parts_of(recording), fresh);
    if (part)
        return part;
    g_tree_insert(recording->labelled, fresh, fresh);
    return g_steal_pointer(&fresh);
}

static GPtrArray *group_members(fdotap_recording *recording, char *group) {
    GPtrArray *members = g_ptr_array_new();
    fdotap_recording first = {.group = group, .labels = ""};
    for (GTreeNode *node = g_tree_lower_bound(parts_of(recording), &first); node;
         node = g_tree_node_next(node)) {
        fdotap_recording *member = g_tree_node_value(node);
        if (!g_str_equal(member->group, group))
            break;
        g_ptr_array_add(members, member);
    }
    return members;
}

// Adds one plain recording to another.
typedef void add_fn(fdotap_recording *into, const fdotap_recording *from, uint64_t weight);

// Makes one part of the members, under labels that also cover `newcomer`.
static fdotap_recording *fold(fdotap_recording *recording, const GPtrArray *members,
                              const char *newcomer, add_fn *add) {
    g_autofree char *labels = g_strdup(newcomer);
    for (size_t i = 0; i < members->len; i++) {
        g_autofree char *narrower = g_steal_pointer(&labels);
        labels = labels_fold(narrower, ((const fdotap_recording *)members->pdata[i])->labels);
    }
    fdotap_recording *folded = recording_part(recording, labels);
    for (size_t i = 0; i < members->len; i++) {
        if (members->pdata[i] == folded)
            continue;
        add(folded, members->pdata[i], 1);
        g_tree_remove(recording->labelled, members->pdata[i]);
    }
    return folded;
}

// The part that is to take the counts of `from`.
static fdotap_recording *place_for(fdotap_recording *recording, const fdotap_recording *from,
                                   add_fn *add) {
    if (!*from->labels)
        return recording;
    fdotap_recording *same = g_tree_lookup(parts_of(recording), from);
    if (same)
        return same;
    g_autoptr(GPtrArray) members = group_members(recording, from->group);
    const fdotap_recording *first = members->len ? members->pdata[0] : NULL;
    if (from->is_folded || members->len >= MAX_INSTANCES || (first && first->is_folded))
        return fold(recording, members, from->labels, add);
    return recording_part(recording, from->labels);
}

static void add_parts(fdotap_recording *into, const fdotap_recording *from, uint64_t weight,
                      add_fn *add) {
    g_autoptr(GPtrArray) parts = recording_parts(from);
    for (size_t i = 0; i < parts->len; i++)
        add(place_for(into, parts->pdata[i], add), parts->pdata[i], weight);
}

fdotap_error *fdotap_recording_merge(fdotap_recording *into, const fdotap_recording *from,
                                     uint64_t weight) {
    if (weight == 0)
        return error_new(FDOTAP_ERR_USAGE, "a weight must be 1 or more");
    if (into == from)
        return error_new(FDOTAP_ERR_USAGE, "cannot merge a recording into itself");
    add_parts(into, from, weight, recording_merge_part);
    return NULL;
}

static void append(fdotap_recording *run, const fdotap_recording *later, uint64_t weight) {
    g_assert(weight == 1);
    recording_append_part(run, later);
}

void recording_append(fdotap_recording *run, const fdotap_recording *later) {
    add_parts(run, later, 1, append);
}

static void swap_counts(fdotap_recording *a, fdotap_recording *b) {
    fdotap_recording old_a = *a, old_b = *b;
    *a = old_b;
    *b = old_a;
    a->labels = old_a.labels;
    a->group = old_a.group;
    a->is_folded = old_a.is_folded;
    a->labelled = old_a.labelled;
    b->labels = old_b.labels;
    b->group = old_b.group;
    b->is_folded = old_b.is_folded;
    b->labelled = old_b.labelled;
}

static bool is_blank(const fdotap_recording *part) {
    return !part->modes && !g_tree_nnodes(part->counters) && !g_tree_nnodes(part->binaries);
}

void recording_adopt(fdotap_recording *run, const char *labels, fdotap_recording *later) {
    g_assert(!later->labelled);
    set_labels(later, labels);
    fdotap_recording *part = place_for(run, later, append);
    if (is_blank(part))
        swap_counts(part, later);
    else
        recording_append_part(part, later);
    fdotap_recording_free(later);
}

bool recording_select(fdotap_recording *recording, const char *const *selector) {
    bool meets_folded = false;
    g_autoptr(GPtrArray) parts = recording_parts(recording);
    for (size_t i = 0; i < parts->len; i++) {
        fdotap_recording *part = parts->pdata[i];
        meets_folded |= part->is_folded && selector_meets_folded(selector, part->labels);
        if (selector_matches(selector, part->labels))
            continue;
        if (part != recording) {
            g_tree_remove(recording->labelled, part);
            continue;
        }
        g_autoptr(fdotap_recording) nothing = fdotap_recording_new();
        swap_counts(recording, nothing);
    }
    return meets_folded;
}

fdotap_error *fdotap_recording_select(fdotap_recording *recording, const char *const *selector) {
    TRY(selector_check(selector));
    recording_select(recording, selector);
    return NULL;
}

fdotap_recording *recording_sum_of(const GPtrArray *parts) {
    fdotap_recording *sum = fdotap_recording_new();
    for (size_t i = 0; i < parts->len; i++)
        recording_merge_part(sum, parts->pdata[i], 1);
    if (!recording_counter(sum, COUNTER_DURATION))
        recording_count(sum, COUNTER_DURATION, recording_counter(sum, COUNTER_LABELLED_DURATION));
    g_tree_remove(sum->counters, COUNTER_LABELLED_DURATION);
    return sum;
}

const fdotap_recording *recording_plain(const fdotap_recording *recording,
                                        fdotap_recording **ret_copy) {
    if (!recording->labelled)
        return recording;
    g_autoptr(GPtrArray) parts = recording_parts(recording);
    *ret_copy = recording_sum_of(parts);
    return *ret_copy;
}

void recording_flatten(fdotap_recording *recording) {
    if (!recording->labelled)
        return;
    g_autoptr(GPtrArray) parts = recording_parts(recording);
    g_autoptr(fdotap_recording) sum = recording_sum_of(parts);
    g_tree_unref(g_steal_pointer(&recording->labelled));
    swap_counts(recording, sum);
}

uint64_t fdotap_recording_samples(const fdotap_recording *recording) {
    g_autoptr(GPtrArray) parts = recording_parts(recording);
    uint64_t samples = 0;
    for (size_t i = 0; i < parts->len; i++)
        samples = saturating_add(samples, recording_counter(parts->pdata[i], COUNTER_SAMPLES));
    return samples;
}

static bool part_has_counts(const fdotap_recording *part) {
    g_autoptr(GPtrArray) binaries = recording_binaries_by_samples(part);
    return binaries->len > 0;
}

bool recording_has_counts(const fdotap_recording *recording) {
    g_autoptr(GPtrArray) parts = recording_parts(recording);
    for (size_t i = 0; i < parts->len; i++)
        if (part_has_counts(parts->pdata[i]))
            return true;
    return false;
}

static void free_service(void *data) {
    struct service *service = data;
    g_free(service->name);
    g_free(service->namespace);
    g_ptr_array_unref(service->parts);
    g_free(service);
}

static int compare_services(const void *left, const void *right) {
    const struct service *a = *(void *const *)left, *b = *(void *const *)right;
    return COMPARE(b->cycles, a->cycles) ?: g_strcmp0(a->namespace, b->namespace) ?: g_strcmp0(a->name, b->name);
}

static struct service *service_of(const fdotap_recording *part, GHashTable *by_key,
                                  GPtrArray *services) {
    g_autofree char *name = labels_get(part->labels, LABEL_SERVICE);
    g_autofree char *namespace = labels_get(part->labels, LABEL_NAMESPACE);
    g_autofree char *key = g_strconcat(namespace ?: "", ",", name, NULL);
    struct service *service = g_hash_table_lookup(by_key, key);
    if (service)
        return service;
    service = g_new(struct service, 1);
    *service = (struct service){.name = g_steal_pointer(&name),
                                .namespace = g_steal_pointer(&namespace),
                                .parts = g_ptr_array_new()};
    g_hash_table_insert(by_key, g_steal_pointer(&key), service);
    g_ptr_array_add(services, service);
    return service;
}

static bool service_has_counts(const struct service *service) {
    for (size_t i = 0; i < service->parts->len; i++)
        if (part_has_counts(service->parts->pdata[i]))
            return true;
    return false;
}

GPtrArray *recording_services(const fdotap_recording *recording) {
    GPtrArray *services = g_ptr_array_new_with_free_func(free_service);
    g_autoptr(GHashTable) by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) parts = recording_parts(recording);
    for (size_t i = 0; i < parts->len; i++) {
        fdotap_recording *part = parts->pdata[i];
        struct service *service = service_of(part, by_key, services);
        g_ptr_array_add(service->parts, part);
        service->samples =
            saturating_add(service->samples, recording_counter(part, COUNTER_SAMPLES));
        service->cycles = wide_add(service->cycles, recording_weights(part).samples.cycles);
    }
    for (size_t i = services->len; i-- > 0;)
        if (!service_has_counts(services->pdata[i]))
            g_ptr_array_remove_index_fast(services, i);
    g_ptr_array_sort(services, compare_services);
    return services;
}

char *service_title(const struct service *service) {
    const char *name = service->name ?: UNLABELLED_SERVICE;
    return service->namespace ? g_strconcat(service->namespace, "/", name, NULL) : g_strdup(name);
}
