#include "writer/sample/name_table.h"

#include <string.h>

name_table *name_table_new(void) {
    name_table *table = g_new(name_table, 1);
    *table = (name_table){g_hash_table_new(g_str_hash, g_str_equal), g_ptr_array_new()};
    return table;
}

void name_table_free(name_table *table) {
    g_hash_table_unref(table->indexes);
    g_ptr_array_unref(table->names);
    g_free(table);
}

void name_table_add(name_table *table, const char *name) {
    if (g_hash_table_add(table->indexes, (void *)name))
        g_ptr_array_add(table->names, (void *)name);
}

void name_table_add_tree(name_table *table, const struct sample_node *node) {
    for (uint32_t i = 0; i < node->call_count; i++)
        name_table_add(table, node->calls[i].target);
    for (uint32_t i = 0; i < node->vtable_count; i++)
        name_table_add(table, node->vtables[i].target);
    for (uint32_t i = 0; i < node->child_count; i++) {
        name_table_add(table, node->children[i]->name);
        name_table_add_tree(table, node->children[i]);
    }
}

static int compare_strings(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void name_table_sort(name_table *table) {
    g_ptr_array_sort(table->names, compare_strings);
    for (guint i = 0; i < table->names->len; i++)
        g_hash_table_insert(table->indexes, table->names->pdata[i], GUINT_TO_POINTER(i));
}

uint32_t name_table_index(const name_table *table, const char *name) {
    return GPOINTER_TO_UINT(g_hash_table_lookup(table->indexes, name));
}
