// show, merge and diff for llvm-bolt's YAML. These are the members of its profile_reader.
#pragma once

#include "writer/family.h"

fdotap_error *bolt_yaml_read(GBytes *contents, void **ret);
fdotap_error *bolt_yaml_add(void **sum, GBytes *contents, uint64_t weight);
fdotap_error *bolt_yaml_write(void *sum, FILE *out);
fdotap_error *bolt_yaml_show(void *opaque, const char *function, FILE *out);
fdotap_error *bolt_yaml_to_json(void *opaque, const char *function, json_t **ret);
fdotap_error *bolt_yaml_each_count(void *opaque, profile_count_fn *visit, void *context);
void bolt_yaml_free(void *profile);
