// Numbers are ULEB128 unless their width is given.
//
//     .pseudo_probe_desc   for each function: u64 GUID, u64 checksum, length, name
//     .pseudo_probe        for each function that was emitted: body
//
//     body    u64 GUID, n, m, n x probe, m x (index of the call probe, body)
//     probe   index, u8 kind, address, [discriminator]
//
// An address is a signed distance from the probe before. Those of an outermost body start at the
// symbol with its GUID, unless a sentinel probe names another. Up to release 15, Clang wrote no
// sentinels, and started with a whole address.
#include "symbolizer/pseudo_probes.h"

#include "core/name_hash.h"
#include "core/numbers.h"
#include "core/sorted.h"
#include "symbolizer/symbol_table.h"

#include <stdlib.h>

#define DESCRIPTOR_SECTION ".pseudo_probe_desc"
#define BODY_SECTION ".pseudo_probe"

enum probe_kind {
    KIND_TYPE = 0x0f, // 0 for a block.
    KIND_SENTINEL = 0x20,
    KIND_DISCRIMINATOR = 0x40,
    KIND_DISTANCE = 0x80,
};

// An outermost body whose probes have known addresses.
struct placed_body {
    uint64_t symbol, function; // GUIDs.
    size_t offset;
    uint64_t start;
};
DEFINE_ARRAY(placed_body_array, struct placed_body);

struct parser {
    struct cursor c;
    const probe_symbol_array *symbols;
    pseudo_probes *result;
    uint64_t address; // Of the probe before.
    uint64_t symbol;  // That the outermost body starts at.
    bool has_whole_addresses;
};

void pseudo_probes_free(pseudo_probes *probes) {
    if (!probes)
        return;
    probe_function_array_free(probes->functions);
    probe_body_array_free(probes->bodies);
    pseudo_probe_array_free(probes->probes);
    g_string_chunk_free(probes->names);
    g_free(probes);
}

bool pseudo_probes_are_in(const elf_file *file) {
    return elf_file_section(file, DESCRIPTOR_SECTION, NULL) ||
           elf_file_section(file, BODY_SECTION, NULL);
}

const struct probe_function *pseudo_probes_function(const pseudo_probes *probes, uint64_t guid) {
    return FIND_SORTED(probes->functions->items, probes->functions->count, .guid, guid);
}

static fdotap_error *damaged(const char *section, const struct cursor *c) {
    return error_with_hint(error_new(FDOTAP_ERR_TRUNCATED,
                                     "its section %s is cut short or damaged at offset %#zx",
                                     section, c->pos),
                           "link the binary again");
}

static int compare_functions(const void *left, const void *right) {
    const struct probe_function *a = left, *b = right;
    return COMPARE(a->guid, b->guid);
}

static fdotap_error *read_functions(struct cursor *c, pseudo_probes *result) {
    while (cursor_left(c)) {
        struct probe_function function = {.guid = cursor_le64(c)};
        function.checksum = cursor_le64(c);
        uint64_t length = cursor_uleb(c);
        const char *name = cursor_bytes(c, length);
        if (!name)
            break;
        function.name = g_string_chunk_insert_len(result->names, name, (gssize)length);
        probe_function_array_append(result->functions, function);
    }
    g_array_sort(&result->functions->raw, compare_functions);
    return c->failed ? damaged(DESCRIPTOR_SECTION, c) : NULL;
}

static const struct probe_symbol *find_symbol(const struct parser *parser, uint64_t guid) {
    return FIND_SORTED(parser->symbols->items, parser->symbols->count, .guid, guid);
}

static void start_at_symbol(struct parser *parser, uint64_t guid) {
    const struct probe_symbol *symbol = find_symbol(parser, guid);
    parser->symbol = guid;
    parser->address = symbol ? symbol->address : 0;
}

