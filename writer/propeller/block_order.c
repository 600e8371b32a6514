#include "writer/propeller/block_order.h"

#include "core/numbers.h"
#include "core/sorted.h"

// In bytes. A longer jump scores nothing.
enum { FORWARD_REACH = 1024, BACKWARD_REACH = 640 };
#define SHORT_JUMP_SCORE 0.1
// A block with one successor also loses an instruction when it falls through.
#define SOLE_SUCCESSOR_BONUS 1.05
// When a longer chain grows, its other links are scored again only once their turn comes.
enum { SHORT_CHAIN = 128 };
#define LEAST_GAIN 1e-6

struct node {
    struct chain *chain;
    uint32_t position; // In its chain,
    uint64_t offset;   // and in bytes.
    uint32_t size;
    const struct weighted_jump *jumps; // Those that leave it.
    size_t jump_count;
    double fall_through_score;
};
DEFINE_ARRAY(node_list, struct node *);

struct chain {
    node_list *nodes; // Empty once it has joined another.
    uint64_t size;
    double count;
    uint64_t changed_at; // The number of the join that last changed it.
    GHashTable *links;   // The other struct chain to the struct link.
};

// The pieces of a joint chain: `outer` up to the cut, `outer` from the cut, and `inner`.
enum piece { HEAD, TAIL, INNER, PIECES };
static const enum piece arrangements[][PIECES] = {
    {HEAD, INNER, TAIL}, {INNER, TAIL, HEAD}, {TAIL, HEAD, INNER}, {TAIL, INNER, HEAD}};

struct join {
    struct chain *outer, *inner;
    uint32_t cut; // The number of nodes in the head.
    const enum piece *order;
    double gain;
};

// Two chains with jumps between them.
struct link {
    struct chain *ends[2];
    weighted_jump_array *jumps;
    struct join best;
    uint64_t scored_at;
    GSequenceIter *turn; // Its place in the queue, or NULL.
};

struct planner {
    struct node *nodes;
    GSequence *queue; // Links, by falling gain.
    uint64_t joins;
};

// Where each piece of a join moves to.
struct placement {
    const struct join *join;
    uint64_t shift[PIECES];
};

static uint64_t cut_offset(const struct join *join) {
    const node_list *nodes = join->outer->nodes;
    return join->cut < nodes->count ? nodes->items[join->cut]->offset : join->outer->size;
}

static struct placement place(const struct join *join) {
    uint64_t cut = cut_offset(join);
    const uint64_t sizes[] = {
        [HEAD] = cut, [TAIL] = join->outer->size - cut, [INNER] = join->inner->size};
    struct placement placement = {.join = join};
    uint64_t start = 0;
    for (size_t i = 0; i < PIECES; i++) {
        placement.shift[join->order[i]] = start;
        start += sizes[join->order[i]];
    }
    placement.shift[TAIL] -= cut;
    return placement;
}

static enum piece piece_of(const struct join *join, const struct node *node) {
    if (node->chain == join->inner)
        return INNER;
    return node->position < join->cut ? HEAD : TAIL;
}

// The score of one execution of a jump, if its two nodes had these offsets.
static double jump_score(const struct node *source, uint64_t source_offset, uint64_t target) {
    uint64_t end = source_offset + source->size;
    if (target == end)
        return source->fall_through_score;
    double share = target > end ? (double)(target - end) / FORWARD_REACH
                                : (double)(end - target) / BACKWARD_REACH;
    return share < 1 ? SHORT_JUMP_SCORE * (1 - share) : 0;
}

static double placed_score(const struct placement *placement, const struct node *source,
                           const struct node *target) {
    const struct join *join = placement->join;
    return jump_score(source, source->offset + placement->shift[piece_of(join, source)],
                      target->offset + placement->shift[piece_of(join, target)]);
}

// What the jumps from one node across the cut gain or lose.
static double change_at_node(const struct planner *p, const struct placement *placement,
                             const struct node *source) {
    const struct join *join = placement->join;
    double change = 0;
    for (size_t i = 0; i < source->jump_count; i++) {
        const struct node *target = &p->nodes[source->jumps[i].target];
        if (target->chain == join->outer && piece_of(join, source) != piece_of(join, target))
            change += (double)source->jumps[i].count *
                      (placed_score(placement, source, target) -
                       jump_score(source, source->offset, target->offset));
    }
    return change;
}

// Only nodes near an end of a piece can have a short jump into another piece.
static double change_across_cut(const struct planner *p, const struct placement *placement) {
    const struct chain *outer = placement->join->outer;
    const node_list *nodes = outer->nodes;
    const uint64_t borders[] = {0, cut_offset(placement->join), outer->size};
    double change = 0;
    size_t next = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(borders); i++) {
        uint64_t from = borders[i] - MIN(borders[i], FORWARD_REACH);
        size_t first = COUNT_UP_TO(nodes->items, nodes->count, ->offset, from) - 1;
        size_t end = COUNT_BELOW(nodes->items, nodes->count, ->offset, borders[i] + BACKWARD_REACH);
        for (next = MAX(next, first); next < end; next++)
            change += change_at_node(p, placement, nodes->items[next]);
    }
    return change;
}

