// The files that `merge` is to add up, from its arguments, directories and list files.
#pragma once

#include "core/error.h"

struct merge_input {
    char *path;
    uint64_t weight;
};

// An array of struct merge_input that owns the paths.
GArray *merge_inputs_new(void);

void merge_inputs_append(GArray *inputs, const char *path, uint64_t weight);

// A directory stands for the visible files in it, by name, less `output_path`.
fdotap_error *merge_inputs_add(GArray *inputs, const char *path, uint64_t weight,
                               const char *output_path);

// Splits "WEIGHT,FILE". `*ret_path` points into `text`.
fdotap_error *parse_weighted_input(const char *text, uint64_t *ret_weight, const char **ret_path);

// Adds each line of a list, which is FILE or WEIGHT,FILE. Lines that start with # are comments.
fdotap_error *merge_inputs_add_list(GArray *inputs, const char *list_path, const char *output_path);
