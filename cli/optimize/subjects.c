#include "cli/optimize/subjects.h"

#include "core/log.h"
#include "core/output.h"
#include "core/run_path.h"
#include "symbolizer/bolt_readiness.h"

#include <errno.h>
#include <stdlib.h>

#define LAUNCHER_SHARE 0.10 // A program with less of the samples only starts the work.
#define IDLE_SHARE 0.01     // A binary with less is copied into the folder as it is.
#define MIN_SAMPLES_FOR_SHARES 10

static void subject_free(void *pointer) {
    struct subject *subject = pointer;
    elf_file_free(subject->original);
    elf_file_free(subject->optimized);
    g_free(subject->real_path);
    g_free(subject->destination);
    g_free(subject->profile);
    g_free(subject);
}

static bool has_relocations(const elf_file *file) {
    g_autoptr(fdotap_error) err = bolt_check_relocations(file);
    return !err;
}

static bool is_installed(const char *path) {
    static const char *const prefixes[] = {"/usr/bin/", "/usr/sbin/",      "/usr/lib",
                                           "/bin/",     "/usr/local/bin/", "/sbin/",
                                           "/lib/",     "/lib64/",         "/nix/store/"};
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
        if (g_str_has_prefix(path, prefixes[i]))
            return true;
    return false;
}

static fdotap_error *check_ready(const optimize_options *options, const elf_file *file) {
    TRY(bolt_check_original(file));
    TRY(bolt_check_symbols(file));
    fdotap_error *err = options->allows_no_relocations ? NULL : bolt_check_relocations(file);
    if (!err)
        return NULL;
    g_autofree char *relink = g_steal_pointer(&err->hint);
    return error_with_hint(err, "%s, or give --allow-no-relocations for a smaller gain", relink);
}

static fdotap_error *add_subject(GPtrArray *subjects, const char *path, bool is_copied) {
    for (size_t i = 0; i < subjects->len; i++)
        if (paths_collide(path, ((struct subject *)subjects->pdata[i])->real_path))
            return NULL;
    struct subject *subject = g_new0(struct subject, 1);
    g_ptr_array_add(subjects, subject);
    subject->is_copied = is_copied;
    TRY(elf_file_open(path, &subject->original));
    subject->real_path = realpath(path, NULL);
    return subject->real_path ? NULL : error_from_errno(errno, "cannot open %s", path);
}

static fdotap_error *add_checked(const optimize_options *options, GPtrArray *subjects,
                                 const char *path) {
    TRY(add_subject(subjects, path, false));
    return check_ready(options, ((struct subject *)subjects->pdata[subjects->len - 1])->original);
}

static bool is_own_program(const optimize_options *options, const char *program) {
    g_autoptr(elf_file) file = NULL;
    g_autoptr(fdotap_error) script = elf_file_open(program, &file);
    if (script)
        return false;
    return has_relocations(file) || (strchr(options->command[0], '/') && !is_installed(program));
}

fdotap_error *subjects_open(const optimize_options *options, const char *program, GPtrArray **ret) {
    g_autoptr(GPtrArray) subjects = g_ptr_array_new_with_free_func(subject_free);
    for (size_t i = 0; i < options->binaries->len; i++)
        TRY(add_checked(options, subjects, options->binaries->pdata[i]));
    if (!subjects->len && is_own_program(options, program)) {
        fdotap_error *err = options->output ? add_checked(options, subjects, program)
                                            : add_subject(subjects, program, true);
        if (err && err->hint) {
            g_autofree char *fix = g_steal_pointer(&err->hint);
            error_with_hint(err, "%s; if the work is in another binary, name that with --binary",
                            fix);
        }
        TRY(err);
    }
    *ret = g_steal_pointer(&subjects);
    return NULL;
}

const struct recorded_binary *samples_in(const fdotap_recording *recording, const elf_file *file) {
    struct binary_id id = elf_file_id(file);
    const struct recorded_binary *recorded = g_tree_lookup(recording->binaries, &id);
    return recorded && recorded_binary_has_counts(recorded) ? recorded : NULL;
}

