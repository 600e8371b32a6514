// A running recording on a scripted kernel: CPUs and events that come and go, and real records.
#include "collector/aggregate/aggregator.h"
#include "collector/aggregate/ordering.h"
#include "core/kernel_image.h"
#include "tests/support/machines.h"
#include "tests/support/sources_rig.h"
#include "tests/support/test.h"

#include <fcntl.h>
#include <unistd.h>

static fdotap_recording *play(rig *self) {
    g_autoptr(aggregator) counts = aggregator_new(&(struct aggregator_options){0});
    g_autoptr(ordering) order = ordering_new(aggregator_sink(counts), SIZE_MAX);
    for (bool has_more = true; has_more; ordering_end_round(order)) {
        has_more = scripted_kernel_play();
        assert_ok(sources_drain(self->all, ordering_sink(order)));
    }
    sources_stop(self->all, ordering_sink(order));
    ordering_flush(order);
    return aggregator_take(counts, true);
}

static void ignore_event(struct event_sink *sink, const struct event *event) {
}

static fdotap_error *drain(rig *self) {
    return sources_drain(self->all, &(struct event_sink){ignore_event});
}

static void pause_but_not_for_ever(unsigned *turns) {
    assert_in_range(++*turns, 0, 3000);
    g_usleep(10000);
}

static void test_a_cpu_that_comes_back_or_appears_is_recorded(void **state) {
    struct machine machine = raptor_lake;
    machine.cpu_count = 3;
    machine.pmus[1].cpus = "1-2";
    machine.offline_cpus = 1 << 2;
    g_auto(rig) self = {0};
    assert_ok(
        rig_open(&self, &machine, (struct fdotap_record_options){.flags = FDOTAP_RECORD_ALL}));
    assert_null(scripted_sampler(2, false));
    const struct opened_event *undisturbed = scripted_sampler(1, false);
    scripted_sampler(0, false)->lost = 3;
    scripted_kernel_set_online(0, false);
    scripted_kernel_set_online(0, true);
    scripted_kernel_set_online(2, true);
    assert_null(scripted_sampler(0, false));
    for (unsigned turns = 0; !scripted_sampler(0, false); pause_but_not_for_ever(&turns))
        assert_ok(drain(&self));
    assert_int_equal(scripted_sampler(0, false)->attr.config, 0x20c4);
    assert_int_equal(scripted_sampler(2, false)->attr.config, 0xc0c4);
    assert_ptr_equal(scripted_sampler(1, false), undisturbed);
    g_autoptr(GArray) polled = g_array_new(false, false, sizeof(int));
    sources_descriptors(self.all, polled);
    assert_int_equal(g_array_index(polled, int, polled->len - 1),
                     scripted_sampler(2, false)->output);
    g_autoptr(fdotap_recording) recording = play(&self);
    assert_int_equal(recording_counter(recording, COUNTER_LOST), 3);
}

static void test_stacks_that_are_withdrawn_end_hardware_mode(void **state) {
    struct machine machine = GUEST();
    g_auto(rig) self = {0};
    assert_ok(rig_open(&self, &machine, (struct fdotap_record_options){.event = "branches"}));
    scripted_kernel_sample(0, 1000);
    assert_ok(drain(&self));
    assert_true(scripted_sampler(0, false)->attr.sample_type & PERF_SAMPLE_BRANCH_STACK);
    machine.has_lost_branch_stacks = true;
    scripted_kernel_sample(0, 1000);
    assert_ok(drain(&self));
    assert_false(scripted_sampler(0, false)->attr.sample_type & PERF_SAMPLE_BRANCH_STACK);
}

static void test_an_event_that_stops_counting_ends_hardware_mode(void **state) {
    struct machine machine = GUEST();
    g_auto(rig) self = {0};
    assert_ok(rig_open(&self, &machine, (struct fdotap_record_options){HARDWARE}));
    machine.hypervisor = FILTERS_ALL_EVENTS;
    fdotap_error *err;
    for (unsigned turns = 0; !(err = drain(&self));)
        pause_but_not_for_ever(&turns);
    assert_error(err, FDOTAP_ERR_UNSUPPORTED, "never counts");
}

static void test_unreported_losses_are_counted(void **state) {
    g_auto(rig) self = {0};
    assert_ok(rig_open(&self, &cloud, (struct fdotap_record_options){TIMER}));
    scripted_sampler(0, false)->lost = 5;
    scripted_sampler(1, false)->lost = 2;
    scripted_tracker(1)->lost = 3;
    g_autoptr(fdotap_recording) recording = play(&self);
    assert_int_equal(recording_counter(recording, COUNTER_LOST), 7);
    assert_int_equal(recording_counter(recording, COUNTER_LOST_PROCESS_RECORDS), 3);
}

static const struct replay {
    const char *name;
    struct fdotap_record_options options;
    size_t least_wraps;
} replays[] = {
    {"lbr-westmere", {HARDWARE}, 100},
    {"lbr-skylake-pie", {HARDWARE, .frequency = 4000}, 100},
    {"lbr-haswell-attr136", {HARDWARE, .frequency = 4000}, 1},
    {"lbr-amd-zen4", {HARDWARE}, 1},
    {"remmap", {TIMER}, 0},
};

