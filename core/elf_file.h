// An ELF file, mapped, with what tells it from others and what turns its file offsets into
// link-time addresses. A handle belongs to one thread at a time, as libelf's does.
#pragma once

#include "core/cursor.h"
#include "core/error.h"

#include <gelf.h>

#define BINARY_ID_MAX_SIZE 64

enum binary_id_kind {
    BINARY_ID_BUILD = 1,   // The GNU build id.
    BINARY_ID_CONTENT = 2, // Lacking one, a hash of the code segments, which stripping keeps.
    BINARY_ID_NAME = 3,    // Lacking the file too, a hash of its path.
};

// Unused bytes are zero, so that ids compare and hash as plain memory.
struct binary_id {
    uint8_t kind, size;
    uint8_t bytes[BINARY_ID_MAX_SIZE];
};

struct binary_id binary_id_make(enum binary_id_kind kind, const void *bytes, size_t size);
struct binary_id binary_id_of_name(const char *path);

// Ignores trailing zeros, because old perf.data files pad short build ids with them.
int binary_id_compare(const struct binary_id *a, const struct binary_id *b);

char *binary_id_to_hex(const struct binary_id *id);

// A PT_LOAD entry.
struct segment {
    uint64_t offset, address, file_size, memory_size;
    uint32_t flags; // PF_X, PF_W, PF_R.
};

// The code segment that holds a file offset, or NULL.
const struct segment *segments_find_code(const GArray *segments, uint64_t offset);

typedef struct elf_file {
    char *path;
    int fd;
    Elf *elf;
    GElf_Ehdr header;
    const uint8_t *image; // The whole file.
    size_t size;
    GArray *segments; // struct segment, in the file's order.
    bool has_interpreter;
} elf_file;

// Refuses all but regular files, without blocking on a pipe or opening a device.
fdotap_error *elf_file_open(const char *path, elf_file **ret);

// Takes `fd` over, also on failure. `path` is for messages and for finding companion files.
fdotap_error *elf_file_adopt(int fd, const char *path, elf_file **ret);

void elf_file_free(elf_file *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(elf_file, elf_file_free)

bool elf_file_build_id(const elf_file *file, struct binary_id *ret);

// The build id, or else the content hash.
struct binary_id elf_file_id(const elf_file *file);

// The first section of that name, or NULL. `ret_header` may be NULL.
Elf_Scn *elf_file_section(const elf_file *file, const char *name, GElf_Shdr *ret_header);

// The bytes of that section, as they are in the file. A failed cursor if there are none.
struct cursor elf_file_contents(const elf_file *file, const char *name);

// The bytes at a link-time address and how many follow in their segment, or NULL.
const uint8_t *elf_file_bytes_at(const elf_file *file, uint64_t address, size_t *ret_size);

// Opens for reading what the O_PATH descriptor names, if that is a regular file. Else -1 and errno.
int reopen_regular_file(int path_fd);
