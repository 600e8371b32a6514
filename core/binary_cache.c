#include "core/binary_cache.h"

#include "core/array.h"
#include "core/numbers.h"
#include "core/output.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

char *binary_cache_directory(void) {
    const char *chosen = g_getenv("FDOTAP_CACHE_DIR");
    if (chosen && *chosen)
        return g_canonicalize_filename(chosen, NULL);
    return g_build_filename(g_get_user_cache_dir(), "fdotap", "binaries", NULL);
}

char *binary_cache_path(const char *directory, const struct binary_id *id) {
    g_autofree char *name = binary_id_to_hex(id);
    return g_build_filename(directory, name, NULL);
}

// Whoever can rename a directory on the way could send our copies elsewhere.
static fdotap_error *make_private_directory(const char *path, bool is_last) {
    g_autofree char *parent = g_path_get_dirname(path);
    if (g_str_equal(parent, path))
        return NULL;
    TRY(make_private_directory(parent, false));
    struct stat root, link, info;
    if ((mkdir(path, 0700) != 0 && errno != EEXIST) || stat("/", &root) != 0 ||
        lstat(path, &link) != 0 || stat(path, &info) != 0)
        return error_from_errno(errno, "cannot create %s", path);
    bool is_owned = (link.st_uid == geteuid() || link.st_uid == root.st_uid) &&
                    (info.st_uid == geteuid() || info.st_uid == root.st_uid);
    bool is_open = (info.st_mode & S_IWOTH) && (is_last || !(info.st_mode & S_ISVTX));
    if (!is_owned || is_open)
        return error_new(FDOTAP_ERR_PERMISSION, "another user controls %s", path);
    return NULL;
}

struct copy {
    char *path;
    struct stat info;
};
DEFINE_ARRAY(copy_array, struct copy);

static void clear_copy(void *data) {
    g_free(((struct copy *)data)->path);
}

static int newest_first(const void *left, const void *right) {
    const struct timespec *a = &((const struct copy *)left)->info.st_mtim;
    const struct timespec *b = &((const struct copy *)right)->info.st_mtim;
    return COMPARE(b->tv_sec, a->tv_sec) ?: COMPARE(b->tv_nsec, a->tv_nsec);
}

// Other files than ours may be in a directory that the user has chosen.
static copy_array *list_copies(const char *directory) {
    copy_array *copies = copy_array_new();
    g_array_set_clear_func(&copies->raw, clear_copy);
    g_autoptr(GDir) listing = g_dir_open(directory, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        struct copy copy = {.path = g_build_filename(directory, name, NULL)};
        bool is_id = strlen(name) % 2 == 0 && !name[strspn(name, "0123456789abcdef")];
        if (is_id && lstat(copy.path, &copy.info) == 0 && S_ISREG(copy.info.st_mode))
            copy_array_append(copies, copy);
        else
            clear_copy(&copy);
    }
    g_array_sort(&copies->raw, newest_first);
    return copies;
}

static fdotap_error *shrink_to(const char *directory, uint64_t limit) {
    g_autoptr(copy_array) copies = list_copies(directory);
    uint64_t used = 0;
    for (size_t i = 0; i < copies->count; i++) {
        used += copies->items[i].info.st_size;
        if (used > limit && unlink(copies->items[i].path) != 0 && errno != ENOENT)
            return error_from_errno(errno, "cannot remove %s", copies->items[i].path);
    }
    return NULL;
}

static fdotap_error *copy_file(int fd, off_t size, const char *path) {
    g_autoptr(output) out = NULL;
    TRY(output_open(path, OUTPUT_PRIVATE, &out));
    for (off_t done = 0; done < size;) {
        ssize_t sent = sendfile(fileno(output_stream(out)), fd, &done, size - done);
        if (sent <= 0)
            return error_from_errno(sent ? errno : EIO, "cannot write %s", path);
    }
    return output_commit(out);
}

static fdotap_error *store(const char *directory, uint64_t limit, const char *path, int fd,
                           off_t size) {
    static GMutex lock; // Two copies at once would both take the same room.
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    TRY(make_private_directory(directory, true));
    if (g_file_test(path, G_FILE_TEST_IS_REGULAR)) {
        utimensat(AT_FDCWD, path, NULL, 0);
        return shrink_to(directory, limit);
    }
    TRY(shrink_to(directory, limit - size));
    return copy_file(fd, size, path);
}

fdotap_error *binary_cache_store(const char *directory, uint64_t limit, const struct binary_id *id,
                                 int fd) {
    struct stat info;
    if (fstat(fd, &info) != 0)
        return error_from_errno(errno, "cannot read it");
    if ((uint64_t)info.st_size > limit) {
        g_autofree char *most = g_format_size_full(limit, G_FORMAT_SIZE_IEC_UNITS);
        return error_with_hint(
            error_new(FDOTAP_ERR_TOO_LARGE, "it is larger than the cache's limit of %s", most),
            "raise --max-cache, or give convert the file with --binary or --debug-dir");
    }
    g_autofree char *path = binary_cache_path(directory, id);
    fdotap_error *err = store(directory, limit, path, fd, info.st_size);
    return err ? error_with_hint(err, "set FDOTAP_CACHE_DIR to a directory of your own, or give "
                                      "convert the file with --binary")
               : NULL;
}
