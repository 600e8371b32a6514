#include "report/hot_spots.h"

#include "core/numbers.h"
#include "core/text.h"
#include "report/hot_code.h"
#include "symbolizer/demangle.h"
#include "symbolizer/instructions.h"

#include <inttypes.h>

// A branch, a load site or a data object.
struct spot {
    uint32_t view;
    uint64_t address;
    uint64_t count, mispredicts, stores, latency;
    uint64_t commonest, commonest_count; // A branch's target, or a load's region.
    json_t *json;
};

json_t *address_to_json(uint64_t address) {
    return json_sprintf("0x%" PRIx64, address);
}

static struct spot *spot_at(GArray *spots, size_t i) {
    return &g_array_index(spots, struct spot, i);
}

// Rows come in order, so a spot's rows follow each other.
static struct spot *last_spot(GArray *spots, uint32_t view, uint64_t address) {
    struct spot *last = spots->len ? spot_at(spots, spots->len - 1) : NULL;
    if (!last || last->view != view || last->address != address)
        g_array_append_val(spots, ((struct spot){view, address}));
    return spot_at(spots, spots->len - 1);
}

static void offer_commonest(struct spot *spot, uint64_t value, uint64_t count) {
    if (count > spot->commonest_count) {
        spot->commonest = value;
        spot->commonest_count = count;
    }
}

static int compare_places(const void *left, const void *right) {
    const struct spot *a = left, *b = right;
    return COMPARE(a->view, b->view) ?: COMPARE(a->address, b->address);
}

static int compare_counts(const void *left, const void *right) {
    const struct spot *a = left, *b = right;
    return COMPARE(b->count, a->count) ?: compare_places(a, b);
}

// Gives the JSON of one binary's spots, which are in the order of their addresses.
typedef void describe_fn(const struct binary_view *view, struct spot *spots, size_t count);

static json_t *list_hottest(const GPtrArray *views, GArray *spots, size_t limit,
                            describe_fn *describe) {
    g_array_sort(spots, compare_counts);
    g_array_set_size(spots, MIN(spots->len, limit));
    g_array_sort(spots, compare_places);
    for (size_t first = 0, end = 0; first < spots->len; first = end) {
        const struct binary_view *view = views->pdata[spot_at(spots, first)->view];
        for (; end < spots->len && spot_at(spots, end)->view == spot_at(spots, first)->view; end++)
            spot_at(spots, end)->json =
                json_pack("{so so}", "binary", text_to_json(view->recorded->path), "count",
                          count_to_json(spot_at(spots, end)->count));
        describe(view, spot_at(spots, first), end - first);
    }
    g_array_sort(spots, compare_counts);
    json_t *list = json_array();
    for (size_t i = 0; i < spots->len; i++)
        json_array_append_new(list, spot_at(spots, i)->json);
    return list;
}

// "name+0x1c", or "libc.so.6+0x9a41c" without a symbol.
static json_t *place_to_json(const struct binary_view *view, uint64_t address) {
    if (address >= ADDRESS_OUTSIDE)
        return json_string("another binary");
    const struct symbol *function = binary_view_function_at(view, address);
    g_autofree char *name = function ? demangle(function->name) : g_strdup(view->name);
    uint64_t offset = address - (function ? function->address : 0);
    g_autofree char *place = g_strdup_printf("%s+0x%" PRIx64, name, offset);
    return text_to_json(offset ? place : name);
}

static void describe_instructions(const struct binary_view *view, struct spot *spots,
                                  size_t count) {
    g_autoptr(GArray) addresses = g_array_new(false, false, sizeof(uint64_t));
    for (size_t i = 0; i < count; i++)
        g_array_append_val(addresses, spots[i].address);
    g_autoptr(inline_stacks) stacks = binary_view_stacks(view, addresses);
    for (size_t i = 0; i < count; i++) {
        json_t *json = spots[i].json;
        const struct symbol *function = binary_view_function_at(view, spots[i].address);
        g_autofree char *name = function ? demangle(function->name) : NULL;
        const struct source_position *at = stacks ? &stacks->locations[i].position : NULL;
        bool has_line = at && at->file && at->line;
        json_object_set_new(json, "address", address_to_json(spots[i].address));
        json_object_set_new(json, "function", name ? text_to_json(name) : json_null());
        json_object_set_new(json, "place", place_to_json(view, spots[i].address));
        json_object_set_new(json, "file", has_line ? text_to_json(at->file) : json_null());
        json_object_set_new(json, "line", has_line ? json_integer(at->line) : json_null());
    }
}

