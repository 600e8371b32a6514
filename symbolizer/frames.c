#include "symbolizer/frames.h"

#include "core/cursor.h"
#include "core/numbers.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

// Bytes that know their own address, which relative pointers need.
struct placed_bytes {
    struct cursor c;
    uint64_t address;
    size_t word_size;
};

static struct placed_bytes place(const elf_file *binary, const uint8_t *start, size_t size,
                                 uint64_t address) {
    return (struct placed_bytes){cursor_over(start, size), address,
                                 binary->header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4};
}

static uint64_t read_number(struct placed_bytes *in, uint8_t encoding) {
    switch (encoding & 0x0f) {
    case DW_EH_PE_absptr:
        return cursor_le(&in->c, in->word_size);
    case DW_EH_PE_uleb128:
        return cursor_uleb(&in->c);
    case DW_EH_PE_sleb128:
        return cursor_sleb(&in->c);
    case DW_EH_PE_udata2:
        return cursor_le16(&in->c);
    case DW_EH_PE_sdata2:
        return (int16_t)cursor_le16(&in->c);
    case DW_EH_PE_udata4:
        return cursor_le32(&in->c);
    case DW_EH_PE_sdata4:
        return (int32_t)cursor_le32(&in->c);
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_le64(&in->c);
    default:
        in->c.failed = true;
        return 0;
    }
}

// Zero stays zero: it means that there is no pointer.
static uint64_t read_pointer(struct placed_bytes *in, uint8_t encoding) {
    if (encoding == DW_EH_PE_omit)
        return 0;
    uint64_t here = in->address + in->c.pos;
    uint64_t value = read_number(in, encoding);
    return value && (encoding & 0x70) == DW_EH_PE_pcrel ? here + value : value;
}

// What a CIE says about its FDEs.
struct encodings {
    uint8_t address, lsda;
};

static struct encodings read_encodings(const elf_file *binary, const Dwarf_CIE *cie) {
    struct encodings found = {DW_EH_PE_absptr, DW_EH_PE_omit};
    struct placed_bytes in = place(binary, cie->augmentation_data, cie->augmentation_data_size, 0);
    for (const char *letter = cie->augmentation; *letter && cursor_left(&in.c); letter++) {
        if (*letter == 'R')
            found.address = cursor_u8(&in.c);
        else if (*letter == 'L')
            found.lsda = cursor_u8(&in.c);
        else if (*letter == 'P')
            read_pointer(&in, cursor_u8(&in.c));
    }
    return found;
}

static bool read_frame(struct placed_bytes in, const struct encodings *encodings,
                       struct frame *ret) {
    *ret = (struct frame){read_pointer(&in, encodings->address)};
    ret->size = read_number(&in, encodings->address);
    if (encodings->lsda != DW_EH_PE_omit && cursor_uleb(&in.c))
        ret->lsda = read_pointer(&in, encodings->lsda);
    return !in.c.failed && ret->address && ret->size;
}

static int compare_frames(const void *left, const void *right) {
    return COMPARE(((const struct frame *)left)->address, ((const struct frame *)right)->address);
}

GArray *frames_read(const elf_file *binary) {
    GArray *frames = g_array_new(false, false, sizeof(struct frame));
    GElf_Shdr header;
    Elf_Data *data = elf_rawdata(elf_file_section(binary, ".eh_frame", &header), NULL);
    if (!data || !data->d_buf)
        return frames;
    g_autoptr(GHashTable) cies = g_hash_table_new_full(NULL, NULL, NULL, g_free); // By offset.
    Dwarf_CFI_Entry entry;
    for (Dwarf_Off offset = 0, next;
         dwarf_next_cfi(binary->header.e_ident, data, true, offset, &next, &entry) == 0 &&
         next > offset;
         offset = next) {
        if (dwarf_cfi_cie_p(&entry)) {
            struct encodings encodings = read_encodings(binary, &entry.cie);
            g_hash_table_insert(cies, GSIZE_TO_POINTER(offset),
                                g_memdup2(&encodings, sizeof encodings));
            continue;
        }
        const struct encodings *encodings =
            g_hash_table_lookup(cies, GSIZE_TO_POINTER(entry.fde.CIE_pointer));
        uint64_t address = header.sh_addr + (entry.fde.start - (const uint8_t *)data->d_buf);
        struct frame frame;
        if (encodings && entry.fde.start < entry.fde.end &&
            read_frame(place(binary, entry.fde.start, entry.fde.end - entry.fde.start, address),
                       encodings, &frame))
            g_array_append_val(frames, frame);
    }
    g_array_sort(frames, compare_frames);
    struct frame *all = (struct frame *)frames->data;
    size_t kept = 0;
    for (size_t i = 0; i < frames->len; i++)
        if (!kept || all[kept - 1].address != all[i].address)
            all[kept++] = all[i];
    return g_array_set_size(frames, kept);
}

void frames_landing_pads(const elf_file *binary, uint64_t function, uint64_t lsda, GArray *pads) {
    size_t size = 0;
    const uint8_t *start = lsda ? elf_file_bytes_at(binary, lsda, &size) : NULL;
    struct placed_bytes in = place(binary, start, size, lsda);
    uint8_t base_encoding = cursor_u8(&in.c);
    uint64_t base = base_encoding == DW_EH_PE_omit ? function : read_pointer(&in, base_encoding);
    if (cursor_u8(&in.c) != DW_EH_PE_omit)
        cursor_uleb(&in.c); // The offset of the type table.
    uint8_t encoding = cursor_u8(&in.c);
    uint64_t length = cursor_uleb(&in.c);
    in.c = cursor_slice(&in.c, length);
    while (cursor_left(&in.c)) {
        read_number(&in, encoding); // The start of a range of calls,
        read_number(&in, encoding); // and its length.
        uint64_t offset = read_number(&in, encoding), pad = base + offset;
        cursor_uleb(&in.c); // The action.
        if (offset && !in.c.failed)
            g_array_append_val(pads, pad);
    }
}
