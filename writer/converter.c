#include "writer/converter.h"

#include "core/labelled.h"
#include "core/log.h"
#include "core/output.h"
#include "writer/binary_choice.h"
#include "writer/program_profiles.h"

struct fdotap_converter {
    GArray *outputs; // struct wanted_output.
    GArray *formats; // The same, without paths.
    GHashTable *options;
};

static fdotap_error *check_counts(const char *value) {
    if (g_str_equal(value, COUNTS_BRANCHES) || g_str_equal(value, COUNTS_SAMPLES))
        return NULL;
    return error_new(FDOTAP_ERR_USAGE, "--counts takes branches or samples, not '%s'", value);
}

const struct format_option converter_options[] = {
    {OPTION_BINARY, "PATH", "The executable or library to profile, or its unstripped twin"},
    {OPTION_IGNORE_BUILD_ID, NULL, "Take --binary for the recorded one even if their ids differ"},
    {OPTION_COUNTS, "branches|samples",
     "Use branches or samples; needed only where timer recordings are merged with others",
     check_counts},
    {OPTION_DEBUG_DIR, "DIR", "Also look for binaries and debug information here; may be repeated"},
    {OPTION_DEBUG_FILE, "FILE", "The binary's separate debug file"},
    {0},
};

fdotap_converter *fdotap_converter_new(void) {
    fdotap_converter *converter = g_new(fdotap_converter, 1);
    *converter =
        (fdotap_converter){.outputs = wanted_outputs_new(),
                           .formats = wanted_outputs_new(),
                           .options = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free)};
    return converter;
}

void fdotap_converter_free(fdotap_converter *converter) {
    if (!converter)
        return;
    g_array_unref(converter->outputs);
    g_array_unref(converter->formats);
    g_hash_table_unref(converter->options);
    g_free(converter);
}

static fdotap_error *add_wanted(GArray *list, const char *name, const char *path) {
    struct wanted_output wanted = {0};
    wanted.format = output_format_named(name, &wanted.family);
    if (!wanted.format) {
        g_autoptr(GString) names = g_string_new(NULL);
        FOR_EACH_ROW(family, format, outputs) {
            g_string_append_printf(names, "%s%s", names->len ? ", " : "", format->name);
        }
        return error_with_hint(error_new(FDOTAP_ERR_USAGE, "'%s' is not a format", name),
                               "choose from %s", names->str);
    }
    wanted.path = g_strdup(path);
    g_array_append_val(list, wanted);
    return NULL;
}

fdotap_error *fdotap_converter_add_output(fdotap_converter *converter, const char *format,
                                          const char *path) {
    if (converter_overwrites(converter, path))
        return error_with_hint(error_new(FDOTAP_ERR_USAGE, "two outputs are both %s", path),
                               "give each its own file");
    return add_wanted(converter->outputs, format, path);
}

static bool lists_format(const GArray *list, const char *name) {
    for (size_t i = 0; i < list->len; i++)
        if (g_str_equal(g_array_index(list, struct wanted_output, i).format->name, name))
            return true;
    return false;
}

fdotap_error *converter_add_format(fdotap_converter *converter, const char *format) {
    return lists_format(converter->formats, format) ? NULL
                                                    : add_wanted(converter->formats, format, NULL);
}

static const struct format_option *option_named(const char *name) {
    for (const struct format_option *option = converter_options; option->name; option++)
        if (g_str_equal(option->name, name))
            return option;
    FOR_EACH_ROW(family, option, options) {
        if (g_str_equal(option->name, name))
            return option;
    }
    return NULL;
}

fdotap_error *fdotap_converter_set(fdotap_converter *converter, const char *name,
                                   const char *value) {
    const struct format_option *option = option_named(name);
    if (!option)
        return error_new(FDOTAP_ERR_USAGE, "'%s' is not an option of convert", name);
    if (!option->argument != !value)
        return error_new(FDOTAP_ERR_USAGE, "--%s %s value", name, value ? "takes no" : "needs a");
    if (option->check)
        TRY(option->check(value));
    const char *earlier = converter_option(converter, name);
    bool is_list = earlier && g_str_equal(name, OPTION_DEBUG_DIR);
    g_hash_table_insert(converter->options, (char *)option->name,
                        is_list ? g_strconcat(earlier, ":", value, NULL) : g_strdup(value ?: ""));
    return NULL;
}