const struct recorded_binary *subjects_busiest(const GPtrArray *subjects,
                                               const fdotap_recording *recording) {
    const struct recorded_binary *busiest = NULL;
    for (size_t i = 0; i < subjects->len; i++) {
        const struct subject *subject = subjects->pdata[i];
        const struct recorded_binary *recorded = samples_in(recording, subject->original);
        if (recorded &&
            (!busiest || recorded->sample_weight.cycles > busiest->sample_weight.cycles))
            busiest = recorded;
    }
    return busiest;
}

static double share_of(const fdotap_recording *recording, const struct recorded_binary *binary) {
    uint128 all = recording_weights(recording).samples.cycles;
    return binary && all ? (double)binary->sample_weight.cycles / (double)all : 0;
}

// Distributions do not keep relocations, so they mark the binaries of the user's own build.
static bool is_prepared(const struct recorded_binary *binary) {
    g_autoptr(elf_file) file = NULL;
    g_autoptr(fdotap_error) missing = elf_file_open(binary->path, &file);
    return !missing && has_relocations(file);
}

// Fails where another binary is the better choice, and warns where it is only busier.
static fdotap_error *check_time_is_in(const fdotap_recording *recording,
                                      const struct subject *subject, bool is_command) {
    g_autoptr(GPtrArray) binaries = recording_binaries_by_samples(recording);
    const struct recorded_binary *own = samples_in(recording, subject->original);
    const struct recorded_binary *busiest = binaries->pdata[0];
    if (busiest == own)
        return NULL;
    const char *name = subject->original->path;
    if (fdotap_recording_samples(recording) < MIN_SAMPLES_FOR_SHARES)
        return own ? NULL
                   : error_with_hint(error_new(FDOTAP_ERR_NO_SAMPLES,
                                               "the run was too short to give %s a sample", name),
                                     "give it more work to do");
    g_autofree char *finding = g_strdup_printf("%.0f%% of the time is in %s, and only %.0f%% in %s",
                                               100 * share_of(recording, busiest), busiest->path,
                                               100 * share_of(recording, own), name);
    bool is_launcher =
        share_of(recording, own) < LAUNCHER_SHARE && (is_command || !is_installed(busiest->path));
    if (!is_launcher && !is_prepared(busiest)) {
        log_warning("%s", finding);
        return NULL;
    }
    fdotap_error *err = error_new(FDOTAP_ERR_MISMATCH, "%s", finding);
    if (!is_prepared(busiest) && is_installed(busiest->path))
        return error_with_hint(err, "train on other work, or insist with --binary %s", name);
    return error_with_hint(
        err, "%s--output-dir DIR in place of -o optimizes both, and --binary PATH one of them",
        is_prepared(busiest) ? "" : "once it is linked with -Wl,--emit-relocs, ");
}

static fdotap_error *choose_program(const optimize_options *options,
                                    const fdotap_recording *recording, GPtrArray *subjects) {
    if (subjects->len)
        return check_time_is_in(recording, subjects->pdata[0], true);
    g_autoptr(GPtrArray) binaries = recording_binaries_by_samples(recording);
    const struct recorded_binary *chosen = NULL;
    for (size_t i = 0; !chosen && i < binaries->len; i++)
        if (is_prepared(binaries->pdata[i]))
            chosen = binaries->pdata[i];
    chosen = chosen ?: recording_default_binary(recording);
    if (!chosen->is_executable)
        return error_with_hint(error_new(FDOTAP_ERR_MISMATCH,
                                         "%.0f%% of the time is in the library %s",
                                         100 * share_of(recording, chosen), chosen->path),
                               "--output-dir DIR in place of -o optimizes it with its program, and "
                               "--binary PATH alone");
    log_info("optimizing %s, which has %.0f%% of the samples; --binary picks another", chosen->path,
             100 * share_of(recording, chosen));
    TRY(add_checked(options, subjects, chosen->path));
    return check_time_is_in(recording, subjects->pdata[0], false);
}

