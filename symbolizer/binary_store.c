#include "symbolizer/binary_store.h"

#include "symbolizer/debug_files.h"
#include "symbolizer/debuginfod.h"

// perf.data holds no more of a build id than this.
enum { PERF_BUILD_ID_SIZE = 20 };

bool ids_match(const struct binary_id *recorded, const struct binary_id *file) {
    struct binary_id cut =
        binary_id_make(file->kind, file->bytes, MIN(file->size, PERF_BUILD_ID_SIZE));
    return binary_id_compare(recorded, file) == 0 || binary_id_compare(recorded, &cut) == 0;
}

static bool has_id(const elf_file *file, const struct binary_id *recorded) {
    struct binary_id id = elf_file_id(file);
    return ids_match(recorded, &id);
}

static fdotap_error *check_has_code(const elf_file *file) {
    GElf_Shdr text;
    if (!elf_file_section(file, ".text", &text) || text.sh_type != SHT_NOBITS)
        return NULL;
    return error_new(FDOTAP_ERR_MISMATCH, "%s holds its debug information, but not its code",
                     file->path);
}

// The layouts of GDB and the distributions, of fdotap's cache, of debuginfod's cache and server,
// and of a plain folder.
static GPtrArray *candidates(const struct binary_id *id, const char *name,
                             const char *directories) {
    g_autofree char *hex = binary_id_to_hex(id);
    g_auto(GStrv) list = g_strsplit(directories ?: "", ":", -1);
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    for (char **directory = list; *directory && id->size; directory++) {
        if (!**directory)
            continue;
        g_ptr_array_add(paths, g_strdup_printf("%s/.build-id/%.2s/%s", *directory, hex, hex + 2));
        g_ptr_array_add(paths,
                        g_strdup_printf("%s/.build-id/%.2s/%s.debug", *directory, hex, hex + 2));
        g_ptr_array_add(paths, g_build_filename(*directory, hex, NULL));
        g_ptr_array_add(paths, g_build_filename(*directory, hex, "executable", NULL));
        g_ptr_array_add(paths, g_build_filename(*directory, hex, "debuginfo", NULL));
        g_ptr_array_add(paths, g_build_filename(*directory, "buildid", hex, "executable", NULL));
        g_ptr_array_add(paths, g_build_filename(*directory, "buildid", hex, "debuginfo", NULL));
        g_ptr_array_add(paths, g_build_filename(*directory, name, NULL));
        g_ptr_array_add(paths, g_strdup_printf("%s/%s.debug", *directory, name));
    }
    return paths;
}

fdotap_error *binary_store_find(const struct binary_id *id, const char *name,
                                const char *directories, elf_file **ret) {
    g_autoptr(GPtrArray) paths = candidates(id, name, directories);
    g_autoptr(fdotap_error) refusal = NULL;
    *ret = NULL;
    for (size_t i = 0; i < paths->len && !(*ret && elf_has_dwarf(*ret)); i++) {
        g_autoptr(elf_file) file = NULL;
        g_autoptr(fdotap_error) err = elf_file_open(paths->pdata[i], &file);
        if (err || !has_id(file, id))
            continue;
        err = check_has_code(file);
        if (err && !refusal)
            refusal = g_steal_pointer(&err);
        else if (!err && (!*ret || elf_has_dwarf(file))) {
            elf_file_free(*ret);
            *ret = g_steal_pointer(&file);
        }
    }
    return *ret ? NULL : g_steal_pointer(&refusal);
}

static fdotap_error *download(enum debuginfod_file kind, const struct binary_id *id,
                              const char *name, elf_file **ret) {
    g_autoptr(elf_file) file = NULL;
    TRY(debuginfod_download(kind, id, name, &file));
    if (!has_id(file, id))
        return error_new(FDOTAP_ERR_MISMATCH, "debuginfod sent another build, %s", file->path);
    TRY(check_has_code(file));
    *ret = g_steal_pointer(&file);
    return NULL;
}

fdotap_error *binary_store_download(const struct binary_id *id, const char *name, elf_file **ret) {
    *ret = NULL;
    if (id->kind != BINARY_ID_BUILD)
        return NULL;
    g_autoptr(fdotap_error) err = download(DEBUGINFOD_EXECUTABLE, id, name, ret);
    if (!err || err->code == FDOTAP_ERR_NOT_FOUND) // The latter: there is no server to ask.
        return NULL;
    // A server may have an unstripped file as debug information only.
    return download(DEBUGINFOD_DEBUG_INFORMATION, id, name, ret);
}
