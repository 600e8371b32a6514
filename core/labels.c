#include "core/labels.h"

#include <fnmatch.h>
#include <string.h>

#define KEY_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-./"

enum { MAX_KEY_LENGTH = 128, MAX_VALUE_LENGTH = 255, MAX_GIVEN_LABELS = 32, MAX_LABELS = 64 };

// A pod's containers have lasting names. Others may have random ones, or only an id.
static bool is_instance_key(GTree *pairs, const char *key) {
    static const char *const keys[] = {LABEL_POD,  LABEL_UNIT, LABEL_HOST,
                                       LABEL_NODE, "instance", NULL};
    if (g_str_equal(key, LABEL_CONTAINER))
        return !g_tree_lookup(pairs, LABEL_WORKLOAD);
    return g_strv_contains(keys, key);
}

static int compare_keys(const void *a, const void *b, void *unused) {
    return strcmp(a, b);
}

GTree *labels_split(const char *labels) {
    GTree *pairs = g_tree_new_full(compare_keys, NULL, g_free, g_free);
    g_auto(GStrv) texts = g_strsplit(labels, ",", -1);
    for (char **text = texts; *text; text++) {
        const char *sign = strchr(*text, '=');
        if (sign)
            g_tree_insert(pairs, g_strndup(*text, sign - *text), g_strdup(sign + 1));
    }
    return pairs;
}

static char *join(GTree *pairs, bool with_instances) {
    GString *labels = g_string_new(NULL);
    for (GTreeNode *node = g_tree_node_first(pairs); node; node = g_tree_node_next(node)) {
        const char *key = g_tree_node_key(node);
        if (!with_instances && is_instance_key(pairs, key))
            continue;
        if (labels->len)
            g_string_append_c(labels, ',');
        g_string_append(labels, key);
        g_string_append_c(labels, '=');
        g_string_append(labels, g_tree_node_value(node));
    }
    return g_string_free(labels, false);
}

static bool is_key(const char *key) {
    size_t length = strspn(key, KEY_CHARACTERS);
    return length > 0 && length <= MAX_KEY_LENGTH && !key[length];
}

static bool is_value(const char *value) {
    for (const char *c = value; *c; c++)
        if (g_ascii_iscntrl(*c))
            return false;
    return *value && strlen(value) <= MAX_VALUE_LENGTH && g_utf8_validate(value, -1, NULL);
}

// One pair or term, as a user wrote it.
struct term {
    char *key, *value;
    bool excludes;
};

static void free_term(void *data) {
    struct term *term = data;
    g_free(term->key);
    g_free(term->value);
    g_free(term);
}

static GPtrArray *terms_of(const char *const *texts) {
    GPtrArray *terms = g_ptr_array_new_with_free_func(free_term);
    for (; texts && *texts; texts++) {
        g_auto(GStrv) pieces = g_strsplit(**texts ? *texts : " ", ",", -1);
        for (char **piece = pieces; *piece; piece++) {
            size_t length = strcspn(*piece, "=");
            const char *value = *piece + length + ((*piece)[length] == '=');
            struct term *term = g_new(struct term, 1);
            term->excludes = length > 0 && (*piece)[length - 1] == '!';
            term->key = g_strstrip(g_strndup(*piece, length - term->excludes));
            term->value = g_strstrip(g_strdup(value + (*value == '='))); // kubectl also takes ==.
            g_ptr_array_add(terms, term);
        }
    }
    return terms;
}

static fdotap_error *check_term(const struct term *term, const char *option, bool may_exclude) {
    if (is_key(term->key) && is_value(term->value) && (may_exclude || !term->excludes))
        return NULL;
    const char *sign = term->excludes ? "!=" : "=";
    return error_with_hint(
        error_new(FDOTAP_ERR_USAGE, "%s takes KEY=VALUE, such as service=web, not '%s%s%s'", option,
                  term->key, *term->value ? sign : "", term->value),
        "a key has up to %d letters, digits and signs from _-./, and a value is up to %d bytes of "
        "text without a comma",
        MAX_KEY_LENGTH, MAX_VALUE_LENGTH);
}

fdotap_error *labels_parse(const char *const *texts, char **ret) {
    g_autoptr(GPtrArray) terms = terms_of(texts);
    if (terms->len > MAX_GIVEN_LABELS)
        return error_new(FDOTAP_ERR_USAGE, "more labels than the limit of %d", MAX_GIVEN_LABELS);
    g_autoptr(GTree) pairs = labels_split("");
    for (size_t i = 0; i < terms->len; i++) {
        const struct term *term = terms->pdata[i];
        TRY(check_term(term, "--label", false));
        if (g_str_equal(term->value, LABEL_FOLDED))
            return error_new(FDOTAP_ERR_USAGE, "--label %s needs a name, and * stands for many",
                             term->key);
        const char *earlier = g_tree_lookup(pairs, term->key);
        if (earlier && !g_str_equal(earlier, term->value))
            return error_new(FDOTAP_ERR_USAGE, "--label %s is given as both '%s' and '%s'",
                             term->key, earlier, term->value);
        g_tree_insert(pairs, g_strdup(term->key), g_strdup(term->value));
    }
    *ret = join(pairs, true);
    return NULL;
}

