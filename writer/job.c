#include "writer/job.h"

#include "core/numbers.h"

#include <fcntl.h>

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
static const GArray *segments_of(const writer_job *job) {
    return job->recorded->segments->len ? job->recorded->segments : job->binary->segments;
}

uint64_t writer_job_address(const writer_job *job, uint64_t offset) {
    const struct segment *segment = segments_find_code(segments_of(job), offset);
    return segment ? offset - segment->offset + segment->address : ADDRESS_OUTSIDE;
}

static uint64_t data_address(const writer_job *job, uint64_t offset) {
    const GArray *segments = segments_of(job);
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
static GArray *relocated(const writer_job *job, const struct count_table *table,
                         relocate_fn *relocate) {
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

static GArray *branches_of(const writer_job *job) {
    // There can be millions, so the rows serve as they are.
    G_STATIC_ASSERT(sizeof(struct branch_count) == sizeof(struct count_row));
    G_STATIC_ASSERT(offsetof(struct branch_count, mispredicts) ==
                    offsetof(struct count_row, value[BRANCH_MISPREDICTS]));
    return relocated(job, &job->recorded->branches, relocate_branch);
}

static GArray *ips_of(const writer_job *job) {
    g_autoptr(GArray) rows = relocated(job, &job->recorded->ips, relocate_ip);
    GArray *ips = g_array_sized_new(false, false, sizeof(struct ip_count), rows->len);
    for (size_t i = 0; i < rows->len; i++) {
        const struct count_row *row = &g_array_index(rows, struct count_row, i);
        struct ip_count ip = {row->key[IP_ADDRESS], row->value[IP_COUNT],
                              row->value[IP_SECOND_HALF]};
        g_array_append_val(ips, ip);
    }
    return ips;
}

GArray *access_counts_from_rows(const GArray *rows) {
    GArray *accesses = g_array_sized_new(false, false, sizeof(struct access_count), rows->len);
    for (size_t i = 0; i < rows->len; i++) {
        const struct count_row *row = &g_array_index(rows, struct count_row, i);
        struct access_count access = {row->key[ACCESS_SITE],     row->key[ACCESS_REGION],
                                      row->key[ACCESS_DATA],     row->value[ACCESS_COUNT],
                                      row->value[ACCESS_STORES], row->value[ACCESS_LATENCY]};
        g_array_append_val(accesses, access);
    }
    return accesses;
}

static GArray *accesses_of(const writer_job *job) {
    g_autoptr(GArray) rows = relocated(job, &job->recorded->accesses, relocate_access);
    return access_counts_from_rows(rows);
}

static writer_job *without_counts(const fdotap_recording *recording,
                                  const struct recorded_binary *recorded, elf_file *binary,
                                  GHashTable *options) {
    writer_job *job = g_new(writer_job, 1);
    *job = (writer_job){recording, recorded, binary,
                        .options = options ? g_hash_table_ref(options) : NULL,
                        .analyses = g_ptr_array_new_with_free_func(free_analysis)};
    g_mutex_init(&job->analyses_lock);
    return job;
}

writer_job *writer_job_new(const fdotap_recording *recording,
                           const struct recorded_binary *recorded, elf_file *binary,
                           GHashTable *options) {
    writer_job *job = without_counts(recording, recorded, binary, options);
    job->branches = branches_of(job);
    job->ips = ips_of(job);
    job->accesses = accesses_of(job);
    return job;
}

fdotap_error *writer_job_clone(const writer_job *job, writer_job **ret) {
    elf_file *binary = NULL;
    TRY(elf_file_adopt(fcntl(job->binary->fd, F_DUPFD_CLOEXEC, 3), job->binary->path, &binary));
    writer_job *clone = *ret = without_counts(job->recording, job->recorded, binary, job->options);
    clone->branches = g_array_ref(job->branches);
    clone->ips = g_array_ref(job->ips);
    clone->accesses = g_array_ref(job->accesses);
    return NULL;
}

void writer_job_free(writer_job *job) {
    if (!job)
        return;
    g_ptr_array_unref(job->analyses);
    g_mutex_clear(&job->analyses_lock);
    g_array_unref(job->branches);
    g_array_unref(job->ips);
    g_array_unref(job->accesses);
    g_clear_pointer(&job->options, g_hash_table_unref);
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
