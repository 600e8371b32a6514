#include "symbolizer/debug_files.h"

#include "core/cursor.h"
#include "core/fd.h"
#include "core/log.h"
#include "symbolizer/debuginfod.h"
#include "symbolizer/language.h"

#include <elfutils/libdwelf.h>
#include <lzma.h>
#include <sys/mman.h>
#include <zlib.h>

#define MAX_MINI_SIZE ((uint64_t)256 << 20)

bool elf_has_symbol_table(const elf_file *file) {
    return elf_file_contents(file, ".symtab").size > 0;
}

static bool has_same_text_section(const elf_file *a, const elf_file *b) {
    GElf_Shdr left, right;
    return elf_file_section(a, ".text", &left) && elf_file_section(b, ".text", &right) &&
           left.sh_addr == right.sh_addr && left.sh_size == right.sh_size;
}

// With nothing to prove it by, the user's word and the layout of the code have to do.
static fdotap_error *check_belongs(const elf_file *binary, const elf_file *file, bool is_named) {
    struct binary_id wanted = elf_file_id(binary), found = elf_file_id(file);
    if (binary_id_compare(&wanted, &found) == 0)
        return NULL;
    if (wanted.kind == BINARY_ID_BUILD) {
        g_autofree char *wanted_hex = binary_id_to_hex(&wanted);
        g_autofree char *found_hex = binary_id_to_hex(&found);
        return error_new(FDOTAP_ERR_MISMATCH, "%s has build id %s, but %s has %s", file->path,
                         found.kind == BINARY_ID_BUILD ? found_hex : "none", binary->path,
                         wanted_hex);
    }
    GElf_Word checksum;
    if (dwelf_elf_gnu_debuglink(binary->elf, &checksum)
            ? crc32_z(0, file->image, file->size) == checksum
            : is_named && elf_file_contents(file, ".text").failed &&
                  has_same_text_section(binary, file))
        return NULL;
    return error_new(FDOTAP_ERR_MISMATCH, "%s comes from another build than %s", file->path,
                     binary->path);
}

fdotap_error *debug_file_open(const elf_file *binary, const char *path, elf_file **ret) {
    g_autoptr(elf_file) file = NULL;
    TRY(elf_file_open(path, &file));
    fdotap_error *err = check_belongs(binary, file, true);
    if (err)
        return error_with_hint(err, "give --debug-file the debug file of this very build");
    *ret = g_steal_pointer(&file);
    return NULL;
}

static char *real_directory(const char *path) {
    g_autofree char *real = realpath(path, NULL);
    return g_path_get_dirname(real ?: path);
}

static void add_build_id_paths(GPtrArray *paths, char *const *directories,
                               const struct binary_id *id, const char *extension) {
    g_autofree char *hex = binary_id_to_hex(id);
    for (char *const *directory = directories; *directory && id->size; directory++)
        g_ptr_array_add(
            paths, g_strdup_printf("%s/.build-id/%.2s/%s.%s", *directory, hex, hex + 2, extension));
}

static GPtrArray *debug_file_paths(const elf_file *binary, char *const *directories,
                                   const struct binary_id *id, const char *link) {
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    add_build_id_paths(paths, directories, id, "debug");
    g_autofree char *home = real_directory(binary->path);
    g_autofree char *name = g_path_get_basename(binary->path);
    g_autofree char *usual = g_strconcat(name, ".debug", NULL);
    const char *names[] = {link, usual, name};
    for (size_t i = link ? 0 : 1; i < G_N_ELEMENTS(names); i++) {
        g_ptr_array_add(paths, g_build_filename(home, names[i], NULL));
        g_ptr_array_add(paths, g_build_filename(home, ".debug", names[i], NULL));
        for (char *const *directory = directories; *directory; directory++) {
            g_ptr_array_add(paths, g_build_filename(*directory, home, names[i], NULL));
            g_ptr_array_add(paths, g_build_filename(*directory, names[i], NULL));
        }
    }
    return paths;
}

// Keeps the first reason why a file that was there could not be used. Returns whether `err` is
// NULL.
static bool note_refusal(fdotap_error **first, fdotap_error *err) {
    bool is_fine = !err;
    if (err && !*first && err->code != FDOTAP_ERR_NOT_FOUND)
        *first = err;
    else
        fdotap_error_free(err);
    return is_fine;
}

