#include "writer/bolt/yaml_profile.h"

#include "core/numbers.h"
#include "core/sorted.h"
#include "core/text.h"

#include <string.h>

#define UNKNOWN_BUILD_ID "<unknown>"

const struct yaml_kind yaml_successors = {
    .list_name = "succ",
    .fields = {{"bid", YAML_KEY}, {"cnt", YAML_COUNT}, {"mis", YAML_COUNT, .is_optional = true}},
};

const struct yaml_kind yaml_calls = {
    .list_name = "calls",
    .fields = {{"off", YAML_KEY, .is_hex = true},
               {"fid", YAML_KEY},
               {"disc", YAML_KEY, .is_optional = true},
               {"cnt", YAML_COUNT},
               {"mis", YAML_COUNT, .is_optional = true}},
};

const struct yaml_kind yaml_blocks = {
    .list_name = "blocks",
    .fields = {{"bid", YAML_KEY},
               {"insns", YAML_SHAPE},
               {"hash", YAML_SHAPE, .is_optional = true, .is_hex = true},
               {"exec", YAML_COUNT, .is_optional = true},
               {"events", YAML_COUNT, .is_optional = true}},
    .lists = {&yaml_calls, &yaml_successors},
};

const struct yaml_kind yaml_functions = {
    .list_name = "functions",
    .fields = {{"fid", YAML_KEY},
               {"hash", YAML_SHAPE, .is_hex = true},
               {"exec", YAML_COUNT},
               {"extern", YAML_COUNT, .is_optional = true},
               {"nblocks", YAML_SHAPE}},
    .lists = {&yaml_blocks},
};

const char *const yaml_header_names[YAML_HEADER_COUNT] = {
    [YAML_VERSION] = "profile-version",  [YAML_BINARY_NAME] = "binary-name",
    [YAML_BUILD_ID] = "binary-build-id", [YAML_FLAGS] = "profile-flags",
    [YAML_ORIGIN] = "profile-origin",    [YAML_EVENTS] = "profile-events",
    [YAML_DFS_ORDER] = "dfs-order",      [YAML_HASH_FUNCTION] = "hash-func",
};

static void item_clear(void *pointer) {
    struct yaml_item *item = pointer;
    g_free(item->name);
    for (size_t i = 0; i < YAML_MAX_LISTS; i++)
        yaml_items_free(item->lists[i]);
    *item = (struct yaml_item){0};
}

yaml_items *yaml_list_new(void) {
    yaml_items *list = yaml_items_new();
    g_array_set_clear_func(&list->raw, item_clear);
    return list;
}

yaml_profile *yaml_profile_new(void) {
    yaml_profile *profile = g_new(yaml_profile, 1);
    *profile = (yaml_profile){.functions = yaml_list_new()};
    return profile;
}

void yaml_profile_free(yaml_profile *profile) {
    if (!profile)
        return;
    for (size_t i = 0; i < YAML_HEADER_COUNT; i++)
        g_free(profile->header[i]);
    yaml_items_free(profile->functions);
    g_free(profile);
}

static int compare_keys(const void *left, const void *right, void *context) {
    const struct yaml_item *a = left, *b = right;
    const struct yaml_kind *kind = context;
    for (size_t i = 0; kind->fields[i].name; i++)
        if (kind->fields[i].role == YAML_KEY && a->values[i] != b->values[i])
            return COMPARE(a->values[i], b->values[i]);
    return 0;
}

static struct yaml_item take_item(struct yaml_item *item) {
    struct yaml_item taken = *item;
    *item = (struct yaml_item){0};
    return taken;
}

static void move_items(yaml_items *into, yaml_items *from) {
    for (size_t i = 0; i < from->count; i++)
        yaml_items_append(into, take_item(&from->items[i]));
    g_array_set_size(&from->raw, 0);
}

static void add_item(const struct yaml_kind *kind, struct yaml_item *into, struct yaml_item *from) {
    for (size_t i = 0; kind->fields[i].name; i++)
        if (kind->fields[i].role == YAML_COUNT)
            into->values[i] = saturating_add(into->values[i], from->values[i]);
    for (size_t i = 0; kind->lists[i]; i++) {
        if (!into->lists[i])
            into->lists[i] = g_steal_pointer(&from->lists[i]);
        else if (from->lists[i])
            move_items(into->lists[i], from->lists[i]);
    }
    item_clear(from);
}

