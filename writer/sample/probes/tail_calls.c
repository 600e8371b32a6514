#include "writer/sample/probes/tail_calls.h"

#include "core/numbers.h"
#include "core/sorted.h"

// A search that follows more jumps than this is in a threaded interpreter, where many ways exist.
enum { MAX_STEPS = 256 };

// Each item is two instructions, in its high and its low half.
DEFINE_ARRAY(pair_array, uint64_t);

struct tail_calls {
    const executed_code *code;
    const uint32_t *entries;
    pair_array *calls; // The call, and the entry that it reached.
    pair_array *jumps; // The entry that a jump reached, and the jump.
    // Of the search, which goes backwards.
    index_list *way, *found;
    unsigned ways, steps;
};

static uint64_t pair(uint32_t high, uint32_t low) {
    return (uint64_t)high << 32 | low;
}

tail_calls *tail_calls_new(const probed_code *probed) {
    const executed_code *code = probed->code;
    tail_calls *graph = g_new(tail_calls, 1);
    *graph = (tail_calls){
        .code = code,
        .entries = probed->entries,
        .calls = pair_array_new(),
        .jumps = pair_array_new(),
        .way = index_list_new(),
        .found = index_list_new(),
    };
    for (guint i = 0; i < code->branches->len; i++) {
        struct counted_branch branch = g_array_index(code->branches, struct counted_branch, i);
        if (branch.source == NO_INSTRUCTION || graph->entries[branch.target] != branch.target)
            continue;
        if (instruction_at(code, branch.source)->kind == INSTRUCTION_CALL)
            pair_array_append(graph->calls, pair(branch.source, branch.target));
        else if (is_jump(instruction_at(code, branch.source)))
            pair_array_append(graph->jumps, pair(branch.target, branch.source));
    }
    g_array_sort(&graph->calls->raw, compare_uint64);
    g_array_sort(&graph->jumps->raw, compare_uint64);
    return graph;
}

void tail_calls_free(tail_calls *graph) {
    pair_array_free(graph->calls);
    pair_array_free(graph->jumps);
    index_list_free(graph->way);
    index_list_free(graph->found);
    g_free(graph);
}

static bool has_called(const tail_calls *graph, uint32_t call, uint32_t entry) {
    return FIND_SORTED(graph->calls->items, graph->calls->count, , pair(call, entry));
}

static bool has_called_any(const tail_calls *graph, uint32_t call) {
    size_t first = COUNT_BELOW(graph->calls->items, graph->calls->count, , pair(call, 0));
    return first < graph->calls->count && graph->calls->items[first] >> 32 == call;
}

static bool is_on_way(const tail_calls *graph, uint32_t entry) {
    for (guint i = 0; i < graph->way->count; i++)
        if (graph->entries[graph->way->items[i]] == entry)
            return true;
    return false;
}

static bool is_hopeless(const tail_calls *graph) {
    return graph->ways > 1 || graph->steps > MAX_STEPS;
}

static void search(tail_calls *graph, uint32_t call, uint32_t entry, uint32_t goal) {
    index_list *way = graph->way;
    if (has_called(graph, call, entry) && graph->ways++ == 0)
        for (guint i = way->count; i-- > 0;)
            index_list_append(graph->found, way->items[i]);
    const pair_array *jumps = graph->jumps;
    for (size_t i = COUNT_BELOW(jumps->items, jumps->count, , pair(entry, 0));
         i < jumps->count && jumps->items[i] >> 32 == entry && !is_hopeless(graph); i++) {
        uint32_t jump = (uint32_t)jumps->items[i];
        uint32_t before = graph->entries[jump];
        graph->steps++;
        if (before == goal || before == NO_INSTRUCTION || is_on_way(graph, before))
            continue;
        index_list_append(way, jump);
        search(graph, call, before, goal);
        g_array_set_size(&way->raw, way->count - 1);
    }
}

const index_list *tail_calls_between(tail_calls *graph, uint32_t call, uint32_t inside) {
    g_array_set_size(&graph->found->raw, 0);
    uint32_t goal = graph->entries[inside];
    if (goal == NO_INSTRUCTION || has_called(graph, call, goal) || !has_called_any(graph, call))
        return graph->found;
    graph->ways = 0;
    graph->steps = 0;
    search(graph, call, goal, goal);
    if (is_hopeless(graph))
        return NULL;
    // An indirect call may well have had a target that no sample shows.
    return graph->ways || !instruction_at(graph->code, call)->is_direct ? graph->found : NULL;
}
