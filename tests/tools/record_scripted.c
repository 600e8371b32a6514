// record_scripted PERF_DATA RECORDING
// Runs the whole of fdotap_record in hardware mode, on a scripted Skylake that plays the file.
#include <fdotap/log.h>
#include <fdotap/record.h>

#include "tests/support/scripted_kernel.h"
#include "tests/support/test.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

static fdotap_stopper *stopper;
static GThread *player;

static void *play(void *path) {
    scripted_kernel_load(path, scripted_tracker(0)->pid);
    while (scripted_kernel_play())
        g_usleep(500);
    fdotap_stopper_trigger(stopper);
    return NULL;
}

// The first message names the mode, so the events are open by then.
static void start_playing(enum fdotap_log_level level, const char *message, void *path) {
    if (!player)
        player = g_thread_new("player", play, path);
}

int main(int argc, char **argv) {
    static const struct machine skylake = {
        "GenuineIntel",      .family = 6, .model = 85, .pmus = {{"cpu", 4, NULL, 32, 3}},
        .locked_pages = 128,
    };
    assert_int_equal(argc, 3);
    scripted_kernel_start(&skylake);
    fdotap_set_log_handler(start_playing, argv[1]);
    assert_ok(fdotap_stopper_new(&stopper));
    const struct fdotap_record_options options = {
        .size = sizeof options,
        .command = (const char *const[]){"sleep", "60", NULL},
        .stopper = stopper,
        .output = argv[2],
    };
    struct fdotap_record_result result = {.size = sizeof result};
    fdotap_recording *recording;
    assert_ok(fdotap_record(&options, &result, &recording));
    g_thread_join(player);
    assert_int_not_equal(result.running_pid, 0);
    kill(result.running_pid, SIGKILL);
    waitpid(result.running_pid, NULL, 0);
    printf("%zu\n", scripted_kernel_wraps());
    fdotap_recording_free(recording);
    fdotap_stopper_free(stopper);
    scripted_kernel_end();
    return 0;
}
