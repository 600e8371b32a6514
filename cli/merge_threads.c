#include "cli/merge_threads.h"

#include "core/log.h"
#include "core/parallel.h"
#include "writer/profile_file.h"

// Each thread may come to hold a copy of the whole result, so it must have inputs enough.
enum { MIN_SHARE = 8 };

enum { MAX_COPIED_SIZE = 1 << 20 };

struct share {
    void *sum;
    GArray *added; // Indexes (size_t) of the inputs that are in `sum`.
};

struct work {
    const struct profile_reader *reader;
    const GArray *inputs;
    size_t first;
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
                      const struct merge_input *file) {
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
    size_t i = work->first + item;
    if (worker == 0)
        log_progress("merging %zu of %u", i + 1, work->inputs->len);
    if (try_input(work->reader, &share->sum, &g_array_index(work->inputs, struct merge_input, i)))
        g_array_append_val(share->added, i);
}

static size_t collect(const struct profile_reader *reader, struct share *share, void *sum,
                      bool *is_done) {
    size_t count = share->sum && reader->absorb(sum, share->sum) ? share->added->len : 0;
    for (size_t i = 0; i < count; i++)
        is_done[g_array_index(share->added, size_t, i)] = true;
    if (share->sum)
        reader->free_sum(share->sum);
    g_array_unref(share->added);
    return count;
}

size_t merge_on_threads(const struct profile_reader *reader, void *sum, const GArray *inputs,
                        size_t first, bool *is_done) {
    size_t workers = parallel_workers((inputs->len - first) / MIN_SHARE);
    if (workers < 2 || !reader->absorb)
        return 0;
    struct work work = {reader, inputs, first};
    for (size_t i = 0; i < workers; i++)
        work.shares[i].added = g_array_new(false, false, sizeof(size_t));
    parallel_for(workers, inputs->len - first, take_input, &work);
    size_t added = 0;
    for (size_t i = 0; i < workers; i++)
        added += collect(reader, &work.shares[i], sum, is_done);
    return added;
}
