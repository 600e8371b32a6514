// The DWARF sections of one ELF file, as bytes. Compressed ones are unpacked when the file is
// opened. After that nothing changes, so all threads share one handle.
#pragma once

#include "core/elf_file.h"

enum dwarf_section {
    DWARF_INFO,
    DWARF_ABBREV,
    DWARF_LINE,
    DWARF_STR,
    DWARF_LINE_STR,
    DWARF_STR_OFFSETS,
    DWARF_ADDR,
    DWARF_RANGES,
    DWARF_RNGLISTS,
    DWARF_CU_INDEX,
    DWARF_SECTION_COUNT,
};

// An object file from -gsplit-dwarf=single has both parts.
enum dwarf_part { DWARF_MAIN, DWARF_SPLIT };

typedef struct dwarf_file {
    char *path;
    enum dwarf_part part;
    // A missing section is empty. The two sections of strings end in a NUL.
    struct cursor sections[DWARF_SECTION_COUNT];
    uint8_t *unpacked[DWARF_SECTION_COUNT]; // Owns the section's bytes, or is NULL.
    uint8_t *mapping;                       // Of the whole file. It holds the other sections.
    size_t mapping_size;
} dwarf_file;

// Whether the file has a .debug_info section with contents.
bool elf_has_dwarf(const elf_file *elf);

// The handle does not need `elf` afterwards.
fdotap_error *dwarf_file_open(const elf_file *elf, enum dwarf_part part, dwarf_file **ret);
void dwarf_file_free(dwarf_file *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(dwarf_file, dwarf_file_free)

// Says that a thread, which reads a section in order, has come to `offset`. The pages before that
// leave the process's memory now and then, and stay readable. `*released` is the thread's own, and
// starts as 0.
void dwarf_file_advance(const dwarf_file *file, enum dwarf_section section, uint64_t offset,
                        uint64_t *released);

// The first thing found wrong in some DWARF.
struct dwarf_damage {
    const char *field; // Such as "abbreviation code". NULL if nothing is wrong.
    const dwarf_file *file;
    enum dwarf_section section;
    uint64_t offset;
};

// "bad FIELD at offset 0x2e of .debug_info", and the file's name if that is not `path`.
char *dwarf_damage_text(const struct dwarf_damage *damage, const char *path);