// The kernel has no table of build ids to give, so the file loses its own.
static void clear_features(const char *path) {
    enum { FEATURES_OFFSET = 72, FEATURES_SIZE = 32 };
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    assert_int_equal(pwrite(fd, (char[FEATURES_SIZE]){0}, FEATURES_SIZE, FEATURES_OFFSET),
                     FEATURES_SIZE);
    close(fd);
}

// Nor does it report its own mapping, which perf makes up.
static void hide_kernel_mapping(const char *path) {
    g_autofree char *bytes = NULL;
    size_t size;
    assert_true(g_file_get_contents(path, &bytes, &size, NULL));
    for (char *name; (name = memmem(bytes, size, KERNEL_PATH, strlen(KERNEL_PATH)));)
        name[1] = '_';
    assert_true(g_file_set_contents(path, bytes, (gssize)size, NULL));
}

static void remove_counters(fdotap_recording *recording, const char *prefix) {
    g_autoptr(GArray) counters = recording_counters_under(recording, prefix);
    for (size_t i = 0; i < counters->len; i++) {
        g_autofree char *name =
            g_strconcat(prefix, g_array_index(counters, struct named_count, i).name, NULL);
        g_tree_remove(recording->counters, name);
    }
}

// Its bytes, less the duration, the weights and the names of events, which no record tells.
static GBytes *saved(fdotap_recording *recording) {
    recording_weigh(recording, &(struct sampling_rate){.sample = 1, .branch = 1, .access = 1});
    g_tree_remove(recording->counters, COUNTER_ASSUMED_RATE);
    g_tree_remove(recording->counters, COUNTER_DURATION);
    remove_counters(recording, COUNTER_EVENT_PREFIX);
    g_autofree char *path = scratch_path("saved.rec");
    assert_ok(fdotap_recording_save(recording, path));
    char *bytes;
    size_t size;
    assert_true(g_file_get_contents(path, &bytes, &size, NULL));
    return g_bytes_new_take(bytes, size);
}

static void test_ring_gives_what_the_file_gives(void **state) {
    const struct replay *row = *state;
    g_autofree char *path = corpus_unpack(row->name);
    clear_features(path);
    hide_kernel_mapping(path);
    g_autoptr(fdotap_recording) from_file = NULL;
    assert_ok(fdotap_recording_load(path, &from_file));

    static const struct machine cramped = INTEL(85, .pmus = {CORE(32, 3)}, .locked_pages = 12);
    g_auto(rig) self = {0};
    assert_ok(rig_open(&self, &cramped, row->options));
    scripted_kernel_load(path, 0);
    g_autoptr(fdotap_recording) from_ring = play(&self);
    assert_in_range(scripted_kernel_wraps(), row->least_wraps, SIZE_MAX);
    assert_int_not_equal(fdotap_recording_samples(from_file), 0);
    assert_int_equal(fdotap_recording_samples(from_ring), fdotap_recording_samples(from_file));
    g_autoptr(GBytes) expected = saved(from_file);
    g_autoptr(GBytes) actual = saved(from_ring);
    assert_true(g_bytes_equal(actual, expected));
}

static uint64_t sum_of_accesses(const fdotap_recording *recording, size_t word) {
    uint64_t sum = 0;
    g_autoptr(GPtrArray) binaries = recording_binaries_by_samples(recording);
    for (size_t i = 0; i < binaries->len; i++) {
        const struct recorded_binary *binary = binaries->pdata[i];
        g_autoptr(GArray) rows = count_table_rows(&binary->accesses);
        for (size_t row = 0; row < rows->len; row++)
            sum += g_array_index(rows, struct count_row, row).value[word];
    }
    return sum;
}

static void test_real_loads_through_a_ring(void **state) {
    g_autofree char *path = corpus_unpack("mem-pebs-skylake");
    g_autoptr(fdotap_recording) from_file = NULL;
    assert_ok(fdotap_recording_load(path, &from_file));
    g_auto(rig) self = {0};
    assert_ok(rig_open(&self, &skylake, (struct fdotap_record_options){HARDWARE, LOADS}));
    scripted_kernel_load(path, 0);
    g_autoptr(fdotap_recording) from_ring = play(&self);
    // Two of the file's 14 are the idle task's, which a live recording leaves out.
    assert_int_equal(recording_counter(from_ring, COUNTER_DATA_SAMPLES), 12);
    assert_int_equal(from_ring->modes, 0);
    assert_int_not_equal(sum_of_accesses(from_file, ACCESS_LATENCY), 0);
    for (size_t word = ACCESS_COUNT; word <= ACCESS_LATENCY; word++)
        assert_int_equal(sum_of_accesses(from_ring, word), sum_of_accesses(from_file, word));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_cpu_that_comes_back_or_appears_is_recorded),
        cmocka_unit_test(test_stacks_that_are_withdrawn_end_hardware_mode),
        cmocka_unit_test(test_an_event_that_stops_counting_ends_hardware_mode),
        cmocka_unit_test(test_real_loads_through_a_ring),
        cmocka_unit_test(test_unreported_losses_are_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) +
           RUN_ROWS(test_ring_gives_what_the_file_gives, replays);
}
