#include "collector/system/open_mapping.h"

#include "core/fd.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

struct search {
    const struct mapping_event *mapping;
    int fd;
};

// Devices are not compared: overlays and subvolumes report one in mappings and another to stat.
static bool is_mapped_file(int fd, const struct mapping_event *mapping) {
    struct stat info;
    return fstat(fd, &info) == 0 && (!mapping->inode || info.st_ino == mapping->inode);
}

// Takes `path_fd` over.
static bool try_file(struct search *search, int path_fd) {
    auto_fd int candidate = path_fd;
    auto_fd int fd = reopen_regular_file(candidate);
    if (fd >= 0 && is_mapped_file(fd, search->mapping))
        search->fd = g_steal_fd(&fd);
    return search->fd >= 0;
}

static bool try_link(struct search *search, int directory, const char *name) {
    return try_file(search, openat(directory, name, O_PATH | O_CLOEXEC));
}

// The kernel reports paths without links and without "..", so either was put there since. This
// goes name by name because systemd's sandbox and some containers deny openat2.
static bool try_under(struct search *search, int directory, const char *root_name) {
    auto_fd int place = openat(directory, root_name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    g_auto(GStrv) names = g_strsplit(search->mapping->path, "/", -1);
    for (char **name = names; *name && place >= 0; name++) {
        if (g_str_equal(*name, ".."))
            return false;
        if (!**name)
            continue;
        // A link is opened as itself, and is then neither a folder nor a regular file.
        auto_fd int parent = place;
        place = openat(parent, *name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    }
    return place >= 0 && try_file(search, g_steal_fd(&place));
}

// Without privilege, a memfd or a deleted library is reachable only while the process has it open.
static bool try_descriptors(struct search *search, uint32_t pid) {
    g_autofree char *path = g_strdup_printf("/proc/%u/fd", pid);
    g_autoptr(GDir) descriptors = g_dir_open(path, 0, NULL);
    for (const char *name; descriptors && (name = g_dir_read_name(descriptors));) {
        g_autofree char *link = g_build_filename(path, name, NULL);
        g_autofree char *target = g_file_read_link(link, NULL);
        if (target && g_str_has_suffix(target, DELETED_SUFFIX) &&
            g_str_has_prefix(target, search->mapping->path) && try_link(search, AT_FDCWD, link))
            return true;
    }
    return false;
}

int open_mapping(uint32_t pid, const struct mapping_event *mapping) {
    struct search search = {.mapping = mapping, .fd = -1};
    g_autofree char *path = g_strdup_printf("/proc/%u", pid);
    g_autofree char *map_file = g_strdup_printf("map_files/%" PRIx64 "-%" PRIx64, mapping->start,
                                                mapping->start + mapping->size);
    auto_fd int process = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (process >= 0 &&
        (try_link(&search, process, map_file) || try_under(&search, process, "root") ||
         try_link(&search, process, "exe") || try_descriptors(&search, pid)))
        return search.fd;
    try_under(&search, AT_FDCWD, "/"); // A short process is gone by now.
    return search.fd;
}

struct binary_id mapping_build_id(uint32_t pid, const struct mapping_event *mapping) {
    int fd = open_mapping(pid, mapping);
    g_autoptr(elf_file) file = NULL;
    if (fd >= 0)
        fdotap_error_free(elf_file_adopt(fd, mapping->path, &file));
    struct binary_id id;
    return file && elf_file_build_id(file, &id) ? id : (struct binary_id){0};
}
