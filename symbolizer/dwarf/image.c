#include "symbolizer/dwarf/image.h"

#include "core/fd.h"
#include "symbolizer/dwarf/unit_chain.h"

#include <errno.h>
#include <fcntl.h>
#include <zlib.h>
#include <zstd.h>

#define COMPRESSION_ZSTD 2 // ELFCOMPRESS_ZSTD, which older headers lack.
#define MAX_SECTION_SIZE ((uint64_t)16 << 30)
#define MAX_COMPRESSION_RATIO 4096
#define THREAD_WORTHY_SIZE (1 << 20)

enum { SECTION_INFO, SECTION_LINE, SECTION_STR, SECTION_LINE_STR, SECTION_ABBREV };
static const char *const section_names[] = {"info", "line",        "str",    "line_str", "abbrev",
                                            "addr", "str_offsets", "ranges", "rnglists", "types"};
enum { SECTION_COUNT = G_N_ELEMENTS(section_names) };

// What libdw gets in place of a section's bytes in the file.
struct replacement {
    uint8_t *data;
    size_t size;
};

struct dwarf_image {
    char *path;
    int fd;
    struct replacement replacements[SECTION_COUNT];
    GMappedFile *names; // If set, the replacement for .debug_str lies in it.
};

// "info" for .debug_info and for .zdebug_info, or NULL.
static const char *debug_section_name(Elf *elf, Elf_Scn *section, GElf_Shdr *ret_header) {
    size_t names;
    if (elf_getshdrstrndx(elf, &names) != 0 || !gelf_getshdr(section, ret_header) ||
        ret_header->sh_type == SHT_NOBITS)
        return NULL;
    const char *name = elf_strptr(elf, names, ret_header->sh_name) ?: "";
    if (g_str_has_prefix(name, ".debug_") || g_str_has_prefix(name, ".zdebug_"))
        return strchr(name, '_') + 1;
    return NULL;
}

static int section_kind(const char *name) {
    for (int kind = 0; name && kind < SECTION_COUNT; kind++)
        if (strcmp(name, section_names[kind]) == 0)
            return kind;
    return -1;
}

bool elf_has_dwarf(const elf_file *file) {
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
        if (section_kind(debug_section_name(file->elf, section, &header)) == SECTION_INFO)
            return header.sh_size > 0;
    return false;
}

struct inflation {
    struct cursor packed;
    GElf_Chdr header;
    struct replacement *result;
    GThread *thread;
};

static void *inflate_section(void *argument) {
    const struct inflation *job = argument;
    uint64_t size = job->header.ch_size;
    if (job->packed.failed || size > MAX_SECTION_SIZE ||
        size / MAX_COMPRESSION_RATIO > job->packed.size)
        return NULL;
    g_autofree uint8_t *data = g_try_malloc(MAX(size, 1));
    uLongf got = size;
    bool ok = false;
    if (data && job->header.ch_type == ELFCOMPRESS_ZLIB)
        ok = uncompress(data, &got, job->packed.data, job->packed.size) == Z_OK && got == size;
    else if (data && job->header.ch_type == COMPRESSION_ZSTD)
        ok = ZSTD_decompress(data, size, job->packed.data, job->packed.size) == size;
    if (ok)
        *job->result = (struct replacement){g_steal_pointer(&data), size};
    return NULL;
}

static struct cursor section_bytes(const elf_file *file, const GElf_Shdr *header, size_t skip) {
    struct cursor c = cursor_over(file->image, file->size);
    cursor_seek(&c, header->sh_offset);
    struct cursor section = cursor_slice(&c, header->sh_size);
    cursor_bytes(&section, skip);
    return cursor_slice(&section, cursor_left(&section));
}

static fdotap_error *inflate_sections(dwarf_image *image, const elf_file *file) {
    struct inflation jobs[SECTION_COUNT] = {0};
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        GElf_Shdr header;
        int kind = section_kind(debug_section_name(file->elf, section, &header));
        if (kind < 0 || !(header.sh_flags & SHF_COMPRESSED) || jobs[kind].result)
            continue;
        struct inflation *job = &jobs[kind];
        job->result = &image->replacements[kind];
        job->packed =
            section_bytes(file, &header, gelf_fsize(file->elf, ELF_T_CHDR, 1, EV_CURRENT));
        job->packed.failed |= !gelf_getchdr(section, &job->header);
        if (job->packed.size >= THREAD_WORTHY_SIZE)
            job->thread = g_thread_try_new("inflate", inflate_section, job, NULL);
        if (!job->thread)
            inflate_section(job);
    }
    const char *failed = NULL;
    for (int kind = 0; kind < SECTION_COUNT; kind++) {
        if (jobs[kind].thread)
            g_thread_join(jobs[kind].thread);
        if (jobs[kind].result && !jobs[kind].result->data)
            failed = section_names[kind];
    }
    if (!failed)
        return NULL;
    return error_with_hint(
        error_new(FDOTAP_ERR_MALFORMED,
                  "%s: cannot decompress .debug_%s: it is damaged, or over 16 GiB", file->path,
                  failed),
        "copy or build the file again");
}

static struct cursor contents(const dwarf_image *image, const elf_file *file, int kind) {
    const struct replacement *replacement = &image->replacements[kind];
    g_autofree char *name = g_strconcat(".debug_", section_names[kind], NULL);
    GElf_Shdr header;
    if (!replacement->data && elf_file_section(file, name, &header) && header.sh_type != SHT_NOBITS)
        return section_bytes(file, &header, 0);
    return cursor_over(replacement->data, replacement->size);
}

