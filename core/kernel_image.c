#include "core/kernel_image.h"

#include "core/numbers.h"

#define TEXT_OFFSET (UINT64_C(1) << 40)
#define STEXT_OFFSET (UINT64_C(2) << 40)
// How far the kernel's code can lie before and after the symbol.
#define REACH_BEFORE (UINT64_C(16) << 20)
#define REACH_AFTER (UINT64_C(1) << 30)

bool kernel_span_of(const char *name, struct kernel_span mapping, struct kernel_span *ret) {
    if (!g_str_has_prefix(name, KERNEL_PATH))
        return false;
    const char *symbol = name + strlen(KERNEL_PATH);
    bool is_stext = g_str_equal(symbol, "_stext");
    if (*symbol && !is_stext && !g_str_equal(symbol, "_text"))
        return false;
    uint64_t reference = mapping.offset ?: mapping.start;
    if (!(reference >> 63))
        return false;
    uint64_t start = MAX(mapping.start, reference - REACH_BEFORE);
    uint64_t end =
        MIN(saturating_add(mapping.start, mapping.size), saturating_add(reference, REACH_AFTER));
    *ret = (struct kernel_span){
        .start = start,
        .size = end - start,
        .offset = (is_stext ? STEXT_OFFSET : TEXT_OFFSET) + start - reference,
    };
    return start < end;
}

static const struct segment *first_code(const elf_file *file) {
    for (size_t i = 0; i < file->segments->len; i++)
        if (g_array_index(file->segments, struct segment, i).flags & PF_X)
            return &g_array_index(file->segments, struct segment, i);
    return NULL;
}

bool elf_is_kernel(const elf_file *file) {
    const struct segment *code = first_code(file);
    return code && code->address >> 63;
}

static uint64_t symbol_address(const elf_file *file, const char *name, uint64_t otherwise) {
    GElf_Shdr table;
    Elf_Data *symbols = elf_getdata(elf_file_section(file, ".symtab", &table), NULL);
    GElf_Sym symbol;
    for (int i = 0; symbols && gelf_getsym(symbols, i, &symbol); i++)
        if (g_strcmp0(elf_strptr(file->elf, table.sh_link, symbol.st_name), name) == 0)
            return symbol.st_value;
    return otherwise;
}

static void add_around(const elf_file *file, uint64_t symbol, uint64_t offset, GArray *segments) {
    for (size_t i = 0; i < file->segments->len; i++) {
        struct segment segment = g_array_index(file->segments, struct segment, i);
        segment.offset = offset + segment.address - symbol;
        if (segment.flags & PF_X)
            g_array_append_val(segments, segment);
    }
}

// In a stripped file, the symbols are taken to be where the kernel's linker scripts put them.
void kernel_segments_add(const elf_file *file, GArray *segments) {
    const struct segment *code = first_code(file);
    if (!code)
        return;
    GElf_Shdr text = {.sh_addr = code->address};
    elf_file_section(file, ".text", &text);
    add_around(file, symbol_address(file, "_text", code->address), TEXT_OFFSET, segments);
    add_around(file, symbol_address(file, "_stext", text.sh_addr), STEXT_OFFSET, segments);
}
