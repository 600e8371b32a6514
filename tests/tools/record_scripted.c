// record_scripted PERF_DATA RECORDING [EVENT KALLSYMS NOTES PERF_DATA_COPY]
// Runs the whole of fdotap_record in hardware mode, on a scripted Skylake that plays the file. With
// an event it records the whole machine, whose kernel the next two files describe.
#include <fdotap/log.h>
#include <fdotap/record.h>

#include "core/recording.h"
#include "tests/support/scripted_kernel.h"
#include "tests/support/test.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

static fdotap_stopper *stopper;
static GThread *player;

static void *play(void *path) {
    scripted_kernel_load(path, MAX(scripted_tracker(0)->pid, 0));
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

static GBytes *contents_of(const char *path) {
    char *data;
    size_t size;
    assert_true(g_file_get_contents(path, &data, &size, NULL));
    return g_bytes_new_take(data, size);
}

int main(int argc, char **argv) {
    struct machine skylake = {
        "GenuineIntel",      .family = 6, .model = 85, .pmus = {{"cpu", 4, NULL, 32, 3}},
        .locked_pages = 128,
    };
    assert_true(argc == 3 || argc == 7);
    assert_ok(fdotap_stopper_new(&stopper));
    struct fdotap_record_options options = {
        .size = sizeof options,
        .command = (const char *const[]){"sleep", "60", NULL},
        .stopper = stopper,
        .output = argv[2],
    };
    g_autoptr(GBytes) symbols = argc == 7 ? contents_of(argv[4]) : NULL;
    g_autoptr(GBytes) notes = argc == 7 ? contents_of(argv[5]) : NULL;
    if (symbols) {
        options.command = NULL;
        options.flags = FDOTAP_RECORD_ALL;
        options.mode = FDOTAP_MODE_HARDWARE;
        options.event = argv[3];
        options.perf_data = argv[6];
        skylake.symbols = g_bytes_get_data(symbols, NULL);
        skylake.notes = notes;
    }
    scripted_kernel_start(&skylake);
    fdotap_set_log_handler(start_playing, argv[1]);
    struct fdotap_record_result result = {.size = sizeof result};
    g_autoptr(fdotap_recording) recording = NULL;
    g_autoptr(fdotap_error) err = fdotap_record(&options, &result, &recording);
    if (player)
        g_thread_join(player);
    if (err) {
        fprintf(stderr, "%s\n", err->message);
    } else if (options.command) {
        assert_int_not_equal(result.running_pid, 0);
        kill(result.running_pid, SIGKILL);
        waitpid(result.running_pid, NULL, 0);
    }
    printf("%zu\n", scripted_kernel_wraps());
    fdotap_stopper_free(stopper);
    scripted_kernel_end();
    return err != NULL;
}
