#include "writer/job.h"

#include "core/kernel_image.h"
#include "core/numbers.h"
#include "writer/repeated_branches.h"

#include <fcntl.h>
#include <inttypes.h>

struct finished_analysis {
    const struct analysis *kind;
    void *result;
    fdotap_error *failure;
};

static void free_analysis(void *data) {
    struct finished_analysis *finished = data;
    g_clear_pointer(&finished->result, finished->kind->free);
    fdotap_error_free(finished->failure);
    g_free(finished);
}

// Offsets belong to the file that ran. Stripping may have moved its segments, but not their
// addresses.
static GArray *find_segments(const struct recorded_binary *recorded, const elf_file *binary) {
    GArray *segments =
        g_array_copy(recorded->segments->len ? recorded->segments : binary->segments);
    if (recorded_binary_is_kernel(recorded) || elf_is_kernel(binary))
        kernel_segments_add(binary, segments);
    return segments;
}

uint64_t writer_job_address(const writer_job *job, uint64_t offset) {
    const struct segment *segment = segments_find_code(job->segments, offset);
    return segment ? offset - segment->offset + segment->address : ADDRESS_OUTSIDE;
}

static uint64_t data_address(const writer_job *job, uint64_t offset) {
    const GArray *segments = job->segments;
    for (size_t i = 0; i < segments->len; i++) {
        const struct segment *segment = &g_array_index(segments, struct segment, i);
        if (segment->flags & PF_X)
            return offset - segment->offset + segment->address;
    }
    return offset;
}

// These turn a row's offsets into addresses. False drops the row.
typedef bool relocate_fn(const writer_job *job, uint64_t *key);

static bool relocate_branch(const writer_job *job, uint64_t *key) {
    for (size_t i = 0; i < COUNT_KEY_WORDS; i++)
        if (key[i] < ADDRESS_OUTSIDE)
            key[i] = writer_job_address(job, key[i]);
    if (key[BRANCH_TARGET] >= ADDRESS_OUTSIDE)
        key[BRANCH_NEXT_SOURCE] = ADDRESS_NONE;
    key[BRANCH_TARGET] = MIN(key[BRANCH_TARGET], ADDRESS_OUTSIDE);
    return key[BRANCH_SOURCE] < ADDRESS_OUTSIDE || key[BRANCH_TARGET] < ADDRESS_OUTSIDE;
}

static bool relocate_ip(const writer_job *job, uint64_t *key) {
    key[IP_ADDRESS] = writer_job_address(job, key[IP_ADDRESS]);
    return key[IP_ADDRESS] != ADDRESS_OUTSIDE;
}

static bool relocate_access(const writer_job *job, uint64_t *key) {
    key[ACCESS_SITE] = writer_job_address(job, key[ACCESS_SITE]);
    key[ACCESS_DATA] =
        key[ACCESS_REGION] == REGION_STATIC ? data_address(job, key[ACCESS_DATA]) : 0;
    return true;
}

// The table's rows at link-time addresses, sorted. Rows that now have one key are summed.
// Without a job, the addresses stay file offsets.
static GArray *relocated(const writer_job *job, const struct count_table *table,
                         relocate_fn *relocate) {
    if (!job)
        return count_table_sorted(table);
    GArray *rows = count_table_rows(table);
    struct count_row *row = (struct count_row *)(void *)rows->data;
    size_t kept = 0;
    for (size_t i = 0; i < rows->len; i++)
        if (relocate(job, row[i].key))
            row[kept++] = row[i];
    count_rows_sort(g_array_set_size(rows, kept));
    kept = 0;
    for (size_t i = 0; i < rows->len; i++) {
        if (!kept || memcmp(row[kept - 1].key, row[i].key, sizeof row->key) != 0)
            row[kept++] = row[i];
        else
            for (size_t word = 0; word < COUNT_VALUE_WORDS; word++)
                add_weighted(&row[kept - 1].value[word], row[i].value[word], 1);
    }
    return g_array_set_size(rows, kept);
}

static void scale_rows(GArray *rows, double scale) {
    for (size_t i = 0; scale != 1 && i < rows->len; i++) {
        uint64_t *values = g_array_index(rows, struct count_row, i).value;
        for (size_t word = 0; word < COUNT_VALUE_WORDS; word++)
            values[word] = scale_count(values[word], scale);
    }
}

// These three take the rows over.
static GArray *branch_counts_from_rows(GArray *rows, double scale) {
    // There can be millions, so the rows serve as they are.
    G_STATIC_ASSERT(sizeof(struct branch_count) == sizeof(struct count_row));
    G_STATIC_ASSERT(offsetof(struct branch_count, mispredicts) ==
                    offsetof(struct count_row, value[BRANCH_MISPREDICTS]));
    scale_rows(rows, scale);
    return rows;
}

