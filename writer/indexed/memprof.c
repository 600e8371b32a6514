#include "writer/indexed/memprof_model.h"

#include "core/numbers.h"
#include "writer/indexed/names.h"
#include "writer/llvm_common.h"

#include <xxhash.h>

// Processors and the type have no meaningful sum; taking the greatest keeps merging commutative.
const struct memprof_field_info memprof_fields[MEMPROF_FIELD_END] = {
    [MEMPROF_ALLOC_COUNT] = {"AllocCount", 4, FIELD_SUM},
    {"TotalAccessCount", 8, FIELD_SUM},
    {"MinAccessCount", 8, FIELD_MIN},
    {"MaxAccessCount", 8, FIELD_MAX},
    {"TotalSize", 8, FIELD_SUM},
    {"MinSize", 4, FIELD_MIN},
    {"MaxSize", 4, FIELD_MAX},
    {"AllocTimestamp", 4, FIELD_MAX},
    {"DeallocTimestamp", 4, FIELD_MAX},
    {"TotalLifetime", 8, FIELD_SUM},
    {"MinLifetime", 4, FIELD_MIN},
    {"MaxLifetime", 4, FIELD_MAX},
    {"AllocCpuId", 4, FIELD_MAX},
    {"DeallocCpuId", 4, FIELD_MAX},
    {"NumMigratedCpu", 4, FIELD_SUM},
    {"NumLifetimeOverlaps", 4, FIELD_SUM},
    {"NumSameAllocCpu", 4, FIELD_SUM},
    {"NumSameDeallocCpu", 4, FIELD_SUM},
    {"DataTypeId", 8, FIELD_MAX},
    {"TotalAccessDensity", 8, FIELD_SUM},
    {"MinAccessDensity", 4, FIELD_MIN},
    {"MaxAccessDensity", 4, FIELD_MAX},
    {"TotalLifetimeAccessDensity", 8, FIELD_SUM},
    {"MinLifetimeAccessDensity", 4, FIELD_MIN},
    {"MaxLifetimeAccessDensity", 4, FIELD_MAX},
    {"AccessHistogramSize", 4, FIELD_MAX},
    {"AccessHistogram", 8, FIELD_MAX},
};

// In single precision, as Clang does it, so that a context on a threshold falls the same way.
enum memprof_class memprof_classify(const struct memprof_block *block,
                                    const struct memprof_thresholds *thresholds) {
    float count = block->field[MEMPROF_ALLOC_COUNT];
    if (!count)
        return MEMPROF_WARM;
    float density = (float)block->field[MEMPROF_TOTAL_LIFETIME_ACCESS_DENSITY] / count / 100;
    float milliseconds = (float)block->field[MEMPROF_TOTAL_LIFETIME] / count;
    if (density < (float)thresholds->cold_density &&
        milliseconds >= thresholds->cold_lifetime * 1000)
        return MEMPROF_COLD;
    return density > thresholds->hot_density ? MEMPROF_HOT : MEMPROF_WARM;
}

uint64_t memprof_function_id(const char *name) {
    const char *suffix = g_strrstr(name, ".llvm.");
    return llvm_name_hash(name, suffix ? (size_t)(suffix - name) : strlen(name));
}