static void mend_units(dwarf_image *image, const elf_file *file) {
    struct cursor units = contents(image, file, SECTION_INFO);
    // Beside .debug_info there may be a .zdebug_abbrev, whose size is not known yet.
    struct unit_chain chain = {units.data, units.size,
                               contents(image, file, SECTION_ABBREV).size ?: UINT64_MAX, file->elf};
    if (unit_chain_is_whole(&chain))
        return;
    struct replacement *copy = &image->replacements[SECTION_INFO];
    if (!copy->data)
        *copy = (struct replacement){g_memdup2(units.data, units.size), units.size};
    chain.data = copy->data;
    unit_chain_mend(&chain, copy->data);
}

// Each handle maps the file anew, and names stay in use, so each would hold all of them.
static void share_names(dwarf_image *image, const elf_file *file) {
    struct replacement *shared = &image->replacements[SECTION_STR];
    struct cursor names = contents(image, file, SECTION_STR);
    if (shared->data || !names.size)
        return;
    g_autoptr(GMappedFile) mapped = g_mapped_file_new_from_fd(image->fd, false, NULL);
    if (!mapped || g_mapped_file_get_length(mapped) != file->size)
        return;
    uint8_t *start = (uint8_t *)g_mapped_file_get_contents(mapped);
    *shared = (struct replacement){start + (names.data - file->image), names.size};
    image->names = g_steal_pointer(&mapped);
}

fdotap_error *dwarf_image_new(const elf_file *file, dwarf_image **ret) {
    if (file->header.e_ident[EI_DATA] != ELFDATA2LSB)
        return error_new(FDOTAP_ERR_UNSUPPORTED, "%s: big-endian DWARF is not supported",
                         file->path);
    int fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        return error_from_errno(errno, "cannot open %s", file->path);
    dwarf_image *image = g_new(dwarf_image, 1);
    *image = (dwarf_image){.path = g_strdup(file->path), .fd = fd};
    fdotap_error *err = inflate_sections(image, file);
    if (err) {
        dwarf_image_free(image);
        return err;
    }
    mend_units(image, file);
    share_names(image, file);
    *ret = image;
    return NULL;
}

void dwarf_image_free(dwarf_image *image) {
    if (!image)
        return;
    for (int kind = 0; kind < SECTION_COUNT; kind++)
        if (kind != SECTION_STR || !image->names)
            g_free(image->replacements[kind].data);
    g_clear_pointer(&image->names, g_mapped_file_unref);
    fd_clear(&image->fd);
    g_free(image->path);
    g_free(image);
}

static void set_contents(Elf_Data *data, const struct replacement *replacement) {
    if (data && replacement->data) {
        data->d_buf = replacement->data;
        data->d_size = replacement->size;
        data->d_type = ELF_T_BYTE;
    }
}

// Edits libelf's copy of the section table. The handle keeps its descriptor, unlike one over a
// patched copy in memory, and so libdw still finds .dwo and .dwp files beside the file.
static void substitute_sections(const dwarf_image *image, Elf *elf) {
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        const char *name = debug_section_name(elf, section, &header);
        if (!name)
            continue;
        int kind = section_kind(name);
        if (kind < 0) {
            header.sh_type = SHT_NOBITS;
        } else {
            // Releases of libdw differ in which of the two they ask for.
            set_contents(elf_getdata(section, NULL), &image->replacements[kind]);
            set_contents(elf_rawdata(section, NULL), &image->replacements[kind]);
            header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
        }
        gelf_update_shdr(section, &header);
    }
}

// Older releases of libdw trust a string section to end in a NUL.
static void drop_unended_string(Elf_Data *data) {
    if (!data || !data->d_buf)
        return;
    const char *start = data->d_buf, *last = memrchr(start, 0, data->d_size);
    data->d_size = last ? last + 1 - start : 0;
}

// libdw has by now inflated the old .zdebug_* sections in place.
static void find_line_sections(struct dwarf_handle *handle) {
    struct cursor *wanted[SECTION_COUNT] = {[SECTION_LINE] = &handle->lines.line,
                                            [SECTION_STR] = &handle->lines.str,
                                            [SECTION_LINE_STR] = &handle->lines.line_str};
    handle->lines.line = handle->lines.str = handle->lines.line_str = cursor_over(NULL, 0);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(handle->elf, section));) {
        GElf_Shdr header;
        int kind = section_kind(debug_section_name(handle->elf, section, &header));
        if (kind < 0 || !wanted[kind])
            continue;
        Elf_Data *data = elf_getdata(section, NULL);
        if (kind != SECTION_LINE) {
            drop_unended_string(data);
            drop_unended_string(elf_rawdata(section, NULL));
        }
        if (data && data->d_buf)
            *wanted[kind] = cursor_over(data->d_buf, data->d_size);
    }
}

fdotap_error *dwarf_handle_open(const dwarf_image *image, struct dwarf_handle *ret) {
    *ret = (struct dwarf_handle){.elf = elf_begin(image->fd, ELF_C_READ_MMAP, NULL)};
    if (!ret->elf)
        return error_new(FDOTAP_ERR_SYSTEM, "cannot read %s: %s", image->path, elf_errmsg(-1));
    ret->unit_trail = ret->line_trail = (struct page_trail){ret->elf};
    substitute_sections(image, ret->elf);
    ret->dwarf = dwarf_begin_elf(ret->elf, DWARF_C_READ, NULL);
    if (!ret->dwarf)
        return error_with_hint(error_new(FDOTAP_ERR_MALFORMED,
                                         "%s: cannot read the debug information: %s", image->path,
                                         dwarf_errmsg(-1)),
                               "copy or build the file again");
    find_line_sections(ret);
    return NULL;
}

void dwarf_handle_close(struct dwarf_handle *handle) {
    dwarf_end(handle->dwarf);
    elf_end(handle->elf);
}
