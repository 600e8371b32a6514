#include "writer/converter.h"

#include "core/labelled.h"
#include "core/output.h"
#include "writer/all_binaries.h"
#include "writer/binary_choice.h"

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
    {OPTION_COUNTS, "KIND",
     "Use branches or samples; needed only where timer recordings are merged with others",
     check_counts},
    {OPTION_DEBUG_DIR, "DIR", "Also look for debug information here; may be repeated"},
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

fdotap_error *converter_add_format(fdotap_converter *converter, const char *format) {
    return add_wanted(converter->formats, format, NULL);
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
    for (size_t i = 0; i < converter->outputs->len; i++)
        if (g_str_equal(g_array_index(converter->outputs, struct wanted_output, i).format->name,
                        name))
            return true;
    return false;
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

fdotap_error *fdotap_converter_run(const fdotap_converter *converter,
                                   const fdotap_recording *recording) {
    if (!converter_has_outputs(converter))
        return error_new(FDOTAP_ERR_USAGE, "no output was asked for");
    g_autoptr(fdotap_recording) copy = NULL;
    g_autoptr(writer_job) job = NULL;
    TRY(conversion_choose(recording_plain(recording, &copy), converter->options, &job));
    return outputs_write(job, converter->outputs);
}

fdotap_error *converter_run_all(const fdotap_converter *converter,
                                const fdotap_recording *recording, const char *directory,
                                uint64_t min_samples) {
    return all_binaries_write(recording, converter->formats, converter->options, directory,
                              min_samples);
}
