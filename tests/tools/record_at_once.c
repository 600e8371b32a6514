// Usage: record_at_once MODE SCRIPT...
// A host of the library. It records each shell script on a thread of its own, all at once, into
// 1.rec, 2.rec and so on, and prints the scripts' exit statuses. It fails if its signal actions or
// limits change meanwhile, or if a descriptor is left open. MODE is a number of enum fdotap_mode.
#include <fdotap/fdotap.h>

#include <glib.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>

static char *describe_host(void) {
    GString *text = g_string_new(NULL);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0)
            g_string_append_printf(text, "%p ", (void *)action.sa_handler);
    }
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        struct rlimit limit;
        if (getrlimit(resource, &limit) == 0)
            g_string_append_printf(text, "%ju ", (uintmax_t)limit.rlim_cur);
    }
    return g_string_free(text, FALSE);
}

static size_t count_descriptors(void) {
    g_autoptr(GDir) listing = g_dir_open("/proc/self/fd", 0, NULL);
    size_t count = 0;
    while (g_dir_read_name(listing))
        count++;
    return count;
}

static char *first_state;
static atomic_bool has_failed;

static void check_host(void) {
    g_autofree char *state = describe_host();
    if (g_str_equal(state, first_state))
        return;
    fprintf(stderr, "the host has changed from\n%s\nto\n%s\n", first_state, state);
    has_failed = true;
}

// A recording announces its mode once its sources are open.
static void take_message(enum fdotap_log_level level, const char *message, void *context) {
    fprintf(stderr, "%s\n", message);
    check_host();
}

struct job {
    uint32_t mode;
    int number;
    const char *script;
    GThread *thread;
    struct fdotap_record_result result;
};

static void *record(void *argument) {
    struct job *job = argument;
    g_autofree char *path = g_strdup_printf("%d.rec", job->number);
    const struct fdotap_record_options options = {
        .size = sizeof options,
        .mode = job->mode,
        .command = (const char *[]){"sh", "-c", job->script, NULL},
        .overhead = 30,
        .output = path,
    };
    job->result.size = sizeof job->result;
    fdotap_recording *recording = NULL;
    fdotap_error *err = fdotap_record(&options, &job->result, &recording);
    if (err) {
        fprintf(stderr, "%s\n", fdotap_error_message(err));
        has_failed = true;
    }
    fdotap_error_free(err);
    fdotap_recording_free(recording);
    return NULL;
}

int main(int argc, char **argv) {
    if (argc < 3)
        return 2;
    // A soft limit below the hard one shows whether the library raises it.
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max - 1;
    setrlimit(RLIMIT_NOFILE, &files);
    first_state = describe_host();
    size_t descriptors = count_descriptors();
    fdotap_set_log_handler(take_message, NULL);

    int count = argc - 2;
    g_autofree struct job *jobs = g_new(struct job, count);
    for (int i = 0; i < count; i++) {
        jobs[i] = (struct job){.mode = argv[1][0] - '0', .number = i + 1, .script = argv[i + 2]};
        jobs[i].thread = g_thread_new("recording", record, &jobs[i]);
    }
    for (int i = 0; i < count; i++) {
        g_thread_join(jobs[i].thread);
        printf("%d\n", WEXITSTATUS(jobs[i].result.wait_status));
    }
    check_host();
    if (count_descriptors() != descriptors) {
        fputs("a descriptor was left open\n", stderr);
        return 1;
    }
    return has_failed;
}