// The candidate at `paths[i]` or, one past the end, debuginfod's.
static fdotap_error *open_candidate(const GPtrArray *paths, size_t i, const struct binary_id *id,
                                    const char *wanted_for, elf_file **ret) {
    return i < paths->len ? elf_file_open(paths->pdata[i], ret)
                          : debuginfod_download(DEBUGINFOD_DEBUG_INFORMATION, id, wanted_for, ret);
}

static fdotap_error *no_debug_information(const elf_file *binary, const char *link,
                                          const fdotap_error *refusal) {
    g_autoptr(GString) why = g_string_new(NULL);
    if (refusal)
        g_string_printf(why, ": %s", refusal->message);
    else if (link)
        g_string_printf(why, ": its debug file %s was not found", link);
    return error_with_hint(
        error_new(FDOTAP_ERR_NO_SYMBOLS, "%s has no debug information%s", binary->path, why->str),
        "%s; if it was stripped, name the debug file with --debug-file or its folder with "
        "--debug-dir",
        build_hint(language_of(binary), NEED_DEBUG_INFORMATION));
}

fdotap_error *debug_file_find(const elf_file *binary, char *const *directories, elf_file **ret) {
    struct binary_id id = {0};
    elf_file_build_id(binary, &id);
    const char *link = dwelf_elf_gnu_debuglink(binary->elf, &(GElf_Word){0});
    g_autoptr(GPtrArray) paths = debug_file_paths(binary, directories, &id, link);
    g_autoptr(fdotap_error) refusal = NULL;
    *ret = NULL;
    for (size_t i = 0; i <= paths->len; i++) {
        g_autoptr(elf_file) file = NULL;
        if (!note_refusal(&refusal, open_candidate(paths, i, &id, binary->path, &file)) ||
            !note_refusal(&refusal, check_belongs(binary, file, false)))
            continue;
        if (elf_has_dwarf(file)) {
            elf_file_free(*ret);
            *ret = g_steal_pointer(&file);
            return NULL;
        }
        if (!*ret && elf_has_symbol_table(file))
            *ret = g_steal_pointer(&file);
    }
    return no_debug_information(binary, link, refusal);
}

// Reads DWARF 5's .debug_sup, which both files have. Returns the supplement's name, or NULL.
static const char *read_debug_sup(const elf_file *file, struct binary_id *ret_id) {
    struct cursor c = elf_file_contents(file, ".debug_sup");
    cursor_bytes(&c, 3); // The version, and which of the two files this is.
    const char *name = cursor_string(&c);
    struct cursor checksum = cursor_slice(&c, cursor_uleb(&c));
    *ret_id = binary_id_make(BINARY_ID_BUILD, checksum.data, checksum.size);
    return c.failed ? NULL : name;
}

static const char *supplement_link(const elf_file *file, struct binary_id *ret_id) {
    struct cursor c = elf_file_contents(file, ".gnu_debugaltlink");
    const char *name = cursor_string(&c);
    if (!name)
        return read_debug_sup(file, ret_id);
    *ret_id = binary_id_make(BINARY_ID_BUILD, c.data + c.pos, cursor_left(&c));
    return name;
}

static fdotap_error *check_supplement(const elf_file *file, const struct binary_id *wanted) {
    struct binary_id found;
    if ((read_debug_sup(file, &found) || elf_file_build_id(file, &found)) &&
        binary_id_compare(wanted, &found) == 0)
        return NULL;
    return error_new(FDOTAP_ERR_MISMATCH, "%s comes from another build", file->path);
}

