// What only a long or busy recording meets: many mappings, many binaries, slow copies.
#include "tests/support/test.h"

#include "collector/aggregate/binary_copier.h"
#include "collector/aggregate/process_table.h"
#include "core/log.h"

#include <malloc.h>

enum { PAGE = 0x1000, PAST_THE_LIMIT = 70000, PID = 1 };
#define FAR (UINT64_C(1) << 32)

static struct event mapping_of(uint64_t start, uint64_t size, const char *path) {
    return (struct event){
        .kind = EVENT_MAPPING,
        .pid = PID,
        .tid = PID,
        .mapping = {.start = start, .size = size, .path = path, .is_code = true},
    };
}

static void map(process_table *table, uint64_t start, uint64_t size, const char *path) {
    struct event event = mapping_of(start, size, path);
    process_table_update(table, &event);
}

static const char *path_at(process_table *table, uint64_t address) {
    struct location place;
    return process_table_locate(table, PID, address, &place) ? place.binary->path : "";
}

static const struct flood_case {
    const char *name, *flood, *want;
} floods[] = {
    {"generated code leaves room for a library", "//anon", "/new.so"},
    {"a library without room is in no binary", "/flood.so", ""},
};

static void test_mappings_past_the_limit(void **state) {
    const struct flood_case *t = *state;
    g_autoptr(fdotap_recording) recording = fdotap_recording_new();
    const struct aggregator_options options = {0};
    mapped_files *files = mapped_files_new(recording, &options);
    process_table *table = process_table_new(files, false);
    map(table, PAGE, PAGE, "/app");
    map(table, 16 * (uint64_t)PAGE, 3 * (uint64_t)PAGE, "/old.so");
    for (uint64_t i = 0; i < PAST_THE_LIMIT; i++)
        map(table, FAR + 2 * i * PAGE, PAGE, t->flood);
    map(table, 17 * (uint64_t)PAGE, PAGE, "/new.so");
    assert_string_equal(path_at(table, 17 * (uint64_t)PAGE), t->want);
    assert_string_equal(path_at(table, 16 * (uint64_t)PAGE), "/old.so");
    assert_string_equal(path_at(table, PAGE), "/app");
    process_table_free(table);
    mapped_files_free(files);
}

static size_t bytes_in_use(void) {
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void run_binaries(aggregator *counts, unsigned first, unsigned count) {
    for (unsigned i = first; i < first + count; i++) {
        g_autofree char *path = g_strdup_printf("/build/%u/plugin.so", i);
        struct event event = mapping_of(PAGE, PAGE, path);
        emit(aggregator_sink(counts), &event);
        event.kind = EVENT_SAMPLE;
        event.sample = (struct sample_event){
            .event_name = "cycles",
            .mode = RECORDED_TIMER,
            .ip = PAGE,
            .accesses = &(struct data_access){.ip = PAGE, .address = PAGE},
            .access_count = 1,
        };
        emit(aggregator_sink(counts), &event);
    }
    g_autoptr(fdotap_recording) interval = aggregator_take(counts, false);
    g_autoptr(GPtrArray) binaries = recording_binaries_by_samples(interval);
    assert_int_equal(binaries->len, count);
}

static void test_binaries_that_are_gone_take_no_memory(void **state) {
    enum { EACH = 200, INTERVALS = 50, WARM_UP = 5, SLACK = 256 << 10 };
    if (!bytes_in_use())
        skip(); // A sanitizer's allocator keeps no such figures.
    g_autoptr(aggregator) counts = aggregator_new(&(struct aggregator_options){0});
    size_t warm = 0;
    for (unsigned i = 0; i < INTERVALS; i++) {
        run_binaries(counts, i * EACH, EACH);
        if (i == WARM_UP)
            warm = bytes_in_use();
    }
    assert_in_range(bytes_in_use(), 0, warm + SLACK);
}

static void note_thread(enum fdotap_log_level level, const char *message, void *context) {
    *(GThread **)context = g_thread_self();
}

// The copy fails, and its warning tells which thread made the attempt.
static void test_copies_are_made_on_another_thread(void **state) {
    g_autoptr(elf_file) file = NULL;
    assert_ok(elf_file_open("/proc/self/exe", &file));
    struct binary_id id = elf_file_id(file);
    GThread *copying = NULL;
    fdotap_set_log_handler(note_thread, &copying);
    binary_copier *copier = binary_copier_new("/dev/null/cache", UINT64_MAX);
    binary_copier_add(copier, file->fd, &id, "/deleted");
    binary_copier_free(copier);
    fdotap_set_log_handler(NULL, NULL);
    assert_non_null(copying);
    assert_ptr_not_equal(copying, g_thread_self());
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_binaries_that_are_gone_take_no_memory),
        cmocka_unit_test(test_copies_are_made_on_another_thread),
    };
    return RUN_ROWS(test_mappings_past_the_limit, floods) +
           cmocka_run_group_tests(tests, NULL, NULL);
}
