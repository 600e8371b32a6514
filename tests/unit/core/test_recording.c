#include "tests/support/test.h"

#include "core/bytes.h"
#include "core/labelled.h"
#include "core/recording_file.h"

#include <xxhash.h>

static uint64_t random_address(GRand *random) {
    static const uint64_t special[] = {0, ADDRESS_OUTSIDE, ADDRESS_NONE, UINT64_C(1) << 63};
    int pick = g_rand_int_range(random, 0, 8);
    return pick < 4 ? special[pick] : (uint64_t)pick << 12;
}

static void add_random_binary(fdotap_recording *recording, GRand *random) {
    uint8_t bytes[20] = {g_rand_int_range(random, 1, 4)};
    struct binary_id id = binary_id_make(BINARY_ID_BUILD, bytes, g_rand_boolean(random) ? 8 : 20);
    struct recorded_binary *binary =
        recording_binary(recording, &id, g_rand_boolean(random) ? "/a\n\xff" : "/b");
    binary->is_executable |= g_rand_boolean(random);
    binary->is_command |= g_rand_boolean(random);
    binary->is_newer |= g_rand_boolean(random);
    binary->was_replaced |= g_rand_boolean(random);
    binary->samples += g_rand_int_range(random, 0, 3);
    g_autoptr(GArray) segments = g_array_new(false, false, sizeof(struct segment));
    struct segment segment = {g_rand_int_range(random, 0, 3), 0x1000, 9, 9, PF_X};
    g_array_append_vals(segments, &segment, g_rand_boolean(random));
    recorded_binary_offer_segments(binary, segments);
    for (int left = g_rand_int_range(random, 0, 10); left; left--) {
        uint64_t count = UINT64_C(1) << g_rand_int_range(random, 0, 64); // Some sums saturate.
        uint64_t a = random_address(random), b = random_address(random), c = random_address(random);
        count_table_add(&binary->branches, &(struct count_row){{a, b, c}, {count, count / 2, 1}},
                        1);
        count_table_add(&binary->ips, &(struct count_row){{a}, {count, 1}}, 1);
        count_table_add(&binary->accesses, &(struct count_row){{a, REGION_STATIC, b}, {2, 1, c}},
                        1);
    }
}

static fdotap_recording *random_recording(GRand *random) {
    fdotap_recording *recording = fdotap_recording_new();
    recording->modes = 1 << g_rand_int_range(random, 0, 3);
    recording_count(recording, COUNTER_SAMPLES, g_rand_int(random));
    recording_count(recording, "pause" COUNTER_MAXIMUM_SUFFIX, g_rand_int(random));
    for (int left = g_rand_int_range(random, 0, 4); left; left--)
        add_random_binary(recording, random);
    static const uint64_t units[] = {1, 6, 35, 752067, UINT64_C(1) << 40};
    uint64_t unit = units[g_rand_int_range(random, 0, G_N_ELEMENTS(units))];
    struct sampling_rate rate = {
        .sample = 2 * unit, .branch = unit, .access = 3 * unit, .is_timer = g_rand_boolean(random)};
    recording_weigh(recording, &rate);
    return recording;
}

// Frees the recording, and gives what its file holds.
static fdotap_recording *through_file(fdotap_recording *recording) {
    g_autoptr(GString) bytes = recording_encode(recording);
    fdotap_recording_free(recording);
    assert_ok(recording_decode(bytes->str, bytes->len, &recording));
    return recording;
}

static void assert_same_bytes(const fdotap_recording *a, const fdotap_recording *b) {
    g_autoptr(GString) left = recording_encode(a), right = recording_encode(b);
    assert_true(g_string_equal(left, right));
}

// Few enough values that groups are sometimes folded, and sometimes not.
static char *random_labels(GRand *random) {
    char *labels = g_strdup("");
    static const char *const values[] = {NULL, "a", "b", "c", "d"};
    labels_offer(&labels, LABEL_SERVICE, values[g_rand_int_range(random, 0, 2)]);
    labels_offer(&labels, LABEL_POD, values[g_rand_int_range(random, 0, 5)]);
    labels_offer(&labels, "node", values[g_rand_int_range(random, 0, 4)]);
    labels_offer(&labels, LABEL_UNIT, values[g_rand_int_range(random, 0, 12) ? 1 : 2]);
    return labels;
}

