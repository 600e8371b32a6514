#include "writer/bolt/functions.h"

#include "core/numbers.h"
#include "core/sorted.h"
#include "symbolizer/frames.h"
#include "symbolizer/plt.h"

#include <string.h>

// While loading, a function's `end` is that of its section.

struct code_symbol {
    uint64_t address;
    uint32_t index;
    uint8_t rank; // Among aliases: functions, then others, then sections.
    bool has_file;
};

struct loader {
    bolt_functions *result;
    GArray *functions; // struct bolt_function.
    GArray *frames;    // struct frame.
    GArray *plt;       // GElf_Shdr of the PLT sections.
};

static bool is_code(const GElf_Shdr *section) {
    return section && (section->sh_flags & SHF_ALLOC) && (section->sh_flags & SHF_EXECINSTR) &&
           section->sh_type != SHT_NOBITS;
}

static bool section_holds(const GElf_Shdr *section, uint64_t address) {
    return address - section->sh_addr < section->sh_size;
}

static uint64_t section_end(const GElf_Shdr *section) {
    return saturating_add(section->sh_addr, section->sh_size);
}

static const GElf_Shdr *code_section_at(const GArray *sections, uint64_t address) {
    for (size_t i = 0; i < sections->len; i++) {
        const GElf_Shdr *section = &g_array_index(sections, GElf_Shdr, i);
        if (is_code(section) && section_holds(section, address))
            return section;
    }
    return NULL;
}

static bool marks_code(const struct loader *l, const struct table_symbol *symbol) {
    if (!is_code(symbol->section) || !section_holds(symbol->section, symbol->address) ||
        symbol->size > section_end(symbol->section) - symbol->address || !symbol->address)
        return false;
    if (symbol->type == STT_FUNC)
        return true;
    if (symbol->type == STT_SECTION)
        return !code_section_at(l->plt, symbol->address);
    bool is_arm_marker = l->result->binary->header.e_machine == EM_AARCH64 && *symbol->name == '$';
    return !is_arm_marker && strcmp(symbol->name, "__hot_start") != 0 &&
           strcmp(symbol->name, "__hot_end") != 0;
}

static int compare_symbols(const void *left, const void *right) {
    const struct code_symbol *a = left, *b = right;
    return COMPARE(a->address, b->address) ?: COMPARE(a->rank, b->rank);
}

static GArray *sorted_code_symbols(const struct loader *l) {
    GArray *symbols = g_array_new(false, false, sizeof(struct code_symbol));
    bool has_file = false;
    for (size_t i = 1; i < l->result->table.count; i++) {
        struct table_symbol symbol = symbol_table_get(&l->result->table, i);
        if (symbol.type == STT_FILE)
            has_file = *symbol.name;
        if (!marks_code(l, &symbol))
            continue;
        struct code_symbol found = {
            symbol.address, i, (symbol.type != STT_FUNC) + (symbol.type == STT_SECTION),
            has_file && symbol.type == STT_FUNC && symbol.binding == STB_LOCAL};
        g_array_append_val(symbols, found);
    }
    g_array_sort(symbols, compare_symbols); // Stable, so aliases stay in the table's order.
    return symbols;
}

// Assembly without sizes: its local labels are told from its functions only by their binding.
static bool is_label_of(const struct bolt_function *function, const struct table_symbol *symbol) {
    return !function->size && symbol->address < function->end && symbol->type == STT_NOTYPE &&
           symbol->binding == STB_LOCAL;
}

static void add_symbols(struct loader *l) {
    g_autoptr(GArray) symbols = sorted_code_symbols(l);
    const struct frame *frames = (struct frame *)l->frames->data;
    struct bolt_function *last = NULL;
    for (size_t i = 0, frame = 0; i < symbols->len; i++) {
        const struct code_symbol *at = &g_array_index(symbols, struct code_symbol, i);
        struct table_symbol symbol = symbol_table_get(&l->result->table, at->index);
        if (last && last->address == at->address) {
            if (symbol.type == STT_FUNC || !last->size)
                last->size = MAX(last->size, symbol.size);
            last->file_symbol = last->file_symbol ?: at->has_file ? at->index : 0;
            continue;
        }
        if (last && (bolt_function_holds(last, at->address) || is_label_of(last, &symbol))) {
            if (!g_str_has_prefix(symbol.name, ".L"))
                g_array_append_val(l->result->inner_symbols, at->address);
            continue;
        }
        struct bolt_function function = {at->address, symbol.size, section_end(symbol.section),
                                         .symbol = at->index,
                                         .file_symbol = at->has_file ? at->index : 0};
        while (frame < l->frames->len && frames[frame].address < at->address)
            frame++;
        if (frame < l->frames->len && frames[frame].address == at->address) {
            function.size = MAX(function.size, frames[frame].size);
            function.lsda = frames[frame].lsda;
        }
        g_array_append_val(l->functions, function);
        last = &g_array_index(l->functions, struct bolt_function, l->functions->len - 1);
    }
}

