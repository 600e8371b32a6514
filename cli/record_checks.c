// What record checks before it starts, so that no run is wasted on a profile that cannot be made.
#include "cli/record.h"

#include "core/log.h"
#include "symbolizer/launcher.h"
#include "writer/binary_choice.h"
#include "writer/readiness.h"

#include <stdlib.h>

static fdotap_error *check_paths(const fdotap_converter *converter,
                                 const struct fdotap_record_options *options, const char *program) {
    if (options->rotate_directory)
        return error_with_hint(error_new(FDOTAP_ERR_USAGE, "--rotate writes recordings only"),
                               "make profiles from them with 'fdotap convert'");
    const char *kept[] = {options->output, options->perf_data, options->metrics, program,
                          converter_option(converter, OPTION_BINARY)};
    for (size_t i = 0; i < G_N_ELEMENTS(kept); i++)
        if (kept[i] && converter_overwrites(converter, kept[i]))
            return error_with_hint(
                error_new(FDOTAP_ERR_USAGE, "a profile would overwrite %s", kept[i]),
                "give each output a file of its own");
    return converter_check(converter);
}

// The system's own programs are the usual launchers, and are seldom what the user has built.
static bool is_installed(const char *program) {
    g_autofree char *path = realpath(program, NULL);
    return path && (g_str_has_prefix(path, "/usr/") || g_str_has_prefix(path, "/bin/"));
}

static fdotap_error *check_command(const fdotap_converter *converter, const char *command,
                                   const char *program, bool with_heap) {
    g_autoptr(elf_file) file = NULL;
    g_autoptr(fdotap_error) is_script = elf_file_open(program, &file);
    if (is_script)
        return NULL;
    if (!may_be_launcher(file))
        return readiness_check(converter, program, with_heap);
    if (!strchr(command, '/') || is_installed(program))
        return NULL;
    log_survived(error_in(readiness_check(converter, program, with_heap),
                          "unless the command only launches the program to profile"));
    return NULL;
}

fdotap_error *record_check_outputs(const fdotap_converter *converter,
                                   const struct fdotap_record_options *options,
                                   const char *program) {
    const char *binary = converter_option(converter, OPTION_BINARY);
    if (!converter_has_outputs(converter)) {
        if (binary)
            log_warning("--binary chooses whose profile to write, but none is asked for; "
                        "--only-binary limits the recording");
        return NULL;
    }
    TRY(check_paths(converter, options, program));
    if (converter_has_format(converter, "memprof") &&
        !(options->flags & (FDOTAP_RECORD_HEAP | FDOTAP_RECORD_LOADS)))
        return error_with_hint(
            error_new(FDOTAP_ERR_USAGE, "--memprof needs allocations or loads in the recording"),
            "add --heap, or --loads for static data alone");
    bool with_heap = options->flags & FDOTAP_RECORD_HEAP;
    if (binary)
        return readiness_check(converter, binary, with_heap);
    // A filter may leave the command out, and with a target that runs, any program may be busiest.
    if (!program || options->only_binaries || options->only_commands || options->select)
        return NULL;
    return check_command(converter, options->command[0], program, with_heap);
}
