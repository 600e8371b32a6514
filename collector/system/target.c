#include "collector/system/target.h"

#include "collector/system/lineage.h"
#include "core/clock.h"
#include "core/fd.h"
#include "core/scan.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/wait.h>

enum { EXIT_NOT_RUN = 127 };

struct target_private {
    char *program, *cgroup;
    int gate;       // Our end of the socket on which the command waits, and reports a failed exec.
    size_t ended;   // So many of the first pids are known to have exited.
    GArray *pidfds; // One for each pid; -1 where a seccomp filter denies the call.
    GMutex family_lock;
    lineage *family;
};

static fdotap_error *cannot_run(int errnum, const char *command) {
    fdotap_error *err = error_from_errno(errnum, "cannot run %s", command);
    if (errnum == EACCES)
        return error_with_hint(err, "it must be a file with execute permission (chmod +x)");
    if (errnum == ENOENT && access(command, F_OK) == 0)
        return error_with_hint(err, "the file exists, so its interpreter or loader is missing");
    return error_with_hint(err, "check the command's path");
}

fdotap_error *launch_new(const char *command, struct launch **ret) {
    if (strchr(command, '/') && access(command, X_OK) != 0)
        return cannot_run(errno, command);
    char *program = strchr(command, '/') ? g_strdup(command) : g_find_program_in_path(command);
    if (!program) {
        fdotap_error *err = error_new(FDOTAP_ERR_NOT_FOUND, "%s: command not found", command);
        return access(command, X_OK) == 0
                   ? error_with_hint(err, "for the one in this folder, write ./%s", command)
                   : error_with_hint(err, "check its spelling and PATH");
    }
    *ret = g_new(struct launch, 1);
    **ret = (struct launch){.program = program, .environment = g_get_environ()};
    return NULL;
}

void launch_free(struct launch *start) {
    if (!start)
        return;
    g_free(start->program);
    g_strfreev(start->environment);
    g_free(start);
}

// 0 if the text starts with no number.
static pid_t parse_pid(const char *text) {
    uint64_t number = 0;
    scan_digits(&text, NULL, 10, &number);
    return (pid_t)number;
}

static void add_process(target *watched, pid_t pid) {
    int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    g_array_append_val(watched->pids, pid);
    g_array_append_val(watched->private->pidfds, pidfd);
    target_adopt(watched, pid, monotonic_ns());
}

// Runs in the child, so it allocates nothing.
G_NORETURN static void wait_then_exec(int gate, const struct launch *start,
                                      const char *const *arguments) {
    char go;
    if (TEMP_FAILURE_RETRY(read(gate, &go, 1)) == 1) {
        execvpe(start->program, (char *const *)arguments, start->environment);
        int errnum = errno;
        send(gate, &errnum, sizeof errnum, MSG_NOSIGNAL);
    }
    _exit(EXIT_NOT_RUN);
}

static fdotap_error *fork_command(target *watched, const struct launch *start,
                                  const char *const *arguments) {
    int gate[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate) != 0)
        return error_from_errno(errno, "cannot start %s", start->program);
    auto_fd int theirs = gate[1];
    watched->private->gate = gate[0];
    pid_t pid = fork();
    if (pid < 0)
        return error_from_errno(errno, "cannot start %s", start->program);
    if (pid == 0) {
        close(gate[0]);
        wait_then_exec(theirs, start, arguments);
    }
    watched->kind = TARGET_COMMAND;
    watched->is_waiting = true;
    watched->private->program = g_strdup(start->program);
    add_process(watched, pid);
    return NULL;
}

