#include "collector/import/file_times.h"

#include "core/numbers.h"

#include <sys/stat.h>

static bool is_later(struct timespec a, struct timespec b) {
    return (COMPARE(a.tv_sec, b.tv_sec) ?: COMPARE(a.tv_nsec, b.tv_nsec)) > 0;
}

void file_times_compare(const input *in, GHashTable *devices, fdotap_recording *recording) {
    struct stat written;
    if (!in->is_file || fstat(in->fd, &written) != 0)
        return;
    g_autoptr(GPtrArray) binaries = recording_binaries_by_samples(recording);
    for (size_t i = 0; i < binaries->len; i++) {
        struct recorded_binary *binary = binaries->pdata[i];
        struct stat file;
        if (binary->id.kind != BINARY_ID_NAME || stat(binary->path, &file) != 0)
            continue;
        // The change time also moves when a file is renamed into place, linked or given away, and
        // an archive can set the modification time to anything. Only both together are proof.
        bool was_touched = is_later(file.st_ctim, written.st_mtim);
        bool is_newer = was_touched && is_later(file.st_mtim, written.st_mtim);
        dev_t device = devices ? GPOINTER_TO_SIZE(g_hash_table_lookup(devices, binary->path)) : 0;
        binary->is_newer |= is_newer;
        binary->was_replaced |= is_newer && device == file.st_dev;
        binary->is_unchanged = !was_touched && !binary->is_newer;
    }
}