bool converter_has_outputs(const fdotap_converter *converter) {
    return converter->outputs->len;
}

bool converter_has_format(const fdotap_converter *converter, const char *name) {
    return lists_format(converter->outputs, name);
}

const char *converter_option(const fdotap_converter *converter, const char *name) {
    return g_hash_table_lookup(converter->options, name);
}

bool converter_overwrites(const fdotap_converter *converter, const char *path) {
    for (size_t i = 0; i < converter->outputs->len; i++)
        if (paths_collide(g_array_index(converter->outputs, struct wanted_output, i).path, path))
            return true;
    return false;
}

fdotap_error *converter_check(const fdotap_converter *converter) {
    for (size_t i = 0; i < converter->outputs->len; i++)
        TRY(output_check(g_array_index(converter->outputs, struct wanted_output, i).path));
    const char *path = converter_option(converter, OPTION_BINARY);
    g_autoptr(elf_file) binary = NULL;
    return path ? elf_file_open(path, &binary) : NULL;
}

static bool may_add_releases(const fdotap_converter *converter) {
    for (size_t i = 0; i < converter->outputs->len; i++)
        if (!g_array_index(converter->outputs, struct wanted_output, i).format->is_source_level)
            return false;
    return !converter_option(converter, OPTION_BINARY) &&
           !converter_option(converter, OPTION_DEBUG_FILE);
}

// Without labels, only the path tells releases from programs that happen to share a name.
static bool are_releases(const struct program_builds *program, const fdotap_recording *recording) {
    if (!program || program->builds->len < 2)
        return false;
    g_autoptr(GPtrArray) services = recording_services(recording);
    enum kinship kinship = program_kinship(program, services);
    const struct recorded_binary *first = program->builds->pdata[0];
    for (size_t i = 1; kinship == KINSHIP_UNKNOWN && i < program->builds->len; i++) {
        const struct recorded_binary *build = program->builds->pdata[i];
        if (!g_str_equal(build->path, first->path))
            return false;
    }
    return kinship != KINSHIP_STRANGERS;
}

static fdotap_error *add_releases(const fdotap_converter *converter, const fdotap_recording *plain,
                                  const struct program_builds *program) {
    g_autoptr(GHashTable) done = g_hash_table_new(NULL, NULL);
    struct profile_plan plan = {.recording = plain,
                                .formats = converter->outputs,
                                .options = converter->options,
                                .names = NAMES_GIVEN,
                                .done = done};
    log_info("using every build of %s; --binary picks one", program->name);
    g_autoptr(program_profiles) profiles = NULL;
    TRY(program_profiles_write(&plan, program, true, &profiles));
    TRY(program_profiles_check(profiles, &plan));
    return program_profiles_commit(profiles);
}

fdotap_error *fdotap_converter_run(const fdotap_converter *converter,
                                   const fdotap_recording *recording) {
    if (!converter_has_outputs(converter))
        return error_new(FDOTAP_ERR_USAGE, "no output was asked for");
    g_autoptr(fdotap_recording) copy = NULL;
    const fdotap_recording *plain = recording_plain(recording, &copy);
    g_autoptr(GPtrArray) programs = programs_of(plain);
    const struct program_builds *program = program_with(programs, recording_default_binary(plain));
    if (may_add_releases(converter) && are_releases(program, recording))
        return add_releases(converter, plain, program);
    g_autoptr(writer_job) job = NULL;
    TRY(conversion_choose(plain, converter->options, &job));
    return outputs_write(job, converter->outputs);
}

const GArray *converter_formats(const fdotap_converter *converter) {
    return converter->formats;
}

GHashTable *converter_option_table(const fdotap_converter *converter) {
    return converter->options;
}
