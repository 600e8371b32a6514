#include "symbolizer/dwarf/file.h"

#include "core/array.h"
#include "core/parallel.h"
#include "core/unpack.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#define COMPRESSION_NONE 0
#define MAX_SECTION_SIZE ((uint64_t)16 << 30)
#define MAX_COMPRESSION_RATIO 4096
#define THREAD_WORTHY_SIZE (1 << 20)
#define RELEASE_STRIDE (4 << 20)

static const char *const section_names[DWARF_SECTION_COUNT] = {
    [DWARF_INFO] = "info",         [DWARF_ABBREV] = "abbrev",
    [DWARF_LINE] = "line",         [DWARF_STR] = "str",
    [DWARF_LINE_STR] = "line_str", [DWARF_STR_OFFSETS] = "str_offsets",
    [DWARF_ADDR] = "addr",         [DWARF_RANGES] = "ranges",
    [DWARF_RNGLISTS] = "rnglists", [DWARF_CU_INDEX] = "cu_index",
};

// An ELF section that holds a DWARF section or, where several have one name, a piece of it. GCC
// gives each type unit of a .dwo file a .debug_info.dwo of its own.
struct piece {
    enum dwarf_section section;
    struct cursor stored; // Without the header of its compression.
    uint32_t compression;
    uint64_t size;
    uint8_t *destination; // NULL if it is read in place.
    bool is_damaged;
};
DEFINE_ARRAY(piece_array, struct piece);

static const char *suffix_of(enum dwarf_part part, enum dwarf_section section) {
    return part == DWARF_SPLIT && section != DWARF_CU_INDEX ? ".dwo" : "";
}

static bool identify(const char *name, enum dwarf_part part, enum dwarf_section *ret) {
    if (!g_str_has_prefix(name, ".debug_") && !g_str_has_prefix(name, ".zdebug_"))
        return false;
    const char *rest = strchr(name, '_') + 1;
    for (*ret = 0; *ret < DWARF_SECTION_COUNT; ++*ret) {
        const char *wanted = section_names[*ret];
        if (g_str_has_prefix(rest, wanted) &&
            g_str_equal(rest + strlen(wanted), suffix_of(part, *ret)))
            return true;
    }
    return false;
}

static void read_compression_header(const elf_file *elf, struct piece *piece) {
    size_t word_size = elf->header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
    piece->compression = (uint32_t)cursor_le(&piece->stored, word_size);
    piece->size = cursor_le(&piece->stored, word_size);
    cursor_bytes(&piece->stored, word_size); // The alignment.
}

// The older form, in sections named .zdebug_*, is "ZLIB" and a big-endian size.
static void read_gnu_compression_header(struct piece *piece) {
    cursor_bytes(&piece->stored, strlen("ZLIB"));
    piece->compression = ELFCOMPRESS_ZLIB;
    piece->size = GUINT64_SWAP_LE_BE(cursor_le64(&piece->stored));
}

// `image` is a mapping of the whole file.
static piece_array *find_pieces(const elf_file *elf, const uint8_t *image, enum dwarf_part part) {
    piece_array *pieces = piece_array_new();
    size_t names;
    if (elf_getshdrstrndx(elf->elf, &names) != 0)
        return pieces;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf->elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS || !header.sh_size)
            continue;
        const char *name = elf_strptr(elf->elf, names, header.sh_name) ?: "";
        struct piece piece = {.size = header.sh_size};
        if (!identify(name, part, &piece.section))
            continue;
        struct cursor whole = cursor_over(image, elf->size);
        cursor_seek(&whole, header.sh_offset);
        piece.stored = cursor_slice(&whole, header.sh_size);
        if (header.sh_flags & SHF_COMPRESSED)
            read_compression_header(elf, &piece);
        else if (g_str_has_prefix(name, ".zdebug_"))
            read_gnu_compression_header(&piece);
        piece.stored = cursor_slice(&piece.stored, cursor_left(&piece.stored));
        piece_array_append(pieces, piece);
    }
    return pieces;
}

bool elf_has_dwarf(const elf_file *elf) {
    g_autoptr(piece_array) pieces = find_pieces(elf, elf->image, DWARF_MAIN);
    for (size_t i = 0; i < pieces->count; i++)
        if (pieces->items[i].section == DWARF_INFO)
            return true;
    return false;
}

static fdotap_error *unreadable(const dwarf_file *file, const struct piece *piece) {
    bool is_compressed = piece->compression != COMPRESSION_NONE;
    return error_with_hint(
        error_new(FDOTAP_ERR_MALFORMED, "%s: cannot %s .debug_%s%s: it is damaged, or over 16 GiB",
                  file->path, is_compressed ? "decompress" : "read", section_names[piece->section],
                  suffix_of(file->part, piece->section)),
        "copy or build the file again");
}