static fdotap_recording *random_labelled(GRand *random) {
    fdotap_recording *whole = fdotap_recording_new();
    for (int left = g_rand_int_range(random, 0, 8); left; left--) {
        g_autofree char *labels = random_labels(random);
        g_autoptr(fdotap_recording) part = random_recording(random);
        recording_merge_part(recording_part(whole, labels), part, 1);
    }
    return through_file(whole);
}

// Merges random pairs until one recording is left, and frees the others.
static fdotap_recording *merge_at_random(GPtrArray *recordings, GRand *random) {
    while (recordings->len > 1) {
        g_autoptr(fdotap_recording) from =
            g_ptr_array_steal_index(recordings, g_rand_int_range(random, 0, (int)recordings->len));
        void **into = &recordings->pdata[g_rand_int_range(random, 0, (int)recordings->len)];
        assert_ok(fdotap_recording_merge(*into, from, 1));
        *into = through_file(*into);
    }
    return recordings->pdata[0];
}

static void test_labels_fold_the_same_in_any_order(void **state) {
    size_t folded = 0, unfolded = 0;
    for (uint32_t seed = 0; seed < 100; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_autoptr(GPtrArray) inputs = g_ptr_array_new();
        g_autoptr(fdotap_recording) in_order = fdotap_recording_new();
        uint64_t samples = 0;
        for (int i = 0; i < 7; i++) {
            fdotap_recording *input = random_labelled(random);
            g_ptr_array_add(inputs, input);
            samples += fdotap_recording_samples(input);
            assert_ok(fdotap_recording_merge(in_order, input, 1));
        }
        g_autoptr(fdotap_recording) shuffled = merge_at_random(inputs, random);
        assert_same_bytes(in_order, shuffled);
        assert_int_equal(fdotap_recording_samples(shuffled), samples);
        g_autoptr(GPtrArray) parts = recording_parts(shuffled);
        assert_in_range(parts->len, 1, 1 + 2 * MAX_INSTANCES);
        for (size_t i = 1; i < parts->len; i++) {
            const fdotap_recording *part = parts->pdata[i];
            folded += part->is_folded;
            unfolded += !part->is_folded;
        }
    }
    assert_true(folded > 20 && unfolded > 20);
}

static void test_order_and_grouping_do_not_matter(void **state) {
    for (uint32_t seed = 0; seed < 300; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_autoptr(fdotap_recording) in_order = fdotap_recording_new();
        g_autoptr(GPtrArray) pool = g_ptr_array_new();
        for (int i = 0; i < 6; i++) {
            g_ptr_array_add(pool, random_recording(random));
            assert_ok(fdotap_recording_merge(in_order, pool->pdata[i], 1));
        }
        while (pool->len > 1) {
            fdotap_recording *pair = fdotap_recording_new();
            for (int side = 0; side < 2; side++) {
                g_autoptr(fdotap_recording) part = through_file(
                    g_ptr_array_steal_index(pool, g_rand_int_range(random, 0, pool->len)));
                assert_ok(fdotap_recording_merge(pair, part, 1));
            }
            g_ptr_array_add(pool, pair);
        }
        g_autoptr(fdotap_recording) shuffled = pool->pdata[0];
        assert_same_bytes(in_order, shuffled);
    }
}

static gboolean forget_squares(void *id, void *binary, void *unused) {
    ((struct recorded_binary *)binary)->sample_squares = 0;
    return false;
}

static void test_a_weight_is_repetition_but_for_the_evidence(void **state) {
    g_autoptr(GRand) random = g_rand_new_with_seed(7);
    for (int round = 0; round < 50; round++) {
        g_autoptr(fdotap_recording) part = random_recording(random);
        g_autoptr(fdotap_recording) weighted = fdotap_recording_new();
        g_autoptr(fdotap_recording) repeated = fdotap_recording_new();
        assert_ok(fdotap_recording_merge(weighted, part, 3));
        for (int i = 0; i < 3; i++)
            assert_ok(fdotap_recording_merge(repeated, part, 1));
        g_tree_foreach(weighted->binaries, forget_squares, NULL);
        g_tree_foreach(repeated->binaries, forget_squares, NULL);
        assert_same_bytes(weighted, repeated);
        assert_int_equal(fdotap_recording_samples(weighted), 3 * fdotap_recording_samples(part));
        assert_int_equal(recording_counter(weighted, "pause.max"),
                         recording_counter(part, "pause.max"));
    }
}

