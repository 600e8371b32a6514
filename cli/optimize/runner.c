#include "cli/optimize/runner.h"

#include "cli/optimize/cleanup.h"
#include "cli/optimize/input.h"
#include "cli/record.h"
#include "core/clock.h"
#include "core/fd.h"
#include "core/log.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { EXIT_NOT_RUN = 126 };

struct runner {
    const optimize_options *options;
    replayed_input *input; // NULL if the command runs only once.
    aspect_array *behaviour;
    int shown[STREAMS]; // Where the user sees the first run.
};

// What a child changes before its exec. A descriptor of -1 is inherited.
typedef struct child_setup {
    int input, streams[STREAMS];
    const substitution *binaries; // Or NULL.
    enum side side;
    bool leads_group;
} child_setup;
#define CHILD_SETUP_EMPTY ((child_setup){.input = -1, .streams = {-1, -1}})

static void child_setup_deinit(child_setup *setup) {
    fd_clear(&setup->input);
    for (int stream = 0; stream < STREAMS; stream++)
        fd_clear(&setup->streams[stream]);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(child_setup, child_setup_deinit)

static void set_up_child(void *context) {
    const child_setup *setup = context;
    dup2(setup->input, STDIN_FILENO);
    dup2(setup->streams[STREAM_OUTPUT], STDOUT_FILENO);
    dup2(setup->streams[STREAM_ERRORS], STDERR_FILENO);
    if (setup->leads_group)
        setpgid(0, 0);
    if (setup->binaries && !substitution_enter(setup->binaries, setup->side))
        _exit(EXIT_NOT_RUN);
}

// The recorder forks the command itself, so a fork handler does the set-up.
static child_setup *recorded_child;

static void set_up_recorded_child(void) {
    if (recorded_child)
        set_up_child(g_steal_pointer(&recorded_child));
}

struct ending {
    int wait_status, shell_status;
    bool was_stopped;
};

static fdotap_error *record(const runner *self, char **command, child_setup *setup,
                            struct ending *ret_ending, fdotap_recording **ret) {
    struct fdotap_record_options settings = self->options->record;
    settings.command = (const char *const *)command;
    struct fdotap_record_result result = {.size = sizeof result};
    TRY(record_signals_catch(&settings.stopper));
    recorded_child = setup;
    fdotap_error *err = fdotap_record(&settings, &result, ret);
    recorded_child = NULL;
    ret_ending->was_stopped = record_signals_release();
    cleanup_catch_signals();
    ret_ending->wait_status = result.wait_status;
    ret_ending->shell_status = record_command_status(result);
    if (err || !ret_ending->was_stopped || self->options->skips_comparison)
        return err;
    return error_with_hint(error_new(FDOTAP_ERR_SYSTEM, "the recording was interrupted"),
                           "with --no-compare, Ctrl-C only ends the recording");
}

static fdotap_error *open_shown_streams(runner *self) {
    const char *log = self->options->log;
    int output = self->options->as_json ? STDERR_FILENO : STDOUT_FILENO;
    if (!log) {
        self->shown[STREAM_OUTPUT] = fcntl(output, F_DUPFD_CLOEXEC, 3);
        self->shown[STREAM_ERRORS] = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 3);
        return NULL;
    }
    self->shown[STREAM_OUTPUT] = open(log, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (self->shown[STREAM_OUTPUT] < 0)
        return error_from_errno(errno, "cannot write %s", log);
    self->shown[STREAM_ERRORS] = fcntl(self->shown[STREAM_OUTPUT], F_DUPFD_CLOEXEC, 3);
    return NULL;
}

fdotap_error *runner_new(const optimize_options *options, runner **ret) {
    g_autoptr(runner) self = g_new(runner, 1);
    *self = (runner){
        .options = options,
        .behaviour = behaviour_new(options->compared_files),
        .shown = {-1, -1},
    };
    TRY(open_shown_streams(self));
    if (!options->skips_comparison)
        TRY(replayed_input_start(&self->input));
    pthread_atfork(NULL, NULL, set_up_recorded_child);
    *ret = g_steal_pointer(&self);
    return NULL;
}

void runner_free(runner *self) {
    g_clear_pointer(&self->input, replayed_input_free);
    aspect_array_free(self->behaviour);
    for (int stream = 0; stream < STREAMS; stream++)
        fd_clear(&self->shown[stream]);
    g_free(self);
}

aspect_array *runner_behaviour(const runner *self) {
    return self->behaviour;
}

static fdotap_error *prepare(const runner *self) {
    const char *script = self->options->prepare;
    if (!script)
        return NULL;
    const char *command[] = {"/bin/sh", "-c", script, NULL};
    GSpawnFlags flags = G_SPAWN_STDOUT_TO_DEV_NULL | G_SPAWN_LEAVE_DESCRIPTORS_OPEN;
    g_autoptr(GError) error = NULL;
    int status;
    if (g_spawn_sync(NULL, (char **)command, NULL, flags, NULL, NULL, NULL, NULL, &status,
                     &error) &&
        g_spawn_check_wait_status(status, &error))
        return NULL;
    return error_with_hint(
        error_new(FDOTAP_ERR_SYSTEM, "--prepare '%s' failed: %s", script, error->message),
        "it must succeed before every run, the first one too");
}

static fdotap_error *capture_streams(child_setup *setup) {
    for (int stream = 0; stream < STREAMS; stream++)
        TRY(scratch_open_nameless(&setup->streams[stream]));
    return NULL;
}

static fdotap_error *record_first(runner *self, child_setup *setup, int *ret_wait_status,
                                  fdotap_recording **ret) {
    struct ending ending = {0};
    TRY(record(self, self->options->command, setup, &ending, ret));
    if (ending.shell_status && !ending.was_stopped)
        log_warning("the command ended with status %d, so the profile may not be of typical work",
                    ending.shell_status);
    *ret_wait_status = ending.wait_status;
    return NULL;
}

fdotap_error *runner_record_first(runner *self, fdotap_recording **ret) {
    TRY(prepare(self));
    int status = 0;
    if (self->options->skips_comparison) {
        child_setup direct = CHILD_SETUP_EMPTY;
        memcpy(direct.streams, self->shown, sizeof direct.streams);
        return record_first(self, &direct, &status, ret);
    }
    g_auto(child_setup) setup = CHILD_SETUP_EMPTY;
    g_autoptr(echo) shown = NULL;
    TRY(capture_streams(&setup));
    TRY(echo_start(setup.streams, self->shown, &shown));
    behaviour_before_run(self->behaviour);
    TRY(record_first(self, &setup, &status, ret));
    return behaviour_after_run(self->behaviour, RUN_FIRST, status, setup.streams);
}

static fdotap_error *start_later_run(runner *self, const substitution *binaries, enum side side,
                                     child_setup *setup) {
    if (binaries)
        substitution_set_environment(binaries, ORIGINAL);
    TRY(prepare(self));
    if (binaries)
        substitution_set_environment(binaries, side);
    setup->binaries = binaries;
    setup->side = side;
    TRY(replayed_input_open(self->input, &setup->input));
    return capture_streams(setup);
}

// The recorder cannot give a program another argv[0] than the file that it executes.
static char **optimized_command(const substitution *binaries) {
    char **wanted = substitution_command(binaries, OPTIMIZED);
    char **command = g_strdupv(wanted + 1);
    if (!g_str_equal(wanted[0], substitution_command(binaries, ORIGINAL)[0])) {
        g_free(command[0]);
        command[0] = g_strdup(wanted[0]);
    }
    return command;
}

fdotap_error *runner_record(runner *self, const substitution *binaries, enum side side,
                            fdotap_recording **ret) {
    g_auto(child_setup) setup = CHILD_SETUP_EMPTY;
    TRY(start_later_run(self, binaries, side, &setup));
    if (side == ORIGINAL) // Outside a namespace, the recorder finds it at its path.
        setup.binaries = NULL;
    g_auto(GStrv) command =
        side == OPTIMIZED ? optimized_command(binaries) : g_strdupv(self->options->command);
    struct ending ending;
    fdotap_set_log_handler(NULL, NULL); // The first run has said it all.
    fdotap_error *err = record(self, command, &setup, &ending, ret);
    messages_start();
    return err;
}

// False if it had to be killed. Where a sandbox denies pidfd_open, there is no limit.
static bool wait_for(pid_t group, double limit_seconds, int *ret_status) {
    auto_fd int process = limit_seconds ? (int)syscall(SYS_pidfd_open, group, 0) : -1;
    struct pollfd end = {.fd = process, .events = POLLIN};
    struct timespec limit = {.tv_sec = (time_t)limit_seconds};
    cleanup_set_process_group(group);
    bool hangs = process >= 0 && ppoll(&end, 1, &limit, NULL) == 0;
    if (hangs)
        kill(-group, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(group, ret_status, 0));
    cleanup_set_process_group(0);
    return !hangs;
}

fdotap_error *runner_time(runner *self, const substitution *binaries, enum side side,
                          double limit_seconds, double *ret_seconds) {
    g_auto(child_setup) setup = CHILD_SETUP_EMPTY;
    TRY(start_later_run(self, binaries, side, &setup));
    setup.leads_group = true; // So that a hang below a script can be ended too.
    behaviour_before_run(self->behaviour);
    GSpawnFlags flags =
        G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_FILE_AND_ARGV_ZERO | G_SPAWN_LEAVE_DESCRIPTORS_OPEN;
    g_autoptr(GError) error = NULL;
    GPid pid;
    uint64_t start = monotonic_ns();
    if (!g_spawn_async(NULL, substitution_command(binaries, side), NULL, flags, set_up_child,
                       &setup, &pid, &error))
        return error_new(FDOTAP_ERR_SYSTEM, "%s", error->message);
    int status = 0;
    if (!wait_for(pid, limit_seconds, &status))
        return error_new(FDOTAP_ERR_MISMATCH, "the optimized binary had not ended after %.0f s",
                         limit_seconds);
    *ret_seconds = (double)(monotonic_ns() - start) / 1e9;
    enum run_kind kind = side == OPTIMIZED ? RUN_OPTIMIZED : RUN_ORIGINAL;
    return behaviour_after_run(self->behaviour, kind, status, setup.streams);
}
