#include "core/elf_edit.h"

#include "core/unpack.h"

#include <string.h>

enum {
    HEADER_SIZE = sizeof(Elf64_Phdr),
    MAX_ALIGNMENT = 64, // Of any section that moves.
};
#define MAX_UNPACKED_SIZE ((uint64_t)16 << 30)

void elf_copy_deinit(elf_copy *self) {
    g_free(self->bytes);
}

static Elf64_Ehdr *file_header(const elf_copy *self) {
    return (Elf64_Ehdr *)self->bytes;
}

static Elf64_Phdr *program_headers(const elf_copy *self) {
    return (Elf64_Phdr *)(self->bytes + file_header(self)->e_phoff);
}

static Elf64_Shdr *section_headers(const elf_copy *self) {
    return (Elf64_Shdr *)(self->bytes + file_header(self)->e_shoff);
}

static bool holds(const elf_copy *self, uint64_t offset, uint64_t size, uint64_t alignment) {
    return offset <= self->size && size <= self->size - offset && offset % alignment == 0;
}

static bool is_well_formed(const elf_copy *self) {
    const Elf64_Ehdr *header = file_header(self);
    if (!holds(self, header->e_phoff, (uint64_t)header->e_phnum * HEADER_SIZE, 8) ||
        !holds(self, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr), 8))
        return false;
    for (size_t i = 0; i < header->e_phnum; i++)
        if (!holds(self, program_headers(self)[i].p_offset, program_headers(self)[i].p_filesz, 1))
            return false;
    for (size_t i = 0; i < header->e_shnum; i++) {
        const Elf64_Shdr *section = &section_headers(self)[i];
        bool has_words = section->sh_type == SHT_SYMTAB || section->sh_type == SHT_DYNAMIC;
        if (section->sh_type != SHT_NOBITS &&
            !holds(self, section->sh_offset, section->sh_size, has_words ? 8 : 1))
            return false;
    }
    return true;
}

fdotap_error *elf_copy_of(const elf_file *file, elf_copy *ret) {
    if (file->header.e_ident[EI_CLASS] != ELFCLASS64 ||
        file->header.e_ident[EI_DATA] != ELFDATA2LSB)
        return error_new(FDOTAP_ERR_UNSUPPORTED, "%s is not a 64-bit little-endian file",
                         file->path);
    *ret = (elf_copy){.bytes = g_memdup2(file->image, file->size), .size = file->size};
    if (!is_well_formed(ret))
        return error_new(FDOTAP_ERR_BAD_HEADER, "%s: a section or segment lies outside the file",
                         file->path);
    return NULL;
}

static uint64_t round_up(uint64_t size) {
    return (size + MAX_ALIGNMENT - 1) / MAX_ALIGNMENT * MAX_ALIGNMENT;
}

// Inserts zeros. No segment may lie behind them.
static void insert_gap(elf_copy *self, uint64_t offset, uint64_t size) {
    self->bytes = g_realloc(self->bytes, self->size + size);
    memmove(self->bytes + offset + size, self->bytes + offset, self->size - offset);
    memset(self->bytes + offset, 0, size);
    self->size += size;
    if (file_header(self)->e_shoff >= offset)
        file_header(self)->e_shoff += size;
    for (size_t i = 0; i < file_header(self)->e_shnum; i++) {
        Elf64_Shdr *section = &section_headers(self)[i];
        if (section->sh_offset >= offset && !(section->sh_flags & SHF_ALLOC))
            section->sh_offset += size;
    }
}

// Whole sections that move together.
struct move {
    uint64_t offset, address, size;
    uint64_t offset_change, address_change;
};

static bool is_table_address(int64_t tag) {
    return tag == DT_HASH || tag == DT_GNU_HASH || tag == DT_SYMTAB || tag == DT_STRTAB ||
           tag == DT_VERSYM || tag == DT_VERDEF || tag == DT_VERNEED;
}

static bool is_moved(const struct move *move, const Elf64_Shdr *section) {
    return section->sh_flags & SHF_ALLOC && section->sh_addr - move->address < move->size;
}

static void follow_in_section(elf_copy *self, const Elf64_Shdr *section, const struct move *move) {
    if (section->sh_type == SHT_DYNAMIC) {
        Elf64_Dyn *entries = (Elf64_Dyn *)(self->bytes + section->sh_offset);
        for (size_t i = 0; i < section->sh_size / sizeof *entries; i++)
            if (is_table_address(entries[i].d_tag) &&
                entries[i].d_un.d_ptr - move->address < move->size)
                entries[i].d_un.d_ptr += move->address_change;
    } else if (section->sh_type == SHT_SYMTAB) {
        Elf64_Sym *symbols = (Elf64_Sym *)(self->bytes + section->sh_offset);
        for (size_t i = 0; i < section->sh_size / sizeof *symbols; i++)
            if (symbols[i].st_shndx < file_header(self)->e_shnum &&
                is_moved(move, &section_headers(self)[symbols[i].st_shndx]) &&
                symbols[i].st_value - move->address < move->size)
                symbols[i].st_value += move->address_change;
    }
}

