#include "cli/optimize/mounts.h"

#include "core/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

struct file_mount file_mount_of(const char *source, const char *target) {
    // A user namespace may not lift these restrictions, so the mount has to repeat them.
    struct statvfs system = {0};
    statvfs(source, &system);
    unsigned long flags = (system.f_flag & ST_NOSUID ? MS_NOSUID : 0) |
                          (system.f_flag & ST_NODEV ? MS_NODEV : 0) |
                          (system.f_flag & ST_NOEXEC ? MS_NOEXEC : 0);
    return (struct file_mount){.source = source, .target = target, .flags = flags};
}

static bool write_setting(const char *path, const char *text) {
    auto_fd int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && write(fd, text, strlen(text)) > 0;
}

static bool map_to_itself(const char *path, unsigned id) {
    char line[32];
    snprintf(line, sizeof line, "%u %u 1", id, id);
    return write_setting(path, line);
}

static bool enter_namespace(void) {
    uid_t user = geteuid();
    gid_t group = getegid();
    if (unshare(CLONE_NEWNS) == 0)
        return true;
    return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
           write_setting("/proc/self/setgroups", "deny") &&
           map_to_itself("/proc/self/uid_map", user) && map_to_itself("/proc/self/gid_map", group);
}

bool mounts_enter(const mount_array *mounts) {
    // Without MS_SLAVE, the mounts would spread to the namespace that this one was copied from.
    if (!enter_namespace() || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) != 0)
        return false;
    for (size_t i = 0; i < mounts->count; i++) {
        const struct file_mount *each = &mounts->items[i];
        unsigned long read_only = MS_REMOUNT | MS_BIND | MS_RDONLY | each->flags;
        if (mount(each->source, each->target, NULL, MS_BIND, NULL) != 0 ||
            mount(NULL, each->target, NULL, read_only, NULL) != 0)
            return false;
    }
    return true;
}

int mounts_try(const mount_array *mounts) {
    pid_t child = fork();
    if (child == 0)
        _exit(mounts_enter(mounts) ? 0 : errno);
    int status;
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return errno;
    return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM; // Some sandboxes kill.
}
