// Ties are broken as in llvm-profgen, so that both inline the same calls.
#include "writer/sample/probes/call_order.h"

#include "core/numbers.h"

#include <string.h>

struct vertex;

struct edge {
    struct vertex *from, *to;
    uint64_t weight;
    bool is_kept; // It is in the heaviest spanning tree of its cycle.
};
DEFINE_ARRAY(edge_array, struct edge);

struct vertex {
    const struct probe_function *function;
    uint32_t rank;            // By name.
    struct edge *edges, *end; // By the rank of their targets.
    // For Tarjan's search of cycles.
    struct edge *next_edge;
    uint32_t number, lowest; // 0 until it is reached.
    struct vertex *cycle;    // The first member that was reached, once the cycle is complete.
    // For the order within a cycle.
    struct vertex *group;
    uint32_t waits_for;
    bool is_listed;
};

static struct vertex *vertex_of(GHashTable *vertices, const struct probe_function *function) {
    struct vertex *vertex = g_hash_table_lookup(vertices, function);
    if (!vertex) {
        vertex = g_new0(struct vertex, 1);
        vertex->function = function;
        vertex->group = vertex;
        g_hash_table_insert(vertices, (void *)function, vertex);
    }
    return vertex;
}

static int compare_names(const void *left, const void *right) {
    const struct probe_function *a = (*(struct vertex *const *)left)->function;
    const struct probe_function *b = (*(struct vertex *const *)right)->function;
    return strcmp(a->name, b->name) ?: COMPARE(a->guid, b->guid);
}

static int compare_ends(const void *left, const void *right) {
    const struct edge *a = left, *b = right;
    return COMPARE(a->from->rank, b->from->rank) ?: COMPARE(a->to->rank, b->to->rank);
}

// Adds up the edges between the same two functions, and gives the warm ones to their callers.
static void connect_vertices(edge_array *edges, uint64_t cold) {
    g_array_sort(&edges->raw, compare_ends);
    struct edge *kept = edges->items;
    for (guint i = 0; i < edges->count;) {
        struct edge edge = edges->items[i++];
        for (; i < edges->count && compare_ends(&edge, &edges->items[i]) == 0; i++)
            edge.weight = saturating_add(edge.weight, edges->items[i].weight);
        if (cold && edge.weight <= cold)
            continue;
        edge.from->edges = edge.from->edges ?: kept;
        *kept++ = edge;
        edge.from->end = kept;
    }
}

static int compare_weights(const void *left, const void *right) {
    return COMPARE((*(struct edge *const *)right)->weight, (*(struct edge *const *)left)->weight);
}

static struct vertex *group_of(struct vertex *vertex) {
    while (vertex->group != vertex) {
        vertex->group = vertex->group->group;
        vertex = vertex->group;
    }
    return vertex;
}

static void list(GPtrArray *order, struct vertex *vertex) {
    if (!vertex->is_listed && !vertex->waits_for) {
        vertex->is_listed = true;
        g_ptr_array_add(order, vertex);
    }
}

// Breaks the cycle by keeping only its heaviest spanning tree, and lists that from the top.
static GPtrArray *order_cycle(const GPtrArray *members) {
    g_autoptr(GPtrArray) inner = g_ptr_array_new();
    for (guint i = 0; i < members->len; i++) {
        const struct vertex *member = members->pdata[i];
        for (struct edge *edge = member->edges; edge != member->end; edge++)
            if (edge->to->cycle == member->cycle)
                g_ptr_array_add(inner, edge);
    }
    g_ptr_array_sort(inner, compare_weights);
    for (guint i = 0; i < inner->len; i++) {
        struct edge *edge = inner->pdata[i];
        edge->is_kept = group_of(edge->from) != group_of(edge->to);
        edge->to->waits_for += edge->is_kept;
        group_of(edge->from)->group = group_of(edge->to);
    }
    GPtrArray *order = g_ptr_array_new();
    if (members->len == 1)
        list(order, members->pdata[0]);
    for (guint i = 0; i < inner->len; i++)
        list(order, ((struct edge *)inner->pdata[i])->from);
    for (guint i = 0; i < order->len; i++) {
        const struct vertex *caller = order->pdata[i];
        for (struct edge *edge = caller->edges; edge != caller->end; edge++) {
            if (edge->is_kept) {
                edge->to->waits_for--;
                list(order, edge->to);
            }
        }
    }
    return order;
}