static int compare_ids(const void *a, const void *b, void *unused) {
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static int compare_names(const void *a, const void *b, void *unused) {
    return strcmp(a, b);
}

static int compare_locations(const void *left, const void *right, void *unused) {
    const struct memprof_location *a = left, *b = right;
    return (a->file == b->file ? 0 : strcmp(a->file, b->file)) ?: COMPARE(a->line, b->line);
}

static int compare_stacks(const void *left, const void *right, void *unused) {
    const struct memprof_stack *a = left, *b = right;
    return COMPARE(a->digest, b->digest) ?: COMPARE((uintptr_t)a, (uintptr_t)b);
}

static guint stack_hash(const void *stack) {
    return ((const struct memprof_stack *)stack)->digest;
}

bool memprof_frame_equal(const struct memprof_frame *a, const struct memprof_frame *b) {
    return a->function == b->function && a->line_offset == b->line_offset &&
           a->column == b->column && a->is_inline == b->is_inline;
}

static gboolean stack_equal(const void *left, const void *right) {
    const struct memprof_stack *a = left, *b = right;
    return a->callers == b->callers && memprof_frame_equal(&a->frame, &b->frame);
}

static void call_site_free(void *value) {
    struct memprof_call_site *site = value;
    g_clear_pointer(&site->callees, g_tree_unref);
    g_free(site);
}

static void record_free(void *value) {
    struct memprof_record *record = value;
    g_tree_unref(record->contexts);
    g_tree_unref(record->call_sites);
    g_free(record);
}

static void data_free(void *value) {
    struct memprof_data *data = value;
    g_tree_unref(data->locations);
    g_free(data);
}

memprof *memprof_new(void) {
    memprof *profile = g_new(memprof, 1);
    *profile = (memprof){
        .schema = MEMPROF_SCHEMA_FULL,
        .thresholds = MEMPROF_CLANG_THRESHOLDS,
        .stacks = g_hash_table_new_full(stack_hash, stack_equal, g_free, NULL),
        .records = g_tree_new_full(compare_ids, NULL, NULL, record_free),
        .symbols = g_tree_new_full(compare_names, NULL, g_free, data_free),
        .literals = g_tree_new_full(compare_ids, NULL, g_free, data_free),
        .cold_symbols = g_tree_new_full(compare_names, NULL, g_free, NULL),
        .cold_literals = g_tree_new_full(compare_ids, NULL, g_free, NULL),
        .files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    return profile;
}

void memprof_free(memprof *profile) {
    if (!profile)
        return;
    g_tree_unref(profile->records);
    g_tree_unref(profile->symbols);
    g_tree_unref(profile->literals);
    g_tree_unref(profile->cold_symbols);
    g_tree_unref(profile->cold_literals);
    g_hash_table_unref(profile->stacks);
    g_hash_table_unref(profile->files);
    g_free(profile);
}

void memprof_set_thresholds(memprof *profile, const struct memprof_thresholds *thresholds) {
    profile->thresholds = *thresholds;
}

const struct memprof_stack *memprof_push(memprof *profile, const struct memprof_stack *callers,
                                         const struct memprof_frame *frame) {
    uint64_t words[] = {callers ? callers->digest : 0, frame->function, frame->line_offset,
                        frame->column, frame->is_inline};
    struct memprof_stack stack = {*frame, callers, callers ? callers->depth + 1 : 1,
                                  XXH3_64bits(words, sizeof words)};
    struct memprof_stack *interned = g_hash_table_lookup(profile->stacks, &stack);
    if (!interned) {
        interned = g_memdup2(&stack, sizeof stack);
        g_hash_table_add(profile->stacks, interned);
    }
    return interned;
}

static struct memprof_record *record_of(memprof *profile, uint64_t function) {
    struct memprof_record *record = g_tree_lookup(profile->records, &function);
    if (!record) {
        record = g_new(struct memprof_record, 1);
        record->function = function;
        record->contexts = g_tree_new_full(compare_stacks, NULL, NULL, g_free);
        record->call_sites = g_tree_new_full(compare_stacks, NULL, NULL, call_site_free);
        g_tree_insert(profile->records, &record->function, record);
    }
    return record;
}

void memprof_file_context(memprof *profile, uint64_t function, const struct memprof_stack *stack,
                          const struct memprof_block *block, uint64_t weight) {
    GTree *contexts = record_of(profile, function)->contexts;
    struct memprof_context *context = g_tree_lookup(contexts, stack);
    bool is_new = !context;
    if (is_new) {
        context = g_new0(struct memprof_context, 1);
        context->stack = stack;
        g_tree_insert(contexts, (void *)stack, context);
    }
    for (int field = MEMPROF_ALLOC_COUNT; field < MEMPROF_FIELD_END; field++) {
        uint64_t *kept = &context->block.field[field], value = block->field[field];
        if (memprof_fields[field].combines_by == FIELD_SUM)
            add_weighted(kept, value, weight);
        else if (memprof_fields[field].combines_by == FIELD_MIN && !is_new)
            *kept = MIN(*kept, value);
        else
            *kept = MAX(*kept, value);
    }
}

struct memprof_call_site *memprof_file_call_site(memprof *profile, uint64_t function,
                                                 const struct memprof_stack *stack) {
    GTree *sites = record_of(profile, function)->call_sites;
    struct memprof_call_site *site = g_tree_lookup(sites, stack);
    if (!site) {
        site = g_new0(struct memprof_call_site, 1);
        site->stack = stack;
        g_tree_insert(sites, (void *)stack, site);
    }
    return site;
}

void memprof_add_callee(struct memprof_call_site *site, uint64_t callee) {
    if (!site->callees)
        site->callees = g_tree_new_full(compare_ids, NULL, g_free, NULL);
    g_tree_insert(site->callees, g_memdup2(&callee, sizeof callee), NULL);
}

static const struct memprof_stack *stack_of(memprof *profile, const struct memprof_frame *frames,
                                            size_t depth) {
    const struct memprof_stack *stack = NULL;
    while (depth--)
        stack = memprof_push(profile, stack, &frames[depth]);
    return stack;
}

void memprof_add_context(memprof *profile, const struct memprof_frame *frames, size_t depth,
                         const struct memprof_block *block) {
    depth = MIN(depth, MEMPROF_MAX_DEPTH);
    const struct memprof_stack *stack = stack_of(profile, frames, depth);
    for (size_t first = 0, end = 0; first < depth; first = end) {
        for (end = first + 1; end < depth && frames[end - 1].is_inline;)
            end++;
        const struct memprof_stack *call = stack_of(profile, frames + first, end - first);
        for (size_t i = first; i < end; i++) {
            if (i) // The allocation itself is no call site.
                memprof_file_call_site(profile, frames[i].function, call);
            if (first)
                continue;
            // A function that is inlined into itself must not count the context twice.
            size_t earlier = 0;
            while (frames[earlier].function != frames[i].function)
                earlier++;
            if (earlier == i)
                memprof_file_context(profile, frames[i].function, stack, block, 1);
        }
    }
}

// LLVM looks static data up by its name less any suffix, and refuses a file in which two records
// come to the same name.
static char *data_name(const char *symbol) {
    const char *unique = strstr(symbol, ".__uniq.");
    const char *dot = strchr(unique ? unique + strlen(".__uniq.") : symbol, '.');
    return dot && dot != symbol ? g_strndup(symbol, dot - symbol) : g_strdup(symbol);
}

struct memprof_data *memprof_add_data(memprof *profile, const char *symbol, uint64_t literal,
                                      uint64_t accesses) {
    GTree *tree = symbol ? profile->symbols : profile->literals;
    g_autofree void *key = symbol ? data_name(symbol) : g_memdup2(&literal, sizeof literal);
    struct memprof_data *data = g_tree_lookup(tree, key);
    if (!data) {
        data = g_new0(struct memprof_data, 1);
        data->locations = g_tree_new_full(compare_locations, NULL, g_free, NULL);
        g_tree_insert(tree, g_steal_pointer(&key), data);
    }
    data->accesses = saturating_add(data->accesses, accesses);
    return data;
}

void memprof_add_data_accesses(memprof *profile, const char *symbol, uint64_t count) {
    if (count && names_can_hold(symbol))
        memprof_add_data(profile, symbol, 0, count);
}

void memprof_add_cold_data(memprof *profile, const char *symbol) {
    if (names_can_hold(symbol))
        g_tree_insert(profile->cold_symbols, g_strdup(symbol), NULL);
}

void memprof_add_cold_literal(memprof *profile, uint64_t literal) {
    g_tree_insert(profile->cold_literals, g_memdup2(&literal, sizeof literal), NULL);
}

bool memprof_is_cold_data(const memprof *profile, const char *symbol, uint64_t literal) {
    g_autofree char *name = symbol ? data_name(symbol) : NULL;
    const struct memprof_data *data =
        name ? g_tree_lookup(profile->symbols, name) : g_tree_lookup(profile->literals, &literal);
    return !data || !data->accesses;
}

const char *memprof_intern_file(memprof *profile, const char *file) {
    if (!g_hash_table_contains(profile->files, file))
        g_hash_table_add(profile->files, g_strdup(file));
    return g_hash_table_lookup(profile->files, file);
}

void memprof_add_location(struct memprof_data *data, const char *file, uint32_t line) {
    struct memprof_location location = {file, line};
    g_tree_insert(data->locations, g_memdup2(&location, sizeof location), NULL);
}

bool memprof_has_static_data(const memprof *profile) {
    return g_tree_nnodes(profile->symbols) || g_tree_nnodes(profile->literals) ||
           g_tree_nnodes(profile->cold_symbols) || g_tree_nnodes(profile->cold_literals);
}

bool memprof_is_empty(const memprof *profile) {
    return !g_tree_nnodes(profile->records) && !memprof_has_static_data(profile);
}

struct memprof_block memprof_narrow(const struct memprof_block *block) {
    struct memprof_block narrow = *block;
    uint64_t count = block->field[MEMPROF_ALLOC_COUNT];
    if (count > UINT32_MAX) {
        static const enum memprof_field averaged[] = {MEMPROF_TOTAL_LIFETIME,
                                                      MEMPROF_TOTAL_ACCESS_DENSITY,
                                                      MEMPROF_TOTAL_LIFETIME_ACCESS_DENSITY};
        for (size_t i = 0; i < G_N_ELEMENTS(averaged); i++) {
            uint64_t *total = &narrow.field[averaged[i]];
            if (*total != UINT64_MAX) // A sum that saturated must not turn into a small mean.
                *total = (unsigned __int128)*total * UINT32_MAX / count;
        }
    }
    for (int field = MEMPROF_ALLOC_COUNT; field < MEMPROF_FIELD_END; field++)
        if (memprof_fields[field].width == 4)
            narrow.field[field] = MIN(narrow.field[field], UINT32_MAX);
    // These hold a pointer into the profiler's memory, and LLVM would follow it.
    narrow.field[MEMPROF_ACCESS_HISTOGRAM_SIZE] = narrow.field[MEMPROF_ACCESS_HISTOGRAM] = 0;
    return narrow;
}

void memprof_summarize(const memprof *profile, uint64_t ret[MEMPROF_SUMMARY_END]) {
    memset(ret, 0, MEMPROF_SUMMARY_END * sizeof *ret);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    TREE_FOR_EACH(record_node, profile->records) {
        const struct memprof_record *record = g_tree_node_value(record_node);
        TREE_FOR_EACH(node, record->contexts) {
            const struct memprof_context *context = g_tree_node_value(node);
            if (!g_hash_table_add(seen, (void *)context->stack))
                continue;
            struct memprof_block block = memprof_narrow(&context->block);
            enum memprof_class class = memprof_classify(&block, &profile->thresholds);
            ret[MEMPROF_SUMMARY_CONTEXTS]++;
            ret[MEMPROF_SUMMARY_COLD_CONTEXTS] += class == MEMPROF_COLD;
            ret[MEMPROF_SUMMARY_HOT_CONTEXTS] += class == MEMPROF_HOT;
            uint64_t *max_size = &ret[MEMPROF_SUMMARY_MAX_SIZE + class];
            *max_size = MAX(*max_size, block.field[MEMPROF_TOTAL_SIZE]);
        }
    }
}
