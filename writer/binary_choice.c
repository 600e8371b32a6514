#include "writer/binary_choice.h"

#include "core/binary_cache.h"
#include "core/kernel_image.h"
#include "core/log.h"
#include "symbolizer/binary_store.h"
#include "symbolizer/debug_files.h"
#include "writer/code_fit.h"
#include "writer/sample/options.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>

static const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static char *describe_id(const struct binary_id *id) {
    g_autofree char *hex = binary_id_to_hex(id);
    if (id->kind == BINARY_ID_NAME)
        return g_strdup("no build id");
    return g_strdup_printf(
        id->kind == BINARY_ID_BUILD ? "build id %s" : "no build id and code hash %s", hex);
}

static fdotap_error *mismatch(const elf_file *file, const struct recorded_binary *recorded) {
    struct binary_id id = elf_file_id(file);
    g_autofree char *given = describe_id(&id), *wanted = describe_id(&recorded->id);
    return error_with_hint(
        error_new(FDOTAP_ERR_MISMATCH,
                  "%s has no samples in the recording: it has %s, but the recorded %s has %s",
                  file->path, given, recorded->path, wanted),
        "give --binary the very build that ran, or its unstripped twin; 'fdotap report' lists what "
        "ran%s",
        recorded->id.kind == BINARY_ID_NAME ? "; for a renamed copy, add --ignore-build-id" : "");
}

static fdotap_error *no_samples(const fdotap_recording *recording) {
    uint64_t samples = fdotap_recording_samples(recording);
    if (!samples)
        return error_with_hint(error_new(FDOTAP_ERR_NO_SAMPLES, "the recording has no samples"),
                               "record for longer, while the program is busy");
    return error_with_hint(error_new(FDOTAP_ERR_NO_SAMPLES,
                                     "no samples in any binary: of %" PRIu64 ", %" PRIu64
                                     " are in the kernel and %" PRIu64
                                     " in generated or unmapped code",
                                     samples, recording_counter(recording, COUNTER_KERNEL_SAMPLES),
                                     recording_counter(recording, COUNTER_UNATTRIBUTED)),
                           "record for longer, while the program runs its own code");
}

static fdotap_error *no_kernel_branches(const elf_file *file) {
    return error_with_hint(
        error_new(FDOTAP_ERR_NO_SAMPLES,
                  "%s is a kernel, but the recording has no kernel branches, or does not say where "
                  "the kernel lay",
                  file->path),
        "record hardware branch stacks with -a -b and an event that ends in :k, as a user who sees "
        "the addresses in /proc/kallsyms");
}

// A binary that has no counts, though the recording may have some.
static fdotap_error *not_sampled(const fdotap_recording *recording, const char *path,
                                 bool did_run) {
    g_autoptr(GPtrArray) binaries = recording_binaries_by_samples(recording);
    const struct recorded_binary *busiest = binaries->pdata[0];
    return error_with_hint(
        error_new(FDOTAP_ERR_NO_SAMPLES, "%s %s: %s has the most, %" PRIu64 " of %" PRIu64, path,
                  did_run ? "ran, but has no samples of its own"
                          : "has no samples in the recording",
                  busiest->path, busiest->samples, fdotap_recording_samples(recording)),
        "profile where the time goes, with --binary %s; 'fdotap report' lists what ran",
        busiest->path);
}

// The names under which a file may have been recorded.
typedef struct file_names {
    char *absolute, *real;
} file_names;

