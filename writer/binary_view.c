#include "writer/binary_view.h"

#include "core/numbers.h"
#include "writer/binary_choice.h"

void binary_view_free(struct binary_view *view) {
    symbols_free(view->symbols);
    debug_info_free(view->debug);
    writer_job_free(view->job);
    g_array_unref(view->branches);
    g_array_unref(view->ips);
    g_array_unref(view->accesses);
    g_free(view->absence);
    g_free(view);
}

// Binaries that were sampled at different rates have counts on different scales.
static double scale_among_all(const struct table_weight *own, const struct table_weight *all) {
    if (!own->cycles || wide_mul(own->cycles, all->counts) == wide_mul(all->cycles, own->counts))
        return 1;
    return (double)own->cycles / (double)own->counts * (double)all->counts / (double)all->cycles;
}

static void take_counts(struct binary_view *view, const struct recording_weights *all) {
    const struct recorded_binary *recorded = view->recorded;
    view->branch_scale = scale_among_all(&recorded->branch_weight, &all->branches);
    view->sample_scale = scale_among_all(&recorded->sample_weight, &all->samples);
    view->samples = scale_count(recorded->samples, view->sample_scale);
    struct job_counts counts = job_counts_on_scale(recorded, view->job, all);
    view->branches = counts.branches;
    view->ips = counts.ips;
    view->accesses = counts.accesses;
}

static fdotap_error *read_file(struct binary_view *view) {
    // A debug file or a package that the user names is that of the main binary.
    struct debug_search folders = {.directories = writer_job_option(view->job, OPTION_DEBUG_DIR)};
    if (view->is_main)
        TRY(conversion_debug_info(view->job, &view->debug));
    else
        TRY(debug_info_open(view->job->binary, &folders, &view->debug));
    view->symbols = symbols_load(view->job->binary, debug_info_symbol_file(view->debug)->elf);
    return NULL;
}

static int compare_views(const void *left, const void *right) {
    const struct binary_view *a = *(void *const *)left, *b = *(void *const *)right;
    return COMPARE(b->samples, a->samples);
}

static struct binary_view *new_view(const struct recorded_binary *recorded, writer_job *job,
                                    const struct recording_weights *all) {
    if (job)
        recorded = job->recorded;
    const char *slash = strrchr(recorded->path, '/');
    struct binary_view *view = g_new(struct binary_view, 1);
    *view = (struct binary_view){
        .recorded = recorded, .name = slash ? slash + 1 : recorded->path, .job = job};
    take_counts(view, all);
    return view;
}

struct binary_view *binary_view_without_counts(const struct recorded_binary *recorded,
                                               writer_job *job) {
    struct binary_view *view = new_view(recorded, job, &(struct recording_weights){0});
    if (job)
        fdotap_error_free(read_file(view)); // It is then shown without names.
    return view;
}

static fdotap_error *add_view(GPtrArray *views, const struct recorded_binary *recorded,
                              writer_job *job, const fdotap_error *absence,
                              const struct recording_weights *all) {
    struct binary_view *view = new_view(recorded, job, all);
    view->is_main = views->len == 0;
    g_ptr_array_add(views, view);
    if (job)
        return read_file(view);
    view->absence = g_strdup(absence ? absence->message : "it is not among the busiest binaries");
    return NULL;
}

static fdotap_error *open_all(const fdotap_recording *recording, GHashTable *options,
                              const writer_job *chosen, GPtrArray **ret) {
    g_autoptr(GPtrArray) binaries = recording_binaries_by_samples(recording);
    if (binaries->len) { // The main one comes first, and then takes all that is its own.
        const void *main = chosen ? chosen->parts->pdata[0] : recording_default_binary(recording);
        g_ptr_array_insert(binaries, 0, (void *)main);
    }
    struct recording_weights all = recording_weights(recording);
    g_autoptr(GPtrArray) views = g_ptr_array_new_with_free_func((GDestroyNotify)binary_view_free);
    g_autoptr(GHashTable) shown = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < binaries->len; i++) {
        const struct recorded_binary *recorded = binaries->pdata[i];
        if (!g_hash_table_add(shown, (void *)recorded) ||
            (i && recorded_binary_is_kernel(recorded)))
            continue;
        writer_job *job = NULL;
        g_autoptr(fdotap_error) absence = NULL;
        if (i == 0 && chosen)
            TRY(writer_job_clone(chosen, &job));
        else if (i <= VIEWS_MAX_FILES)
            absence = conversion_find(recording, recorded, options, &job);
        for (size_t part = 0; job && part < job->parts->len; part++)
            g_hash_table_add(shown, job->parts->pdata[part]);
        TRY(add_view(views, recorded, job, absence, &all));
    }
    g_ptr_array_sort(views, compare_views);
    *ret = g_steal_pointer(&views);
    return NULL;
}

fdotap_error *binary_views_open(const fdotap_recording *recording, GHashTable *options,
                                GPtrArray **ret) {
    g_autoptr(writer_job) chosen = NULL;
    if (options && g_hash_table_contains(options, OPTION_BINARY))
        TRY(conversion_choose(recording, options, &chosen));
    return open_all(recording, options, chosen, ret);
}

fdotap_error *binary_views_around(const writer_job *chosen, GPtrArray **ret) {
    return open_all(chosen->recording, chosen->options, chosen, ret);
}

struct binary_view *binary_views_main(const GPtrArray *views) {
    for (size_t i = 0; i < views->len; i++)
        if (((struct binary_view *)views->pdata[i])->is_main)
            return views->pdata[i];
    return NULL;
}

uint64_t binary_views_kernel_samples(const GPtrArray *views, const fdotap_recording *recording) {
    uint64_t samples = recording_counter(recording, COUNTER_KERNEL_SAMPLES);
    const struct binary_view *main = binary_views_main(views);
    if (main && recorded_binary_is_kernel(main->recorded))
        samples -= MIN(samples, main->recorded->samples);
    return samples;
}

const struct symbol *binary_view_function_at(const struct binary_view *view, uint64_t address) {
    return view->symbols ? symbols_function_at(view->symbols, address) : NULL;
}

inline_stacks *binary_view_stacks(const struct binary_view *view, const GArray *addresses) {
    inline_stacks *stacks = NULL;
    if (view->debug && addresses->len)
        fdotap_error_free(inline_stacks_find(
            view->debug, (const uint64_t *)(const void *)addresses->data, addresses->len,
            INLINE_STACKS_FILES | INLINE_STACKS_BEST_EFFORT, &stacks));
    return stacks;
}

struct code_range binary_view_code_span(const struct binary_view *view) {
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

GArray *binary_view_counts(const struct binary_view *view, bool of_branches) {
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
