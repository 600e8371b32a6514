// Labels, which say what was recorded, and selectors, which pick by them.
//
// A set of labels is one string: "KEY=VALUE" pairs in order of their keys, with commas between.
// Equal sets are therefore equal strings, and the empty set is "".
#pragma once

#include "core/error.h"

#define LABEL_SERVICE "service"
#define LABEL_NAMESPACE "namespace"
#define LABEL_WORKLOAD "workload"
#define LABEL_POD "pod"
#define LABEL_CONTAINER "container"
#define LABEL_UNIT "unit"
#define LABEL_HOST "host"
#define LABEL_NODE "node"

// The value of an instance label that stands for many: see core/labelled.h.
#define LABEL_FOLDED "*"

// The set that users' texts give. `texts` is NULL or a NULL-ended list, of one or more pairs each.
fdotap_error *labels_parse(const char *const *texts, char **ret);

// Whether a text from a file is a set in the form above.
bool labels_are_valid(const char *labels);

// Key to value.
GTree *labels_split(const char *labels);

// The value of a key, or NULL.
char *labels_get(const char *labels, const char *key);

// Adds a label unless the set has that key, or `value` is NULL or empty. Characters that a value
// cannot hold are replaced.
void labels_offer(char **labels, const char *key, const char *value);

// The set without the labels that name one instance among many, such as a pod or a host.
char *labels_of_group(const char *labels);

// One set for two of a group. The labels in which they differ are folded.
char *labels_fold(const char *left, const char *right);
bool labels_are_folded(const char *labels);

// A selector is NULL or a NULL-ended list of texts, each with one or more terms: KEY=PATTERN or
// KEY!=PATTERN. Of a key's terms with =, one must match; no term with != may.
fdotap_error *selector_check(const char *const *selector);
bool selector_matches(const char *const *selector, const char *labels);

// Whether a term asks about a label that the set has only in folded form.
bool selector_meets_folded(const char *const *selector, const char *labels);

static inline bool selector_is_empty(const char *const *selector) {
    return !selector || !*selector;
}
