// Runs two binaries in turns. The original is its own control: output that differs between its runs
// cannot be held against the other.
#include "cli/optimize.h"

#include "core/fd.h"
#include "core/log.h"
#include "core/statistics.h"
#include "core/text.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <xxhash.h>

// The number of rounds is fixed after the first. Going on until a difference shows would find
// differences that are not there.
#define BUDGET_SECONDS 10
#define MIN_ROUNDS 5
#define MAX_ROUNDS 100
// The new binary hangs if it takes this many times as long as the original, and this much more.
#define HANG_FACTOR 10
#define HANG_SECONDS 10

enum { ORIGINAL, OPTIMIZED, SIDES };
enum { EXIT_STATUS, STANDARD_OUTPUT, STANDARD_ERROR, ASPECTS };
static const char *const aspect_names[ASPECTS] = {"exit status", "output", "error output"};

struct run {
    double seconds;
    uint64_t aspects[ASPECTS]; // The wait status, and digests.
};

static fdotap_error *digest_of(int fd, uint64_t *ret) {
    char chunk[1 << 16];
    ssize_t size;
    *ret = 0;
    for (off_t at = 0; (size = pread(fd, chunk, sizeof chunk, at)) > 0; at += size)
        *ret = XXH3_64bits_withSeed(chunk, size, *ret);
    return size < 0 ? error_from_errno(errno, "cannot read the command's output") : NULL;
}

// False if it had to be killed. Kernels before 5.3 have no descriptor to wait on, and so no limit.
static bool wait_for(pid_t pid, double limit_seconds, int *ret_status) {
    auto_fd int process = limit_seconds ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
    struct timespec limit = {(time_t)limit_seconds};
    bool hangs = process >= 0 && ppoll(&(struct pollfd){process, POLLIN}, 1, &limit, NULL) == 0;
    if (hangs)
        kill(pid, SIGKILL);
    while (waitpid(pid, ret_status, 0) < 0 && errno == EINTR)
        ;
    return !hangs;
}

static fdotap_error *run_once(char **command, replayed_input *input, double limit_seconds,
                              struct run *ret) {
    auto_fd int in = -1;
    auto_fd int out = -1;
    auto_fd int errors = -1;
    TRY(replayed_input_open(input, &in));
    TRY(scratch_open_nameless(&out));
    TRY(scratch_open_nameless(&errors));
    g_autoptr(GError) error = NULL;
    GSpawnFlags flags =
        G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_FILE_AND_ARGV_ZERO | G_SPAWN_LEAVE_DESCRIPTORS_OPEN;
    GPid pid;
    int64_t start = g_get_monotonic_time();
    if (!g_spawn_async_with_fds(NULL, command, NULL, flags, NULL, NULL, &pid, in, out, errors,
                                &error))
        return error_new(FDOTAP_ERR_SYSTEM, "%s", error->message);
    int status = 0;
    if (!wait_for(pid, limit_seconds, &status))
        return error_new(FDOTAP_ERR_MISMATCH, "the optimized binary had not ended after %.0f s",
                         limit_seconds);
    ret->seconds = (double)(g_get_monotonic_time() - start) / G_USEC_PER_SEC;
    ret->aspects[EXIT_STATUS] = status & ~WCOREFLAG;
    TRY(digest_of(out, &ret->aspects[STANDARD_OUTPUT]));
    return digest_of(errors, &ret->aspects[STANDARD_ERROR]);
}

struct round {
    struct run runs[SIDES];
};

static fdotap_error *run_rounds(const struct comparison_request *request, GArray *rounds) {
    char **commands[SIDES] = {request->original, request->optimized};
    double longest = 0;
    for (unsigned count = request->rounds ?: MIN_ROUNDS; rounds->len < count;) {
        log_progress("comparing: round %u of %u", rounds->len + 1, count);
        struct round round = {0};
        for (int turn = 0; turn < SIDES; turn++) {
            int side = (turn + rounds->len) % SIDES; // Each goes first in every other round.
            double limit = side == OPTIMIZED ? HANG_FACTOR * longest + HANG_SECONDS : 0;
            TRY(run_once(commands[side], request->input, limit, &round.runs[side]));
            longest = MAX(longest, round.runs[ORIGINAL].seconds);
        }
        if (!rounds->len && !request->rounds)
            count = CLAMP(BUDGET_SECONDS / (SIDES * longest), MIN_ROUNDS, MAX_ROUNDS);
        g_array_append_val(rounds, round);
    }
    return NULL;
}

