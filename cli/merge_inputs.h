// The files that `merge` is to add up, from its arguments, directories and list files.
#pragma once

#include "core/array.h"
#include "core/input.h"

DEFINE_ARRAY(merge_inputs, struct weighted_input);

// An array that owns the paths.
merge_inputs *merge_inputs_create(void);

// Adds a path as it is.
void merge_inputs_put(merge_inputs *inputs, const char *path, uint64_t weight);

// How directories are read.
struct input_search {
    const char *output_path; // Left out: an earlier result would count everything twice.
    bool is_recursive;       // Links to directories are not followed.
};

// A directory stands for the visible files in it, by name.
fdotap_error *merge_inputs_add(merge_inputs *inputs, const char *path, uint64_t weight,
                               const struct input_search *search);

// Keeps shard `index` of `count`. A file's shard follows from its base name alone, so jobs that see
// different listings still agree on it.
void merge_inputs_keep_shard(merge_inputs *inputs, uint64_t index, uint64_t count);

// Splits "WEIGHT,FILE". `*ret_path` points into `text`.
fdotap_error *parse_weighted_input(const char *text, uint64_t *ret_weight, const char **ret_path);

// Adds each line of a list, which is FILE or WEIGHT,FILE. Lines that start with # are comments.
fdotap_error *merge_inputs_add_list(merge_inputs *inputs, const char *list_path,
                                    const struct input_search *search);