static void apply_move(elf_copy *self, const struct move *move) {
    uint8_t *from = self->bytes + move->offset;
    memmove(from + move->offset_change, from, move->size);
    memset(from, 0, MIN(move->size, move->offset_change));
    for (size_t i = 0; i < file_header(self)->e_shnum; i++)
        follow_in_section(self, &section_headers(self)[i], move);
    for (size_t i = 0; i < file_header(self)->e_shnum; i++) {
        Elf64_Shdr *section = &section_headers(self)[i];
        if (is_moved(move, section)) {
            section->sh_offset += move->offset_change;
            section->sh_addr += move->address_change;
        }
    }
    for (size_t i = 0; i < file_header(self)->e_phnum; i++) {
        Elf64_Phdr *segment = &program_headers(self)[i];
        if (segment->p_type != PT_LOAD && segment->p_filesz &&
            segment->p_offset - move->offset < move->size) {
            segment->p_offset += move->offset_change;
            segment->p_vaddr += move->address_change;
            segment->p_paddr += move->address_change;
        }
    }
}

// The first loaded section from that offset on, or NULL.
static const Elf64_Shdr *section_from(const elf_copy *self, uint64_t offset) {
    const Elf64_Shdr *first = NULL;
    for (size_t i = 0; i < file_header(self)->e_shnum; i++) {
        const Elf64_Shdr *section = &section_headers(self)[i];
        if (section->sh_flags & SHF_ALLOC && section->sh_size && section->sh_offset >= offset &&
            (!first || section->sh_offset < first->sh_offset))
            first = section;
    }
    return first;
}

// Only program headers point to the notes and to the interpreter's name.
static bool is_note_or_interpreter(const elf_copy *self, const Elf64_Shdr *section) {
    for (size_t i = 0; i < file_header(self)->e_phnum; i++)
        if (program_headers(self)[i].p_type == PT_INTERP &&
            program_headers(self)[i].p_offset == section->sh_offset)
            return true;
    return section->sh_type == SHT_NOTE && HEADER_SIZE % MAX(section->sh_addralign, 1) == 0;
}

// Only the dynamic section points to these.
static bool is_loader_table(const Elf64_Shdr *section) {
    uint32_t type = section->sh_type;
    return type == SHT_HASH || type == SHT_GNU_HASH || type == SHT_DYNSYM || type == SHT_STRTAB ||
           type == SHT_GNU_versym || type == SHT_GNU_verdef || type == SHT_GNU_verneed;
}

static Elf64_Phdr *outermost_load(const elf_copy *self, bool is_last) {
    Elf64_Phdr *found = NULL;
    for (size_t i = 0; i < file_header(self)->e_phnum; i++)
        if (program_headers(self)[i].p_type == PT_LOAD && (is_last || !found))
            found = &program_headers(self)[i];
    return found;
}

static bool can_grow(const elf_copy *self, const Elf64_Phdr *last) {
    for (size_t i = 0; i < file_header(self)->e_phnum; i++)
        if (program_headers(self)[i].p_offset >= last->p_offset + last->p_filesz)
            return false;
    return last->p_filesz == last->p_memsz;
}

// Moves a part of the first segment to the end of the last.
static void move_to_end(elf_copy *self, uint64_t start, uint64_t end) {
    Elf64_Phdr *last = outermost_load(self, true);
    uint64_t tail = last->p_offset + last->p_filesz;
    uint64_t padding = (start - tail) % MAX_ALIGNMENT;
    struct move move = {
        .offset = start,
        .address = outermost_load(self, false)->p_vaddr + start,
        .size = end - start,
        .offset_change = tail + padding - start,
    };
    move.address_change = last->p_vaddr + last->p_filesz + padding - move.address;
    last->p_filesz += padding + move.size;
    last->p_memsz = last->p_filesz;
    insert_gap(self, tail, round_up(padding + move.size));
    apply_move(self, &move);
}

// Frees the bytes for one header at `start`. The notes stay in the first page if they can, since
// core dumps and older kernels look for the build id only there.
static bool make_room(elf_copy *self, uint64_t start) {
    const Elf64_Phdr *first = outermost_load(self, false);
    if (!first || first->p_offset || !can_grow(self, outermost_load(self, true)))
        return false;
    uint64_t notes_end = start;
    const Elf64_Shdr *next;
    while ((next = section_from(self, notes_end)) && is_note_or_interpreter(self, next))
        notes_end = next->sh_offset + next->sh_size;
    uint64_t needed_end = notes_end + HEADER_SIZE;
    uint64_t tables_end = notes_end;
    while ((next = section_from(self, tables_end)) && next->sh_offset < needed_end &&
           is_loader_table(next))
        tables_end = next->sh_offset + next->sh_size;

    if (needed_end > first->p_filesz || (next && next->sh_offset < needed_end)) {
        // A static program has no tables.
        if (notes_end - start < HEADER_SIZE)
            return false;
        move_to_end(self, start, notes_end);
        return true;
    }
    struct move slide = {
        .offset = start,
        .address = first->p_vaddr + start,
        .size = notes_end - start,
        .offset_change = HEADER_SIZE,
        .address_change = HEADER_SIZE,
    };
    if (tables_end > notes_end)
        move_to_end(self, notes_end, tables_end);
    apply_move(self, &slide);
    return true;
}

