#include "writer/family.h"

#include "writer/bolt/preagg.h"
#include "writer/bolt/readers.h"

#define OPTION_LOADS "bolt-loads"

static fdotap_error *write_fdata(writer_job *job, FILE *out) {
    struct bolt_counts counts = {job->branches, job->ips,
                                 writer_job_option(job, OPTION_LOADS) ? job->accesses : NULL,
                                 writer_job_event_names(job)};
    g_autoptr(fdata) profile = NULL;
    TRY(bolt_profile_build(job->binary, &counts, &profile));
    fdata_write(profile, out);
    return NULL;
}

// Addresses need no symbols, but telling the impossible branches does. Without symbols, all stay.
static GArray *possible_branches(const writer_job *job) {
    g_autoptr(bolt_program) program = NULL;
    g_autoptr(fdotap_error) unchecked = bolt_program_open(job->binary, &program)
                                            ?: bolt_program_find_blocks(program, job->branches);
    if (unchecked)
        return g_array_ref(job->branches);
    GArray *possible = g_array_new(false, false, sizeof(struct branch_count));
    struct placed_branch placed = {0};
    for (size_t i = 0; i < job->branches->len; i++) {
        const struct branch_count *branch = &g_array_index(job->branches, struct branch_count, i);
        bolt_program_place(program, branch, &placed);
        if (!placed.is_impossible && (placed.from || placed.to))
            g_array_append_vals(possible, branch, 1);
    }
    return possible;
}

static fdotap_error *write_preagg(writer_job *job, FILE *out) {
    g_autoptr(GArray) branches = job->branches->len ? possible_branches(job) : NULL;
    if (!(branches ?: job->ips)->len)
        return bolt_no_samples(job->binary);
    preagg_write(&(struct bolt_counts){branches, branches ? NULL : job->ips,
                                       .event = writer_job_event_name(job)},
                 out);
    return NULL;
}

static const struct output_format outputs[] = {
    {"bolt", "fdata", "fdata, for llvm-bolt -data", write_fdata},
    {"bolt-preagg", "preagg", "pre-aggregated text, for llvm-bolt --pa -data", write_preagg},
    {0},
};

static const struct format_option options[] = {
    {OPTION_LOADS, NULL, "add memory records to the fdata, from a recording with --loads"},
    {0},
};

const struct profile_family bolt_family = {outputs, options, bolt_readers};