static const char *kind_of_branch(const decoder *code, uint64_t address) {
    static const char *const names[] = {[INSTRUCTION_CONDITIONAL] = "conditional",
                                        [INSTRUCTION_JUMP] = "jump",
                                        [INSTRUCTION_CALL] = "call",
                                        [INSTRUCTION_RETURN] = "return"};
    struct instruction found;
    bool is_known = code && decoder_at(code, address, &found) && instruction_is_branch(&found);
    return is_known ? names[found.kind] : "branch";
}

static void describe_branches(const struct binary_view *view, struct spot *spots, size_t count) {
    describe_instructions(view, spots, count);
    g_autoptr(coverage) ran = coverage_new(view);
    g_autoptr(decoder) code = NULL;
    if (view->job)
        fdotap_error_free(decoder_open(view->job->binary, &code));
    for (size_t i = 0; i < count; i++) {
        struct branch_bias bias = coverage_at(ran, spots[i].address);
        json_object_update_new(
            spots[i].json,
            json_pack("{ss so so so}", "kind", kind_of_branch(code, spots[i].address), "target",
                      place_to_json(view, spots[i].commonest), "taken_share",
                      bias.executed ? json_real((double)bias.taken / (double)bias.executed)
                                    : json_null(),
                      "mispredicts",
                      spots[i].mispredicts ? count_to_json(spots[i].mispredicts) : json_null()));
    }
}

json_t *hot_branches_to_json(const GPtrArray *views, size_t limit) {
    g_autoptr(GArray) spots = g_array_new(false, false, sizeof(struct spot));
    for (uint32_t v = 0; v < views->len; v++) {
        g_autoptr(GArray) edges = binary_view_counts(views->pdata[v], true);
        for (size_t i = 0; i < edges->len; i++) {
            const struct view_count *edge = &g_array_index(edges, struct view_count, i);
            struct spot *spot = last_spot(spots, v, edge->address);
            add_weighted(&spot->count, edge->count, 1);
            add_weighted(&spot->mispredicts, edge->mispredicts, 1);
            offer_commonest(spot, edge->target, edge->count);
        }
    }
    return list_hottest(views, spots, limit, describe_branches);
}

// Each region has one name, whichever binary's static data it is.
static const char *const region_names[] = {[REGION_OTHER] = "other",
                                           [REGION_STATIC] = "static",
                                           [REGION_HEAP] = "heap",
                                           [REGION_STACK] = "stack"};
enum { REGION_COUNT = G_N_ELEMENTS(region_names) };

static enum data_region named_region(uint64_t region) {
    return region == REGION_OTHER_STATIC ? REGION_STATIC
           : region < REGION_COUNT       ? (enum data_region)region
                                         : REGION_OTHER;
}

static void add_access(struct spot *spot, const struct access_count *access) {
    add_weighted(&spot->count, access->count, 1);
    add_weighted(&spot->stores, access->stores, 1);
    add_weighted(&spot->latency, access->latency, 1);
}

static void describe_accesses(const struct spot *spot, enum data_region region) {
    json_object_update_new(
        spot->json, json_pack("{ss so so}", "region", region_names[region], "stores",
                              count_to_json(spot->stores), "mean_latency",
                              spot->latency ? json_real((double)spot->latency / (double)spot->count)
                                            : json_null()));
}

static void describe_loads(const struct binary_view *view, struct spot *spots, size_t count) {
    describe_instructions(view, spots, count);
    for (size_t i = 0; i < count; i++)
        describe_accesses(&spots[i], spots[i].commonest);
}

json_t *hot_loads_to_json(const GPtrArray *views, size_t limit) {
    g_autoptr(GArray) spots = g_array_new(false, false, sizeof(struct spot));
    for (uint32_t v = 0; v < views->len; v++) {
        const GArray *accesses = ((const struct binary_view *)views->pdata[v])->accesses;
        uint64_t by_region[REGION_COUNT] = {0};
        for (size_t i = 0; i < accesses->len; i++) {
            const struct access_count *access = &g_array_index(accesses, struct access_count, i);
            if (access->site >= ADDRESS_OUTSIDE)
                continue;
            struct spot *spot = last_spot(spots, v, access->site);
            if (!spot->count)
                memset(by_region, 0, sizeof by_region);
            add_access(spot, access);
            enum data_region region = named_region(access->region);
            add_weighted(&by_region[region], access->count, 1);
            offer_commonest(spot, region, by_region[region]);
        }
    }
    return list_hottest(views, spots, limit, describe_loads);
}

