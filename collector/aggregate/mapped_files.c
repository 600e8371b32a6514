#include "collector/aggregate/mapped_files.h"

#include "collector/aggregate/binary_copier.h"
#include "collector/system/open_mapping.h"
#include "collector/system/procfs.h"
#include "core/fd.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

enum { SWEEP_MARGIN = 128 };

struct mapped_files {
    fdotap_recording *recording;
    const struct aggregator_options *options;
    GHashTable *by_key; // What the kernel says of a file, to its struct mapped_file.
    // Path to struct binary_id: one perf.data has mappings with and without.
    GHashTable *learned_ids;
    binary_copier *copier; // NULL without a cache.
    size_t sweep_at;
};

static void free_file(void *data) {
    struct mapped_file *file = data;
    g_assert(file->mappings == 0);
    code_file_free(file->code);
    fd_clear(&file->fd);
    g_free(file->path);
    g_free(file);
}

mapped_files *mapped_files_new(fdotap_recording *recording,
                               const struct aggregator_options *options) {
    mapped_files *files = g_new(mapped_files, 1);
    *files = (mapped_files){
        .recording = recording,
        .options = options,
        .by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_file),
        .learned_ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .copier = options->cache_directory
                      ? binary_copier_new(options->cache_directory, options->cache_limit)
                      : NULL,
        .sweep_at = SWEEP_MARGIN,
    };
    return files;
}

void mapped_files_free(mapped_files *files) {
    binary_copier_free(files->copier);
    g_hash_table_unref(files->by_key);
    g_hash_table_unref(files->learned_ids);
    g_free(files);
}

static elf_file *read_elf(int fd) {
    elf_file *elf = NULL;
    fdotap_error_free(elf_file_adopt(fcntl(fd, F_DUPFD_CLOEXEC, 3), "", &elf));
    return elf;
}

static struct binary_id id_from_records(mapped_files *files, const struct mapping_event *mapping,
                                        const char *path) {
    if (mapping->build_id.size) {
        if (!files->options->is_live)
            g_hash_table_insert(files->learned_ids, g_strdup(path),
                                g_memdup2(&mapping->build_id, sizeof mapping->build_id));
        return mapping->build_id;
    }
    GHashTable *table = files->options->build_ids;
    const struct binary_id *id = NULL;
    if (table)
        id = g_hash_table_lookup(table, mapping->path) ?: g_hash_table_lookup(table, path);
    id = id ?: g_hash_table_lookup(files->learned_ids, path);
    return id ? *id : binary_id_of_name(path);
}

static struct mapped_file *identify(mapped_files *files, uint32_t pid,
                                    const struct mapping_event *mapping) {
    struct mapped_file *file = g_new0(struct mapped_file, 1);
    file->path = g_strdup(mapping->path);
    strip_deleted_suffix(file->path);
    file->fd = files->options->is_live ? open_mapping(pid, mapping) : -1;
    g_autoptr(elf_file) elf = file->fd >= 0 ? read_elf(file->fd) : NULL;
    file->is_foreign = !elf && (file->fd >= 0 || strstr(file->path, "hugetlbfs"));
    struct binary_id id = elf ? elf_file_id(elf) : id_from_records(files, mapping, file->path);
    file->binary = recording_binary(files->recording, &id, file->path);
    if (elf) {
        recorded_binary_offer_segments(file->binary, elf->segments);
        file->entry = elf->header.e_entry;
        struct stat info;
        file->inode = fstat(file->fd, &info) == 0 ? info.st_ino : 0;
    }
    if (!elf)
        fd_clear(&file->fd);
    return file;
}

// Without a build id, a file rewritten in place differs from the old one only in its time.
static int64_t change_time(const mapped_files *files, const struct mapping_event *mapping) {
    struct stat info;
    if (!files->options->is_live || mapping->build_id.size || lstat(mapping->path, &info) != 0 ||
        info.st_ino != mapping->inode)
        return 0;
    return info.st_ctim.tv_sec * INT64_C(1000000000) + info.st_ctim.tv_nsec;
}

static gboolean is_same_file(void *key, void *value, void *other) {
    const struct mapped_file *a = value, *b = other;
    return a->inode && a->inode == b->inode && g_str_equal(a->path, b->path);
}

