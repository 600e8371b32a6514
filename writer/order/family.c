// A function order for lld's --symbol-ordering-file: one name a line.
#include "writer/family.h"

#include "symbolizer/debug_info.h"
#include "writer/binary_choice.h"
#include "writer/order/clusters.h"

// The linker trims each line and takes # for a comment.
static bool fits_a_line(const char *name) {
    for (const char *c = name; *c; c++)
        if (g_ascii_iscntrl(*c))
            return false;
    return *name && *name != '#' && *name != ' ' && !g_str_has_suffix(name, " ");
}

// Static functions of several files can share a name. The linker then moves all of them.
static void put_name(const struct call_node *node, GHashTable *written, FILE *out) {
    const char *symbol = node->symbol->name;
    const char *default_version = strstr(symbol, "@@");
    char *name = default_version ? g_strndup(symbol, default_version - symbol) : g_strdup(symbol);
    if (g_hash_table_add(written, name) && fits_a_line(name))
        fprintf(out, "%s\n", name);
}

static fdotap_error *write_order(writer_job *job, FILE *out) {
    const char *path = job->binary->path;
    struct debug_search search = {writer_job_option(job, OPTION_DEBUG_DIR),
                                  writer_job_option(job, OPTION_DEBUG_FILE)};
    g_autoptr(debug_info) info = NULL;
    TRY(debug_info_open(job->binary, &search, &info));
    g_autoptr(symbols) index = symbols_load(job->binary, debug_info_symbol_file(info)->elf);
    if (!symbols_are_complete(index))
        return error_with_hint(error_new(FDOTAP_ERR_NO_SYMBOLS, "%s is stripped", path),
                               "name its unstripped twin with --binary, or its debug file with "
                               "--debug-file");
    g_autoptr(GArray) nodes = NULL;
    TRY(call_graph_build(job, index, &nodes));
    g_autoptr(GPtrArray) order = cluster_functions(nodes);
    if (!order->len)
        return error_with_hint(
            error_new(FDOTAP_ERR_NO_SAMPLES, "no sample fell into a function of %s", path),
            "record for longer, or choose another file with --binary");

    g_autoptr(GHashTable) written = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < order->len; i++)
        put_name(order->pdata[i], written, out);
    // Sampling misses functions that run briefly. These are the likeliest of them.
    for (size_t i = 0; i < nodes->len; i++) {
        const struct call_node *node = &g_array_index(nodes, struct call_node, i);
        if (node->is_named_by_sampled)
            put_name(node, written, out);
    }
    return NULL;
}

static const struct output_format outputs[] = {
    {"order", "order", "Function order for lld's --symbol-ordering-file", write_order},
    {0},
};

const struct profile_family order_family = {.outputs = outputs, .takes_mixed_counts = true};
