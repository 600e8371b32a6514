#include "writer/programs.h"

#include "core/labelled.h"
#include "core/numbers.h"

enum { MAX_NAME_LENGTH = 100 };

// The profiled process chose this name, so it must not hide the file or pass for an option.
static char *name_of(const struct recorded_binary *binary) {
    g_autofree char *base = g_path_get_basename(binary->path);
    char *name = g_strndup(base, MAX_NAME_LENGTH);
    for (char *c = name; *c; c++)
        if (g_ascii_iscntrl(*c) || *c == '/' || (c == name && (*c == '.' || *c == '-')))
            *c = '_';
    return name;
}

static void free_program(void *data) {
    struct program_builds *program = data;
    g_free(program->name);
    g_ptr_array_unref(program->builds);
    g_free(program);
}

static int compare_programs(const void *left, const void *right) {
    const struct program_builds *a = *(void *const *)left, *b = *(void *const *)right;
    return COMPARE(b->cycles, a->cycles);
}

GPtrArray *programs_of(const fdotap_recording *recording) {
    GPtrArray *programs = g_ptr_array_new_with_free_func(free_program);
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GPtrArray) binaries = recording_binaries_by_samples(recording);
    for (size_t i = 0; i < binaries->len; i++) {
        const struct recorded_binary *binary = binaries->pdata[i];
        g_autofree char *name = name_of(binary);
        struct program_builds *program = g_hash_table_lookup(by_name, name);
        if (!program) {
            program = g_new(struct program_builds, 1);
            *program = (struct program_builds){.name = g_steal_pointer(&name),
                                               .builds = g_ptr_array_new()};
            g_hash_table_insert(by_name, program->name, program);
            g_ptr_array_add(programs, program);
        }
        g_ptr_array_add(program->builds, binaries->pdata[i]);
        program->cycles = wide_add(program->cycles, binary->sample_weight.cycles);
        program->samples = saturating_add(program->samples, binary->samples);
        program->is_executable |= binary->is_executable;
    }
    g_ptr_array_sort(programs, compare_programs);
    return programs;
}

const struct program_builds *program_with(const GPtrArray *programs,
                                          const struct recorded_binary *binary) {
    for (size_t i = 0; i < programs->len; i++) {
        const struct program_builds *program = programs->pdata[i];
        if (g_ptr_array_find(program->builds, binary, NULL))
            return program;
    }
    return NULL;
}

static bool has_run(const struct service *service, const struct recorded_binary *binary) {
    for (size_t i = 0; i < service->parts->len; i++)
        if (g_tree_lookup(((const fdotap_recording *)service->parts->pdata[i])->binaries,
                          &binary->id))
            return true;
    return false;
}

enum kinship program_kinship(const struct program_builds *program, const GPtrArray *services) {
    bool is_in_any = false;
    for (size_t i = 0; i < services->len; i++) {
        const struct service *service = services->pdata[i];
        size_t count = 0;
        for (size_t build = 0; build < program->builds->len; build++)
            count += has_run(service, program->builds->pdata[build]);
        if (count == program->builds->len)
            return service->name ? KINSHIP_ONE_SERVICE : KINSHIP_UNKNOWN;
        is_in_any |= count > 0;
    }
    return is_in_any ? KINSHIP_STRANGERS : KINSHIP_UNKNOWN;
}
