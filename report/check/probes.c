// A probe profile names places by blocks and calls, and holds a checksum of each function's control
// flow. A count fits if that is unchanged, in its own function and in all that it was inlined into.
#include "report/check/formats.h"

#include "core/scan.h"
#include "symbolizer/debug_info.h"
#include "symbolizer/pseudo_probes.h"
#include "writer/binary_choice.h"

struct checker {
    const sample_profile *profile;
    const pseudo_probes *built;
    GHashTable *losses; // By name, of every function that has counts.
    profile_fit *fit;
};

static const struct probe_function *built_function(const struct checker *checker,
                                                   const char *name) {
    uint64_t guid;
    if (!checker->profile->names_are_hashes || !scan_digits(&name, NULL, 10, &guid))
        guid = llvm_name_hash(name, strlen(name));
    return pseudo_probes_function(checker->built, guid);
}

static struct function_loss *loss_of(const struct checker *checker, const char *name) {
    struct function_loss *loss = g_hash_table_lookup(checker->losses, name);
    if (!loss) {
        loss = g_new(struct function_loss, 1);
        *loss = (struct function_loss){
            .name = name, .cause = built_function(checker, name) ? LOSS_CHANGED : LOSS_MISSING};
        g_hash_table_insert(checker->losses, (void *)name, loss);
    }
    return loss;
}

// `culprit` is the caller whose change has lost the whole body, or NULL.
static void weigh(const struct checker *checker, const struct sample_node *node,
                  const char *culprit) {
    const char *name = sample_node_function(checker->profile, node);
    const struct probe_function *built = built_function(checker, name);
    if (!culprit && (!built || built->checksum != node->checksum))
        culprit = name;
    double counts = 0;
    for (uint32_t i = 0; i < node->record_count; i++)
        counts += (double)node->records[i].count;
    checker->fit->counts += counts;
    if (counts > 0)
        loss_of(checker, name);
    if (counts > 0 && culprit)
        loss_of(checker, culprit)->counts += counts;
    for (uint32_t i = 0; i < node->child_count; i++)
        weigh(checker, node->children[i], culprit);
}

static void add_loss(void *name, void *value, void *losses) {
    const struct function_loss *loss = value;
    if (loss->counts > 0)
        loss_array_append(losses, *loss);
}

static fdotap_error *load_functions(const char *path, GHashTable *options, pseudo_probes **ret) {
    struct debug_search search = {
        .directories = options ? g_hash_table_lookup(options, OPTION_DEBUG_DIR) : NULL,
        .file = options ? g_hash_table_lookup(options, OPTION_DEBUG_FILE) : NULL,
    };
    g_autoptr(elf_file) binary = NULL;
    TRY(elf_file_open(path, &binary));
    g_autoptr(debug_info) debug = NULL;
    TRY(debug_info_open(binary, &search, &debug));
    const elf_file *symbol_file = debug_info_symbol_file(debug);
    if (!pseudo_probes_are_in(binary) && !pseudo_probes_are_in(symbol_file))
        return error_with_hint(
            error_new(FDOTAP_ERR_MISMATCH, "%s has no pseudo probes, and the profile counts them",
                      path),
            "build with -fpseudo-probe-for-profiling; without it, Clang ignores this profile");
    return pseudo_probes_load(binary, symbol_file, NULL, NULL, ret);
}

fdotap_error *fit_probes(const sample_profile *profile, const char *binary, GHashTable *options,
                         profile_fit *fit) {
    g_autoptr(pseudo_probes) built = NULL;
    TRY(load_functions(binary, options, &built));
    g_autoptr(GHashTable) losses = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    struct checker checker = {.profile = profile, .built = built, .losses = losses, .fit = fit};
    for (uint32_t i = 0; i < profile->top.child_count; i++)
        weigh(&checker, profile->top.children[i], NULL);
    fit->functions += g_hash_table_size(losses);
    g_hash_table_foreach(losses, add_loss, fit->losses);
    return NULL;
}