fdotap_error *debug_file_find_supplement(const elf_file *file, char *const *directories,
                                         elf_file **ret) {
    struct binary_id id;
    const char *link = supplement_link(file, &id);
    if (!link || !*link)
        return NULL;
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *home = real_directory(file->path);
    g_autofree char *name = g_path_get_basename(link);
    g_ptr_array_add(paths, g_build_filename(*link == '/' ? "" : home, link, NULL));
    g_ptr_array_add(paths, g_build_filename(home, name, NULL));
    add_build_id_paths(paths, directories, &id, "debug");
    for (char *const *directory = directories; *directory; directory++) {
        if (g_str_has_prefix(link, SYSTEM_DEBUG_DIRECTORY "/")) // A package, unpacked elsewhere.
            g_ptr_array_add(paths,
                            g_strconcat(*directory, link + strlen(SYSTEM_DEBUG_DIRECTORY), NULL));
        g_ptr_array_add(paths, g_build_filename(*directory, name, NULL));
    }
    g_autoptr(fdotap_error) refusal = NULL;
    for (size_t i = 0; i <= paths->len; i++) {
        g_autoptr(elf_file) found = NULL;
        if (note_refusal(&refusal, open_candidate(paths, i, &id, link, &found)) &&
            note_refusal(&refusal, check_supplement(found, &id))) {
            *ret = g_steal_pointer(&found);
            return NULL;
        }
    }
    return error_with_hint(
        error_new(FDOTAP_ERR_NO_SYMBOLS, "%s: dwz moved part of its debug information to %s: %s",
                  file->path, link, refusal ? refusal->message : "that file was not found"),
        "restore that file, or name its folder with --debug-dir");
}

// The package of "app" or "app.debug" is "app.dwp" or "app.debug.dwp".
static void add_package_paths(GPtrArray *paths, const char *path, char *const *directories) {
    g_autofree char *real = realpath(path, NULL);
    g_autofree char *name = g_path_get_basename(path);
    g_ptr_array_add(paths, g_strconcat(path, ".dwp", NULL));
    if (real)
        g_ptr_array_add(paths, g_strconcat(real, ".dwp", NULL));
    if (g_str_has_suffix(path, ".debug"))
        g_ptr_array_add(paths,
                        g_strdup_printf("%.*s.dwp", (int)(strlen(path) - strlen(".debug")), path));
    for (char *const *directory = directories; *directory; directory++)
        g_ptr_array_add(paths, g_strdup_printf("%s/%s.dwp", *directory, name));
}

split_files *debug_files_for_split(const elf_file *binary, const elf_file *file,
                                   const char *package, char *const *directories) {
    g_autoptr(GPtrArray) packages = g_ptr_array_new_null_terminated(0, g_free, true);
    if (package)
        g_ptr_array_add(packages, g_strdup(package));
    add_package_paths(packages, binary->path, directories);
    if (file != binary)
        add_package_paths(packages, file->path, directories);
    struct binary_id id = {0};
    elf_file_build_id(binary, &id);
    add_build_id_paths(packages, directories, &id, "dwp");

    g_autoptr(GPtrArray) folders = g_ptr_array_new_null_terminated(0, g_free, true);
    g_ptr_array_add(folders, real_directory(binary->path));
    if (file != binary)
        g_ptr_array_add(folders, real_directory(file->path));
    for (char *const *directory = directories; *directory; directory++)
        g_ptr_array_add(folders, g_strdup(*directory));
    return split_files_new((char **)packages->pdata, (char **)folders->pdata);
}

static bool unpack_xz(struct cursor packed, int fd) {
    lzma_stream stream = {.next_in = packed.data, .avail_in = packed.size};
    lzma_ret status = lzma_stream_decoder(&stream, MAX_MINI_SIZE, 0);
    while (status == LZMA_OK && stream.total_out <= MAX_MINI_SIZE) {
        uint8_t buffer[1 << 14];
        stream.next_out = buffer;
        stream.avail_out = sizeof buffer;
        status = lzma_code(&stream, LZMA_FINISH);
        ssize_t size = stream.next_out - buffer;
        if (write(fd, buffer, size) != size)
            status = LZMA_MEM_ERROR;
    }
    lzma_end(&stream);
    return status == LZMA_STREAM_END;
}

elf_file *debug_file_unpack_mini(const elf_file *binary) {
    struct cursor packed = elf_file_contents(binary, ".gnu_debugdata");
    if (packed.failed)
        return NULL;
    auto_fd int fd = memfd_create("gnu_debugdata", MFD_CLOEXEC);
    elf_file *file = NULL;
    if (fd >= 0 && unpack_xz(packed, fd))
        fdotap_error_free(elf_file_adopt(g_steal_fd(&fd), binary->path, &file));
    if (!file)
        log_warning("%s: cannot unpack the symbols in .gnu_debugdata", binary->path);
    return file;
}
