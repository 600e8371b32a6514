#include "writer/profile_sum.h"

#include "core/array.h"
#include "core/log.h"
#include "core/output.h"
#include "core/parallel.h"
#include "writer/profile_file.h"

// Each thread may come to hold a copy of the whole result, so it must have inputs enough.
enum { MIN_SHARE = 8 };

enum { MAX_COPIED_SIZE = 1 << 20 };

struct profile_sum {
    const struct profile_reader *reader;
    void *profile; // NULL before the first input.
};

profile_sum *profile_sum_new(const struct profile_reader *reader) {
    profile_sum *sum = g_new0(profile_sum, 1);
    sum->reader = reader;
    return sum;
}

void profile_sum_free(profile_sum *sum) {
    if (sum && sum->profile)
        sum->reader->free_sum(sum->profile);
    g_free(sum);
}

fdotap_error *profile_sum_add(profile_sum *sum, input *in, uint64_t weight) {
    g_autoptr(GBytes) contents = NULL;
    TRY(input_contents(in, &contents));
    return error_in(sum->reader->add(&sum->profile, contents, weight), "%s", in->name);
}

fdotap_error *profile_sum_save(const profile_sum *sum, const char *path) {
    g_assert(sum->profile);
    g_autoptr(output) out = NULL;
    TRY(output_open(path, OUTPUT_SHARED, &out));
    TRY(error_in(sum->reader->write(sum->profile, output_stream(out)), "%s", path));
    return output_commit(out);
}

DEFINE_ARRAY(index_array, size_t);

// What one thread has added up.
struct share {
    void *sum;
    index_array *added;
};

struct work {
    const struct profile_reader *reader;
    const struct weighted_input *inputs;
    size_t count;
    struct share shares[PARALLEL_MAX_WORKERS];
};

// Unmapping a file interrupts every other thread, which costs more than copying a small one.
static fdotap_error *read_contents(input *in, GBytes **ret) {
    if (in->size > MAX_COPIED_SIZE)
        return input_contents(in, ret);
    g_autofree void *bytes = g_malloc(in->size);
    size_t size;
    TRY(input_read(in, bytes, in->size, &size));
    *ret = g_bytes_new_take(g_steal_pointer(&bytes), size);
    return NULL;
}

static bool try_input(const struct profile_reader *reader, void **sum,
                      const struct weighted_input *file) {
    // A pipe could not be read a second time.
    if (g_str_equal(file->path, "-") || !g_file_test(file->path, G_FILE_TEST_IS_REGULAR))
        return false;
    g_autoptr(input) in = NULL;
    g_autoptr(GBytes) contents = NULL;
    g_autoptr(fdotap_error) err = input_open(file->path, &in);
    if (err || profile_reader_for(in) != reader)
        return false;
    err = read_contents(in, &contents) ?: reader->add(sum, contents, file->weight);
    return !err;
}

static void take_input(void *context, size_t worker, size_t item) {
    struct work *work = context;
    struct share *share = &work->shares[worker];
    if (worker == 0)
        log_progress("merging %zu of %zu", item + 1, work->count);
    if (try_input(work->reader, &share->sum, &work->inputs[item]))
        index_array_append(share->added, item);
}

static size_t collect(profile_sum *sum, struct share *share, bool *is_done) {
    bool is_absorbed = share->sum && sum->reader->absorb(sum->profile, share->sum);
    size_t count = is_absorbed ? share->added->count : 0;
    for (size_t i = 0; i < count; i++)
        is_done[share->added->items[i]] = true;
    if (share->sum)
        sum->reader->free_sum(share->sum);
    index_array_free(share->added);
    return count;
}

size_t profile_sum_add_many(profile_sum *sum, const struct weighted_input *inputs, size_t count,
                            bool *is_done) {
    g_assert(sum->profile);
    size_t workers = parallel_workers(count / MIN_SHARE);
    if (workers < 2 || !sum->reader->absorb)
        return 0;
    struct work work = {.reader = sum->reader, .inputs = inputs, .count = count};
    for (size_t i = 0; i < workers; i++)
        work.shares[i].added = index_array_new();
    parallel_for(workers, count, take_input, &work);
    size_t added = 0;
    for (size_t i = 0; i < workers; i++)
        added += collect(sum, &work.shares[i], is_done);
    return added;
}