// A data symbol or, for such things as string constants, the section. Lacking both, the binary.
struct data_object {
    const char *name;
    uint64_t address, size;
    bool is_symbol;
};

static struct data_object data_object_at(const struct binary_view *view, uint64_t address) {
    const struct symbol *symbol = view->symbols ? symbols_data_at(view->symbols, address) : NULL;
    if (symbol)
        return (struct data_object){symbol->name, symbol->address, symbol->size, true};
    Elf *elf = view->job ? view->job->binary->elf : NULL;
    size_t names;
    for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (gelf_getshdr(section, &header) &&
            (header.sh_flags & (SHF_ALLOC | SHF_TLS)) == SHF_ALLOC &&
            address - header.sh_addr < header.sh_size && elf_getshdrstrndx(elf, &names) == 0)
            return (struct data_object){elf_strptr(elf, names, header.sh_name) ?: "",
                                        header.sh_addr, header.sh_size};
    }
    return (struct data_object){view->name};
}

static void describe_data(const struct binary_view *view, struct spot *spots, size_t count) {
    for (size_t i = 0; i < count; i++) {
        struct data_object object = data_object_at(view, spots[i].commonest);
        g_autofree char *name =
            object.is_symbol ? demangle(object.name) : g_strdup_printf("[%s]", object.name);
        json_object_update_new(spots[i].json, json_pack("{so so so}", "name", text_to_json(name),
                                                        "address", address_to_json(object.address),
                                                        "size", count_to_json(object.size)));
        describe_accesses(&spots[i], REGION_STATIC);
    }
}

json_t *hot_data_to_json(const GPtrArray *views, size_t limit) {
    g_autoptr(GArray) spots = g_array_new(false, false, sizeof(struct spot));
    for (uint32_t v = 0; v < views->len; v++) {
        const GArray *accesses = ((const struct binary_view *)views->pdata[v])->accesses;
        // A section starts where its first symbol does, so the key tells the two apart.
        g_autoptr(GHashTable) numbers = g_hash_table_new(NULL, NULL);
        for (size_t i = 0; i < accesses->len; i++) {
            const struct access_count *access = &g_array_index(accesses, struct access_count, i);
            if (access->region != REGION_STATIC)
                continue;
            struct data_object object = data_object_at(views->pdata[v], access->data);
            void *key = GSIZE_TO_POINTER(object.address * 2 + object.is_symbol);
            size_t number = GPOINTER_TO_SIZE(g_hash_table_lookup(numbers, key));
            if (!number) {
                g_array_append_val(spots,
                                   ((struct spot){v, object.address, .commonest = access->data}));
                number = spots->len;
                g_hash_table_insert(numbers, key, GSIZE_TO_POINTER(number));
            }
            add_access(spot_at(spots, number - 1), access);
        }
    }
    return list_hottest(views, spots, limit, describe_data);
}

json_t *data_regions_to_json(const GPtrArray *views) {
    struct spot regions[REGION_COUNT] = {0};
    for (uint32_t v = 0; v < views->len; v++) {
        const GArray *accesses = ((const struct binary_view *)views->pdata[v])->accesses;
        for (size_t i = 0; i < accesses->len; i++) {
            const struct access_count *access = &g_array_index(accesses, struct access_count, i);
            struct spot *region = &regions[named_region(access->region)];
            region->address = named_region(access->region);
            if (access->site < ADDRESS_OUTSIDE) // Else the site's own binary counts it.
                add_access(region, access);
        }
    }
    qsort(regions, REGION_COUNT, sizeof *regions, compare_counts);
    json_t *list = json_array();
    for (struct spot *region = regions; region < regions + REGION_COUNT && region->count;
         region++) {
        region->json = json_pack("{so}", "count", count_to_json(region->count));
        describe_accesses(region, region->address);
        json_array_append_new(list, region->json);
    }
    return list;
}