static void add_unnamed_frames(struct loader *l) {
    size_t named = l->functions->len, below = 0;
    for (size_t i = 0; i < l->frames->len; i++) {
        const struct frame *frame = &g_array_index(l->frames, struct frame, i);
        const struct bolt_function *all = (struct bolt_function *)l->functions->data;
        while (below < named && all[below].address <= frame->address)
            below++;
        if (below && bolt_function_holds(&all[below - 1], frame->address))
            continue;
        const GElf_Shdr *section = code_section_at(l->result->table.sections, frame->address);
        if (!section || code_section_at(l->plt, frame->address))
            continue;
        struct bolt_function function = {frame->address, frame->size, section_end(section),
                                         frame->lsda, .kind = FUNCTION_FRAME};
        g_array_append_val(l->functions, function);
    }
}

// Returns the sections' headers, as functions.
static GArray *find_plt(struct loader *l) {
    const elf_file *binary = l->result->binary;
    GArray *headers = g_array_new(false, false, sizeof(struct bolt_function));
    for (const char *const *name = plt_section_names; *name; name++) {
        GElf_Shdr section;
        if (!elf_file_section(binary, *name, &section) || !section.sh_size)
            continue;
        struct bolt_function header = {section.sh_addr, .end = section_end(&section), .name = *name,
                                       .kind = FUNCTION_PLT_HEADER};
        g_array_append_val(headers, header);
        g_array_append_val(l->plt, section);
    }
    return headers;
}

static void add_stubs(struct loader *l) {
    // Without either, as when GNU ld links statically, llvm-bolt finds no relocations.
    if (!elf_file_section(l->result->binary, ".dynamic", NULL) &&
        !elf_file_section(l->result->binary, ".rela.dyn", NULL))
        return;
    g_autoptr(GArray) stubs = plt_stubs(l->result->binary);
    for (size_t i = 0; i < stubs->len; i++) {
        const struct plt_stub *stub = &g_array_index(stubs, struct plt_stub, i);
        const GElf_Shdr *section = code_section_at(l->plt, stub->address);
        if (!section)
            continue;
        struct bolt_function function = {stub->address, .end = section_end(section),
                                         .name = stub->target, .resolver = stub->resolver,
                                         .kind = FUNCTION_STUB};
        g_array_append_val(l->functions, function);
    }
}

static int compare_functions(const void *left, const void *right) {
    const struct bolt_function *a = left, *b = right;
    return COMPARE(a->address, b->address) ?: COMPARE(a->kind, b->kind);
}

// The first `sorted` functions are in order already, and the rest are few.
static void settle_boundaries(bolt_functions *result, GArray *functions, size_t sorted) {
    struct bolt_function *from = (struct bolt_function *)functions->data;
    if (functions->len > sorted)
        qsort(from + sorted, functions->len - sorted, sizeof *from, compare_functions);
    struct bolt_function *all = result->all = g_new(struct bolt_function, functions->len);
    size_t count = 0;
    for (size_t a = 0, b = sorted; a < sorted || b < functions->len;) {
        bool takes_a =
            b == functions->len || (a < sorted && compare_functions(&from[a], &from[b]) <= 0);
        const struct bolt_function *next = &from[takes_a ? a++ : b++];
        if (!count || all[count - 1].address != next->address)
            all[count++] = *next;
    }
    result->count = count;
    for (size_t i = 0; i < count; i++) {
        if (i + 1 < count)
            all[i].end = MIN(all[i].end, all[i + 1].address);
        uint64_t room = all[i].end - all[i].address;
        all[i].size = all[i].size ? MIN(all[i].size, room) : room;
        all[i].next_relative = i;
    }
}

static size_t slice_of(const bolt_functions *functions, uint64_t address) {
    return (address - functions->all[0].address) >> functions->slice_bits;
}

// A search of all functions would miss the cache at nearly every step.
static void cut_slices(bolt_functions *functions) {
    if (!functions->count)
        return;
    uint64_t last = functions->all[functions->count - 1].address;
    while (slice_of(functions, last) > functions->count)
        functions->slice_bits++;
    functions->slice_count = slice_of(functions, last) + 1;
    uint32_t *before = functions->before_slice = g_new0(uint32_t, functions->slice_count + 1);
    for (size_t i = 0; i < functions->count; i++)
        before[slice_of(functions, functions->all[i].address) + 1]++;
    for (size_t slice = 0; slice < functions->slice_count; slice++)
        before[slice + 1] += before[slice];
}

