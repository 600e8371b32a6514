#include "tests/support/test.h"

#include "core/bytes.h"
#include "writer/indexed/show.h"
#include "writer/indexed/sum.h"
#include "writer/llvm_common.h"

#include <stdlib.h>

enum { FUNCTIONS = 300 };

static void encode_function(const void *number, GString *out, void *context) {
    put_le64(out, 1000 + GPOINTER_TO_SIZE(number));
    put_le64(out, 2);
    put_le64(out, GPOINTER_TO_SIZE(number));
    put_le64(out, 5000);
}

// Version 2, in which function "fN" has the hash 1000 + N and the counters N and 5000.
static GString *counters_file(void) {
    GString *file = g_string_new(NULL);
    const uint64_t header[] = {INDEXED_MAGIC, 2, 0, 0, 0};
    put_bytes(file, header, sizeof header);
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GArray) entries = g_array_new(false, false, sizeof(struct table_entry));
    for (size_t i = 0; i < FUNCTIONS; i++) {
        char *name = g_strdup_printf("f%zu", i);
        g_ptr_array_add(names, name);
        size_t length = strlen(name);
        struct table_entry entry = {llvm_name_hash(name, length), name, length,
                                    GSIZE_TO_POINTER(i)};
        g_array_append_val(entries, entry);
    }
    uint64_t index;
    assert_ok(table_write(entries, encode_function, NULL, file, &index));
    patch_le(file, 32, index, 8);
    return file;
}

static fdotap_error *open_bytes(const GString *file, fdotap_indexed **ret) {
    g_autofree char *path = scratch_path("test.profdata");
    assert_true(g_file_set_contents_full(path, file->str, file->len, 0, 0600, NULL));
    return fdotap_indexed_open(path, ret);
}

static bool count_down(const char *name, uint64_t hash, const uint64_t *counts, size_t count,
                       void *left) {
    assert_int_equal(count, 2);
    assert_int_equal(strtoul(name + 1, NULL, 10), counts[0]);
    assert_int_equal(hash, 1000 + counts[0]);
    return --*(int *)left;
}

static void test_public_interface(void **state) {
    g_autoptr(GString) file = counters_file();
    g_autoptr(fdotap_indexed) profile = NULL;
    assert_ok(open_bytes(file, &profile));
    assert_int_equal(fdotap_indexed_max_function_count(profile), FUNCTIONS - 1);
    uint64_t *counts;
    size_t count;
    for (size_t i = 0; i < FUNCTIONS; i++) {
        g_autofree char *name = g_strdup_printf("f%zu", i);
        assert_ok(fdotap_indexed_lookup(profile, name, 1000 + i, &counts, &count));
        assert_int_equal(count, 2);
        assert_int_equal(counts[0], i);
        free(counts);
    }
    assert_error(fdotap_indexed_lookup(profile, "f1", 7, &counts, &count), FDOTAP_ERR_HASH_MISMATCH,
                 "test.profdata");
    assert_error(fdotap_indexed_lookup(profile, "g", 7, &counts, &count),
                 FDOTAP_ERR_UNKNOWN_FUNCTION, "'g'");

    int left = FUNCTIONS + 1;
    assert_ok(fdotap_indexed_each(profile, count_down, &left));
    assert_int_equal(left, 1);
    left = 3;
    assert_ok(fdotap_indexed_each(profile, count_down, &left));
    assert_int_equal(left, 0);
}

static const struct damage {
    const char *name;
    size_t offset;
    uint64_t value;
    enum fdotap_errc code;
} damages[] = {
    {"bad magic", 0, 1, FDOTAP_ERR_BAD_MAGIC},
    {"unsupported version", 8, 0, FDOTAP_ERR_VERSION},
    {"bad header", 8, 2 | (uint64_t)INDEXED_MEMPROF << 32, FDOTAP_ERR_BAD_HEADER},
    {"unsupported hash type", 24, 1, FDOTAP_ERR_HASH_TYPE},
    {"truncated", 32, UINT64_MAX - 3, FDOTAP_ERR_TRUNCATED},
    {"malformed", 50, UINT64_MAX, FDOTAP_ERR_MALFORMED},
};

static void test_damage(void **state) {
    const struct damage *damage = *state;
    g_autoptr(GString) file = counters_file();
    patch_le(file, damage->offset, damage->value, 8);
    g_autoptr(fdotap_indexed) profile = NULL;
    assert_error(open_bytes(file, &profile), damage->code, damage->name);
}

static GBytes *written(const memprof *profile) {
    char *data;
    size_t size;
    FILE *out = open_memstream(&data, &size);
    assert_ok(indexed_write_memprof(profile, MEMPROF_VERSION_LATEST, out));
    fclose(out);
    return g_bytes_new_take(data, size);
}

