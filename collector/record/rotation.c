#include "collector/record/rotation.h"

#include "core/labels.h"
#include "core/log.h"
#include "core/output.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_HOST_LENGTH = 200 };

// In a container, the host name is the container's, and changes when that is replaced.
static char *name_prefix(const struct fdotap_record_options *options) {
    g_autofree char *labels = NULL;
    g_autoptr(fdotap_error) invalid = labels_parse(options->labels, &labels);
    g_assert(!invalid); // The options have been checked.
    g_autofree char *given = labels_get(labels, LABEL_HOST) ?: labels_get(labels, LABEL_NODE);
    g_autofree char *host = g_strndup(given ?: g_get_host_name(), MAX_HOST_LENGTH);
    g_strcanon(host, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-.", '_');
    return g_strdup_printf("fdotap-%s-", host);
}

static char *next_path(const struct fdotap_record_options *options) {
    g_autofree char *prefix = name_prefix(options);
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *time = g_date_time_format(now, "%Y%m%dT%H%M%S.%fZ");
    g_autofree char *name = g_strconcat(prefix, time, ".rec", NULL);
    return g_build_filename(options->rotate_directory, name, NULL);
}

fdotap_error *rotation_prepare(const struct fdotap_record_options *options) {
    const char *directory = options->rotate_directory;
    if (g_mkdir_with_parents(directory, 0700) != 0)
        return error_from_errno(errno, "cannot create the folder %s", directory);
    struct stat link, folder;
    if (lstat(directory, &link) != 0 || stat(directory, &folder) != 0)
        return error_from_errno(errno, "cannot use the folder %s", directory);
    // Its owner could swap it for a link, and have us write and remove files elsewhere.
    if ((link.st_uid != geteuid() && link.st_uid != 0) ||
        (folder.st_uid != geteuid() && folder.st_uid != 0))
        return error_with_hint(
            error_new(FDOTAP_ERR_PERMISSION, "the folder %s belongs to another user", directory),
            "name one of your own, or one that does not exist yet");
    g_autofree char *path = next_path(options);
    return output_check(path);
}

static int newest_first(const void *a, const void *b) {
    return strcmp(*(char *const *)b, *(char *const *)a);
}

static GPtrArray *own_recordings(const struct fdotap_record_options *options) {
    const char *directory = options->rotate_directory;
    g_autofree char *prefix = name_prefix(options);
    g_autofree char *pattern = g_strconcat(prefix, "????????T??????.??????Z.rec", NULL);
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GDir) listing = g_dir_open(directory, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));)
        if (g_pattern_match_simple(pattern, name))
            g_ptr_array_add(paths, g_build_filename(directory, name, NULL));
    g_ptr_array_sort(paths, newest_first);
    return paths;
}

static uint64_t own_file_size(const char *path) {
    struct stat status;
    bool is_own =
        lstat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid();
    return is_own ? status.st_size : 0;
}

fdotap_error *rotation_write(const struct fdotap_record_options *options,
                             const fdotap_recording *recording, struct save_outcome *ret) {
    g_autoptr(GPtrArray) earlier = own_recordings(options);
    g_autofree char *path = next_path(options);
    TRY(fdotap_recording_save(recording, path));
    uint64_t used = own_file_size(path);
    ret->kept_bytes = used;
    for (size_t i = 0; i < earlier->len; i++) {
        uint64_t size = own_file_size(earlier->pdata[i]);
        used += size;
        if (!size || used <= options->disk_limit)
            ret->kept_bytes += size;
        else if (unlink(earlier->pdata[i]) == 0)
            ret->removed++;
        else if (errno != ENOENT)
            log_survived(error_from_errno(errno, "cannot remove %s", (char *)earlier->pdata[i]));
    }
    return NULL;
}
