#include "writer/pprof/folded.h"

#include "core/numbers.h"
#include "core/text.h"
#include "writer/call_tree.h"

#include <inttypes.h>

struct line {
    char *stack;
    uint64_t time;
};
DEFINE_ARRAY(line_array, struct line);

static int compare_lines(const void *left, const void *right) {
    return strcmp(((const struct line *)left)->stack, ((const struct line *)right)->stack);
}

// A name must not end its frame or its line.
static GPtrArray *safe_names(const call_tree *tree) {
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < tree->functions->count; i++)
        g_ptr_array_add(names,
                        g_strdelimit(text_printable(tree->functions->items[i].name), ";", ':'));
    return names;
}

static char *stack_text(const call_tree *tree, const GPtrArray *names, uint32_t node) {
    g_autoptr(GPtrArray) path = g_ptr_array_new();
    for (; node; node = tree->nodes->items[node].caller)
        g_ptr_array_insert(path, 0, names->pdata[tree->nodes->items[node].function]);
    g_ptr_array_add(path, NULL);
    return g_strjoinv(";", (char **)path->pdata);
}

fdotap_error *folded_write(writer_job *job, FILE *out) {
    g_autoptr(GPtrArray) views = NULL;
    TRY(binary_views_around(job, &views));
    g_autoptr(sampled_stacks) stacks = sampled_stacks_new(views, job->options);
    if (!stacks->nodes->count)
        return error_with_hint(
            error_new(FDOTAP_ERR_NO_SAMPLES, "no code was sampled in any binary"),
            "record for longer, while the program is busy");
    g_autoptr(call_tree) tree = call_tree_new(job->recording, stacks);
    g_autoptr(GPtrArray) names = safe_names(tree);
    g_autoptr(line_array) lines = line_array_new();
    for (uint32_t i = 1; i < tree->nodes->count; i++)
        if (tree->nodes->items[i].own_time)
            line_array_append(lines, (struct line){.stack = stack_text(tree, names, i),
                                                   .time = tree->nodes->items[i].own_time});
    g_array_sort(&lines->raw, compare_lines);
    // Functions of one name in two binaries share a line, as do inlined and called copies.
    for (struct line *line = lines->items, *end = line + lines->count; line < end; line++) {
        if (line + 1 < end && compare_lines(line, line + 1) == 0)
            add_weighted(&line[1].time, line->time, 1);
        else
            fprintf(out, "%s %" PRIu64 "\n", line->stack, line->time);
        g_free(line->stack);
    }
    return NULL;
}
