#include "report/check/outline.h"

#include "core/array.h"
#include "core/numbers.h"
#include "symbolizer/pseudo_probes.h"
#include "writer/binary_choice.h"
#include "writer/sample/recipes.h"

DEFINE_ARRAY(instruction_array, struct instruction);

static void add_row(GArray *rows, uint64_t source, uint64_t target, uint64_t next_source) {
    struct branch_count row = {
        .source = source, .target = target, .next_source = next_source, .count = 1};
    g_array_append_val(rows, row);
}

// One range over the whole function, and a branch for each direct call, tail calls included.
static void run_once(const decoder *code, const struct symbol *function, GArray *rows) {
    g_autoptr(instruction_array) all = instruction_array_new();
    decoder_sweep(code, function->address, function->address + function->size, &all->raw);
    if (!all->count)
        return;
    add_row(rows, ADDRESS_NONE, function->address, function->address + function->size - 1);
    for (size_t i = 0; i < all->count; i++) {
        const struct instruction *at = &all->items[i];
        if (instruction_is_direct(at) && at->target - function->address - 1 >= function->size - 1)
            add_row(rows, at->address, at->target, ADDRESS_NONE);
    }
}

static int compare_rows(const void *left, const void *right) {
    const struct branch_count *a = left, *b = right;
    return COMPARE(a->source, b->source) ?: COMPARE(a->target, b->target);
}

static fdotap_error *pretend_to_run(writer_job *job, name_filter *is_wanted, void *context) {
    g_autoptr(debug_info) debug = NULL;
    g_autoptr(decoder) code = NULL;
    TRY(conversion_debug_info(job, &debug));
    if (pseudo_probes_are_in(debug_info_symbol_file(debug)))
        return error_with_hint(error_new(FDOTAP_ERR_MISMATCH,
                                         "%s has pseudo probes, and the profile counts lines",
                                         job->binary->path),
                               "make the profile again, from a build that has probes");
    TRY(debug_info_require(debug));
    TRY(decoder_open(job->binary, &code));
    g_autoptr(symbols) index = symbols_load(job->binary, debug_info_symbol_file(debug)->elf);
    size_t count;
    const struct symbol *functions = symbols_functions(index, &count);
    for (size_t i = 0; i < count; i++) {
        bool wanted = false;
        for (size_t k = 0; !functions[i].is_plt && k < functions[i].alias_count; k++)
            wanted |= is_wanted(functions[i].aliases[k].name, context);
        if (wanted)
            run_once(code, &functions[i], job->branches);
    }
    g_array_sort(job->branches, compare_rows);
    return NULL;
}

static void drop_discriminators(struct sample_node *node) {
    node->place = sample_place(place_line(node->place), 0);
    for (size_t i = 0; i < node->record_count; i++)
        node->records[i].place = sample_place(place_line(node->records[i].place), 0);
    for (size_t i = 0; i < node->call_count; i++)
        node->calls[i].place = sample_place(place_line(node->calls[i].place), 0);
    for (size_t i = 0; i < node->child_count; i++)
        drop_discriminators(node->children[i]);
}

fdotap_error *outline_of_build(const char *binary, GHashTable *options, struct sample_encoding like,
                               name_filter *is_wanted, void *context, sample_profile **ret) {
    elf_file *file = NULL;
    TRY(elf_file_open(binary, &file));
    struct binary_id id = elf_file_id(file);
    g_autoptr(fdotap_recording) empty = fdotap_recording_new();
    g_autoptr(writer_job) job =
        writer_job_new(empty, recording_binary(empty, &id, binary), file, options);
    TRY(pretend_to_run(job, is_wanted, context));
    *ret = sample_profile_new(like);
    if (!job->branches->len)
        return NULL;
    const executed_code *code;
    TRY(executed_code_of(job, &code));
    g_autoptr(sample_profile) all_lines = llvm_profile_of(code, like);
    llvm_profile_finish(all_lines, (struct llvm_recipe){0});
    if (like.format == SAMPLE_GCOV && like.gcov_version != GCOV_VERSION_LLVM) {
        // Version 3 would leave out the lines whose counts repeat, as all of these do.
        g_autoptr(sample_profile) statements = gcc_profile_of(code, 2);
        sample_profile_merge(*ret, statements, 1);
        // A real profile also has lines without a statement, if they did not run.
        drop_discriminators(&all_lines->top);
        sample_node_normalize(&all_lines->top, RECORDS_ADD);
    }
    sample_profile_merge(*ret, all_lines, 1);
    return NULL;
}
