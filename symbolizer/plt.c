#include "symbolizer/plt.h"

#include "core/numbers.h"
#include "core/sorted.h"
#include "symbolizer/instructions.h"
#include "symbolizer/symbol_table.h"

const char *const plt_section_names[] = {".plt", ".plt.got", ".plt.sec", ".iplt", NULL};

struct candidate {
    uint64_t slot;
    struct plt_stub stub;
    bool is_named;
};

static int compare_slots(const void *left, const void *right) {
    return COMPARE(((const struct candidate *)left)->slot, ((const struct candidate *)right)->slot);
}

// Every linker aligns stubs to 8 bytes. No instruction starts at a later multiple of 8 before the
// one that forms the slot's address: mold's jump is at byte 10, and follows one at byte 4.
static void find_candidates(const decoder *code, const GElf_Shdr *section, GArray *candidates) {
    g_autoptr(GArray) all = g_array_new(false, false, sizeof(struct instruction));
    uint64_t end = saturating_add(section->sh_addr, section->sh_size);
    decoder_sweep(code, section->sh_addr, end, all);
    size_t first = candidates->len;
    uint64_t page = 0, start = section->sh_addr;
    for (size_t i = 0; i < all->len; i++) {
        const struct instruction *at = &g_array_index(all, struct instruction, i);
        struct candidate found = {0};
        if (at->address % 8 == 0 && at->operand != OPERAND_PAGE_OFFSET)
            start = at->address;
        if (at->operand == OPERAND_PAGE) {
            page = at->target;
            continue;
        }
        if (at->kind == INSTRUCTION_JUMP && at->operand == OPERAND_MEMORY)
            found.slot = at->target;
        else if (at->operand == OPERAND_PAGE_OFFSET)
            found.slot = page + at->target;
        else
            continue;
        found.stub.address = start;
        g_array_append_val(candidates, found);
    }
    for (size_t i = candidates->len; i-- > first;) {
        struct plt_stub *stub = &g_array_index(candidates, struct candidate, i).stub;
        stub->size = end - stub->address;
        end = stub->address;
    }
}

static void name_candidates(const elf_file *binary, GArray *candidates) {
    g_auto(symbol_table) table = symbol_table_open(binary->elf, SHT_DYNSYM);
    for (size_t index = 1; index < table.sections->len; index++) {
        const GElf_Shdr *header = &g_array_index(table.sections, GElf_Shdr, index);
        if (header->sh_type != SHT_RELA || !(header->sh_flags & SHF_ALLOC))
            continue;
        Elf_Data *data = elf_getdata(elf_getscn(binary->elf, index), NULL);
        GElf_Rela relocation;
        for (int i = 0; data && gelf_getrela(data, i, &relocation); i++) {
            uint32_t type = GELF_R_TYPE(relocation.r_info), symbol = GELF_R_SYM(relocation.r_info);
            bool is_indirect = type == R_X86_64_IRELATIVE || type == R_AARCH64_IRELATIVE;
            struct candidate *all = (struct candidate *)candidates->data;
            struct candidate *found = FIND_SORTED(all, candidates->len, .slot, relocation.r_offset);
            if (!found || (!symbol && !is_indirect))
                continue;
            found->is_named = true;
            found->stub.target = symbol ? symbol_table_get(&table, symbol).name : NULL;
            found->stub.resolver = symbol ? 0 : relocation.r_addend;
        }
    }
}

GArray *plt_stubs(const elf_file *binary) {
    GArray *stubs = g_array_new(false, false, sizeof(struct plt_stub));
    g_autoptr(decoder) code = NULL;
    g_autoptr(fdotap_error) unsupported = decoder_open(binary, &code);
    if (unsupported)
        return stubs;
    g_autoptr(GArray) candidates = g_array_new(false, false, sizeof(struct candidate));
    for (const char *const *name = plt_section_names; *name; name++) {
        GElf_Shdr section;
        if (elf_file_section(binary, *name, &section) && section.sh_type == SHT_PROGBITS)
            find_candidates(code, &section, candidates);
    }
    g_array_sort(candidates, compare_slots);
    name_candidates(binary, candidates);
    for (size_t i = 0; i < candidates->len; i++) {
        const struct candidate *candidate = &g_array_index(candidates, struct candidate, i);
        if (candidate->is_named)
            g_array_append_val(stubs, candidate->stub);
    }
    return stubs;
}
