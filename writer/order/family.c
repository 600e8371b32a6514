// A function order for lld's --symbol-ordering-file: one name a line.
#include "writer/family.h"

#include "writer/order/function_order.h"

static fdotap_error *write_order(writer_job *job, FILE *out) {
    g_autoptr(debug_info) info = NULL;
    g_autoptr(symbols) index = NULL;
    TRY(function_order_symbols(job, &info, &index));
    g_autoptr(GPtrArray) names = NULL;
    TRY(function_order_names(job, index, &names));
    function_order_write(names, out);
    return NULL;
}

static const struct output_format outputs[] = {
    {"order", "order", "Function order for lld's --symbol-ordering-file", write_order},
    {0},
};

const struct profile_family order_family = {.outputs = outputs, .takes_mixed_counts = true};
