#include "core/output.h"

#include "core/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>

struct output {
    char *path;
    FILE *stream;
    int directory;   // -1 when the target is written directly.
    char *name;      // Of the target, in `directory`.
    char *temporary; // Our file's name in `directory`, while it has one.
    char *earlier;   // The name of the file that ours replaced, while that can be undone.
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

static fdotap_error *cannot_replace(const output *out, const char *cause, const char *hint) {
    return error_with_hint(
        error_new(FDOTAP_ERR_PERMISSION, "cannot replace %s: %s", out->path, cause), "%s", hint);
}

// The right to create a file in a folder is not yet the right to replace one there.
static fdotap_error *check_replaceable(const output *out) {
    struct statx info;
    if (statx(out->directory, out->name, AT_SYMLINK_NOFOLLOW, STATX_TYPE, &info) != 0)
        return errno == ENOENT ? NULL : cannot_write(out, errno);
    if (S_ISDIR(info.stx_mode))
        return cannot_write(out, EISDIR);
    if (info.stx_attributes & STATX_ATTR_MOUNT_ROOT)
        return cannot_replace(out, "it is a mount point", "mount its folder instead of the file");
    if (info.stx_attributes & (STATX_ATTR_IMMUTABLE | STATX_ATTR_APPEND))
        return cannot_replace(out, "it is immutable or append-only", "name another file");
    // On a file, rmdir removes nothing, but it checks the same rights as a rename before it fails.
    if (unlinkat(out->directory, out->name, AT_REMOVEDIR) != 0 && errno == EPERM)
        return cannot_replace(out, "its folder lets only its owner remove it", "name another file");
    return NULL;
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
    if (out->directory >= 0)
        TRY(check_replaceable(out));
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

static int rename_within(const output *out, const char *from, const char *to, unsigned flags) {
    return renameat2(out->directory, from, out->directory, to, flags);
}

// Does all that can fail for lack of space, and changes nothing that others look at.
static fdotap_error *prepare(output *out) {
    if (out->directory < 0)
        return NULL;
    TRY(check_replaceable(out));
    if (out->temporary)
        return NULL;
    g_autofree char *self = g_strdup_printf("/proc/self/fd/%d", fileno(out->stream));
    g_autofree char *name = temporary_name();
    if (linkat(AT_FDCWD, self, out->directory, name, AT_SYMLINK_FOLLOW) != 0)
        return cannot_write(out, errno);
    out->temporary = g_steal_pointer(&name);
    return NULL;
}

static void restore_earlier(output *out) {
    if (out->earlier)
        rename_within(out, out->earlier, out->name, 0);
    g_clear_pointer(&out->earlier, g_free);
}

static fdotap_error *put_in_place(output *out, bool may_be_undone) {
    if (out->directory < 0)
        return NULL;
    if (may_be_undone) {
        if (rename_within(out, out->temporary, out->name, RENAME_EXCHANGE) == 0) {
            out->earlier = g_steal_pointer(&out->temporary);
            return NULL;
        }
        // There is no earlier file, or the file system cannot exchange two, as NFS cannot.
        g_autofree char *aside = temporary_name();
        if (rename_within(out, out->name, aside, 0) == 0)
            out->earlier = g_steal_pointer(&aside);
        else if (errno != ENOENT)
            return cannot_write(out, errno);
    }
    if (rename_within(out, out->temporary, out->name, 0) != 0) {
        fdotap_error *err = cannot_write(out, errno);
        restore_earlier(out);
        return err;
    }
    g_clear_pointer(&out->temporary, g_free);
    return NULL;
}

static void undo(output *out) {
    if (out->earlier)
        restore_earlier(out);
    else if (out->directory >= 0)
        unlinkat(out->directory, out->name, 0);
}

static void remove_name(const output *out, char **name) {
    if (*name)
        unlinkat(out->directory, *name, 0);
    g_clear_pointer(name, g_free);
}

static fdotap_error *put_all_in_place(output *const *outputs, size_t count) {
    for (size_t i = 0; i < count; i++)
        TRY(prepare(outputs[i]));
    for (size_t i = 0; i < count; i++) {
        fdotap_error *err = put_in_place(outputs[i], i + 1 < count);
        if (!err)
            continue;
        while (i > 0)
            undo(outputs[--i]);
        return err;
    }
    return NULL;
}

fdotap_error *output_commit_all(output *const *outputs, size_t count) {
    for (size_t i = 0; i < count; i++)
        TRY(output_flush(outputs[i]));
    // Ctrl-C between two renames would leave old and new files side by side.
    sigset_t every, before;
    sigfillset(&every);
    pthread_sigmask(SIG_BLOCK, &every, &before);
    fdotap_error *err = put_all_in_place(outputs, count);
    for (size_t i = 0; i < count; i++) {
        remove_name(outputs[i], &outputs[i]->temporary);
        remove_name(outputs[i], &outputs[i]->earlier);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return err;
}

fdotap_error *output_commit(output *out) {
    return output_commit_all(&out, 1);
}

void output_free(output *out) {
    if (!out)
        return;
    if (out->stream)
        fclose(out->stream);
    remove_name(out, &out->temporary);
    fd_clear(&out->directory);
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
        return (S_ISREG(first.st_mode) || S_ISDIR(first.st_mode)) &&
               first.st_dev == second.st_dev && first.st_ino == second.st_ino;
    g_autofree char *full_a = g_canonicalize_filename(a, NULL);
    g_autofree char *full_b = g_canonicalize_filename(b, NULL);
    return g_str_equal(full_a, full_b);
}