// False for a probe that no profile can hold.
static bool read_probe(struct parser *parser, struct pseudo_probe *ret) {
    struct cursor *c = &parser->c;
    uint64_t index = cursor_uleb(c);
    uint8_t kind = cursor_u8(c);
    if (kind & KIND_DISTANCE) {
        parser->address += cursor_sleb(c);
    } else if (kind & KIND_SENTINEL) {
        start_at_symbol(parser, cursor_le64(c));
    } else {
        parser->address = cursor_le64(c);
        parser->has_whole_addresses = true;
    }
    *ret = (struct pseudo_probe){
        .address = parser->address,
        .index = index,
        .discriminator = kind & KIND_DISCRIMINATOR ? cursor_uleb(c) : 0,
        .is_call = kind & KIND_TYPE,
    };
    return !(kind & KIND_SENTINEL) && index <= PROBE_MAX_INDEX;
}

static int compare_probes(const void *left, const void *right) {
    const struct pseudo_probe *a = left, *b = right;
    return COMPARE(a->index, b->index)               ?: COMPARE(a->discriminator, b->discriminator)
                                                     ?: COMPARE(a->address, b->address);
}

// Steps over the body unless `keeps` it. `body` has its caller and its call's index.
static fdotap_error *read_body(struct parser *parser, struct probe_body body, bool keeps,
                               unsigned depth) {
    if (depth > PROBE_MAX_DEPTH)
        return error_new(FDOTAP_ERR_TOO_LARGE,
                         "its pseudo probes nest deeper than the limit of %d inlined calls",
                         PROBE_MAX_DEPTH);
    struct cursor *c = &parser->c;
    pseudo_probes *result = parser->result;
    uint64_t guid = cursor_le64(c);
    uint64_t probes = cursor_uleb(c);
    uint64_t callees = cursor_uleb(c);
    if (!depth && !parser->has_whole_addresses)
        start_at_symbol(parser, guid);
    body.function = keeps ? pseudo_probes_function(result, guid) : NULL;
    body.first_probe = result->probes->count;
    uint32_t index = result->bodies->count;
    for (; probes && !c->failed; probes--) {
        struct pseudo_probe probe;
        if (read_probe(parser, &probe) && body.function) {
            probe.body = index;
            pseudo_probe_array_append(result->probes, probe);
            body.probe_count++;
        }
    }
    if (body.probe_count > 1)
        qsort(&result->probes->items[body.first_probe], body.probe_count,
              sizeof(struct pseudo_probe), compare_probes);
    if (body.function)
        probe_body_array_append(result->bodies, body);
    for (; callees && !c->failed; callees--) {
        uint64_t call_index = cursor_uleb(c);
        struct probe_body callee = {.caller = index, .call_index = call_index};
        TRY(read_body(parser, callee, body.function && call_index <= PROBE_MAX_INDEX, depth + 1));
    }
    return c->failed ? damaged(BODY_SECTION, c) : NULL;
}

static fdotap_error *read_outermost_body(struct parser *parser, bool keeps) {
    return read_body(parser, (struct probe_body){.caller = PROBE_NO_BODY}, keeps, 0);
}

static fdotap_error *place_bodies(struct parser *parser, placed_body_array *placed) {
    while (cursor_left(&parser->c)) {
        struct cursor ahead = parser->c;
        struct placed_body body = {
            .function = cursor_le64(&ahead), .offset = parser->c.pos, .start = parser->address};
        TRY(read_outermost_body(parser, false));
        body.symbol = parser->has_whole_addresses ? body.offset : parser->symbol;
        if (parser->has_whole_addresses || find_symbol(parser, parser->symbol))
            placed_body_array_append(placed, body);
    }
    return NULL;
}

static int compare_placed_bodies(const void *left, const void *right) {
    const struct placed_body *a = left, *b = right;
    return COMPARE(a->symbol, b->symbol) ?: COMPARE(a->function, b->function);
}

