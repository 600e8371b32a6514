#include "tests/support/test.h"

#include "collector/record/label_router.h"
#include "collector/record/label_tracker.h"
#include "core/kernel_image.h"
#include "core/labelled.h"

static void sample(label_router *router, const char *labels, size_t count) {
    label_router_choose(router, labels);
    struct event mapping = {
        .kind = EVENT_MAPPING,
        .pid = 1,
        .mapping = {.start = 0x1000, .size = 0x1000, .path = "/app", .is_code = true},
    };
    emit(label_router_sink(router), &mapping);
    struct event event = {
        .kind = EVENT_SAMPLE,
        .pid = 1,
        .sample = {.event_name = "cycles", .mode = RECORDED_TIMER, .ip = 0x1010, .period = 100},
    };
    for (size_t i = 0; i < count; i++)
        emit(label_router_sink(router), &event);
}

static void test_pods_that_come_and_go_keep_their_counts_in_one_part(void **state) {
    label_router *router = label_router_new(&(struct aggregator_options){0}, "");
    g_autoptr(GHashTable) alive = g_hash_table_new(g_str_hash, g_str_equal);
    g_hash_table_add(alive, "service=db");
    for (int pod = 0; pod < 100; pod++) {
        g_autofree char *labels = g_strdup_printf("pod=web-%d,service=web", pod);
        sample(router, labels, 3);
        sample(router, "service=db", 1);
        sample(router, "service=idle", 0);
        label_router_keep_only(router, alive);
    }
    emit_counter(label_router_sink(router), COUNTER_LOST, 41);
    struct stretch stretch = {.modes = RECORDED_TIMER, .duration = 7, .is_last = true};
    g_autoptr(fdotap_recording) whole = label_router_take(router, &stretch);
    label_router_free(router);

    assert_int_equal(g_tree_nnodes(whole->labelled), 2);
    const fdotap_recording *web = recording_part(whole, "pod=*,service=web");
    assert_int_equal(recording_counter(web, COUNTER_SAMPLES), 300);
    assert_int_equal(count_table_total(&recording_default_binary(web)->ips), 300);
    assert_int_equal(recording_counter(web, COUNTER_LOST), 30);
    recording_flatten(whole);
    assert_int_equal(recording_default_binary(whole)->samples, 400);
    assert_int_equal(recording_counter(whole, COUNTER_LOST), 41);
    assert_int_equal(recording_counter(whole, COUNTER_DURATION), 7);
}

#define KERNEL_START UINT64_C(0xffffffff81000000)

static void sample_kernel(label_router *router, const char *labels) {
    label_router_choose(router, labels);
    struct sample_event in_kernel = {
        .event_name = "cycles", .mode = RECORDED_HARDWARE, .in_kernel = true, .ip = KERNEL_START};
    emit(label_router_sink(router),
         &(struct event){.kind = EVENT_SAMPLE, .pid = 1, .sample = in_kernel});
}

// The selector matches nothing that a process without a cgroup would be labelled with.
static void emit_through_tracker(label_router *router, const struct event *event) {
    const char *const selector[] = {"service=db", NULL};
    const struct fdotap_record_options options = {.select = selector};
    label_tracker *tracker = label_tracker_new(&options, "", router, label_router_sink(router));
    emit(label_tracker_sink(tracker), event);
    label_tracker_free(tracker);
}

static void test_the_kernel_is_mapped_under_all_labels(void **state) {
    label_router *router = label_router_new(&(struct aggregator_options){0}, "");
    label_router_choose(router, "service=early");
    label_router_choose(router, "");
    struct mapping_event kernel = {.start = KERNEL_START,
                                   .size = 0x1000,
                                   .offset = KERNEL_START,
                                   .path = KERNEL_PATH "_stext",
                                   .is_code = true};
    emit_through_tracker(
        router, &(struct event){.kind = EVENT_MAPPING, .pid = KERNEL_PID, .mapping = kernel});
    sample_kernel(router, "service=early");
    sample_kernel(router, "service=late");
    g_autoptr(fdotap_recording) whole =
        label_router_take(router, &(struct stretch){.is_last = true});
    label_router_free(router);

    recording_flatten(whole);
    g_autoptr(GPtrArray) binaries = recording_binaries_by_samples(whole);
    assert_int_equal(binaries->len, 1);
    assert_int_equal(((struct recorded_binary *)binaries->pdata[0])->samples, 2);
}

static bool has_live_blocks(const label_router *router) {
    g_autoptr(fdotap_recording) preview = label_router_preview_heap(router);
    return recording_has_counts(preview);
}

static void test_a_lost_free_ends_the_blocks_under_all_labels(void **state) {
    label_router *router = label_router_new(&(struct aggregator_options){0}, "");
    sample(router, "service=db", 0);
    struct allocation_event block = {
        .address = 0x9000, .size = 64, .interval = 1, .stack = &(uint64_t){0x1010}, .depth = 1};
    emit(label_router_sink(router),
         &(struct event){.kind = EVENT_ALLOCATION, .pid = 1, .allocation = block});
    assert_true(has_live_blocks(router));
    label_router_choose(router, "");
    emit_through_tracker(router, &(struct event){.kind = EVENT_FREE});
    assert_false(has_live_blocks(router));
    label_router_free(router);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_pods_that_come_and_go_keep_their_counts_in_one_part),
        cmocka_unit_test(test_the_kernel_is_mapped_under_all_labels),
        cmocka_unit_test(test_a_lost_free_ends_the_blocks_under_all_labels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
