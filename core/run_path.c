#include "core/run_path.h"

// The strings (borrowed) of the dynamic entries with that tag.
static void add_dynamic_strings(const elf_file *file, int64_t tag, GPtrArray *strings) {
    GElf_Shdr header;
    Elf_Scn *section = elf_file_section(file, ".dynamic", &header);
    Elf_Data *entries = section ? elf_getdata(section, NULL) : NULL;
    GElf_Dyn entry;
    for (int i = 0; entries && gelf_getdyn(entries, i, &entry) && entry.d_tag != DT_NULL; i++) {
        char *text =
            entry.d_tag == tag ? elf_strptr(file->elf, header.sh_link, entry.d_un.d_val) : NULL;
        if (text)
            g_ptr_array_add(strings, text);
    }
}

static char *find_library(const char *name, const char *run_path, const char *origin) {
    g_auto(GStrv) entries = g_strsplit(run_path, ":", -1);
    for (char **entry = entries; *entry; entry++) {
        g_autoptr(GString) folder = g_string_new(*entry);
        guint uses = g_string_replace(folder, "${ORIGIN}", origin, 0);
        uses += g_string_replace(folder, "$ORIGIN", origin, 0);
        g_autofree char *path = g_build_filename(folder->str, name, NULL);
        if (uses && g_file_test(path, G_FILE_TEST_IS_REGULAR))
            return g_steal_pointer(&path);
    }
    return NULL;
}

GPtrArray *libraries_beside(const elf_file *file, const char *origin) {
    g_autoptr(GPtrArray) run_paths = g_ptr_array_new();
    g_autoptr(GPtrArray) needed = g_ptr_array_new();
    add_dynamic_strings(file, DT_RUNPATH, run_paths); // It overrides the other.
    add_dynamic_strings(file, DT_RPATH, run_paths);
    add_dynamic_strings(file, DT_NEEDED, needed);
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; run_paths->len && i < needed->len; i++) {
        char *path = find_library(needed->pdata[i], run_paths->pdata[0], origin);
        if (path)
            g_ptr_array_add(paths, path);
    }
    return paths;
}