void yaml_list_normalize(const struct yaml_kind *kind, yaml_items *list) {
    g_array_sort_with_data(&list->raw, compare_keys, (void *)kind);
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        struct yaml_item item = take_item(&list->items[i]);
        if (kept && compare_keys(&list->items[kept - 1], &item, (void *)kind) == 0)
            add_item(kind, &list->items[kept - 1], &item);
        else
            list->items[kept++] = item;
    }
    g_array_set_size(&list->raw, kept);
    for (size_t i = 0; i < kept; i++)
        for (size_t k = 0; kind->lists[k]; k++)
            if (list->items[i].lists[k])
                yaml_list_normalize(kind->lists[k], list->items[i].lists[k]);
}

static const struct yaml_item *find_misfit(const struct yaml_kind *kind, const yaml_items *a,
                                           const yaml_items *b);

static bool have_one_shape(const struct yaml_kind *kind, const struct yaml_item *a,
                           const struct yaml_item *b) {
    for (size_t i = 0; kind->fields[i].name; i++)
        if (kind->fields[i].role == YAML_SHAPE && a->values[i] != b->values[i])
            return false;
    for (size_t i = 0; kind->lists[i]; i++)
        if (find_misfit(kind->lists[i], a->lists[i], b->lists[i]))
            return false;
    return true;
}

// An item of `b` that has the key of one in `a`, and another shape. Or NULL.
static const struct yaml_item *find_misfit(const struct yaml_kind *kind, const yaml_items *a,
                                           const yaml_items *b) {
    for (size_t i = 0, k = 0; a && b && i < a->count && k < b->count;) {
        int order = compare_keys(&a->items[i], &b->items[k], (void *)kind);
        if (order == 0 && !have_one_shape(kind, &a->items[i], &b->items[k]))
            return &b->items[k];
        i += order <= 0;
        k += order >= 0;
    }
    return NULL;
}

// Calls refer to functions by number, so each number and each name must go together.
static const struct yaml_item *find_renumbered(const yaml_items *a, const yaml_items *b) {
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < a->count; i++)
        g_hash_table_add(by_name, a->items[i].name);
    for (size_t k = 0; k < b->count; k++) {
        const struct yaml_item *function = &b->items[k];
        const struct yaml_item *twin = FIND_SORTED(a->items, a->count, .values[YAML_FUNCTION_ID],
                                                   function->values[YAML_FUNCTION_ID]);
        if (twin ? !g_str_equal(twin->name, function->name)
                 : g_hash_table_contains(by_name, function->name))
            return function;
    }
    return NULL;
}

static bool states(const char *value) {
    return value && *value && !g_str_equal(value, UNKNOWN_BUILD_ID);
}

static fdotap_error *check_headers(const yaml_profile *sum, const yaml_profile *other) {
    static const enum yaml_header must_agree[] = {YAML_VERSION, YAML_BUILD_ID, YAML_FLAGS,
                                                  YAML_DFS_ORDER, YAML_HASH_FUNCTION};
    for (size_t i = 0; i < G_N_ELEMENTS(must_agree); i++) {
        const char *before = sum->header[must_agree[i]], *now = other->header[must_agree[i]];
        if (!states(before) || !states(now) || g_str_equal(before, now))
            continue;
        g_autofree char *ours = text_printable(before), *theirs = text_printable(now);
        return error_with_hint(error_new(FDOTAP_ERR_MISMATCH,
                                         "its %s is %s, and that of the profiles before it is %s",
                                         yaml_header_names[must_agree[i]], theirs, ours),
                               "merge only profiles of one kind and of one build");
    }
    return NULL;
}

fdotap_error *yaml_profile_absorb(yaml_profile *sum, yaml_profile *other) {
    TRY(check_headers(sum, other));
    const struct yaml_item *misfit = find_misfit(&yaml_functions, sum->functions, other->functions)
                                         ?: find_renumbered(sum->functions, other->functions);
    if (misfit) {
        g_autofree char *name = text_printable(misfit->name);
        return error_with_hint(
            error_new(FDOTAP_ERR_MISMATCH,
                      "it comes from another build than the profiles before it: %s differs", name),
            "merge the profiles of each build apart");
    }
    // The first in byte order stays, so that the order of merging does not matter.
    for (size_t i = 0; i < YAML_HEADER_COUNT; i++) {
        const char *before = sum->header[i], *now = other->header[i];
        if (states(now) && (!states(before) || strcmp(now, before) < 0)) {
            g_free(sum->header[i]);
            sum->header[i] = g_strdup(now);
        }
    }
    move_items(sum->functions, other->functions);
    yaml_list_normalize(&yaml_functions, sum->functions);
    return NULL;
}
