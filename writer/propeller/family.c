// Propeller's two files. Clang reads the clusters, and lld the order of symbols:
//
//     v1
//     m parser.c      the source file of the next function, if its name needs that
//     f parse alias   a function, by all of its names
//     c 0 3 1         the ids of the blocks that ran, in order. The rest become parse.cold.
#include "writer/family.h"

#include "writer/order/function_order.h"
#include "writer/propeller/plan.h"

static void put_cluster(const struct planned_function *function, FILE *out) {
    if (function->unit_name)
        fprintf(out, "m %s\n", function->unit_name);
    fputc('f', out);
    for (size_t i = 0; i < function->symbol->alias_count; i++)
        if (propeller_name_fits(function->symbol->aliases[i].name))
            fprintf(out, " %s", function->symbol->aliases[i].name);
    fputs("\nc", out);
    for (size_t i = 0; i < function->block_ids->count; i++)
        fprintf(out, " %u", function->block_ids->items[i]);
    fputc('\n', out);
}

static fdotap_error *write_clusters(writer_job *job, FILE *out) {
    const propeller_plan *plan;
    TRY(propeller_plan_of(job, &plan));
    fputs("v1\n", out);
    for (size_t i = 0; i < plan->functions->count; i++)
        put_cluster(&plan->functions->items[i], out);
    return NULL;
}

// Only the compiler knows which of a function's names its cold part is called after.
static void add_cold_part(const struct symbol *symbol, GPtrArray *names) {
    for (size_t i = 0; i < symbol->alias_count; i++)
        g_ptr_array_add(names, g_strconcat(symbol->aliases[i].name, ".cold", NULL));
}

static fdotap_error *write_order(writer_job *job, FILE *out) {
    const propeller_plan *plan;
    TRY(propeller_plan_of(job, &plan));
    g_autoptr(GPtrArray) names = NULL;
    TRY(function_order_names(job, plan->symbols, &names));
    for (size_t i = 0; i < plan->functions->count; i++)
        if (plan->functions->items[i].has_cold_part)
            add_cold_part(plan->functions->items[i].symbol, names);
    function_order_write(names, out);
    return NULL;
}

static const struct output_format outputs[] = {
    {.name = "propeller-clusters",
     .extension = "clusters",
     .summary = "Propeller's block order, for Clang's -fbasic-block-sections=list=",
     .write = write_clusters},
    {.name = "propeller-order",
     .extension = "symbols",
     .summary = "Propeller's symbol order, for lld's --symbol-ordering-file",
     .write = write_order},
    {0},
};

const struct profile_family propeller_family = {.outputs = outputs};
