#include "writer/family.h"

#include "writer/indexed/show.h"
#include "writer/indexed/sum.h"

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
        .free = (GDestroyNotify)fdotap_indexed_free,
        .free_sum = (GDestroyNotify)indexed_sum_free,
    },
    {0},
};

const struct profile_family indexed_family = {.readers = readers};
