#include "symbolizer/code_pointers.h"

#include "core/cursor.h"

static bool is_loaded_data(const elf_file *binary, size_t section) {
    GElf_Shdr header;
    return gelf_getshdr(elf_getscn(binary->elf, section), &header) &&
           (header.sh_flags & (SHF_ALLOC | SHF_EXECINSTR)) == SHF_ALLOC &&
           header.sh_type == SHT_PROGBITS;
}

static uint64_t word_at(const elf_file *binary, uint64_t address) {
    size_t size = 0;
    const uint8_t *bytes = elf_file_bytes_at(binary, address, &size);
    struct cursor c = cursor_over(bytes, size);
    return cursor_le64(&c);
}

void code_pointers_visit(const elf_file *binary, void (*visit)(uint64_t value, void *context),
                         void *context) {
    bool is_x86 = binary->header.e_machine == EM_X86_64;
    uint32_t relative = is_x86 ? R_X86_64_RELATIVE : R_AARCH64_RELATIVE;
    uint32_t absolute = is_x86 ? R_X86_64_64 : R_AARCH64_ABS64;
    // Packed dynamic relocations leave the value in place, as a fixed address does.
    bool is_in_place =
        binary->header.e_type == ET_EXEC || elf_file_section(binary, ".relr.dyn", NULL);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA)
            continue;
        bool is_dynamic = header.sh_flags & SHF_ALLOC;
        if (!is_dynamic && !(is_in_place && is_loaded_data(binary, header.sh_info)))
            continue;
        Elf_Data *data = elf_getdata(section, NULL);
        GElf_Rela relocation;
        for (int i = 0; data && gelf_getrela(data, i, &relocation); i++)
            if (GELF_R_TYPE(relocation.r_info) == (is_dynamic ? relative : absolute))
                visit(is_dynamic ? (uint64_t)relocation.r_addend
                                 : word_at(binary, relocation.r_offset),
                      context);
    }
}