static bool keeps_entry_first(const struct planner *p, const struct join *join) {
    const struct node *entry = &p->nodes[0];
    if (entry->chain != join->outer && entry->chain != join->inner)
        return true;
    return join->order[0] == piece_of(join, entry);
}

static void try_join(const struct planner *p, struct link *link, struct join join) {
    if (!keeps_entry_first(p, &join))
        return;
    struct placement placement = place(&join);
    for (size_t i = 0; i < link->jumps->count; i++) {
        const struct weighted_jump *jump = &link->jumps->items[i];
        join.gain += (double)jump->count *
                     placed_score(&placement, &p->nodes[jump->source], &p->nodes[jump->target]);
    }
    if (join.cut < join.outer->nodes->count)
        join.gain += change_across_cut(p, &placement);
    if (join.gain > link->best.gain)
        link->best = join;
}

static void try_cut(const struct planner *p, struct link *link, struct chain *outer,
                    struct chain *inner, uint32_t cut) {
    for (size_t i = 0; cut && cut < outer->nodes->count && i < G_N_ELEMENTS(arrangements); i++)
        try_join(
            p, link,
            (struct join){.outer = outer, .inner = inner, .cut = cut, .order = arrangements[i]});
}

static int compare_links(const void *left, const void *right, void *unused) {
    const struct link *a = left, *b = right;
    return COMPARE(b->best.gain, a->best.gain) ?: COMPARE(a, b);
}

static void leave_queue(struct link *link) {
    g_clear_pointer(&link->turn, g_sequence_remove);
}

// A cut pays only where it lets a jump between the chains fall through.
static void score_link(struct planner *p, struct link *link) {
    leave_queue(link);
    link->best = (struct join){.gain = LEAST_GAIN};
    link->scored_at = p->joins;
    for (size_t i = 0; i < 2; i++)
        try_join(p, link,
                 (struct join){.outer = link->ends[i],
                               .inner = link->ends[!i],
                               .cut = link->ends[i]->nodes->count,
                               .order = arrangements[0]});
    for (size_t i = 0; i < link->jumps->count; i++) {
        const struct node *source = &p->nodes[link->jumps->items[i].source];
        const struct node *target = &p->nodes[link->jumps->items[i].target];
        if (source->fall_through_score < 1)
            continue;
        if (target->position == 0)
            try_cut(p, link, source->chain, target->chain, source->position + 1);
        if (source->position + 1 == source->chain->nodes->count)
            try_cut(p, link, target->chain, source->chain, target->position);
    }
    if (link->best.outer)
        link->turn = g_sequence_insert_sorted(p->queue, link, compare_links, NULL);
}

static void arrange_nodes(const struct join *join, struct chain *into) {
    const node_list *outer = join->outer->nodes, *inner = join->inner->nodes;
    struct node *const *starts[] = {
        [HEAD] = outer->items, [TAIL] = outer->items + join->cut, [INNER] = inner->items};
    const size_t counts[] = {
        [HEAD] = join->cut, [TAIL] = outer->count - join->cut, [INNER] = inner->count};
    node_list *nodes = node_list_new();
    for (size_t i = 0; i < PIECES; i++)
        g_array_append_vals(&nodes->raw, starts[join->order[i]], counts[join->order[i]]);
    g_array_set_size(&join->outer->nodes->raw, 0);
    g_array_set_size(&join->inner->nodes->raw, 0);
    node_list_free(into->nodes);
    into->nodes = nodes;
    into->size = 0;
    for (size_t i = 0; i < nodes->count; i++) {
        nodes->items[i]->chain = into;
        nodes->items[i]->position = i;
        nodes->items[i]->offset = into->size;
        into->size += nodes->items[i]->size;
    }
}

static void connect_chains(struct link *link, struct chain *a, struct chain *b) {
    link->ends[0] = MIN(a, b);
    link->ends[1] = MAX(a, b);
    g_hash_table_insert(a->links, b, link);
    g_hash_table_insert(b->links, a, link);
}

// Gives `kept` the links of `gone`, and scores them again.
static void take_links(struct planner *p, struct chain *kept, struct chain *gone) {
    GHashTableIter iterator;
    struct chain *other;
    struct link *link;
    g_hash_table_iter_init(&iterator, gone->links);
    while (g_hash_table_iter_next(&iterator, (void **)&other, (void **)&link)) {
        leave_queue(link);
        g_hash_table_remove(other->links, gone);
        if (other == kept)
            continue;
        struct link *existing = g_hash_table_lookup(kept->links, other);
        if (existing) {
            g_array_append_vals(&existing->jumps->raw, link->jumps->items, link->jumps->count);
            g_clear_pointer(&link->jumps, weighted_jump_array_free);
        } else {
            connect_chains(link, kept, other);
        }
        score_link(p, existing ?: link);
    }
}