static void file_names_clear(file_names *names) {
    g_free(names->absolute);
    g_free(names->real);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(file_names, file_names_clear)

static file_names names_of(const elf_file *file) {
    if (elf_is_kernel(file))
        return (file_names){.absolute = g_strdup(KERNEL_PATH), .real = g_strdup(KERNEL_PATH)};
    char *absolute = g_canonicalize_filename(file->path, NULL);
    char *real = realpath(file->path, NULL);
    return (file_names){.absolute = absolute, .real = real ?: g_strdup(absolute)};
}

static bool ran_from(const struct recorded_binary *binary, const file_names *names) {
    return g_str_equal(binary->path, names->real) || g_str_equal(binary->path, names->absolute);
}

static bool has_base_name(const struct recorded_binary *binary, const file_names *names) {
    const char *name = base_name(binary->path);
    return g_str_equal(name, base_name(names->real)) ||
           g_str_equal(name, base_name(names->absolute));
}

// The binary recorded under the file's path or, failing that, the first two under its base name.
struct namesakes {
    const struct recorded_binary *first, *second;
};

static struct namesakes find_namesakes(const GPtrArray *binaries, const file_names *names,
                                       bool despite_ids) {
    struct namesakes found = {0};
    for (size_t i = 0; i < binaries->len; i++) {
        const struct recorded_binary *binary = binaries->pdata[i];
        if (binary->id.kind != BINARY_ID_NAME && !despite_ids)
            continue;
        if (ran_from(binary, names))
            return (struct namesakes){.first = binary};
        if (!has_base_name(binary, names))
            continue;
        if (!found.first)
            found.first = binary;
        else if (!found.second)
            found.second = binary;
    }
    return found;
}

static bool has_option(GHashTable *options, const char *name) {
    return options && g_hash_table_contains(options, name);
}

static fdotap_error *reopen(const elf_file *file, elf_file **ret) {
    return elf_file_adopt(fcntl(file->fd, F_DUPFD_CLOEXEC, 3), file->path, ret);
}

// For a binary that was recorded by name alone: fails if the file is a later build. A file that the
// user has named may be a newer copy, made elsewhere, so then its code decides.
static fdotap_error *check_same_build(const fdotap_recording *recording,
                                      const struct recorded_binary *recorded, const elf_file *file,
                                      bool is_named) {
    g_auto(file_names) names = names_of(file);
    bool is_in_place = ran_from(recorded, &names);
    if (is_in_place && recorded->is_unchanged)
        return NULL;
    fdotap_error *err = NULL;
    if (is_in_place && (is_named ? recorded->was_replaced : recorded->is_newer)) {
        err = error_new(FDOTAP_ERR_MISMATCH,
                        "%s is newer than its samples, which have no build id, so it may have been "
                        "rebuilt since",
                        file->path);
    } else {
        elf_file *copy = NULL;
        TRY(reopen(file, &copy));
        g_autoptr(writer_job) job = writer_job_new(recording, recorded, copy, NULL);
        err = code_fit_check(job);
    }
    if (!err)
        return NULL;
    return error_with_hint(err, "give --binary the file that ran, or record again; if the code is "
                                "the same, add --ignore-build-id");
}

static bool is_at_a_path_of(const struct recorded_binary *binary, const GPtrArray *parts) {
    for (size_t i = 0; i < parts->len; i++)
        if (g_str_equal(binary->path, ((const struct recorded_binary *)parts->pdata[i])->path))
            return true;
    return false;
}

// The entries with the file's id. Where there are any, then also those that other inputs recorded
// by name alone at the same path.
static GPtrArray *parts_by_id(const fdotap_recording *recording, const elf_file *file) {
    struct binary_id id = elf_file_id(file);
    g_autoptr(GPtrArray) binaries = recording_stored_binaries(recording);
    GPtrArray *parts = g_ptr_array_new();
    for (size_t i = 0; i < binaries->len; i++) {
        const struct recorded_binary *binary = binaries->pdata[i];
        if (ids_match(&binary->id, &id) && recorded_binary_has_counts(binary))
            g_ptr_array_add(parts, binaries->pdata[i]);
    }
    g_auto(file_names) names = names_of(file);
    for (size_t i = 0; parts->len && i < binaries->len; i++) {
        const struct recorded_binary *binary = binaries->pdata[i];
        if (binary->id.kind != BINARY_ID_NAME || !recorded_binary_has_counts(binary) ||
            !(ran_from(binary, &names) || is_at_a_path_of(binary, parts)))
            continue;
        g_autoptr(fdotap_error) is_another_build = check_same_build(recording, binary, file, false);
        if (!is_another_build)
            g_ptr_array_add(parts, binaries->pdata[i]);
    }
    return parts;
}

static bool ran_without_samples(const fdotap_recording *recording, const elf_file *file,
                                const file_names *names) {
    struct binary_id id = elf_file_id(file);
    g_autoptr(GPtrArray) stored = recording_stored_binaries(recording);
    for (size_t i = 0; i < stored->len; i++) {
        const struct recorded_binary *binary = stored->pdata[i];
        bool is_named = binary->id.kind == BINARY_ID_NAME && ran_from(binary, names);
        if (!recorded_binary_has_counts(binary) && (is_named || ids_match(&binary->id, &id)))
            return true;
    }
    return false;
}

// The entry for a file whose id the recording does not have.
static fdotap_error *match_by_name(const fdotap_recording *recording, const GPtrArray *binaries,
                                   const elf_file *file, bool despite_ids,
                                   const struct recorded_binary **ret) {
    g_auto(file_names) names = names_of(file);
    if (ran_without_samples(recording, file, &names))
        return not_sampled(recording, file->path, true);
    struct namesakes found = find_namesakes(binaries, &names, false);
    if (found.second)
        return error_with_hint(error_new(FDOTAP_ERR_MISMATCH,
                                         "%s could be %s or %s: the recording has no build ids",
                                         file->path, found.first->path, found.second->path),
                               "put the file at its recorded path, or link with --build-id and "
                               "record again");
    *ret = found.first;
    if (found.first)
        return despite_ids ? NULL : check_same_build(recording, found.first, file, true);
    found = find_namesakes(binaries, &names, true);
    if (!found.first && elf_is_kernel(file))
        return no_kernel_branches(file);
    *ret = found.first ?: recording_default_binary(recording);
    if (despite_ids) {
        log_warning("taking %s for the recorded %s, unchecked", file->path, (*ret)->path);
        return NULL;
    }
    // A program cannot be another build of a library.
    if (!found.first && file->has_interpreter && !(*ret)->is_executable)
        return not_sampled(recording, file->path, false);
    return mismatch(file, *ret);
}

static fdotap_error *open_matching(const fdotap_recording *recording,
                                   const struct recorded_binary *recorded, const char *path,
                                   GHashTable *options, elf_file **ret) {
    g_autoptr(elf_file) file = NULL;
    TRY(elf_file_open(path, &file));
    struct binary_id id = elf_file_id(file);
    if (recorded->id.kind != BINARY_ID_NAME && !ids_match(&recorded->id, &id))
        return mismatch(file, recorded);
    if (recorded->id.kind == BINARY_ID_NAME && !has_option(options, OPTION_IGNORE_BUILD_ID))
        TRY(check_same_build(recording, recorded, file, false));
    *ret = g_steal_pointer(&file);
    return NULL;
}

// Replaces `*file`, which may be NULL, by a file of the same id from the user's stores or from
// debuginfod. The error says why one that was there cannot serve.
static fdotap_error *search_stores(const struct recorded_binary *recorded, GHashTable *options,
                                   elf_file **file) {
    if (recorded->id.kind == BINARY_ID_NAME || (*file && elf_has_dwarf(*file)))
        return NULL;
    const char *name = base_name(recorded->path);
    const char *directories = options ? g_hash_table_lookup(options, OPTION_DEBUG_DIR) : NULL;
    g_autoptr(elf_file) stored = NULL;
    g_autoptr(fdotap_error) refusal = binary_store_find(&recorded->id, name, directories, &stored);
    if (stored && (!*file || elf_has_dwarf(stored))) {
        elf_file_free(*file);
        *file = g_steal_pointer(&stored);
    }
    if (*file)
        return NULL;
    g_autoptr(fdotap_error) unserved = binary_store_download(&recorded->id, name, file);
    if (*file)
        return NULL;
    return refusal ? g_steal_pointer(&refusal) : g_steal_pointer(&unserved);
}

// `err` is that of the recorded path.
static fdotap_error *not_found(const struct recorded_binary *recorded, const fdotap_error *err,
                               const fdotap_error *refusal) {
    g_autofree char *id = describe_id(&recorded->id);
    return error_with_hint(
        error_new(err->code, "%s%s%s", err->message, refusal ? "; " : "",
                  refusal ? refusal->message : ""),
        "name the file that ran, which has %s, with --binary%s", id,
        recorded->id.kind == BINARY_ID_NAME ? "" : ", or a store that holds it with --debug-dir");
}

fdotap_error *conversion_find(const fdotap_recording *recording,
                              const struct recorded_binary *recorded, GHashTable *options,
                              writer_job **ret) {
    if (recorded_binary_is_kernel(recorded))
        return error_with_hint(
            error_new(FDOTAP_ERR_NOT_FOUND, "the kernel's branches need its vmlinux"),
            "name the vmlinux of the kernel that ran with --binary");
    elf_file *file = NULL;
    g_autoptr(fdotap_error) err =
        open_matching(recording, recorded, recorded->path, options, &file);
    if (err && err->code == FDOTAP_ERR_MISMATCH && recorded->id.kind == BINARY_ID_NAME)
        return g_steal_pointer(&err);
    if (err) {
        g_autofree char *directory = binary_cache_directory();
        g_autofree char *copy = binary_cache_path(directory, &recorded->id);
        fdotap_error_free(open_matching(recording, recorded, copy, options, &file));
    }
    g_autoptr(fdotap_error) refusal = search_stores(recorded, options, &file);
    if (!file)
        return not_found(recorded, err, refusal);
    g_autoptr(GPtrArray) parts = parts_by_id(recording, file);
    if (!g_ptr_array_find(parts, recorded, NULL))
        g_ptr_array_add(parts, (void *)recorded);
    *ret = writer_job_of_parts(recording, parts, file, options);
    return NULL;
}

// The busiest binary that has the name of the job's, and is not in the job.
static const struct recorded_binary *other_build(const writer_job *job, const GPtrArray *binaries) {
    const char *name = base_name(job->recorded->path);
    for (size_t i = 0; i < binaries->len; i++) {
        const struct recorded_binary *binary = binaries->pdata[i];
        if (g_str_equal(base_name(binary->path), name) &&
            !g_ptr_array_find(job->parts, binary, NULL))
            return binary;
    }
    return NULL;
}

static char *describe_build(const struct recorded_binary *binary) {
    g_autofree char *id = describe_id(&binary->id);
    return g_strdup_printf("%s with %s (%" PRIu64 " samples)", binary->path, id, binary->samples);
}

static fdotap_error *choose_default(const fdotap_recording *recording, const GPtrArray *binaries,
                                    GHashTable *options, writer_job **ret) {
    const struct recorded_binary *recorded = recording_default_binary(recording);
    g_autoptr(writer_job) job = NULL;
    TRY(conversion_find(recording, recorded, options, &job));
    const struct recorded_binary *other = other_build(job, binaries);
    if (other && (other->is_command || !recorded->is_command)) {
        g_autofree char *one = describe_build(job->recorded), *two = describe_build(other);
        return error_with_hint(error_new(FDOTAP_ERR_MISMATCH,
                                         "the recording has more than one build of %s: %s, and %s",
                                         base_name(recorded->path), one, two),
                               "choose one with --binary, --select one service, or write a profile "
                               "for each with 'fdotap convert --all'");
    }
    log_info("using %s, the %s; --binary picks another", recorded->path,
             recorded->is_command      ? "command's executable"
             : recorded->is_executable ? "executable with the most samples"
                                       : "binary with the most samples");
    *ret = g_steal_pointer(&job);
    return NULL;
}

static fdotap_error *choose_file(const fdotap_recording *recording, const GPtrArray *binaries,
                                 elf_file **file, GHashTable *options, writer_job **ret) {
    g_autoptr(GPtrArray) parts = parts_by_id(recording, *file);
    if (!parts->len) {
        const struct recorded_binary *named = NULL;
        bool despite_ids = has_option(options, OPTION_IGNORE_BUILD_ID);
        TRY(match_by_name(recording, binaries, *file, despite_ids, &named));
        g_ptr_array_add(parts, (void *)named);
    }
    *ret = writer_job_of_parts(recording, parts, g_steal_pointer(file), options);
    return NULL;
}

static void warn_of_what_is_left_out(const writer_job *job, const GPtrArray *binaries) {
    const struct recorded_binary *other = other_build(job, binaries);
    if (other) {
        g_autofree char *build = describe_build(other);
        log_warning("leaving out another build: %s", build);
    }
    uint64_t assumed = recording_counter(job->recording, COUNTER_ASSUMED_RATE);
    if (assumed && assumed < fdotap_recording_samples(job->recording))
        log_warning("%" PRIu64 " samples come from inputs that do not say their rate, and are "
                    "weighed as if taken at the default rate for a command",
                    assumed);
}

fdotap_error *conversion_choose(const fdotap_recording *recording, GHashTable *options,
                                writer_job **ret) {
    const char *path = options ? g_hash_table_lookup(options, OPTION_BINARY) : NULL;
    g_autoptr(elf_file) file = NULL;
    if (path)
        TRY(elf_file_open(path, &file));
    g_autoptr(GPtrArray) binaries = recording_binaries_by_samples(recording);
    if (binaries->len == 0)
        return file && elf_is_kernel(file) ? no_kernel_branches(file) : no_samples(recording);
    if (file)
        TRY(choose_file(recording, binaries, &file, options, ret));
    else
        TRY(choose_default(recording, binaries, options, ret));
    warn_of_what_is_left_out(*ret, binaries);
    return NULL;
}

fdotap_error *conversion_debug_info(const writer_job *job, debug_info **ret) {
    struct debug_search search = {.directories = writer_job_option(job, OPTION_DEBUG_DIR),
                                  .file = writer_job_option(job, OPTION_DEBUG_FILE),
                                  .package = writer_job_option(job, OPTION_DWP)};
    return debug_info_open(job->binary, &search, ret);
}