static GArray *ip_counts_from_rows(GArray *rows, double scale) {
    scale_rows(rows, scale);
    GArray *ips = g_array_sized_new(false, false, sizeof(struct ip_count), rows->len);
    for (size_t i = 0; i < rows->len; i++) {
        const struct count_row *row = &g_array_index(rows, struct count_row, i);
        struct ip_count ip = {.address = row->key[IP_ADDRESS],
                              .count = row->value[IP_COUNT],
                              .second_half = row->value[IP_SECOND_HALF]};
        g_array_append_val(ips, ip);
    }
    g_array_unref(rows);
    return ips;
}

static GArray *access_counts_from_rows(GArray *rows, double scale) {
    scale_rows(rows, scale);
    GArray *accesses = g_array_sized_new(false, false, sizeof(struct access_count), rows->len);
    for (size_t i = 0; i < rows->len; i++) {
        const struct count_row *row = &g_array_index(rows, struct count_row, i);
        struct access_count access = {.site = row->key[ACCESS_SITE],
                                      .region = row->key[ACCESS_REGION],
                                      .data = row->key[ACCESS_DATA],
                                      .count = row->value[ACCESS_COUNT],
                                      .stores = row->value[ACCESS_STORES],
                                      .latency = row->value[ACCESS_LATENCY]};
        g_array_append_val(accesses, access);
    }
    g_array_unref(rows);
    return accesses;
}

static char *join_event_names(const fdotap_recording *recording) {
    g_autoptr(GArray) events = recording_counters_under(recording, COUNTER_EVENT_PREFIX);
    GString *names = g_string_new(NULL);
    for (size_t i = 0; i < events->len; i++) {
        g_autofree char *name = g_strdup(g_array_index(events, struct named_count, i).name);
        g_string_append_printf(names, "%s%s", i ? " " : "", g_strdelimit(name, " ", '_'));
    }
    return g_string_free(names, events->len == 0);
}

static writer_job *without_counts(const fdotap_recording *recording, GPtrArray *parts,
                                  elf_file *binary, GHashTable *options) {
    writer_job *job = g_new(writer_job, 1);
    *job = (writer_job){.recording = recording,
                        .binary = binary,
                        .options = options ? g_hash_table_ref(options) : NULL,
                        .parts = g_ptr_array_ref(parts),
                        .event_names = join_event_names(recording),
                        .analyses = g_ptr_array_new_with_free_func(free_analysis)};
    g_mutex_init(&job->analyses_lock);
    return job;
}

static struct job_counts make_counts(const struct recorded_binary *recorded, const writer_job *job,
                                     const struct recording_weights *pool) {
    static const struct count_table nothing;
    const char *choice = job ? writer_job_option(job, OPTION_COUNTS) : NULL;
    bool wants_samples = g_strcmp0(choice, COUNTS_SAMPLES) == 0;
    GArray *branches =
        relocated(job, wants_samples ? &nothing : &recorded->branches, relocate_branch);
    if (job)
        repeated_branches_drop(branches, job->binary);
    GArray *ips = relocated(job, &recorded->ips, relocate_ip);
    GArray *accesses = relocated(job, &recorded->accesses, relocate_access);
    double branch_scale = table_weight_scale(&recorded->branch_weight, &pool->branches);
    double ip_scale = table_weight_scale(&recorded->sample_weight, &pool->samples);
    double access_scale = table_weight_scale(&recorded->access_weight, &pool->accesses);
    return (struct job_counts){.branches = branch_counts_from_rows(branches, branch_scale),
                               .ips = ip_counts_from_rows(ips, ip_scale),
                               .accesses = access_counts_from_rows(accesses, access_scale)};
}

static bool is_on_scale(const struct table_weight *own, const struct table_weight *pool) {
    return table_weight_scale(own, own) == table_weight_scale(own, pool);
}

struct job_counts job_counts_on_scale(const struct recorded_binary *recorded, const writer_job *job,
                                      const struct recording_weights *pool) {
    if (!job || !is_on_scale(&recorded->branch_weight, &pool->branches) ||
        !is_on_scale(&recorded->sample_weight, &pool->samples) ||
        !is_on_scale(&recorded->access_weight, &pool->accesses))
        return make_counts(recorded, job, pool);
    return (struct job_counts){.branches = g_array_ref(job->branches),
                               .ips = g_array_ref(job->ips),
                               .accesses = g_array_ref(job->accesses)};
}