// Points the section at the file, or else gives each of its pieces a place in a new buffer.
static fdotap_error *place_section(dwarf_file *file, enum dwarf_section section,
                                   piece_array *pieces) {
    const struct piece *last = NULL;
    uint64_t size = 0;
    for (size_t i = 0; i < pieces->count; i++) {
        if (pieces->items[i].section != section)
            continue;
        last = &pieces->items[i];
        if (last->stored.failed || last->size > MAX_SECTION_SIZE - size ||
            (size + last->size) / MAX_COMPRESSION_RATIO > file->mapping_size)
            return unreadable(file, last);
        size += last->size;
    }
    if (!size) {
        file->sections[section] = cursor_over(NULL, 0);
        return NULL;
    }
    if (last->size == size && last->compression == COMPRESSION_NONE) {
        file->sections[section] = last->stored;
        return NULL;
    }
    uint8_t *next = g_try_malloc(size);
    if (!next)
        return error_from_errno(ENOMEM, "%s: cannot unpack .debug_%s", file->path,
                                section_names[section]);
    file->unpacked[section] = next;
    file->sections[section] = cursor_over(next, size);
    for (size_t i = 0; i < pieces->count; i++) {
        if (pieces->items[i].section == section) {
            pieces->items[i].destination = next;
            next += pieces->items[i].size;
        }
    }
    return NULL;
}

static bool unpack(const struct piece *piece) {
    const struct cursor *stored = &piece->stored;
    if (piece->compression != COMPRESSION_NONE)
        return unpack_section(piece->compression, stored->data, stored->size, piece->destination,
                              piece->size);
    if (stored->size != piece->size)
        return false;
    memcpy(piece->destination, stored->data, piece->size);
    return true;
}

static void unpack_item(void *context, size_t worker, size_t item) {
    struct piece *piece = &((piece_array *)context)->items[item];
    piece->is_damaged = piece->destination && !unpack(piece);
}

static fdotap_error *unpack_all(const dwarf_file *file, piece_array *pieces) {
    size_t large = 0;
    for (size_t i = 0; i < pieces->count; i++)
        large += pieces->items[i].destination && pieces->items[i].size >= THREAD_WORTHY_SIZE;
    parallel_for(parallel_workers(large), pieces->count, unpack_item, pieces);
    for (size_t i = 0; i < pieces->count; i++)
        if (pieces->items[i].is_damaged)
            return unreadable(file, &pieces->items[i]);
    return NULL;
}

// The mapping is fdotap's own, of a file, and never written to. So a page that is dropped comes
// back with the same bytes.
static void release_pages(const dwarf_file *file, uint64_t start, uint64_t end) {
    g_assert(start <= end && end <= file->mapping_size);
    start -= start % (uint64_t)getpagesize();
    madvise(file->mapping + start, end - start, MADV_DONTNEED);
}

static void drop_unended_string(struct cursor *strings) {
    const uint8_t *last = memrchr(strings->data, 0, strings->size);
    strings->size = last ? last + 1 - strings->data : 0;
}

fdotap_error *dwarf_file_open(const elf_file *elf, enum dwarf_part part, dwarf_file **ret) {
    if (elf->header.e_ident[EI_DATA] != ELFDATA2LSB)
        return error_new(FDOTAP_ERR_UNSUPPORTED, "%s: big-endian DWARF is not supported",
                         elf->path);
    void *mapping = mmap(NULL, elf->size, PROT_READ, MAP_PRIVATE, elf->fd, 0);
    if (mapping == MAP_FAILED)
        return error_from_errno(errno, "cannot map %s", elf->path);
    g_autoptr(dwarf_file) file = g_new(dwarf_file, 1);
    *file = (dwarf_file){
        .path = g_strdup(elf->path), .part = part, .mapping = mapping, .mapping_size = elf->size};
    g_autoptr(piece_array) pieces = find_pieces(elf, mapping, part);
    for (enum dwarf_section section = 0; section < DWARF_SECTION_COUNT; section++)
        TRY(place_section(file, section, pieces));
    TRY(unpack_all(file, pieces));
    release_pages(file, 0, file->mapping_size); // Those of the compressed bytes.
    drop_unended_string(&file->sections[DWARF_STR]);
    drop_unended_string(&file->sections[DWARF_LINE_STR]);
    *ret = g_steal_pointer(&file);
    return NULL;
}

void dwarf_file_free(dwarf_file *file) {
    if (!file)
        return;
    for (enum dwarf_section section = 0; section < DWARF_SECTION_COUNT; section++)
        g_free(file->unpacked[section]);
    munmap(file->mapping, file->mapping_size);
    g_free(file->path);
    g_free(file);
}

// Releases all earlier pages, not just the last stride: one touch maps its neighbours too, and
// references lead backwards.
void dwarf_file_advance(const dwarf_file *file, enum dwarf_section section, uint64_t offset,
                        uint64_t *released) {
    const struct cursor *bytes = &file->sections[section];
    if (file->unpacked[section] || offset >= bytes->size)
        return;
    if (offset >= *released && offset - *released < RELEASE_STRIDE)
        return;
    uint64_t start = bytes->data - file->mapping;
    release_pages(file, start, start + offset);
    *released = offset;
}

char *dwarf_damage_text(const struct dwarf_damage *damage, const char *path) {
    bool is_elsewhere = !g_str_equal(damage->file->path, path);
    return g_strdup_printf("bad %s at offset %#" PRIx64 " of .debug_%s%s%s%s", damage->field,
                           damage->offset, section_names[damage->section],
                           suffix_of(damage->file->part, damage->section),
                           is_elsewhere ? " in " : "", is_elsewhere ? damage->file->path : "");
}
