// Records running programs: a command that it starts, running processes, a cgroup or the machine.
#ifndef FDOTAP_RECORD_H
#define FDOTAP_RECORD_H

#include <fdotap/recording.h>

enum fdotap_mode {
    FDOTAP_MODE_AUTO = 0, // The first of the others that works.
    FDOTAP_MODE_HARDWARE = 1,
    FDOTAP_MODE_LOOKAHEAD = 2,
    FDOTAP_MODE_TIMER = 3,
};

enum fdotap_record_flag {
    FDOTAP_RECORD_ALL = 1 << 0,   // The target is every process of the machine.
    FDOTAP_RECORD_LOADS = 1 << 1, // Also sample memory loads.
    FDOTAP_RECORD_HEAP = 1 << 2,  // Also sample allocations. For commands only.
    // Look-ahead without perf events. A stop can then interrupt a system call of the program.
    FDOTAP_RECORD_BLIND_STOP = 1 << 3,
};

// Ends a recording from outside.
typedef struct fdotap_stopper fdotap_stopper;

// Write {.size = sizeof options, ...}. Zero and NULL mean the default. Lists of text end in NULL.
struct fdotap_record_options {
    uint64_t size;
    uint32_t mode;  // enum fdotap_mode.
    uint32_t flags; // enum fdotap_record_flag, or-ed.

    // The target: exactly one of `command`, `pids`, `cgroup` and FDOTAP_RECORD_ALL.
    const char *const *command; // The program, looked up in PATH, and its arguments.
    const int32_t *pids;        // Ends in 0. Their descendants are included.
    const char *cgroup;         // A directory of the cgroup file system.

    // Shell patterns. Only processes of such a name, and binaries of such a path or base name.
    const char *const *only_commands;
    const char *const *only_binaries;

    fdotap_stopper *stopper;
    double duration; // In seconds. By default, until the target ends.

    // As -e, -j, -c and -F of perf record.
    const char *event, *branch_filter;
    uint64_t period, frequency;

    double overhead;          // Look-ahead's share of each thread's time, in percent.
    uint32_t lookahead_depth; // Branches in a trace, at most.
    uint32_t max_pause_us;    // The longest that look-ahead holds a thread.
    uint64_t heap_interval;   // The mean number of bytes between sampled allocations.

    const char *output;          // Where to save the recording: at each checkpoint, and at the end.
    double checkpoint_interval;  // In seconds.
    const char *perf_data;       // Where to write the raw samples.
    const char *cache_directory; // Where to keep binaries that have no lasting path.

    // Instead of one recording, write one into the directory every so many seconds, and remove
    // the oldest when together they exceed `disk_limit` bytes.
    const char *rotate_directory;
    double rotate_interval;
    uint64_t disk_limit;

    // "KEY=VALUE" texts that say what is recorded. For a cgroup or the machine, counts also get the
    // labels of their pod, container or systemd unit, whose names are read below `host_root`.
    const char *const *labels;
    const char *host_root;
    const char *const *select; // Only processes whose labels match: see fdotap_recording_select.

    const char *metrics;  // Where to keep the recorder's health, in Prometheus's text format.
    uint64_t cache_limit; // The most bytes that `cache_directory` may hold.
};

// How a command ended. Write {.size = sizeof result}. The library fills in only so many bytes, so
// the struct can grow at its end.
struct fdotap_record_result {
    uint64_t size;
    int32_t wait_status; // As from waitpid, if the command has ended.
    int32_t running_pid; // Else its process id: it runs on, as a child for the caller to wait for.
};

// Records until the target ends, the duration is over or the stopper is triggered. It never signals
// the target. With rotation, `*ret` has the counters of the whole run and no binaries.
// `result` may be NULL; it is filled in also on an error. It needs Linux 5.10 or later.
//
// Several recordings may run at once, each on a thread of its own. What one does to your process:
// - It starts threads, with all signals blocked, and ends them before it returns. Look-ahead pins
//   its own to CPUs and, where that is allowed, gives them the lowest real-time priority.
// - It changes no resource limit and no environment variable. Hardware and timer modes open two
//   descriptors for each CPU and each thread that they attach to, and look-ahead up to about a
//   thousand in all, so you may have to raise RLIMIT_NOFILE. All are close-on-exec.
// - It installs no signal handler, except that FDOTAP_RECORD_BLIND_STOP catches SIGTSTP, SIGTTIN
//   and SIGTTOU meanwhile, if they have their default action, to let go of a stopped thread.
// - A command is your child. The fork runs your pthread_atfork handlers, and its exit sends you
//   SIGCHLD. If you ignore SIGCHLD or wait for the command yourself, its status is lost.
// - A write to a closed pipe or past RLIMIT_FSIZE can raise SIGPIPE or SIGXFSZ, as your own would.
// - The log handler is the process's one, and any of these threads may call it.
FDOTAP_API fdotap_error *fdotap_record(const struct fdotap_record_options *options,
                                       struct fdotap_record_result *result, fdotap_recording **ret);

FDOTAP_API fdotap_error *fdotap_stopper_new(fdotap_stopper **ret);

// Safe in a signal handler and from any thread. A triggered stopper stays so.
FDOTAP_API void fdotap_stopper_trigger(fdotap_stopper *stopper);

// Accepts NULL.
FDOTAP_API void fdotap_stopper_free(fdotap_stopper *stopper);

#endif
