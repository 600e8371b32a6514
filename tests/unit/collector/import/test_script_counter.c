#include "tests/support/test.h"

#include "collector/import/text/common.h"
#include "collector/import/text/script_counter.h"

// So few addresses that the mappings overlap in every way.
enum { ADDRESSES = 64, MAPPINGS = 5, SAMPLES_EACH = 100, OFFSETS = ADDRESSES * MAPPINGS };

static void count_at_random(GRand *random, uint64_t base, struct event_sink *sink,
                            uint64_t expected[static OFFSETS]) {
    uint64_t *place[ADDRESSES] = {0};
    for (size_t i = 0; i < MAPPINGS; i++) {
        uint64_t start = g_rand_int(random) % ADDRESSES;
        struct mapping_event mapping = {.start = base + start,
                                        .size = g_rand_int(random) % (ADDRESSES - start + 1),
                                        .offset = i * ADDRESSES,
                                        .is_code = true};
        emit(sink, &(struct event){EVENT_MAPPING, .mapping = mapping});
        for (size_t at = 0; at < mapping.size; at++)
            place[start + at] = &expected[mapping.offset + at];
        for (size_t n = 0; n < SAMPLES_EACH; n++) {
            uint64_t at = g_rand_int(random) % ADDRESSES;
            struct sample_event sample = {.mode = RECORDED_TIMER, .ip = base + at, .period = 1};
            emit(sink, &(struct event){EVENT_SAMPLE, .sample = sample});
            if (place[at])
                ++*place[at];
        }
    }
}

static void test_an_address_belongs_to_the_newest_mapping_that_has_it(void **state) {
    g_autoptr(elf_file) binary = NULL;
    assert_ok(elf_file_open("/proc/self/exe", &binary));
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    static const uint64_t bases[] = {0, 0x400000, UINT64_MAX - ADDRESSES + 1};
    for (size_t round = 0; round < 300; round++) {
        g_autoptr(fdotap_recording) recording = fdotap_recording_new();
        struct recorded_binary *recorded = add_recorded_file(recording, binary);
        g_autoptr(script_counter) counter = script_counter_new(binary, recorded);
        uint64_t expected[OFFSETS] = {0}, found[OFFSETS] = {0};
        count_at_random(random, bases[round % 3], script_counter_sink(counter), expected);
        script_counter_finish(counter);
        g_autoptr(GArray) rows = count_table_rows(&recorded->ips);
        for (size_t i = 0; i < rows->len; i++) {
            const struct count_row *row = &g_array_index(rows, struct count_row, i);
            assert_in_range(row->key[0], 0, OFFSETS - 1);
            found[row->key[0]] = row->value[0];
        }
        assert_memory_equal(found, expected, sizeof found);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_address_belongs_to_the_newest_mapping_that_has_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