static fdotap_error *load(GBytes *contents, memprof **ret) {
    g_autoptr(fdotap_indexed) profile = NULL;
    TRY(indexed_read(contents, &profile));
    return memprof_section_load(&profile->memprof, NULL, ret);
}

// Function 1 is inlined into itself and then into 2, which 3 calls, inlined into 4.
static memprof *small_profile(void) {
    static const struct memprof_frame frames[] = {
        {1, 1, 0, true}, {1, 2, 0, true}, {2, 1, 0, false}, {3, 1, 0, true}, {4, 1, 0, false}};
    memprof *profile = memprof_new();
    for (uint64_t size = 10; size <= 20; size += 10) {
        struct memprof_block block = {{[MEMPROF_ALLOC_COUNT] = 1,
                                       [MEMPROF_TOTAL_SIZE] = size,
                                       [MEMPROF_MIN_SIZE] = size,
                                       [MEMPROF_MAX_SIZE] = size}};
        memprof_add_context(profile, frames, G_N_ELEMENTS(frames), &block);
    }
    memprof_add_cold_data(profile, "table.2");
    memprof_add_cold_data(profile, "idle");
    memprof_add_data_accesses(profile, "table.0", 3);
    memprof_add_data_accesses(profile, "table.1", 4);
    return profile;
}

static void test_contexts_are_filed_and_combined(void **state) {
    g_autoptr(memprof) original = small_profile();
    g_autoptr(GBytes) contents = written(original);
    g_autoptr(memprof) profile = NULL;
    assert_ok(load(contents, &profile));
    for (uint64_t function = 1; function <= 4; function++) {
        const struct memprof_record *record = g_tree_lookup(profile->records, &function);
        assert_int_equal(g_tree_nnodes(record->call_sites), 1);
        const struct memprof_stack *call = g_tree_node_key(g_tree_node_first(record->call_sites));
        assert_int_equal(call->depth, function <= 2 ? 3 : 2);
        assert_int_equal(g_tree_nnodes(record->contexts), function <= 2);
        TREE_FOR_EACH(node, record->contexts) {
            const struct memprof_context *context = g_tree_node_value(node);
            assert_int_equal(context->stack->depth, 5);
            assert_int_equal(context->block.field[MEMPROF_TOTAL_SIZE], 30);
            assert_int_equal(context->block.field[MEMPROF_MIN_SIZE], 10);
            assert_int_equal(context->block.field[MEMPROF_MAX_SIZE], 20);
        }
    }
    const struct memprof_data *table = g_tree_lookup(profile->symbols, "table");
    assert_int_equal(table->accesses, 7);
    assert_int_equal(g_tree_nnodes(profile->cold_symbols), 1);
    assert_string_equal(g_tree_node_key(g_tree_node_first(profile->cold_symbols)), "idle");
}

static void test_every_cut_is_truncated(void **state) {
    g_autoptr(memprof) original = small_profile();
    g_autoptr(GBytes) whole = written(original);
    for (size_t size = 8; size < g_bytes_get_size(whole); size++) {
        g_autoptr(GBytes) cut = g_bytes_new(g_bytes_get_data(whole, NULL), size);
        g_autoptr(memprof) profile = NULL;
        assert_error(load(cut, &profile), FDOTAP_ERR_TRUNCATED, "truncated");
    }
}

static void test_shared_callers_cost_once(void **state) {
    g_autoptr(memprof) original = memprof_new();
    original->schema = MEMPROF_SCHEMA_HOT_COLD;
    const struct memprof_stack *callers = NULL;
    for (uint32_t line = 1; line < MEMPROF_MAX_DEPTH; line++)
        callers = memprof_push(original, callers, &(struct memprof_frame){1, line});
    for (uint32_t line = 0; line < 25000; line++)
        memprof_file_context(original, 2,
                             memprof_push(original, callers, &(struct memprof_frame){2, line}),
                             &(struct memprof_block){0}, 1);
    g_autoptr(GBytes) contents = written(original);
    assert_in_range(g_bytes_get_size(contents), 1, 2 << 20);

    g_autoptr(fdotap_indexed) profile = NULL;
    json_t *description;
    assert_ok(indexed_read(contents, &profile));
    assert_error(indexed_to_json(profile, NULL, &description), FDOTAP_ERR_TOO_LARGE, "102400000");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_public_interface),
        cmocka_unit_test(test_contexts_are_filed_and_combined),
        cmocka_unit_test(test_every_cut_is_truncated),
        cmocka_unit_test(test_shared_callers_cost_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) + RUN_ROWS(test_damage, damages);
}
