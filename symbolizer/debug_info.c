#include "symbolizer/debug_info.h"

#include "symbolizer/debug_files.h"
#include "symbolizer/dwarf/unit_index.h"
#include "symbolizer/language.h"

struct debug_info {
    elf_file *binary;
    GStrv directories;
    char *package; // That the user named, or NULL.
    elf_file *separate, *mini;
    bool has_searched;
    fdotap_error *failure; // Why there is no DWARF to read.
    unit_index *units;
};

static GStrv split_directories(const char *list) {
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_auto(GStrv) parts = g_strsplit(list ?: "", ":", -1);
    for (char **part = parts; *part; part++)
        if (**part)
            g_strv_builder_add(builder, *part);
    g_strv_builder_add(builder, SYSTEM_DEBUG_DIRECTORY);
    return g_strv_builder_end(builder);
}

fdotap_error *debug_info_open(elf_file *binary, const struct debug_search *search,
                              debug_info **ret) {
    g_autoptr(debug_info) info = g_new(debug_info, 1);
    search = search ?: &(const struct debug_search){0};
    *info = (debug_info){.binary = binary,
                         .directories = split_directories(search->directories),
                         .package = g_strdup(search->package)};
    if (search->package) {
        g_autoptr(elf_file) package = NULL;
        TRY(elf_file_open(search->package, &package));
    }
    if (search->file) {
        TRY(debug_file_open(binary, search->file, &info->separate));
        info->has_searched = true;
        if (!elf_has_dwarf(info->separate) && !elf_has_dwarf(binary))
            info->failure = error_with_hint(
                error_new(FDOTAP_ERR_NO_SYMBOLS, "%s has no debug information", search->file),
                "%s, and give --debug-file a file that has not been stripped",
                build_hint(language_of(binary), NEED_DEBUG_INFORMATION));
    }
    *ret = g_steal_pointer(&info);
    return NULL;
}

void debug_info_free(debug_info *info) {
    if (!info)
        return;
    unit_index_unref(info->units);
    fdotap_error_free(info->failure);
    elf_file_free(info->separate);
    elf_file_free(info->mini);
    g_strfreev(info->directories);
    g_free(info->package);
    g_free(info);
}

const elf_file *debug_info_binary(const debug_info *info) {
    return info->binary;
}

// Put off until it is needed, since it may end in a download.
static void search_once(debug_info *info) {
    if (!info->has_searched && !elf_has_dwarf(info->binary))
        info->failure = debug_file_find(info->binary, info->directories, &info->separate);
    info->has_searched = true;
}

elf_file *debug_info_symbol_file(debug_info *info) {
    if (elf_has_symbol_table(info->binary))
        return info->binary;
    search_once(info);
    if (info->separate && elf_has_symbol_table(info->separate))
        return info->separate;
    if (!info->mini)
        info->mini = debug_file_unpack_mini(info->binary);
    return info->mini && elf_has_symbol_table(info->mini) ? info->mini : info->binary;
}

static fdotap_error *index_units(debug_info *info) {
    const elf_file *file =
        info->separate && elf_has_dwarf(info->separate) ? info->separate : info->binary;
    g_autoptr(elf_file) supplement = NULL;
    TRY(debug_file_find_supplement(file, info->directories, &supplement));
    split_files *split =
        debug_files_for_split(info->binary, file, info->package, info->directories);
    return unit_index_new(file, supplement, split, &info->units);
}

fdotap_error *debug_info_units(debug_info *info, unit_index **ret) {
    search_once(info);
    if (!info->failure && !info->units)
        info->failure = index_units(info);
    *ret = info->units;
    if (!info->failure)
        return NULL;
    fdotap_error *copy = error_new(info->failure->code, "%s", info->failure->message);
    return info->failure->hint ? error_with_hint(copy, "%s", info->failure->hint) : copy;
}

fdotap_error *debug_info_require(debug_info *info) {
    unit_index *index;
    return debug_info_units(info, &index);
}
