#include "collector/system/workload.h"

#include "core/labels.h"

#include <jansson.h>

enum { SHORT_ID_LENGTH = 12, LONGEST_POD_NAME = 63, POD_SUFFIX_LENGTH = 5 };

// Kubernetes generates names without vowels, and without the digits that look like them.
#define GENERATED "[bcdfghjklmnpqrstvwxz2456789]"

char *workload_cgroups(pid_t pid) {
    g_autofree char *path = g_strdup_printf("/proc/%d/cgroup", pid);
    char *text = NULL;
    g_file_get_contents(path, &text, NULL, NULL);
    return text;
}

// What the pattern's first group matches, or NULL.
static char *extract(const char *pattern, const char *text) {
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW | G_REGEX_MULTILINE, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    return g_regex_match(regex, text, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

char *workload_of_pod(const char *pod) {
    // A name that would be too long is cut before its random suffix, maybe inside the hash.
    if (strlen(pod) == LONGEST_POD_NAME && pod[LONGEST_POD_NAME - POD_SUFFIX_LENGTH - 1] != '-') {
        char *cut = extract("^(.+?)(-(" GENERATED "{1,10}|[0-9]+))?" GENERATED "{5}$", pod);
        if (cut)
            return cut;
    }
    // A Deployment adds a hash, a CronJob a time, and an indexed Job or a StatefulSet a number.
    return extract(
        "^(.+?)((-" GENERATED "{6,10}|(-[0-9]{8,})?(-[0-9]+)?)-" GENERATED "{5}|-[0-9]+)?$", pod);
}

// The first name in a directory of the host that has this end, less the end. Or NULL.
static char *find_name(const char *host_root, const char *directory, const char *end) {
    g_autofree char *path = g_build_filename(host_root, directory, NULL);
    g_autoptr(GDir) listing = g_dir_open(path, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));)
        if (g_str_has_suffix(name, end))
            return g_strndup(name, strlen(name) - strlen(end));
    return NULL;
}

static void add_pod(char **labels, const char *namespace, const char *pod) {
    g_autofree char *workload = workload_of_pod(pod);
    labels_offer(labels, LABEL_NAMESPACE, namespace);
    labels_offer(labels, LABEL_POD, pod);
    labels_offer(labels, LABEL_WORKLOAD, workload);
    labels_offer(labels, LABEL_SERVICE, workload);
}

// The kubelet links /var/log/containers/POD_NAMESPACE_CONTAINER-ID.log once a container has
// started.
static bool add_pod_by_container(char **labels, const char *id, const char *host_root) {
    g_autofree char *end = g_strconcat("-", id, ".log", NULL);
    g_autofree char *name = find_name(host_root, "var/log/containers", end);
    g_auto(GStrv) words = g_strsplit(name ?: "", "_", -1);
    if (g_strv_length(words) != 3)
        return false;
    add_pod(labels, words[1], words[0]);
    labels_offer(labels, LABEL_CONTAINER, words[2]);
    return true;
}

// It makes /var/log/pods/NAMESPACE_POD_UID before any of them starts.
static bool add_pod_by_uid(char **labels, const char *uid, const char *host_root) {
    g_autofree char *end = g_strconcat("_", uid, NULL);
    g_autofree char *name = find_name(host_root, "var/log/pods", end);
    g_auto(GStrv) words = g_strsplit(name ?: "", "_", -1);
    if (g_strv_length(words) != 2)
        return false;
    add_pod(labels, words[0], words[1]);
    return true;
}

static bool add_docker_container(char **labels, const char *id, const char *host_root) {
    g_autofree char *path =
        g_build_filename(host_root, "var/lib/docker/containers", id, "config.v2.json", NULL);
    json_auto_t *file = json_load_file(path, 0, NULL);
    const char *name = json_string_value(json_object_get(file, "Name"));
    if (!name)
        return false;
    const json_t *config = json_object_get(file, "Config");
    const json_t *composed =
        json_object_get(json_object_get(config, "Labels"), "com.docker.compose.service");
    const char *image = json_string_value(json_object_get(config, "Image")) ?: "";
    g_autofree char *image_name = extract("^(?:[^@]*/)?([^/:@]+)", image);
    labels_offer(labels, LABEL_CONTAINER, name + (*name == '/'));
    labels_offer(labels, LABEL_SERVICE, json_string_value(composed) ?: image_name);
    return true;
}

static bool add_container(char **labels, const char *id, const char *uid, const char *host_root) {
    if (id && (add_pod_by_container(labels, id, host_root) ||
               (!uid && add_docker_container(labels, id, host_root))))
        return true;
    if (uid && add_pod_by_uid(labels, uid, host_root))
        return !id;
    g_autofree char *short_id = g_strndup(id, SHORT_ID_LENGTH);
    labels_offer(labels, LABEL_POD, uid);
    labels_offer(labels, LABEL_CONTAINER, short_id);
    return false;
}

// The unit's name, less its type, its instance, and the number or id of a transient one.
static char *service_of_unit(const char *unit) {
    bool is_transient = g_str_has_suffix(unit, ".scope") || g_str_has_prefix(unit, "run-");
    return extract(is_transient ? "^(.+?)(@.*|-[^-]*[0-9].*)?\\.(service|scope)$"
                                : "^(.+?)(@.*)?\\.service$",
                   unit);
}

// systemd's hierarchy is the unified one or, beside version 1, the one with its name. A unit is the
// first directory that is no slice. A user's manager has units of its own below it.
static void add_unit(char **labels, const char *cgroups) {
    g_autofree char *unit = extract("^[0-9]+:(?:name=systemd)?:(?:/[^/\n]*)*?"
                                    "/(?!user@)([^/\n]+\\.(?:service|scope))(?:/|$)",
                                    cgroups);
    if (!unit)
        return;
    g_autofree char *service = service_of_unit(unit);
    labels_offer(labels, LABEL_UNIT, unit);
    labels_offer(labels, LABEL_SERVICE, service);
}

bool workload_add_labels(char **labels, const char *cgroups, const char *host_root) {
    // Where containers are nested, the innermost counts. conmon only watches over one.
    g_autofree char *id =
        extract("^.*[-/:](?<!conmon-)([0-9a-f]{64})(?:\\.scope)?(?:/|$)", cgroups);
    g_autofree char *uid =
        extract("^.*[-/]pod([0-9a-f][-_0-9a-f]{31,35})(?:\\.slice|/|$)", cgroups);
    if (uid)
        g_strdelimit(uid, "_", '-'); // A dash would nest the slices of systemd.
    if (id || uid)
        return add_container(labels, id, uid, host_root ?: "/");
    add_unit(labels, cgroups);
    return true;
}

bool workload_is_selected(const struct fdotap_record_options *options, pid_t pid) {
    if (selector_is_empty(options->select))
        return true;
    g_autofree char *labels = NULL;
    g_autoptr(fdotap_error) invalid = labels_parse(options->labels, &labels);
    g_assert(!invalid); // The options have been checked.
    g_autofree char *cgroups = workload_cgroups(pid);
    workload_add_labels(&labels, cgroups ?: "", options->host_root);
    return selector_matches(options->select, labels);
}
