#include "report/services.h"

#include "core/array.h"
#include "core/numbers.h"
#include "core/text.h"

struct build {
    const struct recorded_binary *binary;
    uint64_t samples;
};
DEFINE_ARRAY(build_array, struct build);

json_t *build_id_to_json(const struct binary_id *id) {
    g_autofree char *hex = binary_id_to_hex(id);
    return json_string(id->kind == BINARY_ID_BUILD ? hex : "");
}

static int compare_ids(const void *left, const void *right) {
    const struct build *a = left, *b = right;
    return binary_id_compare(&a->binary->id, &b->binary->id);
}

static int busiest_first(const void *left, const void *right) {
    return COMPARE(((const struct build *)right)->samples, ((const struct build *)left)->samples);
}

static build_array *builds_of(const struct service *service) {
    g_autoptr(build_array) entries = build_array_new();
    for (size_t i = 0; i < service->parts->len; i++) {
        g_autoptr(GPtrArray) binaries = recording_stored_binaries(service->parts->pdata[i]);
        for (size_t j = 0; j < binaries->len; j++) {
            const struct recorded_binary *binary = binaries->pdata[j];
            if (binary->is_executable)
                build_array_append(entries, (struct build){binary, binary->samples});
        }
    }
    g_array_sort(&entries->raw, compare_ids);
    build_array *builds = build_array_new();
    for (size_t i = 0; i < entries->count; i++) {
        struct build *last = builds->count ? &builds->items[builds->count - 1] : NULL;
        if (last && compare_ids(last, &entries->items[i]) == 0)
            last->samples = saturating_add(last->samples, entries->items[i].samples);
        else
            build_array_append(builds, entries->items[i]);
    }
    g_array_sort(&builds->raw, busiest_first);
    return builds;
}

json_t *service_to_json(const struct service *service) {
    g_autoptr(build_array) builds = builds_of(service);
    json_t *list = json_array();
    for (size_t i = 0; i < builds->count; i++) {
        const struct build *build = &builds->items[i];
        json_array_append_new(list,
                              json_pack("{so so so}", "path", text_to_json(build->binary->path),
                                        "build_id", build_id_to_json(&build->binary->id), "samples",
                                        count_to_json(build->samples)));
    }
    g_autofree char *title = service_title(service);
    return json_pack("{ss ss? ss? so so}", "name", title, "service", service->name, "namespace",
                     service->namespace, "samples", count_to_json(service->samples), "builds",
                     list);
}

json_t *services_to_json(const fdotap_recording *recording) {
    json_t *list = json_array();
    if (!recording->labelled)
        return list;
    g_autoptr(GPtrArray) services = recording_services(recording);
    for (size_t i = 0; i < services->len; i++)
        json_array_append_new(list, service_to_json(services->pdata[i]));
    return list;
}

static gboolean add_label(void *key, void *value, void *object) {
    json_object_set_new(object, key, json_string(value));
    return false;
}

json_t *label_sets_to_json(const fdotap_recording *recording) {
    json_t *list = json_array();
    g_autoptr(GPtrArray) parts = recording_parts(recording);
    for (size_t i = 1; i < parts->len; i++) {
        const fdotap_recording *part = parts->pdata[i];
        g_autoptr(GTree) pairs = labels_split(part->labels);
        json_t *labels = json_object();
        g_tree_foreach(pairs, add_label, labels);
        json_t *samples = count_to_json(recording_counter(part, COUNTER_SAMPLES));
        json_array_append_new(list, json_pack("{so so}", "labels", labels, "samples", samples));
    }
    return list;
}
