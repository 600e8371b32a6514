#include "writer/release_sum.h"

#include "core/input.h"
#include "writer/profile_file.h"

#include <errno.h>
#include <fcntl.h>

void release_sum_clear(release_sum *sum) {
    g_bytes_unref(sum->first);
    if (sum->profile)
        sum->reader->free_sum(sum->profile);
}

static void add_to_pool(struct table_weight *pool, const struct table_weight *own) {
    pool->counts = wide_add(pool->counts, own->counts);
    pool->cycles = wide_add(pool->cycles, own->cycles);
}

// A job scales its counts so that their total is `counts`. Returns whether that has changed.
static bool adopt_rate(struct table_weight *own, const struct table_weight *pool) {
    if (!own->cycles)
        return false;
    double share = (double)own->cycles / (double)pool->cycles;
    uint128 before = own->counts;
    own->counts = (uint128)MAX(share * (double)pool->counts + 0.5, 1);
    return own->counts != before;
}

fdotap_error *release_job_on_scale(const writer_job *job, const GPtrArray *builds,
                                   writer_job **ret) {
    struct recording_weights pool = {0};
    for (size_t i = 0; i < builds->len; i++) {
        const struct recorded_binary *build = builds->pdata[i];
        add_to_pool(&pool.branches, &build->branch_weight);
        add_to_pool(&pool.samples, &build->sample_weight);
    }
    struct table_weight branches = job->recorded->branch_weight;
    struct table_weight samples = job->recorded->sample_weight;
    bool differs = job->branches->len
                       ? pool.branches.cycles && adopt_rate(&branches, &pool.branches)
                       : pool.samples.cycles && adopt_rate(&samples, &pool.samples);
    if (!differs)
        return NULL;
    elf_file *file = NULL;
    TRY(elf_file_adopt(fcntl(job->binary->fd, F_DUPFD_CLOEXEC, 3), job->binary->path, &file));
    struct recorded_binary *scaled = recorded_binary_sum(job->parts);
    scaled->branch_weight = branches;
    scaled->sample_weight = samples;
    *ret = writer_job_new(job->recording, scaled, file, job->options);
    recorded_binary_unref(scaled);
    return NULL;
}

static fdotap_error *write_to_memory(const struct output_format *format, writer_job *job,
                                     GBytes **ret) {
    g_autofree char *data = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&data, &size);
    if (!stream)
        return error_from_errno(errno, "cannot hold a profile in memory");
    fdotap_error *err = format->write(job, stream);
    bool is_whole = !ferror(stream);
    is_whole &= fclose(stream) == 0;
    TRY(err);
    if (!is_whole)
        return error_from_errno(ENOMEM, "cannot hold a profile in memory");
    *ret = g_bytes_new_take(g_steal_pointer(&data), size);
    return NULL;
}

fdotap_error *release_sum_add(release_sum *sum, const struct output_format *format,
                              writer_job *job) {
    bool has_branches = job->branches->len > 0;
    if (sum->count && has_branches != sum->has_branches)
        return error_with_hint(error_new(FDOTAP_ERR_MISMATCH,
                                         "one release has branches and another only timer samples"),
                               "use the sampled instructions of both, with --counts samples");
    g_autoptr(GBytes) contents = NULL;
    TRY(write_to_memory(format, job, &contents));
    if (!sum->count) {
        *sum = (release_sum){
            .first = g_steal_pointer(&contents), .count = 1, .has_branches = has_branches};
        return NULL;
    }
    if (!sum->profile) {
        sum->reader = profile_reader_of(g_bytes_get_data(sum->first, NULL),
                                        MIN(g_bytes_get_size(sum->first), INPUT_HEAD_SIZE));
        g_assert(sum->reader); // Or the format would not be source-level.
        TRY(sum->reader->add(&sum->profile, sum->first, 1));
    }
    TRY(sum->reader->add(&sum->profile, contents, 1));
    g_clear_pointer(&sum->first, g_bytes_unref);
    sum->count++;
    return NULL;
}

fdotap_error *release_sum_write(const release_sum *sum, FILE *out) {
    g_assert(sum->count);
    if (!sum->first)
        return sum->reader->write(sum->profile, out);
    fwrite(g_bytes_get_data(sum->first, NULL), 1, g_bytes_get_size(sum->first), out);
    return NULL;
}
