#include "cli/recording_sum.h"

#include "collector/import/load.h"
#include "core/labelled.h"
#include "core/log.h"
#include "core/parallel.h"
#include "writer/profile_file.h"

#include <stdatomic.h>
#include <xxhash.h>

// Each thread may come to hold a copy of the whole result, so it must have inputs enough.
enum { MIN_SHARE = 8, MAX_THREADS = 4, MOST_LABELS_SHOWN = 4 };

struct work {
    const struct weighted_input *inputs;
    size_t count;
    const struct sum_options *options;
    fdotap_recording *sums[PARALLEL_MAX_WORKERS];
    _Atomic size_t added, duplicates, corrupt;
    _Atomic size_t first_failed; // An index, or SIZE_MAX.
    atomic_bool meets_folded;

    GMutex lock; // For the rest.
    fdotap_error *failure;
    GHashTable *seen; // GBytes: the hash of an input's contents.
    GTree *examples;  // A few of the sets of labels, to show if the selector matches none.
};

static fdotap_error *check_seen(struct work *work, input *in, uint64_t weight, bool *ret) {
    g_autoptr(GBytes) contents = NULL;
    TRY(input_contents(in, &contents));
    XXH128_hash_t hash =
        XXH3_128bits_withSeed(g_bytes_get_data(contents, NULL), g_bytes_get_size(contents), weight);
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&work->lock);
    *ret = !g_hash_table_add(work->seen, g_bytes_new(&hash, sizeof hash));
    return NULL;
}

static void note_labels(struct work *work, const fdotap_recording *recording) {
    g_autoptr(GPtrArray) parts = recording_parts(recording);
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&work->lock);
    for (size_t i = 1; i < parts->len && g_tree_nnodes(work->examples) < MOST_LABELS_SHOWN; i++) {
        const fdotap_recording *part = parts->pdata[i];
        g_tree_insert(work->examples, g_strdup(part->labels), NULL);
    }
}

static fdotap_error *add_input(struct work *work, const struct weighted_input *file,
                               fdotap_recording **sum) {
    const struct sum_options *options = work->options;
    input *in = file == work->inputs ? options->first : NULL;
    g_autoptr(input) opened = NULL;
    if (!in)
        TRY(input_open(file->path, &opened));
    in = in ?: opened;
    const struct profile_reader *reader =
        recording_input_recognized(in) ? NULL : profile_reader_for(in);
    if (reader)
        return error_with_hint(
            error_new(FDOTAP_ERR_MISMATCH, "%s: its kind is %s, not recording", in->name,
                      reader->name),
            "name recordings or perf.data files; merge also takes profiles, all of one format");
    bool is_duplicate = false;
    if (options->skips_duplicates && in->is_file && !in->is_perf_directory)
        TRY(check_seen(work, in, file->weight, &is_duplicate));
    if (is_duplicate) {
        work->duplicates++;
        return NULL;
    }
    g_autoptr(fdotap_recording) recording = NULL;
    TRY(recording_load_labelled(in, options->binary, &recording));
    if (!selector_is_empty(options->selector)) {
        note_labels(work, recording);
        if (recording_select(recording, options->selector))
            work->meets_folded = true;
    }
    work->added++;
    if (work->count == 1 && file->weight == 1) {
        *sum = g_steal_pointer(&recording);
        return NULL;
    }
    *sum = *sum ?: fdotap_recording_new();
    return fdotap_recording_merge(*sum, recording, file->weight);
}

static void take_input(void *context, size_t worker, size_t item) {
    struct work *work = context;
    if (item > work->first_failed)
        return;
    if (worker == 0 && work->count > 1)
        log_progress("merging %zu of %zu", item + 1, work->count);
    g_autoptr(fdotap_error) err = add_input(work, &work->inputs[item], &work->sums[worker]);
    if (!err)
        return;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&work->lock);
    if (work->options->skips_corrupt && err->code != FDOTAP_ERR_MISMATCH) {
        work->corrupt++;
        log_warning("skipped %s", err->message);
    } else if (item < work->first_failed) {
        work->first_failed = item;
        fdotap_error_free(work->failure);
        work->failure = g_steal_pointer(&err);
    }
}

static fdotap_error *nothing_matches(const struct work *work) {
    g_autofree char *terms = g_strjoinv(",", (char **)work->options->selector);
    fdotap_error *err = error_new(FDOTAP_ERR_NO_SAMPLES, "no counts match --select %s", terms);
    if (!g_tree_nnodes(work->examples))
        return error_with_hint(err, "the inputs have no labels; record with --label or -a");
    GString *list = g_string_new(NULL);
    for (GTreeNode *node = g_tree_node_first(work->examples); node; node = g_tree_node_next(node))
        g_string_append_printf(list, "%s%s", list->len ? "; " : "",
                               (const char *)g_tree_node_key(node));
    g_autofree char *text = g_string_free(list, false);
    return error_with_hint(err, "'fdotap report --json' lists the labels, among them %s", text);
}

static fdotap_error *collect(struct work *work, fdotap_recording **ret) {
    g_autoptr(fdotap_recording) sum = g_steal_pointer(&work->sums[0]) ?: fdotap_recording_new();
    for (size_t i = 1; i < G_N_ELEMENTS(work->sums); i++) {
        g_autoptr(fdotap_recording) share = g_steal_pointer(&work->sums[i]);
        if (share && !work->failure)
            work->failure = fdotap_recording_merge(sum, share, 1);
    }
    TRY(g_steal_pointer(&work->failure));
    const struct sum_options *options = work->options;
    if (work->duplicates)
        log_info("%zu of the inputs are copies of others, and count once", work->duplicates);
    if (work->meets_folded)
        log_warning("--select asks for a label that is folded to * in some inputs, because it had "
                    "more than %d values; select in the recordings before they are merged",
                    MAX_INSTANCES);
    if (!selector_is_empty(options->selector) && !options->allows_no_match && work->added &&
        !recording_has_counts(sum))
        return nothing_matches(work);
    *ret = g_steal_pointer(&sum);
    return NULL;
}

static int compare_texts(const void *a, const void *b, void *unused) {
    return strcmp(a, b);
}

fdotap_error *recording_sum(const struct weighted_input *inputs, size_t count,
                            const struct sum_options *options, fdotap_recording **ret,
                            struct sum_counts *ret_counts) {
    g_autoptr(GHashTable) seen =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    g_autoptr(GTree) examples = g_tree_new_full(compare_texts, NULL, g_free, NULL);
    struct work work = {.inputs = inputs,
                        .count = count,
                        .options = options,
                        .first_failed = SIZE_MAX,
                        .seen = seen,
                        .examples = examples};
    g_mutex_init(&work.lock);
    size_t workers = parallel_workers(MIN(count / MIN_SHARE, MAX_THREADS));
    parallel_for(workers, count, take_input, &work);
    g_mutex_clear(&work.lock);
    *ret_counts = (struct sum_counts){.added = work.added, .corrupt = work.corrupt};
    return collect(&work, ret);
}

fdotap_error *recording_sum_of_paths(const char *const *paths, const struct sum_options *options,
                                     fdotap_recording **ret) {
    g_autoptr(merge_inputs) inputs = merge_inputs_create();
    for (; *paths; paths++)
        merge_inputs_put(inputs, *paths, 1);
    struct sum_counts counts;
    return recording_sum(inputs->items, inputs->count, options, ret, &counts);
}
