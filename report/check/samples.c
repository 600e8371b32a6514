// A sample profile names places by their lines within a function. A count fits if its line has not
// moved there, and neither has any of the calls through which it was inlined.
#include "report/check/formats.h"

#include "core/scan.h"
#include "report/check/alignment.h"
#include "report/check/outline.h"
#include "writer/sample/names.h"

// Offsets from here on are negative. They are of code that has no line, so they change when the
// function moves in its file, and no compiler looks them up.
enum { FIRST_NEGATIVE_OFFSET = 0x8000 };

enum version { STORED, BUILT, VERSIONS };

// All bodies of one name, out of line and inlined.
struct function {
    uint64_t key;
    const char *name;
    line_array *lines[VERSIONS];
    bool is_built, has_counts;
    double lost;
};

struct checker {
    GHashTable *functions; // By key.
    bool has_hashed_names, has_direct_calls;
};

static void function_free(void *pointer) {
    struct function *function = pointer;
    line_array_free(function->lines[STORED]);
    line_array_free(function->lines[BUILT]);
    g_free(function);
}

static uint64_t key_of(const struct checker *checker, const char *name, enum version version) {
    uint64_t hash;
    if (version == STORED && checker->has_hashed_names && scan_digits(&name, NULL, 10, &hash))
        return hash;
    return llvm_name_hash(name, name_stem_length(name));
}

static struct function *function_named(const struct checker *checker, const char *name,
                                       enum version version) {
    uint64_t key = key_of(checker, name, version);
    return g_hash_table_lookup(checker->functions, &key);
}

static bool is_in_profile(const char *name, void *checker) {
    return function_named(checker, name, BUILT);
}

static uint64_t callee_bits(const struct checker *checker, const char *name, enum version version) {
    uint64_t key = key_of(checker, name, version);
    return (uint64_t)1 << (key % 64) | (uint64_t)1 << (key / 64 % 64);
}

static void add_line(line_array *lines, uint64_t place, uint64_t callees) {
    uint32_t block = place_discriminator(place);
    struct source_line line = {
        .offset = place_line(place),
        .blocks = block ? (uint64_t)1 << (block % 64) : 0,
        .callees = callees,
    };
    if (line.offset < FIRST_NEGATIVE_OFFSET)
        line_array_append(lines, line);
}

static struct function *add_function(const struct checker *checker, const char *name) {
    struct function *function = g_new(struct function, 1);
    *function = (struct function){
        .key = key_of(checker, name, STORED),
        .name = name,
        .lines = {line_array_new(), line_array_new()},
    };
    g_hash_table_insert(checker->functions, &function->key, function);
    return function;
}

// Gathers the lines of the bodies below `parent`.
static void gather(const struct checker *checker, const struct sample_node *parent,
                   enum version version) {
    for (size_t k = 0; k < parent->child_count; k++) {
        const struct sample_node *node = parent->children[k];
        gather(checker, node, version);
        struct function *function = function_named(checker, node->name, version);
        if (!function && version == BUILT)
            continue;
        function = function ?: add_function(checker, node->name);
        function->is_built |= version == BUILT;
        line_array *lines = function->lines[version];
        for (size_t i = 0; i < node->record_count; i++)
            add_line(lines, node->records[i].place, 0);
        for (size_t i = 0; i < node->call_count; i++)
            add_line(lines, node->calls[i].place,
                     callee_bits(checker, node->calls[i].target, version));
        for (size_t i = 0; i < node->child_count; i++)
            add_line(lines, node->children[i]->place,
                     callee_bits(checker, node->children[i]->name, version));
    }
}

static void align(void *key, void *value, void *context) {
    struct function *function = value;
    lines_normalize(function->lines[STORED]);
    lines_normalize(function->lines[BUILT]);
    lines_align(function->lines[STORED], function->lines[BUILT]);
}

static bool line_fits(const struct function *function, uint64_t place) {
    const struct source_line *line = lines_find(function->lines[STORED], place_line(place));
    return function->is_built && (!line || !line->has_moved);
}

// A line that now calls only other functions has lost the inlined body.
static bool call_fits(const struct checker *checker, const struct function *caller,
                      const struct sample_node *callee) {
    const struct source_line *line = lines_find(caller->lines[BUILT], place_line(callee->place));
    uint64_t bits = callee_bits(checker, callee->name, STORED);
    bool calls_others =
        checker->has_direct_calls && line && line->callees && (line->callees & bits) != bits;
    return line_fits(caller, callee->place) && !calls_others;
}

// `culprit` is the caller whose change has lost the whole body, or NULL.
static void weigh(const struct checker *checker, const struct sample_node *node,
                  struct function *culprit, profile_fit *fit) {
    struct function *function = function_named(checker, node->name, STORED);
    for (size_t i = 0; i < node->record_count; i++) {
        const struct sample_record *record = &node->records[i];
        if (place_line(record->place) >= FIRST_NEGATIVE_OFFSET)
            continue;
        fit->counts += (double)record->count;
        function->has_counts |= record->count > 0;
        if (culprit || !line_fits(function, record->place))
            (culprit ?: function)->lost += (double)record->count;
    }
    for (size_t i = 0; i < node->child_count; i++) {
        const struct sample_node *child = node->children[i];
        bool fits = call_fits(checker, function, child);
        weigh(checker, child, culprit || fits ? culprit : function, fit);
    }
}

static void add_loss(void *key, void *value, void *context) {
    const struct function *function = value;
    profile_fit *fit = context;
    fit->functions += function->has_counts || function->lost > 0;
    struct function_loss loss = {
        .name = function->name,
        .counts = function->lost,
        .cause = function->is_built ? LOSS_CHANGED : LOSS_MISSING,
    };
    if (loss.counts > 0)
        loss_array_append(fit->losses, loss);
}

fdotap_error *fit_samples(const sample_profile *profile, const char *binary, GHashTable *options,
                          profile_fit *fit) {
    g_autoptr(GHashTable) functions =
        g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, function_free);
    struct checker checker = {
        .functions = functions,
        .has_hashed_names = profile->names_are_hashes,
        .has_direct_calls = profile->encoding.format != SAMPLE_GCOV,
    };
    gather(&checker, &profile->top, STORED);
    g_autoptr(sample_profile) outline = NULL;
    TRY(outline_of_build(binary, options, profile->encoding, is_in_profile, &checker, &outline));
    gather(&checker, &outline->top, BUILT);
    g_hash_table_foreach(functions, align, NULL);
    for (size_t i = 0; i < profile->top.child_count; i++)
        weigh(&checker, profile->top.children[i], NULL, fit);
    g_hash_table_foreach(functions, add_loss, fit);
    return NULL;
}
