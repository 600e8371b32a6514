#include "writer/view.h"

#include "core/numbers.h"
#include "writer/binary_choice.h"

static void view_free(void *pointer) {
    struct binary_view *view = pointer;
    symbols_free(view->symbols);
    debug_info_free(view->debug);
    writer_job_free(view->job);
    g_array_unref(view->branches);
    g_array_unref(view->ips);
    g_free(view->absence);
    g_free(view);
}

static void take_offsets(struct binary_view *view) {
    view->branches = count_table_sorted(&view->recorded->branches); // Of the same layout.
    g_autoptr(GArray) rows = count_table_sorted(&view->recorded->ips);
    view->ips = g_array_sized_new(false, false, sizeof(struct ip_count), rows->len);
    for (size_t i = 0; i < rows->len; i++) {
        const struct count_row *row = &g_array_index(rows, struct count_row, i);
        struct ip_count ip = {row->key[IP_ADDRESS], row->value[IP_COUNT],
                              row->value[IP_SECOND_HALF]};
        g_array_append_val(view->ips, ip);
    }
}

static fdotap_error *read_file(struct binary_view *view) {
    view->branches = g_array_ref(view->job->branches);
    view->ips = g_array_ref(view->job->ips);
    struct debug_search search = {writer_job_option(view->job, OPTION_DEBUG_DIR),
                                  view->is_main ? writer_job_option(view->job, OPTION_DEBUG_FILE)
                                                : NULL};
    TRY(debug_info_open(view->job->binary, &search, &view->debug));
    view->symbols = symbols_load(view->job->binary, debug_info_symbol_file(view->debug)->elf);
    return NULL;
}

static const struct recorded_binary *busiest_executable(const GPtrArray *binaries) {
    for (size_t i = 0; i < binaries->len; i++)
        if (((struct recorded_binary *)binaries->pdata[i])->is_executable)
            return binaries->pdata[i];
    return binaries->len ? binaries->pdata[0] : NULL;
}

static fdotap_error *open_all(const fdotap_recording *recording, GHashTable *options,
                              const writer_job *chosen, GPtrArray **ret) {
    g_autoptr(GPtrArray) binaries = recording_binaries_by_samples(recording);
    const struct recorded_binary *main = chosen ? chosen->recorded : busiest_executable(binaries);
    g_autoptr(GPtrArray) views = g_ptr_array_new_with_free_func(view_free);
    for (size_t i = 0; i < binaries->len; i++) {
        const struct recorded_binary *recorded = binaries->pdata[i];
        const char *slash = strrchr(recorded->path, '/');
        struct binary_view found = {recorded, slash ? slash + 1 : recorded->path, recorded == main};
        g_autoptr(fdotap_error) err = NULL;
        if (found.is_main && chosen)
            TRY(writer_job_clone(chosen, &found.job));
        else if (found.is_main || i < VIEWS_MAX_FILES)
            err = conversion_find(recording, recorded, options, &found.job);
        struct binary_view *view = g_memdup2(&found, sizeof found);
        g_ptr_array_add(views, view);
        if (view->job) {
            TRY(read_file(view));
            continue;
        }
        view->absence = g_strdup(err ? err->message : "it is not among the busiest binaries");
        take_offsets(view);
    }
    *ret = g_steal_pointer(&views);
    return NULL;
}

fdotap_error *views_open(const fdotap_recording *recording, GHashTable *options, GPtrArray **ret) {
    g_autoptr(writer_job) chosen = NULL;
    if (options && g_hash_table_contains(options, OPTION_BINARY))
        TRY(conversion_choose(recording, options, &chosen));
    return open_all(recording, options, chosen, ret);
}

fdotap_error *views_around(const writer_job *chosen, GPtrArray **ret) {
    return open_all(chosen->recording, chosen->options, chosen, ret);
}

struct binary_view *views_main(const GPtrArray *views) {
    for (size_t i = 0; i < views->len; i++)
        if (((struct binary_view *)views->pdata[i])->is_main)
            return views->pdata[i];
    return NULL;
}

const struct symbol *view_function_at(const struct binary_view *view, uint64_t address) {
    return view->symbols ? symbols_function_at(view->symbols, address) : NULL;
}

inline_stacks *view_stacks(const struct binary_view *view, const GArray *addresses) {
    inline_stacks *stacks = NULL;
    if (view->debug && addresses->len)
        fdotap_error_free(inline_stacks_find(
            view->debug, (const uint64_t *)(const void *)addresses->data, addresses->len,
            INLINE_STACKS_FILES | INLINE_STACKS_BEST_EFFORT, &stacks));
    return stacks;
}

struct code_range view_code_span(const struct binary_view *view) {
    const GArray *segments = view->job ? view->job->binary->segments : view->recorded->segments;
    struct code_range span = {UINT64_MAX, 0};
    for (size_t i = 0; i < segments->len; i++) {
        const struct segment *segment = &g_array_index(segments, struct segment, i);
        uint64_t start = view->job ? segment->address : segment->offset;
        if (segment->flags & PF_X)
            span = (struct code_range){MIN(span.start, start),
                                       MAX(span.end, saturating_add(start, segment->memory_size))};
    }
    return span.start < span.end ? span : (struct code_range){0};
}

GArray *view_counts(const struct binary_view *view, bool of_branches) {
    GArray *counts = g_array_new(false, false, sizeof(struct view_count));
    for (size_t i = 0; !of_branches && i < view->ips->len; i++) {
        const struct ip_count *ip = &g_array_index(view->ips, struct ip_count, i);
        struct view_count count = {ip->address, ADDRESS_NONE, ip->count, ip->second_half};
        g_array_append_val(counts, count);
    }
    struct view_count *last = NULL;
    for (size_t i = 0; of_branches && i < view->branches->len; i++) {
        const struct branch_count *branch = &g_array_index(view->branches, struct branch_count, i);
        if (branch->source >= ADDRESS_OUTSIDE)
            continue;
        if (!last || last->address != branch->source || last->target != branch->target) {
            g_array_append_val(counts, ((struct view_count){branch->source, branch->target}));
            last = &g_array_index(counts, struct view_count, counts->len - 1);
        }
        add_weighted(&last->count, branch->count, 1);
        add_weighted(&last->second_half, branch->second_half, 1);
        add_weighted(&last->mispredicts, branch->mispredicts, 1);
    }
    return counts;
}
