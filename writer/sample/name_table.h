// Numbers a profile's names in byte order, as the binary formats do. The strings are borrowed.
#pragma once

#include "writer/sample/profile.h"

typedef struct name_table {
    GHashTable *indexes;
    GPtrArray *names;
} name_table;

name_table *name_table_new(void);
void name_table_free(name_table *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(name_table, name_table_free)

void name_table_add(name_table *table, const char *name);

// Adds the names of the node's calls and vtables, and of everything below it.
void name_table_add_tree(name_table *table, const struct sample_node *node);

// Call it after the last addition and before the first look-up.
void name_table_sort(name_table *table);
uint32_t name_table_index(const name_table *table, const char *name);
