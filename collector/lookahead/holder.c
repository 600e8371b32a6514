#include "collector/lookahead/holder.h"

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

// Shorter than any default slice, which since Linux 6.12 lets a waking thread preempt.
#define SHORT_SLICE_NS 500000
#define JOIN_SECONDS 1

static void *run_thread(void *argument) {
    struct holder *holder = argument;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    pthread_setname_np(pthread_self(), "fdotap-holder");
    holder->run(holder);
    holder->has_returned = true;
    eventfd_write(holder->tracer->attention_fd, 1);
    return NULL;
}

fdotap_error *holder_ensure_thread(struct holder *holder, int stop_fd) {
    if (holder->has_returned)
        holder_join(holder);
    if (holder->has_thread)
        return NULL;
    holder->stop_fd = stop_fd;

    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int result = pthread_create(&holder->thread, NULL, run_thread, holder);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    holder->has_thread = result == 0;
    return result ? error_from_errno(result, "cannot start a thread") : NULL;
}

void holder_join(struct holder *holder) {
    if (!holder->has_thread)
        return;
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec += JOIN_SECONDS;
    // It may be waiting for a thread that is frozen, or starved of CPU time.
    if (pthread_timedjoin_np(holder->thread, NULL, &limit) != 0) {
        pthread_cancel(holder->thread);
        pthread_join(holder->thread, NULL);
    }
    holder->has_thread = holder->has_returned = false;
}

bool holder_wait(const struct holder *holder, int fd, uint64_t ns) {
    struct pollfd inputs[] = {{holder->stop_fd, POLLIN}, {fd, POLLIN}};
    struct timespec limit = {(time_t)(ns / 1000000000), (long)(ns % 1000000000)};
    ppoll(inputs, G_N_ELEMENTS(inputs), ns ? &limit : NULL, NULL);
    return !inputs[0].revents;
}

bool holder_raise_priority(void) {
    if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1}) == 0)
        return true;
    // The kernel's struct sched_attr, which glibc declares only from 2.41 on.
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {
        .size = sizeof attributes,
        .policy = SCHED_OTHER,
        .nice = getpriority(PRIO_PROCESS, 0),
        .runtime = SHORT_SLICE_NS,
    };
    syscall(SYS_sched_setattr, 0, &attributes, 0);
    return false;
}