struct search {
    GPtrArray *path, *open;   // Vertices being searched, and those that are in no cycle yet.
    GPtrArray *callees_first; // Functions.
    uint32_t reached;
};

static void reach(struct search *search, struct vertex *vertex) {
    vertex->number = ++search->reached;
    vertex->lowest = vertex->number;
    vertex->next_edge = vertex->edges;
    g_ptr_array_add(search->path, vertex);
    g_ptr_array_add(search->open, vertex);
}

static void close_cycle(struct search *search, struct vertex *first) {
    g_autoptr(GPtrArray) members = g_ptr_array_new();
    while (!first->cycle) {
        struct vertex *member = g_ptr_array_remove_index(search->open, search->open->len - 1);
        member->cycle = first;
        g_ptr_array_add(members, member);
    }
    g_autoptr(GPtrArray) order = order_cycle(members);
    g_assert(order->len == members->len);
    for (guint i = order->len; i-- > 0;) {
        const struct vertex *member = order->pdata[i];
        g_ptr_array_add(search->callees_first, (void *)member->function);
    }
}

// Without recursion, since a chain of calls can be as long as the program is large.
static void search_from(struct search *search, struct vertex *start) {
    reach(search, start);
    while (search->path->len) {
        struct vertex *vertex = search->path->pdata[search->path->len - 1];
        if (vertex->next_edge == vertex->end) {
            g_ptr_array_remove_index(search->path, search->path->len - 1);
            if (vertex->lowest == vertex->number)
                close_cycle(search, vertex);
            continue;
        }
        struct vertex *callee = vertex->next_edge->to;
        if (!callee->number) {
            reach(search, callee);
            continue;
        }
        if (!callee->cycle)
            vertex->lowest = MIN(vertex->lowest, callee->lowest);
        vertex->next_edge++;
    }
}

GPtrArray *functions_callers_first(const probe_context_array *contexts, uint64_t cold) {
    g_autoptr(GHashTable) vertices = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GPtrArray) by_name = g_ptr_array_new();
    g_autoptr(edge_array) edges = edge_array_new();
    for (guint i = 0; i < contexts->count; i++) {
        const struct probe_context *context = contexts->items[i];
        struct edge edge = {.to = vertex_of(vertices, context->function)};
        if (by_name->len < g_hash_table_size(vertices))
            g_ptr_array_add(by_name, edge.to);
        if (!context->caller->function)
            continue;
        edge.from = g_hash_table_lookup(vertices, context->caller->function);
        edge.weight = context->counts && context->caller->counts ? context_call_count(context) : 0;
        edge_array_append(edges, edge);
    }
    g_ptr_array_sort(by_name, compare_names);
    for (guint i = 0; i < by_name->len; i++)
        ((struct vertex *)by_name->pdata[i])->rank = i;
    connect_vertices(edges, cold);

    g_autoptr(GPtrArray) path = g_ptr_array_new();
    g_autoptr(GPtrArray) open = g_ptr_array_new();
    g_autoptr(GPtrArray) callees_first = g_ptr_array_new();
    struct search search = {.path = path, .open = open, .callees_first = callees_first};
    for (guint i = 0; i < by_name->len; i++)
        if (!((struct vertex *)by_name->pdata[i])->number)
            search_from(&search, by_name->pdata[i]);
    GPtrArray *order = g_ptr_array_sized_new(callees_first->len);
    for (guint i = callees_first->len; i-- > 0;)
        g_ptr_array_add(order, callees_first->pdata[i]);
    return order;
}
