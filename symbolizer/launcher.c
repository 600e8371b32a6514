#include "symbolizer/launcher.h"

#include "symbolizer/symbol_table.h"

static bool starts_with_any(const char *name, const char *const *prefixes) {
    for (; *prefixes; prefixes++)
        if (g_str_has_prefix(name, *prefixes))
            return true;
    return false;
}

static bool imports_a_starter(const elf_file *program) {
    static const char *const starters[] = {"exec",    "fexecve", "posix_spawn", "pidfd_spawn",
                                           "system",  "popen",   "wordexp",     "dlopen",
                                           "dlmopen", NULL};
    g_auto(symbol_table) table = symbol_table_open(program->elf, SHT_DYNSYM);
    for (size_t i = 0; i < table.count; i++) {
        struct table_symbol symbol = symbol_table_get(&table, i);
        if (!symbol.section && starts_with_any(symbol.name, starters))
            return true;
    }
    return false;
}

static bool needs_only_runtimes(const elf_file *program) {
    static const char *const runtimes[] = {
        "ld-linux",     "libc.so",      "libm.so",     "libdl.so",     "libpthread.so",
        "librt.so",     "libutil.so",   "libgcc_s.so", "libstdc++.so", "libc++.so",
        "libc++abi.so", "libunwind.so", NULL};
    GElf_Shdr header;
    Elf_Data *entries = elf_getdata(elf_file_section(program, ".dynamic", &header), NULL);
    if (!entries)
        return false;
    GElf_Dyn entry;
    for (int i = 0; gelf_getdyn(entries, i, &entry) && entry.d_tag != DT_NULL; i++) {
        if (entry.d_tag != DT_NEEDED)
            continue;
        const char *name = elf_strptr(program->elf, header.sh_link, entry.d_un.d_val);
        if (!name || !starts_with_any(name, runtimes))
            return false;
    }
    return true;
}

bool may_be_launcher(const elf_file *program) {
    return !program->has_interpreter || !needs_only_runtimes(program) || imports_a_starter(program);
}
