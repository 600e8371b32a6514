#include "writer/order/function_order.h"

#include "writer/binary_choice.h"
#include "writer/order/clusters.h"

fdotap_error *function_order_symbols(const writer_job *job, debug_info **ret_debug,
                                     symbols **ret_symbols) {
    TRY(conversion_debug_info(job, ret_debug));
    *ret_symbols = symbols_load(job->binary, debug_info_symbol_file(*ret_debug)->elf);
    if (symbols_are_complete(*ret_symbols))
        return NULL;
    return error_with_hint(error_new(FDOTAP_ERR_NO_SYMBOLS, "%s is stripped", job->binary->path),
                           "name its unstripped twin with --binary, or its debug file with "
                           "--debug-file");
}

static void add_name(const struct call_node *node, GPtrArray *names) {
    const char *symbol = node->symbol->name;
    const char *version = strstr(symbol, "@@");
    g_ptr_array_add(names, version ? g_strndup(symbol, version - symbol) : g_strdup(symbol));
}

fdotap_error *function_order_names(const writer_job *job, const symbols *index, GPtrArray **ret) {
    g_autoptr(GArray) nodes = NULL;
    TRY(call_graph_build(job, index, &nodes));
    g_autoptr(GPtrArray) order = cluster_functions(nodes);
    if (!order->len)
        return error_with_hint(error_new(FDOTAP_ERR_NO_SAMPLES,
                                         "no sample fell into a function of %s", job->binary->path),
                               "record for longer, or choose another file with --binary");
    *ret = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < order->len; i++)
        add_name(order->pdata[i], *ret);
    // Sampling misses functions that run briefly. These are the likeliest of them.
    for (size_t i = 0; i < nodes->len; i++) {
        const struct call_node *node = &g_array_index(nodes, struct call_node, i);
        if (node->is_named_by_sampled)
            add_name(node, *ret);
    }
    return NULL;
}

// The linker trims each line and takes # for a comment.
static bool fits_a_line(const char *name) {
    for (const char *c = name; *c; c++)
        if (g_ascii_iscntrl(*c))
            return false;
    return *name && *name != '#' && *name != ' ' && !g_str_has_suffix(name, " ");
}

// Static functions of several files can share a name. The linker then moves all of them.
void function_order_write(const GPtrArray *names, FILE *out) {
    g_autoptr(GHashTable) written = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < names->len; i++)
        if (g_hash_table_add(written, names->pdata[i]) && fits_a_line(names->pdata[i]))
            fprintf(out, "%s\n", (const char *)names->pdata[i]);
}