// A run of that side which differs from the original's first, or NULL.
static const struct run *find_deviation(const GArray *rounds, int side, int aspect) {
    const struct round *round = (const struct round *)rounds->data;
    for (size_t i = 0; i < rounds->len; i++)
        if (round[i].runs[side].aspects[aspect] != round[0].runs[ORIGINAL].aspects[aspect])
            return &round[i].runs[side];
    return NULL;
}

static char *describe_status(const struct run *run) {
    int status = (int)run->aspects[EXIT_STATUS];
    return WIFSIGNALED(status) ? g_strdup(g_strsignal(WTERMSIG(status)))
                               : g_strdup_printf("%d", WEXITSTATUS(status));
}

static fdotap_error *compare_behaviour(const GArray *rounds, GString *report) {
    const struct run *expected = &g_array_index(rounds, struct round, 0).runs[ORIGINAL];
    for (int aspect = 0; aspect < ASPECTS; aspect++) {
        bool varies = find_deviation(rounds, ORIGINAL, aspect);
        const struct run *odd = varies ? NULL : find_deviation(rounds, OPTIMIZED, aspect);
        if (odd && aspect == EXIT_STATUS) {
            g_autofree char *got = describe_status(odd), *wanted = describe_status(expected);
            return error_new(FDOTAP_ERR_MISMATCH,
                             "the optimized binary's exit status differs: %s instead of %s", got,
                             wanted);
        }
        if (odd && aspect == STANDARD_OUTPUT)
            return error_new(FDOTAP_ERR_MISMATCH, "the optimized binary's output differs");
        // Programs report their own timings there, so this alone is no reason to refuse.
        if (odd)
            log_warning("the optimized binary's error output differs");
        g_string_append_printf(report, "%-13s %s\n", aspect_names[aspect],
                               varies ? "not compared: it varies between runs of the original"
                               : odd  ? "differs"
                                      : "the same");
    }
    return NULL;
}

static void compare_time(const GArray *rounds, const char *name, GString *report) {
    g_autofree double *log_ratios = g_new(double, rounds->len);
    double mean_log[SIDES] = {0};
    for (size_t i = 0; i < rounds->len; i++) {
        const struct run *runs = g_array_index(rounds, struct round, i).runs;
        log_ratios[i] = log(runs[OPTIMIZED].seconds / runs[ORIGINAL].seconds);
        for (int side = 0; side < SIDES; side++)
            mean_log[side] += log(runs[side].seconds) / rounds->len;
    }
    g_string_append_printf(report, "%-13s %.4g s before, %.4g s after (%u runs of each)\n", "time",
                           exp(mean_log[ORIGINAL]), exp(mean_log[OPTIMIZED]), rounds->len);
    struct interval change = mean_interval(log_ratios, rounds->len);
    const char *verdict = change.high < 0  ? "is faster"
                          : change.low > 0 ? "is slower"
                                           : "is within noise of the original";
    g_autofree char *printable = text_printable(name);
    g_string_append_printf(
        report, "%s %s: %+.1f%% time (95%% confidence interval %+.1f%% to %+.1f%%)\n", printable,
        verdict, 100 * expm1(change.mean), 100 * expm1(change.low), 100 * expm1(change.high));
}

fdotap_error *compare_binaries(const struct comparison_request *request, const char *name,
                               char **ret_report) {
    g_autoptr(GArray) rounds = g_array_new(false, false, sizeof(struct round));
    g_autoptr(GString) report = g_string_new(NULL);
    TRY(run_rounds(request, rounds));
    TRY(compare_behaviour(rounds, report));
    compare_time(rounds, name, report);
    *ret_report = g_string_free(g_steal_pointer(&report), false);
    return NULL;
}