static GString *file_of_version(int version) {
    g_autofree char *name = g_strdup_printf("tests/data/version-%d.rec", version);
    g_autofree char *path = source_path(name), *contents = NULL;
    gsize size;
    assert_true(g_file_get_contents(path, &contents, &size, NULL));
    return g_string_new_len(contents, size);
}

static void assert_only_row(const struct count_table *table, struct count_row want) {
    g_autoptr(GArray) rows = count_table_rows(table);
    assert_int_equal(rows->len, 1);
    assert_memory_equal(rows->data, &want, sizeof want);
}

static void assert_is_version_1_file(const GString *bytes) {
    g_autoptr(fdotap_recording) recording = NULL;
    assert_ok(recording_decode(bytes->str, bytes->len, &recording));
    assert_string_equal(recording_mode_name(recording), "lookahead");
    assert_int_equal(fdotap_recording_samples(recording), 300);
    g_autoptr(GPtrArray) binaries = recording_binaries_by_samples(recording);
    const struct recorded_binary *binary = binaries->pdata[0];
    g_autofree char *id = binary_id_to_hex(&binary->id);
    assert_string_equal(id, "0102030405060708");
    assert_string_equal(binary->path, "/usr/bin/app");
    assert_true(binary->is_executable);
    assert_int_equal(binary->samples, 299);
    assert_int_equal(segments_find_code(binary->segments, 0x1000)->address, 0x401000);
    assert_only_row(&binary->branches,
                    (struct count_row){{0x1020, 0x1010, ADDRESS_NONE}, {500, 240, 7}});
    assert_only_row(&binary->ips, (struct count_row){{0x1014}, {299, 150}});
    assert_only_row(&binary->accesses,
                    (struct count_row){{0x1014, REGION_STATIC, 0x3008}, {9, 2, 80}});
}

static void test_version_1_opens(void **state) {
    g_autoptr(GString) bytes = file_of_version(1);
    assert_is_version_1_file(bytes);
}

static void test_version_2_opens_and_is_what_we_write(void **state) {
    g_autoptr(GString) bytes = file_of_version(2);
    g_autoptr(fdotap_recording) recording = NULL;
    assert_ok(recording_decode(bytes->str, bytes->len, &recording));
    g_autoptr(GPtrArray) binaries = recording_stored_binaries(recording);
    assert_int_equal(binaries->len, 2);
    const struct recorded_binary *app = binaries->pdata[0], *launcher = binaries->pdata[1];
    assert_true(app->is_command);
    assert_only_row(&app->branches,
                    (struct count_row){{0x1020, 0x1010, ADDRESS_NONE}, {500, 240, 7}});
    assert_true(table_weight_scale(&app->branch_weight, &app->branch_weight) == 0.5);
    assert_int_equal(app->access_weight.unit, 7);
    assert_true(app->sample_squares == (uint128)299 << 64);
    assert_int_equal(app->timer_samples, 99);
    assert_string_equal(launcher->path, "/bin/launcher");
    assert_false(recorded_binary_has_counts(launcher));
    g_autoptr(GString) written = recording_encode(recording);
    assert_true(g_string_equal(written, bytes));
}

static void assert_damage(size_t position, uint8_t value, const char *message) {
    g_autoptr(GString) bytes = file_of_version(2);
    g_string_truncate(bytes, bytes->len - 8);
    bytes->str[position] = (char)value;
    put_le64(bytes, XXH3_64bits(bytes->str, bytes->len));
    fdotap_recording *recording;
    assert_error(recording_decode(bytes->str, bytes->len, &recording), FDOTAP_ERR_MALFORMED,
                 message);
}

static void test_damage_is_reported_with_offset_and_field(void **state) {
    assert_damage(25, 100, "at byte 25, in the number of counters");
    assert_damage(49, 65, "at byte 49, in the size of a binary's id");
    assert_damage(74, 100, "at byte 74, in the number of segments");
    g_autoptr(GString) bytes = file_of_version(2);
    fdotap_recording *recording;
    assert_error(recording_decode(bytes->str, 60, &recording), FDOTAP_ERR_TRUNCATED,
                 "it ends at byte 60, inside the section at byte 36");
}