// Static functions of one name, or a weak function and the one that overrides it, each have a body.
// Nothing tells which of them is at the symbol.
static bool is_ambiguous(const placed_body_array *placed, guint i) {
    const struct placed_body *body = &placed->items[i];
    return (i > 0 && compare_placed_bodies(body - 1, body) == 0) ||
           (i + 1 < placed->count && compare_placed_bodies(body, body + 1) == 0);
}

static int compare_symbols(const void *left, const void *right) {
    const struct probe_symbol *a = left, *b = right;
    return COMPARE(a->guid, b->guid);
}

fdotap_error *pseudo_probes_parse(struct cursor descriptors, struct cursor bodies,
                                  probe_symbol_array *symbols, pseudo_probes **ret) {
    // Each probe takes at least 3 bytes, so their indexes fit 32 bits.
    if (descriptors.size > UINT32_MAX || bodies.size > UINT32_MAX)
        return error_new(FDOTAP_ERR_TOO_LARGE, "its pseudo probes exceed the limit of 4 GiB");
    g_autoptr(pseudo_probes) result = g_new(pseudo_probes, 1);
    *result = (pseudo_probes){
        .functions = probe_function_array_new(),
        .bodies = probe_body_array_new(),
        .probes = pseudo_probe_array_new(),
        .names = g_string_chunk_new(1 << 16),
    };
    TRY(read_functions(&descriptors, result));
    g_array_sort(&symbols->raw, compare_symbols);
    struct parser parser = {.c = bodies, .symbols = symbols, .result = result};
    g_autoptr(placed_body_array) placed = placed_body_array_new();
    TRY(place_bodies(&parser, placed));
    g_array_sort(&placed->raw, compare_placed_bodies);
    for (guint i = 0; i < placed->count; i++) {
        if (is_ambiguous(placed, i))
            continue;
        const struct placed_body *body = &placed->items[i];
        cursor_seek(&parser.c, body->offset);
        parser.address = body->start;
        parser.has_whole_addresses = body->symbol == body->offset;
        TRY(read_outermost_body(&parser, true));
    }
    *ret = g_steal_pointer(&result);
    return NULL;
}

// The parts of a split function have symbols without a type.
static void find_symbols(const elf_file *file, address_filter *is_wanted, const void *context,
                         probe_symbol_array *symbols) {
    g_auto(symbol_table) table = symbol_table_open(file->elf, SHT_SYMTAB);
    for (size_t i = 0; i < table.count; i++) {
        struct table_symbol symbol = symbol_table_get(&table, i);
        if (!symbol.section || !*symbol.name || !is_wanted(symbol.address, context))
            continue;
        uint64_t guid = llvm_name_hash(symbol.name, strlen(symbol.name));
        probe_symbol_array_append(symbols, (struct probe_symbol){guid, symbol.address});
    }
}

fdotap_error *pseudo_probes_load(const elf_file *binary, const elf_file *symbol_file,
                                 address_filter *is_wanted, const void *context,
                                 pseudo_probes **ret) {
    const elf_file *file = pseudo_probes_are_in(binary) ? binary : symbol_file;
    struct cursor descriptors = elf_file_contents(file, DESCRIPTOR_SECTION);
    struct cursor bodies = is_wanted ? elf_file_contents(file, BODY_SECTION) : cursor_over("", 0);
    if (descriptors.failed || bodies.failed)
        return error_with_hint(error_new(FDOTAP_ERR_NO_SYMBOLS, "%s: its section %s is missing",
                                         file->path,
                                         descriptors.failed ? DESCRIPTOR_SECTION : BODY_SECTION),
                               "use the binary as the linker wrote it");
    g_autoptr(probe_symbol_array) symbols = probe_symbol_array_new();
    if (is_wanted)
        find_symbols(symbol_file, is_wanted, context, symbols);
    return error_in(pseudo_probes_parse(descriptors, bodies, symbols, ret), "%s", file->path);
}
