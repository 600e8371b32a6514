// The order in which the linker should place a binary's functions, as a list of their names.
#pragma once

#include "symbolizer/debug_info.h"
#include "symbolizer/symbols.h"
#include "writer/job.h"

#include <stdio.h>

// Fails for a stripped binary. The caller frees both results, also after a failure.
fdotap_error *function_order_symbols(const writer_job *job, debug_info **ret_debug,
                                     symbols **ret_symbols);

// The array owns its names, which may repeat.
fdotap_error *function_order_names(const writer_job *job, const symbols *index, GPtrArray **ret);

// Writes each name once, for lld's --symbol-ordering-file.
void function_order_write(const GPtrArray *names, FILE *out);