static fdotap_error *choose_own_binaries(const optimize_options *options,
                                         const fdotap_recording *recording, GPtrArray *subjects) {
    g_autoptr(GPtrArray) binaries = recording_stored_binaries(recording);
    for (size_t i = 0; i < binaries->len; i++) {
        const struct recorded_binary *binary = binaries->pdata[i];
        bool is_candidate = share_of(recording, binary) >= IDLE_SHARE && *binary->path == '/' &&
                            !is_installed(binary->path);
        if (is_prepared(binary) || (is_candidate && options->allows_no_relocations))
            TRY(add_subject(subjects, binary->path, true));
        else if (is_candidate && !binary->is_command)
            log_warning("%s has %.0f%% of the samples but no relocations, so it is not optimized",
                        binary->path, 100 * share_of(recording, binary));
    }
    for (size_t i = 0; i < subjects->len; i++) {
        struct subject *subject = subjects->pdata[i];
        if (share_of(recording, samples_in(recording, subject->original)) < IDLE_SHARE)
            continue;
        fdotap_error *unready = check_ready(options, subject->original);
        subject->is_copied = unready;
        log_survived(unready);
    }
    return NULL;
}

// Without them, the program in the folder would not start. The loop also visits what it adds.
static fdotap_error *add_needed_libraries(GPtrArray *subjects) {
    for (size_t i = 0; i < subjects->len; i++) {
        const struct subject *subject = subjects->pdata[i];
        g_autofree char *origin = g_path_get_dirname(subject->real_path);
        g_autoptr(GPtrArray) paths = libraries_beside(subject->original, origin);
        for (size_t k = 0; k < paths->len; k++)
            TRY(add_subject(subjects, paths->pdata[k], true));
    }
    return NULL;
}

static fdotap_error *nothing_to_optimize(const optimize_options *options,
                                         const fdotap_recording *recording) {
    g_autoptr(GPtrArray) binaries = recording_binaries_by_samples(recording);
    const struct recorded_binary *busiest = binaries->pdata[0];
    bool is_named = options->binaries->len;
    return error_with_hint(
        error_new(FDOTAP_ERR_NO_SAMPLES, "%s has no samples; %.0f%% of the time is in %s",
                  is_named ? "what --binary names" : "what llvm-bolt could optimize",
                  100 * share_of(recording, busiest), busiest->path),
        is_named
            ? "name a binary in which the command works, and build it before, not in the command"
            : "link the program and its libraries with -Wl,--emit-relocs");
}

fdotap_error *subjects_choose(const optimize_options *options, const fdotap_recording *recording,
                              GPtrArray *subjects) {
    if (!recording_default_binary(recording))
        return error_with_hint(
            error_new(FDOTAP_ERR_NO_SAMPLES, "the command gave no samples in any binary"),
            "give it more work to do");
    if (!options->binaries->len)
        TRY(options->output ? choose_program(options, recording, subjects)
                            : choose_own_binaries(options, recording, subjects));
    if (options->output_directory)
        TRY(add_needed_libraries(subjects));
    bool has_work = false;
    for (size_t i = 0; i < subjects->len; i++) {
        struct subject *subject = subjects->pdata[i];
        subject->is_copied |= !samples_in(recording, subject->original);
        has_work |= !subject->is_copied;
    }
    return has_work ? NULL : nothing_to_optimize(options, recording);
}

GPtrArray *subjects_new_files(const GPtrArray *subjects) {
    GPtrArray *files = g_ptr_array_new();
    for (size_t i = 0; i < subjects->len; i++) {
        const struct subject *subject = subjects->pdata[i];
        if (subject->optimized)
            g_ptr_array_add(files, subject->optimized);
    }
    return files;
}

GPtrArray *subject_links(const struct subject *subject) {
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *directory = g_path_get_dirname(subject->real_path);
    g_autoptr(GDir) listing = g_dir_open(directory, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(directory, name, NULL);
        if (g_file_test(path, G_FILE_TEST_IS_SYMLINK) && paths_collide(path, subject->real_path))
            g_ptr_array_add(names, g_strdup(name));
    }
    return names;
}
