#include "collector/heap/launch.h"

#include "core/elf_file.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LIBRARY_NAME "libfdotap-heap.so"
#define LIBRARY_VARIABLE "FDOTAP_HEAP_LIBRARY"

static char *library_near(const char *file, const char *relative) {
    if (!file)
        return NULL;
    g_autofree char *directory = g_path_get_dirname(file);
    g_autofree char *path = g_build_filename(directory, relative, LIBRARY_NAME, NULL);
    return realpath(path, NULL);
}

// In a build tree, in an installation that may have been moved, or where it was meant to go.
static fdotap_error *find_library(char **ret) {
    const char *chosen = secure_getenv(LIBRARY_VARIABLE);
    if (chosen && *chosen) {
        *ret = realpath(chosen, NULL);
        return *ret ? NULL
                    : error_from_errno(errno, "%s, which " LIBRARY_VARIABLE " names", chosen);
    }
    g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
    Dl_info self;
    const char *library = dladdr(find_library, &self) ? self.dli_fname : NULL;
    if (library && !g_path_is_absolute(library))
        library = NULL; // The program's name as it was typed.
    *ret = library_near(program, ".")         ?: library_near(program, HEAP_FROM_PROGRAM)
           ?: library_near(library, "fdotap") ?: library_near(library, ".")
           ?: realpath(HEAP_INSTALLED "/" LIBRARY_NAME, NULL);
    if (*ret)
        return NULL;
    return error_with_hint(
        error_new(FDOTAP_ERR_NOT_FOUND, LIBRARY_NAME " is neither beside the program nor in %s",
                  HEAP_INSTALLED),
        "install fdotap again, or set " LIBRARY_VARIABLE " to the library's path");
}

static bool section_holds(const elf_file *file, const char *section, const char *text) {
    Elf_Data *data = elf_getdata(elf_file_section(file, section, NULL), NULL);
    return data && data->d_buf && memmem(data->d_buf, data->d_size, text, strlen(text));
}

static bool changes_identity(const elf_file *file) {
    struct stat status;
    return fstat(file->fd, &status) == 0 &&
           (((status.st_mode & S_ISUID) && status.st_uid != getuid()) ||
            ((status.st_mode & S_ISGID) && status.st_gid != getgid()));
}

static fdotap_error *refuse(const elf_file *file, const char *reason, const char *hint) {
    return error_with_hint(error_new(FDOTAP_ERR_UNSUPPORTED,
                                     "%s %s, so its allocations cannot be sampled", file->path,
                                     reason),
                           "%s, or record without --heap", hint);
}

static fdotap_error *check_program(const char *program, const char *library_path) {
    g_autoptr(elf_file) library = NULL;
    TRY(elf_file_open(library_path, &library));
    g_autoptr(elf_file) file = NULL;
    g_autoptr(fdotap_error) not_elf = elf_file_open(program, &file);
    if (not_elf)
        return NULL; // A script, most likely. If not, exec will say so.
    if (!file->has_interpreter)
        return refuse(file, "is statically linked", "link it dynamically");
    if (file->header.e_machine != library->header.e_machine ||
        file->header.e_ident[EI_CLASS] != library->header.e_ident[EI_CLASS])
        return refuse(file, "is built for another architecture", "build it for this one");
    if (section_holds(file, ".interp", "ld-musl") != section_holds(library, ".dynstr", "musl"))
        return refuse(file, "uses another C library than fdotap", "build both with the same");
    if (section_holds(file, ".dynstr", "libasan.so"))
        return refuse(file, "uses AddressSanitizer", "build it without sanitizers");
    if (changes_identity(file))
        return refuse(file, "is set-user-ID or set-group-ID", "run a copy without that bit");
    return NULL;
}

static void prepend_to_variable(struct launch *start, const char *name, const char *item) {
    const char *old = g_environ_getenv(start->environment, name);
    g_autofree char *value = g_strjoin(":", item, old && *old ? old : NULL, NULL);
    start->environment = g_environ_setenv(start->environment, name, value, true);
}

fdotap_error *heap_preload_into(struct launch *start) {
    g_autofree char *library = NULL;
    TRY(find_library(&library));
    TRY(check_program(start->program, library));
    if (strpbrk(library, ":;$"))
        return error_with_hint(error_new(FDOTAP_ERR_UNSUPPORTED,
                                         "%s: a library with ':', ';' or '$' in its path cannot be "
                                         "preloaded",
                                         library),
                               "copy it elsewhere, and set " LIBRARY_VARIABLE " to the copy");
    // We go first, so that an allocator that the user preloads comes next.
    if (strchr(library, ' ')) { // LD_PRELOAD splits at spaces, and the search path does not.
        g_autofree char *directory = g_path_get_dirname(library);
        g_autofree char *name = g_path_get_basename(library);
        prepend_to_variable(start, "LD_LIBRARY_PATH", directory);
        prepend_to_variable(start, "LD_PRELOAD", name);
    } else {
        prepend_to_variable(start, "LD_PRELOAD", library);
    }
    return NULL;
}
