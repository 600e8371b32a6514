#include "core/output.h"

#include "core/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

struct output {
    char *path;
    FILE *stream;
    int directory;   // -1 when the target is written directly.
    char *name;      // Of the target, in `directory`.
    char *temporary; // Our file's name in `directory`, while it has one.
    bool flushed;
};

static fdotap_error *cannot_write(const output *out, int errnum) {
    fdotap_error *err = error_from_errno(errnum, "cannot write %s", out->path);
    return errnum == ENOENT ? error_with_hint(err, "create its directory first") : err;
}

static char *temporary_name(void) {
    return g_strdup_printf(".fdotap-%08x%08x.tmp", g_random_int(), g_random_int());
}

static int open_beside(output *out, const char *target, mode_t mode) {
    g_autofree char *directory = g_path_get_dirname(target);
    out->name = g_path_get_basename(target);
    out->directory = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (out->directory < 0)
        return -1;
    // Naming the file later goes through /proc.
    if (access("/proc/self/fd", X_OK) == 0) {
        int fd = openat(out->directory, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
        if (fd >= 0 || errno != EOPNOTSUPP)
            return fd;
    }
    out->temporary = temporary_name();
    return openat(out->directory, out->temporary, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode);
}

// Another user's link or pipe could send our bytes anywhere, so it is replaced, never followed.
static bool is_trusted(const char *path) {
    struct stat info;
    return lstat(path, &info) == 0 && (info.st_uid == geteuid() || info.st_uid == 0);
}

static int open_target(output *out, mode_t mode) {
    if (g_str_equal(out->path, "-") || g_str_equal(out->path, "/dev/stdout"))
        return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
    struct stat info;
    if (stat(out->path, &info) != 0)
        return open_beside(out, out->path, mode);
    // Root's devices seem to belong to nobody inside a user namespace.
    bool is_device = S_ISCHR(info.st_mode) && !g_file_test(out->path, G_FILE_TEST_IS_SYMLINK);
    if (!is_trusted(out->path) && !S_ISDIR(info.st_mode) && !is_device)
        return open_beside(out, out->path, mode);
    if (!S_ISREG(info.st_mode))
        return open(out->path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    g_autofree char *resolved = realpath(out->path, NULL);
    return resolved ? open_beside(out, resolved, mode) : -1;
}

fdotap_error *output_open(const char *path, enum output_access access, output **ret) {
    if (!*path)
        return error_new(FDOTAP_ERR_USAGE, "the name of an output file is empty");
    g_autoptr(output) out = g_new(output, 1);
    *out = (output){.path = g_strdup(path), .directory = -1};
    if (g_str_has_suffix(path, "/"))
        return cannot_write(out, EISDIR);
    auto_fd int fd = open_target(out, access == OUTPUT_PRIVATE ? 0600 : 0666);
    if (fd < 0 || !(out->stream = fdopen(fd, "w")))
        return cannot_write(out, errno);
    fd = -1;
    *ret = g_steal_pointer(&out);
    return NULL;
}

FILE *output_stream(output *out) {
    return out->stream;
}

fdotap_error *output_flush(output *out) {
    if (out->flushed)
        return NULL;
    if (ferror(out->stream)) {
        // stdio has forgotten the cause. The same write fails the same way.
        clearerr(out->stream);
        bool failed_again = out->directory >= 0 ? write(fileno(out->stream), "\n", 1) < 0
                                                : write(fileno(out->stream), "", 0) < 0;
        return cannot_write(out, failed_again ? errno : EIO);
    }
    if (fflush(out->stream) != 0 || (out->directory >= 0 && fdatasync(fileno(out->stream)) != 0))
        return cannot_write(out, errno);
    out->flushed = true;
    return NULL;
}

fdotap_error *output_commit(output *out) {
    TRY(output_flush(out));
    if (out->directory < 0)
        return NULL;
    if (!out->temporary) {
        g_autofree char *self = g_strdup_printf("/proc/self/fd/%d", fileno(out->stream));
        out->temporary = temporary_name();
        if (linkat(AT_FDCWD, self, out->directory, out->temporary, AT_SYMLINK_FOLLOW) != 0)
            return cannot_write(out, errno);
    }
    if (renameat(out->directory, out->temporary, out->directory, out->name) != 0)
        return cannot_write(out, errno);
    g_clear_pointer(&out->temporary, g_free);
    return NULL;
}

void output_free(output *out) {
    if (!out)
        return;
    if (out->stream)
        fclose(out->stream);
    if (out->temporary)
        unlinkat(out->directory, out->temporary, 0);
    fd_clear(&out->directory);
    g_free(out->temporary);
    g_free(out->name);
    g_free(out->path);
    g_free(out);
}

fdotap_error *output_check(const char *path) {
    struct stat info;
    if (stat(path, &info) == 0 && S_ISFIFO(info.st_mode))
        return NULL; // Closing it again would tell its reader that we are done.
    g_autoptr(output) out = NULL;
    return output_open(path, OUTPUT_PRIVATE, &out);
}

fdotap_error *output_write_file(const char *path, enum output_access access, const void *data,
                                size_t size) {
    g_autoptr(output) out = NULL;
    TRY(output_open(path, access, &out));
    if (fwrite(data, 1, size, out->stream) != size)
        return cannot_write(out, errno);
    return output_commit(out);
}

bool paths_collide(const char *a, const char *b) {
    struct stat first, second;
    if (stat(a, &first) == 0 && stat(b, &second) == 0)
        return S_ISREG(first.st_mode) && first.st_dev == second.st_dev &&
               first.st_ino == second.st_ino;
    g_autofree char *full_a = g_canonicalize_filename(a, NULL);
    g_autofree char *full_b = g_canonicalize_filename(b, NULL);
    return g_str_equal(full_a, full_b);
}
