#include "collector/record/shortfall.h"

#include "collector/source.h"
#include "core/log.h"

#include <inttypes.h>

// Every mode takes a sample within this much of a program's own time, at its default rate.
#define ENOUGH_SECONDS 0.1

static void warn_of_losses(const fdotap_recording *recording) {
    uint64_t lost = recording_counter(recording, COUNTER_LOST);
    uint64_t throttles = recording_counter(recording, COUNTER_THROTTLES);
    uint64_t untracked = recording_counter(recording, COUNTER_LOST_PROCESS_RECORDS);
    // Some kernels count a few as lost though no buffer was ever full.
    if (lost > fdotap_recording_samples(recording) / 100)
        log_warning("%" PRIu64 " samples were lost; lower the rate with -F or -c", lost);
    if (throttles)
        log_warning("the kernel throttled sampling %" PRIu64 " times; lower the rate with -F or -c",
                    throttles);
    if (untracked)
        log_warning("%" PRIu64
                    " records of processes were lost, so some samples may be in no binary",
                    untracked);
}

static char *why_in_no_binary(const fdotap_recording *recording) {
    uint64_t samples = fdotap_recording_samples(recording);
    uint64_t in_kernel = recording_counter(recording, COUNTER_KERNEL_SAMPLES);
    uint64_t unmapped = recording_counter(recording, COUNTER_UNATTRIBUTED);
    if (in_kernel + unmapped < samples)
        return g_strdup("the time went to binaries that --only-binary leaves out");
    return g_strdup_printf("of %" PRIu64 ", %" PRIu64 " are in the kernel and %" PRIu64
                           " in generated or unmapped code",
                           samples, in_kernel, unmapped);
}

static char *why_not_sampled(const fdotap_recording *recording, const struct run_facts *facts) {
    const struct fdotap_record_options *options = facts->options;
    double user = (double)facts->cpu_times.user / 1e9;
    double system = (double)facts->cpu_times.system / 1e9;
    bool is_idle = facts->has_cpu_times && user + system < ENOUGH_SECONDS;
    bool is_filtered = options->only_commands || options->only_binaries;
    if (facts->closed_program)
        return g_strdup_printf("the kernel kept %s from being recorded, as it does every process "
                               "that is another user's or not dumpable",
                               facts->closed_program);
    if (options->select && (facts->samples_before_filter || !is_idle))
        return g_strdup_printf("no process that was seen to run matches --select%s",
                               is_filtered ? ", --only-command and --only-binary" : "");
    if (is_filtered && (facts->samples_before_filter || !is_idle))
        return g_strdup("no process that was seen to run matches --only-command and --only-binary");
    if (recording_counter(recording, COUNTER_LOST))
        return g_strdup("all were lost");
    if (facts->orphans)
        return g_strdup("the program exited and left its work to processes in the background; "
                        "keep it in the foreground, or attach to those with -p");
    if (!facts->has_cpu_times)
        return g_strdup("none was taken; check that the target was busy, or try another --mode");
    if (is_idle)
        return g_strdup("the run was too short, or idle; give the program more work");
    if (user < ENOUGH_SECONDS)
        return g_strdup_printf("the program spent %.2f s in the kernel, which is not sampled, and "
                               "%.2f s in its own code",
                               system, user);
    return g_strdup_printf(
        "none was taken in %.2f s of the program's own time; raise %s, or try "
        "another --mode",
        user, recording->modes & RECORDED_LOOKAHEAD ? "--overhead" : "the rate with -F");
}

void shortfall_warn(const fdotap_recording *recording, const struct run_facts *facts) {
    warn_of_losses(recording);
    g_autoptr(GPtrArray) binaries = recording_binaries_by_samples(recording);
    bool has_samples = fdotap_recording_samples(recording) > 0;
    // The binaries of rotated recordings are in their files.
    if (has_samples && (binaries->len || facts->options->rotate_directory))
        return;
    g_autofree char *cause =
        has_samples ? why_in_no_binary(recording) : why_not_sampled(recording, facts);
    log_warning("no binary has samples: %s", cause);
}
