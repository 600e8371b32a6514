// Changes to a linked 64-bit ELF file, which libelf cannot make without laying the file out anew.
// Each function writes a changed copy to `destination`, which must not be the file itself.
#pragma once

#include "core/elf_file.h"

// Adds a program header. The table has to stay behind the ELF header, where GNU strip expects it,
// so what follows it moves: the notes a little, and a table of the loader to the last segment.
fdotap_error *elf_add_program_header(const elf_file *file, const GElf_Phdr *header,
                                     const char *destination);

// The first program header of that type. False if there is none.
bool elf_find_program_header(const elf_file *file, uint32_t type, GElf_Phdr *ret);

bool elf_has_compressed_sections(const elf_file *file);

// Unpacks every compressed section.
fdotap_error *elf_decompress_sections(const elf_file *file, const char *destination);
