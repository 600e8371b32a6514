#include "writer/binary_choice.h"

#include "core/binary_cache.h"
#include "core/log.h"

#include <inttypes.h>
#include <stdlib.h>

// perf.data holds no more of a build id than this.
enum { PERF_BUILD_ID_SIZE = 20 };

static const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool ids_match(const struct binary_id *recorded, const struct binary_id *file) {
    struct binary_id cut =
        binary_id_make(file->kind, file->bytes, MIN(file->size, PERF_BUILD_ID_SIZE));
    return binary_id_compare(recorded, file) == 0 || binary_id_compare(recorded, &cut) == 0;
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

static const struct recorded_binary *busiest_executable(const GPtrArray *binaries) {
    for (size_t i = 0; i < binaries->len; i++)
        if (((struct recorded_binary *)binaries->pdata[i])->is_executable)
            return binaries->pdata[i];
    return binaries->pdata[0];
}

// The binary recorded under the file's path or, failing that, the only one under its base name.
static fdotap_error *match_by_name(const GPtrArray *binaries, const char *path, bool despite_ids,
                                   const struct recorded_binary **ret) {
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    g_autofree char *real = realpath(path, NULL) ?: g_strdup(absolute);
    const struct recorded_binary *rival = NULL;
    *ret = NULL;
    for (size_t i = 0; i < binaries->len; i++) {
        const struct recorded_binary *binary = binaries->pdata[i];
        const char *name = base_name(binary->path);
        if (binary->id.kind != BINARY_ID_NAME && !despite_ids)
            continue;
        if (g_str_equal(binary->path, real) || g_str_equal(binary->path, absolute)) {
            *ret = binary;
            return NULL;
        }
        if (g_str_equal(name, base_name(real)) || g_str_equal(name, base_name(path)))
            *(*ret ? &rival : ret) = binary;
    }
    if (rival && !despite_ids)
        return error_with_hint(error_new(FDOTAP_ERR_MISMATCH,
                                         "%s could be %s or %s: the recording has no build ids",
                                         path, (*ret)->path, rival->path),
                               "put the file at its recorded path, or link with --build-id and "
                               "record again");
    return NULL;
}

static fdotap_error *match_file(const GPtrArray *binaries, const elf_file *file, bool despite_ids,
                                const struct recorded_binary **ret) {
    struct binary_id id = elf_file_id(file);
    for (size_t i = 0; i < binaries->len; i++) {
        *ret = binaries->pdata[i];
        if (ids_match(&(*ret)->id, &id))
            return NULL;
    }
    TRY(match_by_name(binaries, file->path, false, ret));
    if (*ret)
        return NULL;
    TRY(match_by_name(binaries, file->path, true, ret));
    *ret = *ret ?: busiest_executable(binaries);
    if (!despite_ids)
        return mismatch(file, *ret);
    log_warning("taking %s for the recorded %s, unchecked", file->path, (*ret)->path);
    return NULL;
}

static fdotap_error *open_matching(const char *path, const struct recorded_binary *recorded,
                                   elf_file **ret) {
    g_autoptr(elf_file) file = NULL;
    TRY(elf_file_open(path, &file));
    struct binary_id id = elf_file_id(file);
    if (recorded->id.kind != BINARY_ID_NAME && !ids_match(&recorded->id, &id))
        return mismatch(file, recorded);
    *ret = g_steal_pointer(&file);
    return NULL;
}

fdotap_error *conversion_find(const fdotap_recording *recording,
                              const struct recorded_binary *recorded, GHashTable *options,
                              writer_job **ret) {
    elf_file *file = NULL;
    g_autoptr(fdotap_error) err = open_matching(recorded->path, recorded, &file);
    if (err) {
        g_autofree char *directory = binary_cache_directory();
        g_autofree char *copy = binary_cache_path(directory, &recorded->id);
        fdotap_error_free(open_matching(copy, recorded, &file));
    }
    if (!file) {
        g_autofree char *id = describe_id(&recorded->id);
        return error_with_hint(g_steal_pointer(&err),
                               "name the file that ran, which has %s, with --binary", id);
    }
    *ret = writer_job_new(recording, recorded, file, options);
    return NULL;
}

fdotap_error *conversion_choose(const fdotap_recording *recording, GHashTable *options,
                                writer_job **ret) {
    const char *path = options ? g_hash_table_lookup(options, OPTION_BINARY) : NULL;
    g_autoptr(elf_file) file = NULL;
    if (path)
        TRY(elf_file_open(path, &file));
    g_autoptr(GPtrArray) binaries = recording_binaries_by_samples(recording);
    if (binaries->len == 0)
        return no_samples(recording);
    const struct recorded_binary *recorded = busiest_executable(binaries);
    if (!file) {
        log_info("using %s, the %s with the most samples; --binary picks another", recorded->path,
                 recorded->is_executable ? "executable" : "binary");
        return conversion_find(recording, recorded, options, ret);
    }
    TRY(match_file(binaries, file, g_hash_table_contains(options, OPTION_IGNORE_BUILD_ID),
                   &recorded));
    *ret = writer_job_new(recording, recorded, g_steal_pointer(&file), options);
    return NULL;
}
