// A copy in memory of a linked 64-bit ELF file, for the changes that libelf cannot make without
// laying the file out anew.
#pragma once

#include "core/elf_file.h"

typedef struct elf_copy {
    uint8_t *bytes;
    size_t size;
} elf_copy;

fdotap_error *elf_copy_of(const elf_file *file, elf_copy *ret);
void elf_copy_deinit(elf_copy *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(elf_copy, elf_copy_deinit)

// The table has to stay behind the ELF header, where GNU strip expects it, so what follows it
// moves: the notes a little, and a table of the loader to the last segment. False if nothing there
// can.
bool elf_copy_add_program_header(elf_copy *self, const GElf_Phdr *header);

// The bytes of the first section of that name, until the next change. NULL if there are none.
uint8_t *elf_copy_section(const elf_copy *self, const char *name, size_t *ret_size);

// For a section that exists and is not loaded.
void elf_copy_replace_section(elf_copy *self, const char *name, const void *bytes, size_t size);

// Unpacks every compressed section.
fdotap_error *elf_copy_decompress(elf_copy *self);

// The first program header of that type. False if there is none.
bool elf_find_program_header(const elf_file *file, uint32_t type, GElf_Phdr *ret);

bool elf_has_compressed_sections(const elf_file *file);