// A run of `samples` samples at `address`, each of `cycles`.
static fdotap_recording *run_of(const char *path, uint64_t address, uint64_t samples,
                                uint64_t cycles) {
    fdotap_recording *recording = fdotap_recording_new();
    struct binary_id id = binary_id_of_name(path);
    struct recorded_binary *binary = recording_binary(recording, &id, path);
    binary->is_executable = !g_str_has_suffix(path, ".so");
    binary->samples = samples;
    count_table_add(&binary->ips, &(struct count_row){{address}, {samples}}, 1);
    recording_weigh(recording, &(struct sampling_rate){.sample = cycles, .branch = 1, .access = 1});
    return recording;
}

static void test_the_stretches_of_a_run_stay_plain_counts(void **state) {
    g_autoptr(fdotap_recording) run = run_of("/app", 1, 30, 100);
    g_autoptr(fdotap_recording) later = run_of("/app", 1, 10, 500);
    recording_append(run, later);
    g_autoptr(fdotap_recording) whole = run_of("/app", 1, 40, 200);
    assert_same_bytes(run, whole);
}

static void test_counts_by_name_move_to_an_id(void **state) {
    g_autoptr(fdotap_recording) recording = run_of("/app", 1, 30, 100);
    struct binary_id id = binary_id_make(BINARY_ID_BUILD, "id", 2);
    recording_identify(recording, "/app", &id);
    assert_int_equal(g_tree_nnodes(recording->binaries), 1);
    const struct recorded_binary *binary = recording_default_binary(recording);
    assert_int_equal(binary_id_compare(&binary->id, &id), 0);
    assert_only_row(&binary->ips, (struct count_row){{1}, {30}});
}

static void assert_default(uint64_t command_samples, uint64_t worker_samples, const char *want) {
    g_autoptr(fdotap_recording) recording = run_of("/command", 1, command_samples, 1);
    g_autoptr(fdotap_recording) worker = run_of("/worker", 1, worker_samples, 1);
    g_autoptr(fdotap_recording) library = run_of("/lib.so", 1, 100000, 1);
    struct binary_id command = binary_id_of_name("/command");
    recording_mark_command(recording, &command);
    assert_ok(fdotap_recording_merge(recording, worker, 1));
    assert_ok(fdotap_recording_merge(recording, library, 1));
    g_autoptr(fdotap_recording) loaded = through_file(g_steal_pointer(&recording));
    assert_string_equal(recording_default_binary(loaded)->path, want);
}

static void test_the_default_binary(void **state) {
    assert_default(50, 1000, "/command");
    assert_default(49, 1000, "/worker");
    assert_default(0, 1, "/worker");
    assert_default(0, 0, "/lib.so");
}

static void test_unknown_sections_are_skipped(void **state) {
    g_autoptr(GString) bytes = file_of_version(1);
    g_string_truncate(bytes, bytes->len - 8);
    put_le32(bytes, 99);
    put_le64(bytes, 6);
    put_string(bytes, "later");
    put_le64(bytes, XXH3_64bits(bytes->str, bytes->len));
    assert_is_version_1_file(bytes);
}

static void test_every_cut_and_every_flip_is_refused(void **state) {
    g_autoptr(GString) bytes = file_of_version(1);
    fdotap_recording *recording;
    for (size_t i = 0; i < bytes->len; i++) {
        g_autoptr(fdotap_error) cut = recording_decode(bytes->str, i, &recording);
        bytes->str[i] ^= 0x10;
        g_autoptr(fdotap_error) flipped = recording_decode(bytes->str, bytes->len, &recording);
        bytes->str[i] ^= 0x10;
        assert_true(cut && flipped);
    }
    bytes->str[8] = 3;
    assert_error(recording_decode(bytes->str, bytes->len, &recording), FDOTAP_ERR_VERSION,
                 "version 3");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_labels_fold_the_same_in_any_order),
        cmocka_unit_test(test_order_and_grouping_do_not_matter),
        cmocka_unit_test(test_a_weight_is_repetition_but_for_the_evidence),
        cmocka_unit_test(test_version_1_opens),
        cmocka_unit_test(test_version_2_opens_and_is_what_we_write),
        cmocka_unit_test(test_damage_is_reported_with_offset_and_field),
        cmocka_unit_test(test_the_stretches_of_a_run_stay_plain_counts),
        cmocka_unit_test(test_counts_by_name_move_to_an_id),
        cmocka_unit_test(test_the_default_binary),
        cmocka_unit_test(test_unknown_sections_are_skipped),
        cmocka_unit_test(test_every_cut_and_every_flip_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