writer_job *writer_job_of_parts(const fdotap_recording *recording, GPtrArray *parts,
                                elf_file *binary, GHashTable *options) {
    g_assert(parts->len);
    writer_job *job = without_counts(recording, parts, binary, options);
    const struct recorded_binary *recorded =
        parts->len == 1 ? recorded_binary_ref(parts->pdata[0]) : recorded_binary_sum(parts);
    job->recorded = recorded;
    job->segments = find_segments(recorded, binary);
    struct recording_weights own = {.branches = recorded->branch_weight,
                                    .samples = recorded->sample_weight,
                                    .accesses = recorded->access_weight};
    struct job_counts counts = make_counts(recorded, job, &own);
    job->branches = counts.branches;
    job->ips = counts.ips;
    job->accesses = counts.accesses;
    return job;
}

writer_job *writer_job_new(const fdotap_recording *recording,
                           const struct recorded_binary *recorded, elf_file *binary,
                           GHashTable *options) {
    g_autoptr(GPtrArray) parts = g_ptr_array_new();
    g_ptr_array_add(parts, (void *)recorded);
    return writer_job_of_parts(recording, parts, binary, options);
}

fdotap_error *writer_job_clone(const writer_job *job, writer_job **ret) {
    elf_file *binary = NULL;
    TRY(elf_file_adopt(fcntl(job->binary->fd, F_DUPFD_CLOEXEC, 3), job->binary->path, &binary));
    writer_job *clone = without_counts(job->recording, job->parts, binary, job->options);
    clone->recorded = recorded_binary_ref(job->recorded);
    clone->segments = g_array_ref(job->segments);
    clone->branches = g_array_ref(job->branches);
    clone->ips = g_array_ref(job->ips);
    clone->accesses = g_array_ref(job->accesses);
    *ret = clone;
    return NULL;
}

fdotap_error *counts_check_unmixed(const struct recorded_binary *recorded) {
    if (!recorded->branches.size || !recorded->timer_samples)
        return NULL;
    return error_with_hint(
        error_new(FDOTAP_ERR_MISMATCH,
                  "%s has both branches and %" PRIu64 " timer samples (of %" PRIu64
                  " samples), and one profile cannot hold both",
                  recorded->path, recorded->timer_samples, recorded->samples),
        "choose with 'fdotap convert': --counts branches leaves the timer's recordings out, and "
        "--counts samples uses the sampled instructions of every recording, for a smaller gain");
}

fdotap_error *writer_job_check_counts(const writer_job *job) {
    return writer_job_option(job, OPTION_COUNTS) ? NULL : counts_check_unmixed(job->recorded);
}

void writer_job_free(writer_job *job) {
    if (!job)
        return;
    g_ptr_array_unref(job->analyses);
    g_mutex_clear(&job->analyses_lock);
    g_array_unref(job->segments);
    g_array_unref(job->branches);
    g_array_unref(job->ips);
    g_array_unref(job->accesses);
    g_clear_pointer(&job->options, g_hash_table_unref);
    g_ptr_array_unref(job->parts);
    recorded_binary_unref(job->recorded);
    g_free(job->event_names);
    elf_file_free(job->binary);
    g_free(job);
}

const char *writer_job_option(const writer_job *job, const char *name) {
    return job->options ? g_hash_table_lookup(job->options, name) : NULL;
}

const char *writer_job_event_name(const writer_job *job) {
    g_autoptr(GArray) events = recording_counters_under(job->recording, COUNTER_EVENT_PREFIX);
    return events->len ? g_array_index(events, struct named_count, 0).name : NULL;
}

const char *writer_job_event_names(const writer_job *job) {
    return job->event_names;
}

static const struct finished_analysis *finish(writer_job *job, const struct analysis *analysis) {
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&job->analyses_lock);
    for (size_t i = 0; i < job->analyses->len; i++)
        if (((struct finished_analysis *)job->analyses->pdata[i])->kind == analysis)
            return job->analyses->pdata[i];
    struct finished_analysis *finished = g_new0(struct finished_analysis, 1);
    finished->kind = analysis;
    finished->failure = analysis->run(job, &finished->result);
    g_ptr_array_add(job->analyses, finished);
    return finished;
}

fdotap_error *writer_job_analysis(writer_job *job, const struct analysis *analysis, void **ret) {
    const struct finished_analysis *finished = finish(job, analysis);
    const fdotap_error *failure = finished->failure;
    *ret = finished->result;
    if (!failure)
        return NULL;
    fdotap_error *copy = error_new(failure->code, "%s", failure->message);
    return failure->hint ? error_with_hint(copy, "%s", failure->hint) : copy;
}