static fdotap_error *find_processes(target *watched, const int32_t *pids) {
    watched->kind = TARGET_PROCESSES;
    for (; *pids; pids++) {
        g_autofree char *group = procfs_status(*pids, "Tgid"); // A thread stands for its process.
        if (!group)
            return error_with_hint(error_new(FDOTAP_ERR_NOT_FOUND, "there is no process %d", *pids),
                                   "give its id as 'ps' shows it here, in this PID namespace");
        pid_t pid = parse_pid(group);
        if (pid == getpid())
            return error_new(FDOTAP_ERR_USAGE, "process %d is the recorder itself", pid);
        add_process(watched, pid);
    }
    return NULL;
}

static fdotap_error *find_cgroup(target *watched, const char *name) {
    watched->kind = TARGET_CGROUP;
    // Also as /proc/PID/cgroup and systemctl print it, without the mount point.
    static const char *const roots[] = {"", "/sys/fs/cgroup/perf_event/", "/sys/fs/cgroup/unified/",
                                        "/sys/fs/cgroup/"};
    for (size_t i = 0; *name && i < G_N_ELEMENTS(roots); i++) {
        g_autofree char *path = g_strconcat(roots[i], name, NULL);
        auto_fd int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0 && errno == EACCES)
            return error_from_errno(errno, "cannot open the cgroup %s", path);
        struct statfs system;
        if (fd >= 0 && fstatfs(fd, &system) == 0 &&
            (system.f_type == CGROUP2_SUPER_MAGIC || system.f_type == CGROUP_SUPER_MAGIC)) {
            watched->cgroup_fd = g_steal_fd(&fd);
            watched->private->cgroup = g_steal_pointer(&path);
            return NULL;
        }
    }
    return error_with_hint(
        error_new(FDOTAP_ERR_NOT_FOUND, "%s is not a cgroup", name),
        "name a folder under /sys/fs/cgroup; /proc/PID/cgroup shows a process's");
}

fdotap_error *target_open(const struct fdotap_record_options *options, const struct launch *start,
                          target **ret) {
    g_autoptr(target) watched = g_new(target, 1);
    *watched = (target){
        .kind = TARGET_MACHINE,
        .pids = g_array_new(false, false, sizeof(pid_t)),
        .cgroup_fd = -1,
        .private = g_new0(struct target_private, 1),
    };
    watched->private->gate = -1;
    watched->private->pidfds = g_array_new(false, false, sizeof(int));
    g_mutex_init(&watched->private->family_lock);
    watched->private->family = lineage_new();
    if (options->command)
        TRY(fork_command(watched, start, options->command));
    else if (options->pids)
        TRY(find_processes(watched, options->pids));
    else if (options->cgroup)
        TRY(find_cgroup(watched, options->cgroup));
    *ret = g_steal_pointer(&watched);
    return NULL;
}

static pid_t command_pid(const target *watched) {
    return g_array_index(watched->pids, pid_t, 0);
}

fdotap_error *target_release(target *watched) {
    if (!watched->is_waiting)
        return NULL;
    int gate = watched->private->gate, errnum;
    send(gate, "", 1, MSG_NOSIGNAL);
    if (TEMP_FAILURE_RETRY(read(gate, &errnum, sizeof errnum)) == sizeof errnum)
        return cannot_run(errnum, watched->private->program);
    watched->is_waiting = false;
    fd_clear(&watched->private->gate);
    return NULL;
}

void target_descriptors(const target *watched, GArray *descriptors) {
    const struct target_private *state = watched->private;
    if (state->ended < state->pidfds->len)
        g_array_append_val(descriptors, g_array_index(state->pidfds, int, state->ended));
}

static bool has_exited(const target *watched, size_t index) {
    struct pollfd ready = {g_array_index(watched->private->pidfds, int, index), POLLIN};
    if (ready.fd >= 0)
        return poll(&ready, 1, 0) > 0;
    pid_t pid = g_array_index(watched->pids, pid_t, index);
    g_autofree char *state = procfs_status(pid, "State");
    g_autofree char *threads = procfs_status(pid, "Threads");
    return !state || (*state == 'Z' && g_strcmp0(threads, "1") == 0);
}

