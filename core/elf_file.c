#include "core/elf_file.h"

#include "core/fd.h"
#include "core/numbers.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

struct binary_id binary_id_make(enum binary_id_kind kind, const void *bytes, size_t size) {
    struct binary_id id = {.kind = kind, .size = MIN(size, BINARY_ID_MAX_SIZE)};
    memcpy(id.bytes, bytes, id.size);
    return id;
}

static struct binary_id id_of_hash(enum binary_id_kind kind, XXH128_hash_t hash) {
    XXH128_canonical_t canonical;
    XXH128_canonicalFromHash(&canonical, hash);
    return binary_id_make(kind, &canonical, sizeof canonical);
}

struct binary_id binary_id_of_name(const char *path) {
    return id_of_hash(BINARY_ID_NAME, XXH3_128bits(path, strlen(path)));
}

int binary_id_compare(const struct binary_id *a, const struct binary_id *b) {
    return COMPARE(a->kind, b->kind) ?: memcmp(a->bytes, b->bytes, sizeof a->bytes);
}

char *binary_id_to_hex(const struct binary_id *id) {
    GString *hex = g_string_new(NULL);
    for (size_t i = 0; i < id->size; i++)
        g_string_append_printf(hex, "%02x", id->bytes[i]);
    return g_string_free(hex, false);
}

const struct segment *segments_find_code(const GArray *segments, uint64_t offset) {
    for (size_t i = 0; i < segments->len; i++) {
        const struct segment *segment = &g_array_index(segments, struct segment, i);
        if ((segment->flags & PF_X) && offset - segment->offset < segment->file_size)
            return segment;
    }
    return NULL;
}

int reopen_regular_file(int path_fd) {
    struct stat info;
    if (path_fd < 0 || fstat(path_fd, &info) != 0)
        return -1;
    if (!S_ISREG(info.st_mode)) {
        errno = S_ISDIR(info.st_mode) ? EISDIR : ENOEXEC;
        return -1;
    }
    char self[32];
    g_snprintf(self, sizeof self, "/proc/self/fd/%d", path_fd);
    return open(self, O_RDONLY | O_CLOEXEC | O_NONBLOCK); // A lease would block the open.
}

fdotap_error *elf_file_open(const char *path, elf_file **ret) {
    auto_fd int path_fd = open(path, O_PATH | O_CLOEXEC);
    int fd = reopen_regular_file(path_fd);
    if (fd < 0 && path_fd >= 0 && errno == ENOENT) // A build sandbox may have no /proc.
        fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return error_from_errno(errno, "cannot open %s", path);
    return elf_file_adopt(fd, path, ret);
}

static fdotap_error *damaged(const elf_file *file) {
    return error_with_hint(
        error_new(FDOTAP_ERR_MALFORMED, "%s: the ELF file is truncated or damaged", file->path),
        "copy or build it again");
}

static fdotap_error *read_segments(elf_file *file) {
    size_t count;
    if (elf_getphdrnum(file->elf, &count) != 0)
        return damaged(file);
    for (size_t i = 0; i < count; i++) {
        GElf_Phdr header;
        if (!gelf_getphdr(file->elf, (int)i, &header))
            return damaged(file);
        file->has_interpreter |= header.p_type == PT_INTERP;
        struct segment segment = {header.p_offset, header.p_vaddr, header.p_filesz, header.p_memsz,
                                  header.p_flags};
        if (header.p_type == PT_LOAD)
            g_array_append_val(file->segments, segment);
    }
    return NULL;
}

static void *start_libelf(void *unused) {
    elf_version(EV_CURRENT);
    return NULL;
}

fdotap_error *elf_file_adopt(int fd, const char *path, elf_file **ret) {
    static GOnce once = G_ONCE_INIT;
    g_once(&once, start_libelf, NULL);
    g_autoptr(elf_file) file = g_new(elf_file, 1);
    *file = (elf_file){.path = g_strdup(path),
                       .fd = fd,
                       .elf = elf_begin(fd, ELF_C_READ_MMAP, NULL),
                       .segments = g_array_new(false, false, sizeof(struct segment))};
    if (!file->elf || elf_kind(file->elf) != ELF_K_ELF)
        return error_with_hint(error_new(FDOTAP_ERR_BAD_MAGIC, "%s: not an ELF file", path),
                               "name the executable or shared library itself, not a script");
    file->image = (const uint8_t *)elf_rawfile(file->elf, &file->size);
    if (!file->image || !gelf_getehdr(file->elf, &file->header) ||
        saturating_add(file->header.e_shoff,
                       (uint64_t)file->header.e_shnum * file->header.e_shentsize) > file->size)
        return damaged(file);
    TRY(read_segments(file));
    *ret = g_steal_pointer(&file);
    return NULL;
}

void elf_file_free(elf_file *file) {
    if (!file)
        return;
    elf_end(file->elf);
    fd_clear(&file->fd);
    g_array_unref(file->segments);
    g_free(file->path);
    g_free(file);
}

bool elf_file_build_id(const elf_file *file, struct binary_id *ret) {
    const void *bytes;
    ssize_t size = dwelf_elf_gnu_build_id(file->elf, &bytes);
    if (size > 0)
        *ret = binary_id_make(BINARY_ID_BUILD, bytes, size);
    return size > 0;
}

struct binary_id elf_file_id(const elf_file *file) {
    struct binary_id id;
    if (elf_file_build_id(file, &id))
        return id;
    XXH3_state_t *state = XXH3_createState();
    XXH3_128bits_reset(state);
    size_t budget = file->size; // Overlapping segments must not multiply the work.
    for (size_t i = 0; i < file->segments->len; i++) {
        const struct segment *segment = &g_array_index(file->segments, struct segment, i);
        // Stripping rewrites the file header, which some linkers put in the code segment.
        uint64_t start = MAX(segment->offset, sizeof(Elf64_Ehdr));
        uint64_t end = MIN(saturating_add(segment->offset, segment->file_size), file->size);
        if (!(segment->flags & PF_X) || start >= end || end - start > budget)
            continue;
        XXH3_128bits_update(state, file->image + start, end - start);
        budget -= end - start;
    }
    id = id_of_hash(BINARY_ID_CONTENT, XXH3_128bits_digest(state));
    XXH3_freeState(state);
    return id;
}

Elf_Scn *elf_file_section(const elf_file *file, const char *name, GElf_Shdr *ret_header) {
    size_t names;
    if (elf_getshdrstrndx(file->elf, &names) != 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) ||
            g_strcmp0(elf_strptr(file->elf, names, header.sh_name), name) != 0)
            continue;
        if (ret_header)
            *ret_header = header;
        return section;
    }
    return NULL;
}

struct cursor elf_file_contents(const elf_file *file, const char *name) {
    GElf_Shdr header = {0};
    struct cursor c = cursor_over(file->image, file->size);
    c.failed = !elf_file_section(file, name, &header) || header.sh_type == SHT_NOBITS;
    cursor_seek(&c, header.sh_offset);
    return cursor_slice(&c, header.sh_size);
}

const uint8_t *elf_file_bytes_at(const elf_file *file, uint64_t address, size_t *ret_size) {
    for (size_t i = 0; i < file->segments->len; i++) {
        const struct segment *segment = &g_array_index(file->segments, struct segment, i);
        uint64_t skip = address - segment->address;
        uint64_t offset = saturating_add(segment->offset, skip);
        if (skip < segment->file_size && offset < file->size) {
            *ret_size = MIN(segment->file_size - skip, file->size - offset);
            return file->image + offset;
        }
    }
    return NULL;
}
