#include "writer/sample/probes/recipe.h"

#include "writer/sample/probes/context_counts.h"
#include "writer/sample/probes/flat.h"
#include "writer/sample/probes/preinliner.h"

static void add_contexts(sample_profile *profile, const probed_code *probed, enum context_use use) {
    g_autoptr(context_tree) tree = context_tree_count(probed);
    if (use == CONTEXTS_ALL) {
        profile->encoding.contexts = true;
        context_tree_write_whole(tree, profile);
    } else {
        profile->encoding.preinlined = true;
        preinline(tree, probed, use == CONTEXTS_LTO);
        context_tree_write_nested(tree, profile);
    }
}

fdotap_error *probe_profile_of(const executed_code *code, enum context_use use,
                               struct sample_encoding encoding, sample_profile **ret) {
    g_autoptr(probed_code) probed = NULL;
    TRY(probed_code_new(code, &probed));
    encoding.probes = true;
    encoding.flow_sensitive = code->is_flow_sensitive;
    *ret = sample_profile_new(encoding);
    if (code->contexts && use != CONTEXTS_NONE)
        add_contexts(*ret, probed, use);
    else
        probe_profile_add_flat(*ret, probed);
    return NULL;
}
