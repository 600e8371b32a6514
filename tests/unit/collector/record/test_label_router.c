#include "tests/support/test.h"

#include "collector/record/label_router.h"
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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_pods_that_come_and_go_keep_their_counts_in_one_part),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
