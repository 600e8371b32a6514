// What both of Propeller's files are made from: the functions that ran, and for each the blocks
// that ran, in their new order. The other blocks become the function's cold part.
#pragma once

#include "symbolizer/debug_info.h"
#include "symbolizer/symbols.h"
#include "writer/job.h"
#include "writer/propeller/block_order.h"

struct planned_function {
    const struct symbol *symbol;
    char *unit_name; // Set where only the source file tells it from another function of its name.
    block_index_array *block_ids;
    bool has_cold_part;
};
DEFINE_ARRAY(planned_function_array, struct planned_function);

typedef struct propeller_plan {
    debug_info *debug;
    symbols *symbols;
    planned_function_array *functions; // By address. Never empty.
} propeller_plan;

// Done once for each job, which owns the result.
fdotap_error *propeller_plan_of(writer_job *job, const propeller_plan **ret);

// Whether the cluster file can hold a name: its fields are separated by blanks.
bool propeller_name_fits(const char *name);