// The length of NAME in NAME.cold, NAME.warm or either with a number after it. Else 0.
static size_t parent_name_length(const char *name) {
    const char *end = NULL, *dot = strrchr(name, '.');
    if (dot && g_ascii_isdigit(dot[1])) {
        end = dot;
        dot = memrchr(name, '.', end - name);
    }
    if (!dot || (end ? (size_t)(end - dot) : strlen(dot)) != strlen(".cold"))
        return 0;
    return g_str_has_prefix(dot, ".cold") || g_str_has_prefix(dot, ".warm") ? dot - name : 0;
}

// `function` is alone in its ring so far.
static void join_ring(bolt_functions *functions, struct bolt_function *function,
                      struct bolt_function *ring) {
    function->next_relative = ring->next_relative;
    ring->next_relative = function - functions->all;
}

static void link_relatives(bolt_functions *functions) {
    g_autoptr(GHashTable) parts =
        g_hash_table_new_full(symbol_name_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < functions->count; i++) {
        struct bolt_function *function = &functions->all[i];
        if (function->kind != FUNCTION_SYMBOL)
            continue;
        const char *name = symbol_table_get(&functions->table, function->symbol).name;
        size_t length = parent_name_length(name);
        if (!length)
            continue;
        char *parent = g_strndup(name, length);
        struct bolt_function *ring = g_hash_table_lookup(parts, parent);
        if (ring)
            join_ring(functions, function, ring);
        g_hash_table_insert(parts, parent, function);
    }
    // Any alias of a function may be the one that its part is named after.
    for (size_t i = 1; g_hash_table_size(parts) && i < functions->table.count; i++) {
        struct table_symbol symbol = symbol_table_get(&functions->table, i);
        struct bolt_function *ring =
            symbol.type == STT_FUNC ? g_hash_table_lookup(parts, symbol.name) : NULL;
        const struct bolt_function *parent =
            ring ? bolt_function_at(functions, symbol.address, NULL) : NULL;
        if (parent && parent != ring && &functions->all[parent->next_relative] == parent)
            join_ring(functions, &functions->all[parent - functions->all], ring);
    }
}

static fdotap_error *check_usable(const bolt_functions *functions) {
    const char *path = functions->binary->path;
    GElf_Shdr text;
    if (elf_file_section(functions->binary, ".text", &text) && text.sh_type == SHT_NOBITS)
        return error_with_hint(
            error_new(FDOTAP_ERR_NO_SYMBOLS, "%s is a separate debug file and has no code", path),
            "name the unstripped binary itself, the one that llvm-bolt will optimize");
    if (!functions->table.count)
        return error_with_hint(
            error_new(FDOTAP_ERR_NO_SYMBOLS, "%s is stripped: it has no symbol table", path),
            "name its unstripped twin with --binary; llvm-bolt needs the symbols too");
    return NULL;
}

fdotap_error *bolt_functions_load(const elf_file *binary, bolt_functions **ret) {
    g_autoptr(bolt_functions) result = g_new(bolt_functions, 1);
    *result = (bolt_functions){binary, symbol_table_open(binary->elf, SHT_SYMTAB),
                               .inner_symbols = g_array_new(false, false, sizeof(uint64_t))};
    TRY(check_usable(result));
    g_autoptr(GArray) functions = g_array_new(false, false, sizeof(struct bolt_function));
    g_autoptr(GArray) frames = frames_read(binary);
    g_autoptr(GArray) plt = g_array_new(false, false, sizeof(GElf_Shdr));
    struct loader l = {result, functions, frames, plt};
    g_autoptr(GArray) plt_headers = find_plt(&l);
    add_symbols(&l);
    size_t sorted = functions->len;
    add_unnamed_frames(&l);
    add_stubs(&l);
    g_array_append_vals(functions, plt_headers->data, plt_headers->len);
    settle_boundaries(result, functions, sorted);
    cut_slices(result);
    link_relatives(result);
    *ret = g_steal_pointer(&result);
    return NULL;
}

void bolt_functions_free(bolt_functions *functions) {
    if (!functions)
        return;
    symbol_table_deinit(&functions->table);
    g_array_unref(functions->inner_symbols);
    g_free(functions->all);
    g_free(functions->before_slice);
    g_free(functions);
}

const struct bolt_function *bolt_function_at(const bolt_functions *functions, uint64_t address,
                                             const struct bolt_function *guess) {
    if (guess && address >= guess->address && address < guess->end)
        return guess;
    if (!functions->count || address < functions->all[0].address)
        return NULL;
    const uint32_t *before =
        &functions->before_slice[MIN(slice_of(functions, address), functions->slice_count - 1)];
    size_t below = before[0] + COUNT_UP_TO(functions->all + before[0], before[1] - before[0],
                                           .address, address);
    return address < functions->all[below - 1].end ? &functions->all[below - 1] : NULL;
}