struct mapped_file *mapped_files_get(mapped_files *files, uint32_t pid,
                                     const struct mapping_event *mapping) {
    g_autofree char *id = binary_id_to_hex(&mapping->build_id);
    g_autofree char *key = g_strdup_printf(
        "%s %u:%u %" PRIu64 " %" PRId64 " %s", id, mapping->device_major, mapping->device_minor,
        mapping->inode, change_time(files, mapping), mapping->path);
    struct mapped_file *file = g_hash_table_lookup(files->by_key, key);
    if (file && files->options->is_live && !file->is_foreign && !file->binary->segments->len) {
        // The process that showed it first was gone before we could look. This one may not be.
        struct mapped_file *again = identify(files, pid, mapping);
        file->binary = again->binary;
        file->entry = again->entry;
        file->inode = again->inode;
        file->is_foreign = again->is_foreign;
        g_clear_pointer(&file->code, code_file_free);
        fd_clear(&file->fd);
        file->fd = g_steal_fd(&again->fd);
        free_file(again);
    }
    if (file)
        return file;
    file = identify(files, pid, mapping);
    bool is_deleted = !g_str_equal(file->path, mapping->path);
    if (is_deleted && !file->inode && !mapping->build_id.size) {
        // /proc reports a mapping again after records were missed. We may have read it before.
        struct mapped_file wanted = {.path = file->path, .inode = mapping->inode};
        struct mapped_file *earlier = g_hash_table_find(files->by_key, is_same_file, &wanted);
        if (earlier) {
            free_file(file);
            return earlier;
        }
    }
    if (g_hash_table_size(files->by_key) >= files->sweep_at)
        mapped_files_sweep(files);
    g_hash_table_insert(files->by_key, g_steal_pointer(&key), file);
    return file;
}

struct mapped_file *mapped_files_program(mapped_files *files, uint32_t pid, uint64_t *ret_bias) {
    uint64_t entry;
    g_autofree char *path = procfs_program((pid_t)pid, &entry);
    g_autofree char *link = g_strdup_printf("/proc/%u/exe", pid);
    struct stat info;
    if (!path || stat(link, &info) != 0)
        return NULL;
    struct mapped_file *file =
        mapped_files_get(files, pid, &(struct mapping_event){.path = path, .inode = info.st_ino});
    *ret_bias = entry - file->entry;
    return file->entry ? file : NULL;
}

// Returns a descriptor if the file at `path` is the binary that ran, as far as one can tell.
static int open_if_same(const char *path, const struct mapped_file *file) {
    g_autoptr(elf_file) elf = NULL;
    if (path)
        fdotap_error_free(elf_file_open(path, &elf));
    if (!elf)
        return -1;
    bool is_same;
    if (file->binary->id.kind == BINARY_ID_NAME) {
        g_autofree char *ours = g_path_get_basename(path),
                        *theirs = g_path_get_basename(file->path);
        is_same = g_str_equal(ours, theirs);
    } else {
        struct binary_id id = elf_file_id(elf);
        is_same = binary_id_compare(&id, &file->binary->id) == 0;
    }
    return is_same ? fcntl(elf->fd, F_DUPFD_CLOEXEC, 3) : -1;
}

code_file *mapped_files_code(mapped_files *files, struct mapped_file *file) {
    if (!files->options->is_live && !file->was_sought) {
        file->was_sought = true;
        file->fd = open_if_same(files->options->moved_binary, file);
        if (file->fd < 0)
            file->fd = open_if_same(file->path, file);
    }
    if (!file->code && file->fd >= 0)
        file->code = code_file_new(file->fd);
    return file->code;
}

static void keep_copy_if_needed(const mapped_files *files, struct mapped_file *file) {
    struct stat held, named;
    if (!files->copier || file->fd < 0 || !recorded_binary_has_counts(file->binary) ||
        fstat(file->fd, &held) != 0)
        return;
    if (stat(file->binary->path, &named) != 0)
        named = (struct stat){0};
    bool is_at_path = held.st_dev == named.st_dev && held.st_ino == named.st_ino;
    if (is_at_path || (file->was_offered && file->rival_inode == named.st_ino))
        return;
    file->was_offered = true;
    file->rival_inode = named.st_ino;
    binary_copier_add(files->copier, file->fd, &file->binary->id, file->binary->path);
}

void mapped_files_list_binaries(const mapped_files *files, GHashTable *set) {
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, files->by_key);
    for (struct mapped_file *file; g_hash_table_iter_next(&iterator, NULL, (void **)&file);)
        g_hash_table_add(set, file->binary);
}

void mapped_files_sweep(mapped_files *files) {
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, files->by_key);
    for (struct mapped_file *file; g_hash_table_iter_next(&iterator, NULL, (void **)&file);) {
        keep_copy_if_needed(files, file);
        if (!file->mappings)
            g_hash_table_iter_remove(&iterator);
    }
    files->sweep_at = g_hash_table_size(files->by_key) / 2 * 3 + SWEEP_MARGIN;
}