static void make_join(struct planner *p, struct join join) {
    bool keeps_outer = join.outer->nodes->count >= join.inner->nodes->count;
    struct chain *kept = keeps_outer ? join.outer : join.inner;
    struct chain *gone = keeps_outer ? join.inner : join.outer;
    arrange_nodes(&join, kept);
    kept->count += gone->count;
    kept->changed_at = ++p->joins;
    take_links(p, kept, gone);
    if (kept->nodes->count > SHORT_CHAIN)
        return;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, kept->links);
    for (struct link *link; g_hash_table_iter_next(&iterator, NULL, (void **)&link);)
        if (link->scored_at < p->joins)
            score_link(p, link);
}

static void join_chains(struct planner *p) {
    while (!g_sequence_is_empty(p->queue)) {
        struct link *link = g_sequence_get(g_sequence_get_begin_iter(p->queue));
        if (link->scored_at < MAX(link->ends[0]->changed_at, link->ends[1]->changed_at))
            score_link(p, link);
        else
            make_join(p, link->best);
    }
}

// An empty block counts as one byte, so that no two nodes have one offset.
static void start_chain(struct chain *chain, struct node *node, const struct weighted_block *block,
                        const weighted_jump_array *jumps, uint32_t index) {
    size_t first = COUNT_BELOW(jumps->items, jumps->count, .source, index);
    size_t count = COUNT_UP_TO(jumps->items, jumps->count, .source, index) - first;
    *node = (struct node){.chain = chain,
                          .size = MAX(block->size, 1),
                          .jumps = count ? &jumps->items[first] : NULL,
                          .jump_count = count,
                          .fall_through_score = count == 1 ? SOLE_SUCCESSOR_BONUS : 1};
    if (block->jumps_indirectly)
        node->fall_through_score = SHORT_JUMP_SCORE;
    *chain = (struct chain){.nodes = node_list_new(),
                            .size = node->size,
                            .count = (double)block->count,
                            .links = g_hash_table_new(NULL, NULL)};
    node_list_append(chain->nodes, node);
}

// `links` has room for one link a jump.
static void start_links(struct planner *p, const weighted_jump_array *jumps, struct link *links) {
    size_t count = 0;
    for (size_t i = 0; i < jumps->count; i++) {
        struct chain *source = p->nodes[jumps->items[i].source].chain;
        struct chain *target = p->nodes[jumps->items[i].target].chain;
        if (source == target)
            continue;
        struct link *link = g_hash_table_lookup(source->links, target);
        if (!link) {
            link = &links[count++];
            link->jumps = weighted_jump_array_new();
            connect_chains(link, source, target);
        }
        weighted_jump_array_append(link->jumps, jumps->items[i]);
    }
    for (size_t i = 0; i < count; i++)
        score_link(p, &links[i]);
}

static int compare_chains(const void *left, const void *right, void *entry_chain) {
    const struct chain *a = *(struct chain *const *)left, *b = *(struct chain *const *)right;
    return COMPARE(b == entry_chain, a == entry_chain)
               ?: COMPARE(b->count / (double)b->size, a->count / (double)a->size);
}

static block_index_array *list_blocks(const struct node *nodes, GPtrArray *chains) {
    block_index_array *order = block_index_array_new();
    for (size_t i = 0; i < chains->len; i++) {
        const struct chain *chain = chains->pdata[i];
        for (size_t at = 0; at < chain->nodes->count; at++)
            block_index_array_append(order, chain->nodes->items[at] - nodes);
    }
    return order;
}

block_index_array *order_blocks(const weighted_block_array *blocks,
                                const weighted_jump_array *jumps) {
    g_assert(blocks->count);
    g_autofree struct node *nodes = g_new(struct node, blocks->count);
    g_autofree struct chain *chains = g_new(struct chain, blocks->count);
    g_autofree struct link *links = g_new0(struct link, jumps->count);
    g_autoptr(GSequence) queue = g_sequence_new(NULL);
    g_autoptr(GPtrArray) sorted = g_ptr_array_new();
    for (size_t i = 0; i < blocks->count; i++) {
        start_chain(&chains[i], &nodes[i], &blocks->items[i], jumps, i);
        g_ptr_array_add(sorted, &chains[i]);
    }
    if (blocks->count <= BLOCK_ORDER_MAX_BLOCKS) {
        struct planner p = {.nodes = nodes, .queue = queue};
        start_links(&p, jumps, links);
        join_chains(&p);
        g_ptr_array_sort_with_data(sorted, compare_chains, nodes[0].chain);
    }
    block_index_array *order = list_blocks(nodes, sorted);
    for (size_t i = 0; i < blocks->count; i++) {
        node_list_free(chains[i].nodes);
        g_hash_table_unref(chains[i].links);
    }
    for (size_t i = 0; i < jumps->count; i++)
        weighted_jump_array_free(links[i].jumps);
    return order;
}
