#include "writer/order/clusters.h"

#include "core/numbers.h"

// Beyond this, a callee is too far from its caller to gain by being in the same cluster.
#define MAX_CLUSTER_SIZE (1 << 20)
// A cluster takes in nothing that is this many times denser or sparser, which would either bury hot
// code among cold or spread it thin.
#define MAX_DENSITY_RATIO 8
// A function whose main caller makes less than this share of its calls belongs to nobody.
#define MIN_CALLER_SHARE 0.1

// Each function starts as a cluster, and stays as a link in the chain of the one that it joins.
struct cluster {
    const struct call_node *node;
    struct cluster *joined, *next, *last;
    double samples, size;
};

static double density(const struct cluster *cluster) {
    return cluster->samples / cluster->size;
}

static int densest_first(const void *left, const void *right) {
    const struct cluster *a = *(struct cluster *const *)left, *b = *(struct cluster *const *)right;
    return COMPARE(density(b), density(a)) ?: COMPARE(a, b);
}

static struct cluster *leader(struct cluster *cluster) {
    for (; cluster->joined; cluster = cluster->joined)
        if (cluster->joined->joined)
            cluster->joined = cluster->joined->joined;
    return cluster;
}

static void try_join(struct cluster *caller, struct cluster *callee) {
    if (caller == callee || caller->size + callee->size > MAX_CLUSTER_SIZE ||
        MAX(density(caller), density(callee)) >
            MAX_DENSITY_RATIO * MIN(density(caller), density(callee)))
        return;
    callee->joined = caller;
    caller->last->next = callee;
    caller->last = callee->last;
    caller->samples += callee->samples;
    caller->size += callee->size;
}

GPtrArray *cluster_functions(const GArray *nodes) {
    const struct call_node *first = (const struct call_node *)nodes->data;
    g_autofree struct cluster *clusters = g_new0(struct cluster, nodes->len);
    g_autoptr(GPtrArray) sampled = g_ptr_array_new();
    for (size_t i = 0; i < nodes->len; i++) {
        clusters[i] = (struct cluster){.node = &first[i],
                                       .last = &clusters[i],
                                       .samples = first[i].samples,
                                       .size = MAX(first[i].symbol->size, 1)};
        if (first[i].samples)
            g_ptr_array_add(sampled, &clusters[i]);
    }
    g_ptr_array_sort(sampled, densest_first);
    for (size_t i = 0; i < sampled->len; i++) {
        struct cluster *callee = sampled->pdata[i];
        const struct call_node *node = callee->node;
        if (node->main_caller && node->calls_from_main_caller >= MIN_CALLER_SHARE * node->calls)
            try_join(leader(&clusters[node->main_caller - first]), callee);
    }

    g_ptr_array_sort(sampled, densest_first);
    GPtrArray *order = g_ptr_array_sized_new(sampled->len);
    for (size_t i = 0; i < sampled->len; i++) {
        const struct cluster *cluster = sampled->pdata[i];
        for (const struct cluster *link = cluster; link && !cluster->joined; link = link->next)
            g_ptr_array_add(order, (void *)link->node);
    }
    return order;
}
