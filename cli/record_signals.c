// Signals and limits during a recording, and what becomes of the command after it.
#include "cli/record.h"

#include "core/log.h"

#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum { GRACE_US = 500000, GRACE_STEP_US = 5000, SIGNAL_STATUS_BASE = 128 };

static fdotap_stopper *stopper;
static struct rlimit first_file_limit;
static volatile sig_atomic_t caught, is_from_terminal;

static void stop(int number, siginfo_t *info, void *context) {
    caught = number;
    is_from_terminal = number == SIGINT && info->si_code == SI_KERNEL;
    fdotap_stopper_trigger(stopper);
}

static struct disposition {
    int number;
    struct sigaction ours, first;
} dispositions[] = {
    {SIGINT, {.sa_sigaction = stop, .sa_flags = SA_SIGINFO | SA_RESTART}},
    {SIGTERM, {.sa_sigaction = stop, .sa_flags = SA_SIGINFO | SA_RESTART}},
    {SIGHUP, {.sa_sigaction = stop, .sa_flags = SA_SIGINFO | SA_RESTART}},
    // A closed standard error or a limit on file size is no reason to lose the recording.
    {SIGPIPE, {.sa_handler = SIG_IGN}},
    {SIGXFSZ, {.sa_handler = SIG_IGN}},
    // Were it ignored, the command's exit status would be gone.
    {SIGCHLD, {.sa_handler = SIG_DFL}},
};

static void restore_in_child(void) {
    setrlimit(RLIMIT_NOFILE, &first_file_limit);
    for (size_t i = 0; i < G_N_ELEMENTS(dispositions); i++)
        sigaction(dispositions[i].number, &dispositions[i].first, NULL);
}

fdotap_error *record_signals_catch(fdotap_stopper **ret) {
    if (!stopper) {
        TRY(fdotap_stopper_new(&stopper));
        for (size_t i = 0; i < G_N_ELEMENTS(dispositions); i++)
            sigaction(dispositions[i].number, NULL, &dispositions[i].first);
        getrlimit(RLIMIT_NOFILE, &first_file_limit);
        pthread_atfork(NULL, NULL, restore_in_child);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(dispositions); i++) {
        const struct disposition *each = &dispositions[i];
        bool is_under_nohup = each->number == SIGHUP && each->first.sa_handler == SIG_IGN;
        if (!is_under_nohup)
            sigaction(each->number, &each->ours, NULL);
    }
    // Attaching takes descriptors for each thread and CPU.
    setrlimit(RLIMIT_NOFILE,
              &(struct rlimit){first_file_limit.rlim_max, first_file_limit.rlim_max});
    *ret = stopper;
    return NULL;
}

int record_signals_release(void) {
    for (size_t i = 0; i < G_N_ELEMENTS(dispositions); i++)
        if (dispositions[i].ours.sa_sigaction == stop)
            sigaction(dispositions[i].number, &dispositions[i].first, NULL);
    setrlimit(RLIMIT_NOFILE, &first_file_limit);
    return caught;
}

// A signal to the whole process group has reached the command too, which needs a moment to end.
static bool reap_after_signal(pid_t pid, int *ret_status) {
    for (int waited = 0; caught && waited < GRACE_US; waited += GRACE_STEP_US) {
        if (waitpid(pid, ret_status, WNOHANG) == pid)
            return true;
        g_usleep(GRACE_STEP_US);
    }
    if (is_from_terminal)
        log_info("waiting for the command (process %d) to end", pid);
    return waitpid(pid, ret_status, is_from_terminal ? 0 : WNOHANG) == pid;
}

int record_command_status(struct fdotap_record_result result) {
    int status = result.wait_status;
    if (result.running_pid && !reap_after_signal(result.running_pid, &status)) {
        log_info("the command runs on, as process %d", result.running_pid);
        return 0;
    }
    return WIFSIGNALED(status) ? SIGNAL_STATUS_BASE + WTERMSIG(status) : WEXITSTATUS(status);
}
