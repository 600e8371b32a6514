#include "core/binary_cache.h"

#include "core/output.h"

#include <errno.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#define MAX_COPY_SIZE ((off_t)8 << 30)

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

static fdotap_error *copy_file(int fd, const char *path) {
    struct stat info;
    if (fstat(fd, &info) != 0)
        return error_from_errno(errno, "cannot read it");
    if (info.st_size > MAX_COPY_SIZE)
        return error_new(FDOTAP_ERR_TOO_LARGE, "it is larger than the limit of 8 GiB");
    g_autoptr(output) out = NULL;
    TRY(output_open(path, OUTPUT_PRIVATE, &out));
    for (off_t done = 0; done < info.st_size;) {
        ssize_t sent = sendfile(fileno(output_stream(out)), fd, &done, info.st_size - done);
        if (sent <= 0)
            return error_from_errno(sent ? errno : EIO, "cannot write %s", path);
    }
    return output_commit(out);
}

fdotap_error *binary_cache_store(const char *directory, const struct binary_id *id, int fd) {
    g_autofree char *path = binary_cache_path(directory, id);
    fdotap_error *err = make_private_directory(directory, true);
    if (!err && !g_file_test(path, G_FILE_TEST_IS_REGULAR))
        err = copy_file(fd, path);
    return err ? error_with_hint(err, "set FDOTAP_CACHE_DIR to a directory of your own, or give "
                                      "convert the file with --binary")
               : NULL;
}