bool labels_are_valid(const char *labels) {
    if (strlen(labels) > (size_t)MAX_LABELS * (MAX_KEY_LENGTH + MAX_VALUE_LENGTH + 2))
        return false;
    g_autoptr(GTree) pairs = labels_split(labels);
    for (GTreeNode *node = g_tree_node_first(pairs); node; node = g_tree_node_next(node))
        if (!is_key(g_tree_node_key(node)) || !is_value(g_tree_node_value(node)))
            return false;
    g_autofree char *in_order = join(pairs, true);
    return g_tree_nnodes(pairs) <= MAX_LABELS && g_str_equal(in_order, labels);
}

char *labels_get(const char *labels, const char *key) {
    g_autoptr(GTree) pairs = labels_split(labels);
    return g_strdup(g_tree_lookup(pairs, key));
}

void labels_offer(char **labels, const char *key, const char *value) {
    g_autoptr(GTree) pairs = labels_split(*labels);
    if (!value || !*value || g_tree_lookup(pairs, key))
        return;
    char *plain = g_strcanon(g_strndup(value, MAX_VALUE_LENGTH), KEY_CHARACTERS "@:\\", '_');
    g_tree_insert(pairs, g_strdup(key), plain);
    g_free(*labels);
    *labels = join(pairs, true);
}

char *labels_of_group(const char *labels) {
    g_autoptr(GTree) pairs = labels_split(labels);
    return join(pairs, false);
}

char *labels_fold(const char *left, const char *right) {
    g_autoptr(GTree) a = labels_split(left), b = labels_split(right);
    for (GTreeNode *node = g_tree_node_first(b); node; node = g_tree_node_next(node))
        if (!g_tree_lookup(a, g_tree_node_key(node)))
            g_tree_insert(a, g_strdup(g_tree_node_key(node)), g_strdup(LABEL_FOLDED));
    for (GTreeNode *node = g_tree_node_first(a); node; node = g_tree_node_next(node))
        if (g_strcmp0(g_tree_node_value(node), g_tree_lookup(b, g_tree_node_key(node))) != 0)
            g_tree_insert(a, g_strdup(g_tree_node_key(node)), g_strdup(LABEL_FOLDED));
    return join(a, true);
}

bool labels_are_folded(const char *labels) {
    g_autoptr(GTree) pairs = labels_split(labels);
    for (GTreeNode *node = g_tree_node_first(pairs); node; node = g_tree_node_next(node))
        if (is_instance_key(pairs, g_tree_node_key(node)) &&
            g_str_equal(g_tree_node_value(node), LABEL_FOLDED))
            return true;
    return false;
}

fdotap_error *selector_check(const char *const *selector) {
    g_autoptr(GPtrArray) terms = terms_of(selector);
    for (size_t i = 0; i < terms->len; i++)
        TRY(check_term(terms->pdata[i], "--select", true));
    return NULL;
}

// A unit's name may hold a backslash, and is then no pattern for itself.
static bool has_value(GTree *pairs, const struct term *term) {
    const char *value = g_tree_lookup(pairs, term->key);
    return value && (g_str_equal(term->value, value) || fnmatch(term->value, value, 0) == 0);
}

static bool has_wanted_value(GTree *pairs, const GPtrArray *terms, const char *key) {
    for (size_t i = 0; i < terms->len; i++) {
        const struct term *term = terms->pdata[i];
        if (!term->excludes && g_str_equal(term->key, key) && has_value(pairs, term))
            return true;
    }
    return false;
}

bool selector_matches(const char *const *selector, const char *labels) {
    if (selector_is_empty(selector))
        return true;
    g_autoptr(GPtrArray) terms = terms_of(selector);
    g_autoptr(GTree) pairs = labels_split(labels);
    for (size_t i = 0; i < terms->len; i++) {
        const struct term *term = terms->pdata[i];
        if (term->excludes ? has_value(pairs, term) : !has_wanted_value(pairs, terms, term->key))
            return false;
    }
    return true;
}

bool selector_meets_folded(const char *const *selector, const char *labels) {
    g_autoptr(GPtrArray) terms = terms_of(selector);
    for (size_t i = 0; i < terms->len; i++) {
        const struct term *term = terms->pdata[i];
        g_autofree char *value = labels_get(labels, term->key);
        if (g_strcmp0(value, LABEL_FOLDED) == 0 && !g_str_equal(term->value, LABEL_FOLDED))
            return true;
    }
    return false;
}