bool elf_copy_add_program_header(elf_copy *self, const GElf_Phdr *header) {
    size_t count = file_header(self)->e_phnum;
    if (!make_room(self, file_header(self)->e_phoff + count * HEADER_SIZE))
        return false;
    Elf64_Phdr *headers = program_headers(self);
    for (size_t i = 0; i < count; i++) {
        if (headers[i].p_type == PT_PHDR) {
            headers[i].p_filesz = (count + 1) * HEADER_SIZE;
            headers[i].p_memsz = headers[i].p_filesz;
        }
    }
    headers[count] = *header;
    file_header(self)->e_phnum++;
    return true;
}

static Elf64_Shdr *section_named(const elf_copy *self, const char *name) {
    Elf64_Shdr *sections = section_headers(self);
    if (file_header(self)->e_shstrndx >= file_header(self)->e_shnum)
        return NULL;
    const Elf64_Shdr *names = &sections[file_header(self)->e_shstrndx];
    size_t size = strlen(name) + 1;
    for (size_t i = 0; names->sh_type == SHT_STRTAB && i < file_header(self)->e_shnum; i++)
        if (sections[i].sh_type != SHT_NOBITS && sections[i].sh_name + size <= names->sh_size &&
            memcmp(self->bytes + names->sh_offset + sections[i].sh_name, name, size) == 0)
            return &sections[i];
    return NULL;
}

uint8_t *elf_copy_section(const elf_copy *self, const char *name, size_t *ret_size) {
    const Elf64_Shdr *section = section_named(self, name);
    if (!section)
        return NULL;
    *ret_size = section->sh_size;
    return self->bytes + section->sh_offset;
}

void elf_copy_replace_section(elf_copy *self, const char *name, const void *bytes, size_t size) {
    Elf64_Shdr old = *section_named(self, name);
    g_assert(!(old.sh_flags & SHF_ALLOC));
    if (size > old.sh_size) {
        uint64_t end = self->size;
        insert_gap(self, end, size);
        section_named(self, name)->sh_offset = end;
    }
    Elf64_Shdr *section = section_named(self, name);
    section->sh_size = size;
    memcpy(self->bytes + section->sh_offset, bytes, size);
}

bool elf_find_program_header(const elf_file *file, uint32_t type, GElf_Phdr *ret) {
    for (int i = 0; gelf_getphdr(file->elf, i, ret); i++)
        if (ret->p_type == type)
            return true;
    return false;
}

bool elf_has_compressed_sections(const elf_file *file) {
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_flags & SHF_COMPRESSED)
            return true;
    return false;
}

// The unpacked bytes go to the end of the file.
static bool decompress_section(elf_copy *self, size_t index) {
    Elf64_Shdr packed = section_headers(self)[index];
    Elf64_Chdr header;
    if (packed.sh_size < sizeof header || packed.sh_type == SHT_NOBITS)
        return false;
    memcpy(&header, self->bytes + packed.sh_offset, sizeof header);
    uint64_t start = round_up(self->size);
    uint8_t *grown = header.ch_size <= MAX_UNPACKED_SIZE
                         ? g_try_realloc(self->bytes, start + header.ch_size)
                         : NULL;
    if (!grown)
        return false;
    memset(grown + self->size, 0, start - self->size);
    *self = (elf_copy){.bytes = grown, .size = start + header.ch_size};
    Elf64_Shdr *section = &section_headers(self)[index];
    section->sh_flags &= ~(uint64_t)SHF_COMPRESSED;
    section->sh_offset = start;
    section->sh_size = header.ch_size;
    section->sh_addralign = header.ch_addralign;
    return unpack_section(header.ch_type, grown + packed.sh_offset + sizeof header,
                          packed.sh_size - sizeof header, grown + start, header.ch_size);
}

fdotap_error *elf_copy_decompress(elf_copy *self) {
    for (size_t i = 0; i < file_header(self)->e_shnum; i++)
        if (section_headers(self)[i].sh_flags & SHF_COMPRESSED && !decompress_section(self, i))
            return error_new(FDOTAP_ERR_MALFORMED, "section %zu cannot be unpacked", i);
    return NULL;
}
