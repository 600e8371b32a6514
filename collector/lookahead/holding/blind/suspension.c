#include "collector/lookahead/holding/blind/suspension.h"

#include <errno.h>
#include <glib.h>
#include <poll.h>
#include <signal.h>

// A holder may be waiting for a thread that gets no CPU.
#define LONGEST_DELAY_MS 1000

static const int stop_signals[] = {SIGTSTP, SIGTTIN, SIGTTOU};
static _Atomic int holds, suspensions;
static int guards;
G_LOCK_DEFINE_STATIC(guards);

static void replace_handler(int number, sighandler_t from, sighandler_t to) {
    struct sigaction action;
    if (sigaction(number, NULL, &action) == 0 && action.sa_handler == from)
        sigaction(number,
                  &(struct sigaction){.sa_handler = to, .sa_flags = SA_RESTART | SA_NODEFER}, NULL);
}

static void suspend(int number) {
    int saved_errno = errno;
    suspensions++;
    for (int waited = 0; holds && waited < LONGEST_DELAY_MS; waited++)
        poll(NULL, 0, 1);
    replace_handler(number, suspend, SIG_DFL);
    raise(number);
    replace_handler(number, SIG_DFL, suspend);
    suspensions--;
    errno = saved_errno;
}

void suspension_guard_begin(void) {
    G_LOCK(guards);
    if (guards++ == 0)
        for (size_t i = 0; i < G_N_ELEMENTS(stop_signals); i++)
            replace_handler(stop_signals[i], SIG_DFL, suspend);
    G_UNLOCK(guards);
}

void suspension_guard_end(void) {
    G_LOCK(guards);
    if (--guards == 0)
        for (size_t i = 0; i < G_N_ELEMENTS(stop_signals); i++)
            replace_handler(stop_signals[i], suspend, SIG_DFL);
    G_UNLOCK(guards);
}

bool suspension_defer(void) {
    holds++;
    if (!suspensions)
        return true;
    holds--;
    return false;
}

void suspension_allow(void) {
    holds--;
}
