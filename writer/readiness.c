#include "writer/readiness.h"

#include "symbolizer/debug_info.h"
#include "writer/binary_choice.h"

#include <errno.h>

// The formats that a binary can be unfit for. The others make do with addresses.
static const struct demand {
    const char *format;
    bool needs_lines, only_with_heap;
} demands[] = {
    {"bolt"},
    {"order"},
    {"go"},
    {"propeller-clusters"},
    {"propeller-order"},
    {"gcov", .needs_lines = true},
    {"llvm", .needs_lines = true},
    {"llvm-text", .needs_lines = true},
    {"memprof", .needs_lines = true, .only_with_heap = true},
};

// These writers check the binary first, and then miss the samples.
static fdotap_error *rehearse(const char *name, writer_job *job) {
    const struct profile_family *family;
    const struct output_format *format = output_format_named(name, &family);
    FILE *nowhere = fopen("/dev/null", "we");
    if (!nowhere)
        return error_from_errno(errno, "cannot open /dev/null");
    g_autoptr(fdotap_error) err = format->write(job, nowhere);
    fclose(nowhere);
    if (!err || err->code == FDOTAP_ERR_NO_SAMPLES)
        return NULL;
    return g_steal_pointer(&err);
}

// Writers look only at the units that ran, and none has. But if no unit will do, neither will
// those.
static fdotap_error *check_source_lines(writer_job *job) {
    g_autoptr(debug_info) info = NULL;
    TRY(conversion_debug_info(job, &info));
    TRY(debug_info_require(info));
    struct debug_summary summary;
    debug_info_summarize(info, &summary);
    fdotap_error *err = NULL;
    if (summary.units_without_decl_lines == summary.units)
        err = g_steal_pointer(&summary.problem);
    debug_summary_deinit(&summary);
    return err;
}

fdotap_error *readiness_check(const fdotap_converter *converter, const char *path, bool with_heap) {
    elf_file *file = NULL;
    TRY(elf_file_open(path, &file));
    struct binary_id id = elf_file_id(file);
    g_autoptr(fdotap_recording) empty = fdotap_recording_new();
    GHashTable *options = converter_option_table(converter);
    g_autoptr(writer_job) job =
        writer_job_new(empty, recording_binary(empty, &id, path), file, options);
    bool has_lines = false;
    for (const struct demand *demand = demands; demand < demands + G_N_ELEMENTS(demands);
         demand++) {
        if (!converter_has_format(converter, demand->format) ||
            (demand->only_with_heap && !with_heap))
            continue;
        fdotap_error *err = rehearse(demand->format, job);
        if (!err && demand->needs_lines && !has_lines)
            err = check_source_lines(job);
        TRY(error_in(err, "--%s would fail", demand->format));
        has_lines |= demand->needs_lines;
    }
    return NULL;
}