bool target_has_ended(target *watched) {
    size_t *ended = &watched->private->ended;
    while (*ended < watched->pids->len && has_exited(watched, *ended))
        ++*ended;
    if (watched->kind == TARGET_CGROUP) // Its files go when it is removed.
        return faccessat(watched->cgroup_fd, "cgroup.procs", F_OK, 0) != 0 && errno == ENOENT;
    return *ended && *ended == watched->pids->len;
}

bool target_cpu_times(const target *watched, struct cpu_times *ret) {
    *ret = (struct cpu_times){0};
    if (!watched->pids->len)
        return false;
    for (size_t i = 0; i < watched->pids->len; i++)
        if (!procfs_exists(g_array_index(watched->pids, pid_t, i)))
            return false;
    g_autoptr(GArray) pids = target_processes(watched);
    for (size_t i = 0; i < pids->len; i++) {
        struct cpu_times times;
        if (procfs_read_cpu_times(g_array_index(pids, pid_t, i), &times)) {
            ret->user += times.user;
            ret->system += times.system;
        }
    }
    return true;
}

void target_result(target *watched, struct fdotap_record_result *result) {
    if (watched->kind != TARGET_COMMAND || watched->is_waiting)
        return;
    int status = 0;
    if (waitpid(command_pid(watched), &status, WNOHANG) == 0)
        result->running_pid = command_pid(watched);
    result->wait_status = status;
}

void target_free(target *watched) {
    if (!watched)
        return;
    struct target_private *state = watched->private;
    if (watched->is_waiting) {
        shutdown(state->gate, SHUT_RDWR);
        TEMP_FAILURE_RETRY(waitpid(command_pid(watched), NULL, 0));
    }
    fd_clear(&state->gate);
    fd_clear(&watched->cgroup_fd);
    for (size_t i = 0; i < state->pidfds->len; i++)
        fd_clear(&g_array_index(state->pidfds, int, i));
    g_array_unref(state->pidfds);
    lineage_free(state->family);
    g_mutex_clear(&state->family_lock);
    g_array_unref(watched->pids);
    g_free(state->program);
    g_free(state->cgroup);
    g_free(state);
    g_free(watched);
}

static void add_cgroup_members(const char *cgroup, GArray *pids) {
    g_autoptr(GPtrArray) folders = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(folders, g_strdup(cgroup));
    for (size_t i = 0; i < folders->len; i++) {
        const char *folder = folders->pdata[i];
        g_autoptr(GDir) directory = g_dir_open(folder, 0, NULL);
        g_autofree char *list = g_build_filename(folder, "cgroup.procs", NULL), *text = NULL;
        if (!directory)
            continue;
        g_file_get_contents(list, &text, NULL, NULL);
        for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
            pid_t pid = parse_pid(line);
            if (pid > 0)
                g_array_append_val(pids, pid);
        }
        for (const char *name; (name = g_dir_read_name(directory));)
            g_ptr_array_add(folders, g_build_filename(folder, name, NULL));
    }
}

void target_adopt(const target *watched, pid_t pid, uint64_t time) {
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&watched->private->family_lock);
    lineage_adopt(watched->private->family, pid, time);
}

static GArray *list_members(const target *watched) {
    if (watched->kind == TARGET_MACHINE)
        return procfs_processes();
    if (watched->kind == TARGET_CGROUP) {
        GArray *pids = g_array_new(false, false, sizeof(pid_t));
        add_cgroup_members(watched->private->cgroup, pids);
        return pids;
    }
    if (watched->is_waiting)
        return g_array_copy(watched->pids);
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&watched->private->family_lock);
    return lineage_members(watched->private->family);
}

GArray *target_processes(const target *watched) {
    GArray *pids = list_members(watched);
    pid_t own = getpid();
    for (size_t i = pids->len; i-- > 0;)
        if (g_array_index(pids, pid_t, i) == own)
            g_array_remove_index(pids, i);
    return pids;
}
