#include "collector/aggregate/live_blocks.h"

#include "core/numbers.h"

#include <math.h>
#include <xxhash.h>

enum {
    // Recursion makes new stacks without end. Past so many contexts, a new one keeps its start.
    MAX_FULL_CONTEXTS = 100 * 1000,
    SHORTENED_DEPTH = 6,
    MAX_ANCESTORS = 8, // Whose blocks a forked process is taken to share.
    NEIGHBOURHOODS = 512,
    BYTES_PER_ACCESS = 8,
};

struct frame {
    struct recorded_binary *binary;
    uint64_t offset;
};

// Shared by the live blocks that it allocated.
struct stack {
    size_t users, depth;
    uint64_t last_sighting; // The number of a sample.
    struct frame frames[];
};

// What the access source has done for a process so far.
struct coverage {
    double samples, seen, estimated; // The last two are accesses.
};

struct block {
    uint64_t start, size, born;
    double weight; // The blocks that it stands for.
    struct stack *stack;
    struct coverage coverage_at_birth;
    uint64_t sightings, accesses;
};

// A forked child has copies of its parent's blocks. Its accesses count for the originals, which
// outlive the parent for as long as such a child runs, as in a server that loads, forks and exits.
struct process_heap {
    GTree *live; // struct block, as key and value, by address. No two overlap.
    struct coverage coverage;
    struct process_heap *parent;
    uint64_t forked_at;
    size_t users; // The process itself and its children.
    bool has_ended;
};

// A block, or a gap between blocks, that the current sample has looked up.
struct neighbourhood {
    uint64_t start, size, sample;
    struct block *block;
};

struct live_blocks {
    GHashTable *heaps;  // Pid to struct process_heap.
    GHashTable *stacks; // A set of struct stack.
    uint64_t now, samples;
    bool is_discarding;
    struct neighbourhood recent[NEIGHBOURHOODS];
};

static unsigned hash_stack(const void *key) {
    const struct stack *stack = key;
    return XXH3_64bits(stack->frames, stack->depth * sizeof *stack->frames);
}

static gboolean same_stack(const void *left, const void *right) {
    const struct stack *a = left, *b = right;
    return a->depth == b->depth && memcmp(a->frames, b->frames, a->depth * sizeof *a->frames) == 0;
}

live_blocks *live_blocks_new(void) {
    live_blocks *blocks = g_new0(live_blocks, 1);
    blocks->heaps = g_hash_table_new(NULL, NULL);
    blocks->stacks = g_hash_table_new_full(hash_stack, same_stack, g_free, NULL);
    return blocks;
}

// NULL if no frame lies in a binary.
static struct stack *use_stack(live_blocks *blocks, process_table *spaces,
                               const struct event *event) {
    size_t depth = MIN(event->allocation.depth, HEAP_MAX_DEPTH);
    g_autofree struct stack *stack = g_malloc0(sizeof *stack + depth * sizeof *stack->frames);
    for (size_t i = 0; i < depth; i++) {
        // A call that does not return may be the last instruction of its mapping.
        struct location place;
        if (process_table_locate(spaces, event->pid, event->allocation.stack[i] - 1, &place))
            stack->frames[stack->depth++] = (struct frame){place.binary, place.offset + 1};
    }
    if (!stack->depth)
        return NULL;
    struct stack *kept = g_hash_table_lookup(blocks->stacks, stack);
    if (!kept)
        g_hash_table_add(blocks->stacks, kept = g_steal_pointer(&stack));
    kept->users++;
    return kept;
}

static struct recorded_binary *twin_in(fdotap_recording *recording,
                                       const struct recorded_binary *binary) {
    struct recorded_binary *twin = recording_binary(recording, &binary->id, binary->path);
    twin->is_executable = binary->is_executable;
    recorded_binary_offer_segments(twin, binary->segments);
    return twin;
}

// Adds to the binaries on the stack, or to their twins in `preview` unless that is NULL.
static void add_to_binaries(const struct stack *stack, const struct heap_figures *figures,
                            fdotap_recording *preview) {
    bool is_done[HEAP_MAX_DEPTH] = {0};
    for (size_t first = 0; first < stack->depth; first++) {
        if (is_done[first])
            continue;
        struct recorded_binary *binary = stack->frames[first].binary;
        uint64_t offsets[HEAP_MAX_DEPTH];
        struct heap_context context = {*figures, .stack = offsets};
        for (size_t i = first; i < stack->depth; i++) {
            if (stack->frames[i].binary == binary) {
                offsets[context.depth++] = stack->frames[i].offset;
                is_done[i] = true;
            }
        }
        if (preview)
            binary = twin_in(preview, binary);
        if (heap_contexts_size(&binary->heap) >= MAX_FULL_CONTEXTS &&
            !heap_contexts_hold(&binary->heap, &context))
            context.depth = MIN(context.depth, SHORTENED_DEPTH);
        heap_contexts_add(&binary->heap, &context, 1);
    }
}

static uint64_t whole(double value) {
    return value < 0x1p64 ? (uint64_t)round(value) : UINT64_MAX;
}

// The accesses of one sample come together, so what goes unseen between samples goes unseen in
// lumps. At worst, a lump is all that a sample stands for. Of that, a block that stands for many
// gets its share, but no less than one pass over it.
static double blind_spot(const struct block *block, const struct coverage *coverage) {
    double per_sample = coverage->estimated / coverage->samples;
    double per_access = coverage->estimated / coverage->seen;
    double pass = per_access * ceil((double)block->size / BYTES_PER_ACCESS);
    return MAX(per_sample / block->weight, MIN(pass, per_sample));
}

static struct heap_figures figures_of(const struct block *block, const struct coverage *total,
                                      uint64_t now) {
    uint64_t lifetime_us = (MAX(now, block->born) - block->born) / 1000;
    double w = block->weight, size = (double)block->size;
    double seconds = MAX(lifetime_us, 1000) / 1e6; // Instrumentation has the same floor.
    struct heap_figures figures = {{
        [HEAP_SAMPLES] = 1,
        [HEAP_BLOCKS] = whole(w * HEAP_BLOCKS_UNIT),
        [HEAP_BYTES] = whole(w * size),
        [HEAP_LIFETIME_US] = whole(w * lifetime_us),
        [HEAP_TURNOVER] = whole(w / seconds * HEAP_RATE_UNIT),
        [HEAP_MIN_SIZE] = block->size,
        [HEAP_MAX_SIZE] = block->size,
        [HEAP_MIN_LIFETIME_US] = lifetime_us,
        [HEAP_MAX_LIFETIME_US] = lifetime_us,
    }};
    const struct coverage *before = &block->coverage_at_birth;
    struct coverage during = {total->samples - before->samples, total->seen - before->seen,
                              total->estimated - before->estimated};
    if (!total->samples)
        return figures;
    const struct coverage *coverage = during.samples && during.seen ? &during : total;
    figures.of[HEAP_WATCHED] = 1;
    figures.of[HEAP_WATCHED_BYTES] = block->size;
    figures.of[HEAP_EXPOSURE] = whole(size * lifetime_us / 1000);
    figures.of[HEAP_BLIND_SPOT] = whole(size * blind_spot(block, coverage));
    figures.of[HEAP_SIGHTINGS] = block->sightings;
    figures.of[HEAP_ACCESSES] = block->accesses;
    figures.of[HEAP_ALL_ACCESSES] = whole(w * block->accesses);
    figures.of[HEAP_DENSITY] = whole(w * block->accesses / size / seconds * HEAP_BLOCKS_UNIT);
    return figures;
}

static void end_block(live_blocks *blocks, struct process_heap *heap, struct block *block) {
    if (!blocks->is_discarding) {
        struct heap_figures figures = figures_of(block, &heap->coverage, blocks->now);
        add_to_binaries(block->stack, &figures, NULL);
    }
    if (--block->stack->users == 0)
        g_hash_table_remove(blocks->stacks, block->stack);
    g_tree_remove(heap->live, block);
    g_free(block);
}

static void end_blocks(live_blocks *blocks, struct process_heap *heap) {
    for (GTreeNode *node; (node = g_tree_node_first(heap->live));)
        end_block(blocks, heap, g_tree_node_value(node));
}

static int compare_blocks(const void *a, const void *b) {
    return COMPARE(((const struct block *)a)->start, ((const struct block *)b)->start);
}

static struct process_heap *find_heap(const live_blocks *blocks, uint32_t pid) {
    return g_hash_table_lookup(blocks->heaps, GUINT_TO_POINTER(pid));
}

static struct process_heap *add_heap(live_blocks *blocks, uint32_t pid) {
    struct process_heap *heap = g_new0(struct process_heap, 1);
    heap->live = g_tree_new(compare_blocks);
    heap->users = 1;
    g_hash_table_insert(blocks->heaps, GUINT_TO_POINTER(pid), heap);
    return heap;
}

static void release_heap(live_blocks *blocks, struct process_heap *heap) {
    heap->has_ended = true;
    while (heap && --heap->users == 0) {
        struct process_heap *parent = heap->parent;
        end_blocks(blocks, heap);
        g_tree_unref(heap->live);
        g_free(heap);
        heap = parent;
    }
}

void live_blocks_end_process(live_blocks *blocks, uint32_t pid) {
    struct process_heap *heap = find_heap(blocks, pid);
    g_hash_table_remove(blocks->heaps, GUINT_TO_POINTER(pid));
    if (heap)
        release_heap(blocks, heap);
}

void live_blocks_end_all(live_blocks *blocks) {
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, blocks->heaps);
    for (void *heap; g_hash_table_iter_next(&iter, NULL, &heap); g_hash_table_iter_remove(&iter))
        release_heap(blocks, heap);
}

fdotap_recording *live_blocks_preview(const live_blocks *blocks) {
    fdotap_recording *preview = fdotap_recording_new();
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, blocks->heaps);
    for (struct process_heap *heap; g_hash_table_iter_next(&iter, NULL, (void **)&heap);) {
        // A parent that has ended is reachable only through its children.
        for (; heap && g_hash_table_add(seen, heap); heap = heap->parent) {
            for (GTreeNode *node = g_tree_node_first(heap->live); node;
                 node = g_tree_node_next(node)) {
                const struct block *block = g_tree_node_value(node);
                struct heap_figures figures = figures_of(block, &heap->coverage, blocks->now);
                add_to_binaries(block->stack, &figures, preview);
            }
        }
    }
    return preview;
}

void live_blocks_list_binaries(const live_blocks *blocks, GHashTable *set) {
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, blocks->stacks);
    for (struct stack *stack; g_hash_table_iter_next(&iter, (void **)&stack, NULL);)
        for (size_t i = 0; i < stack->depth; i++)
            g_hash_table_add(set, stack->frames[i].binary);
}

void live_blocks_free(live_blocks *blocks) {
    if (!blocks)
        return;
    blocks->is_discarding = true;
    live_blocks_end_all(blocks);
    g_hash_table_unref(blocks->heaps);
    g_hash_table_unref(blocks->stacks);
    g_free(blocks);
}

static struct neighbourhood look_up(const struct process_heap *heap, uint64_t address) {
    GTreeNode *above = g_tree_upper_bound(heap->live, &(struct block){.start = address});
    GTreeNode *below = above ? g_tree_node_previous(above) : g_tree_node_last(heap->live);
    struct block *block = below ? g_tree_node_value(below) : NULL;
    if (block && address - block->start < block->size)
        return (struct neighbourhood){block->start, block->size, .block = block};
    uint64_t start = block ? block->start + block->size : 0;
    uint64_t end = above ? ((struct block *)g_tree_node_value(above))->start : UINT64_MAX;
    return (struct neighbourhood){start, end - start};
}

static struct neighbourhood look_up_inherited(const struct process_heap *heap, uint64_t address) {
    struct neighbourhood found = look_up(heap, address);
    for (size_t i = 0; !found.block && heap->parent && i < MAX_ANCESTORS; i++) {
        struct neighbourhood older = look_up(heap->parent, address);
        uint64_t start = MAX(found.start, older.start);
        uint64_t end = MIN(found.start + found.size, older.start + older.size);
        bool is_inherited = older.block && older.block->born <= heap->forked_at;
        found = (struct neighbourhood){start, end - start, 0, is_inherited ? older.block : NULL};
        heap = heap->parent;
    }
    return found;
}

static void take_accesses(live_blocks *blocks, struct process_heap *heap,
                          const struct sample_event *sample) {
    struct process_heap *covered = heap;
    for (size_t i = 0; covered && i <= MAX_ANCESTORS; i++, covered = covered->parent) {
        covered->coverage.samples++;
        covered->coverage.seen += (double)sample->access_count;
        covered->coverage.estimated += (double)sample->access_count * (double)sample->access_weight;
    }
    uint64_t number = ++blocks->samples;
    for (size_t i = 0; i < sample->access_count; i++) {
        // Accesses marked as stack count too: a coroutine's stack is a heap block.
        uint64_t address = sample->accesses[i].address;
        struct neighbourhood *near = &blocks->recent[(address >> 7) % NEIGHBOURHOODS];
        if (near->sample != number || address - near->start >= near->size) {
            *near = look_up_inherited(heap, address);
            near->sample = number;
        }
        struct block *block = near->block;
        if (!block)
            continue;
        block->accesses = saturating_add(block->accesses, sample->access_weight);
        block->sightings += block->stack->last_sighting != number;
        block->stack->last_sighting = number;
    }
}

// A block that the new one overlaps was freed without our hearing of it.
static void end_overlapped(live_blocks *blocks, struct process_heap *heap, uint64_t start,
                           uint64_t size) {
    for (uint64_t address = start; address - start < size;) {
        struct neighbourhood found = look_up(heap, address);
        if (found.block)
            end_block(blocks, heap, found.block);
        address = found.start + found.size;
    }
}

static void take_allocation(live_blocks *blocks, process_table *spaces, const struct event *event) {
    const struct allocation_event *allocation = &event->allocation;
    if (!allocation->size || allocation->size > UINT64_MAX - allocation->address)
        return;
    struct process_heap *heap = find_heap(blocks, event->pid) ?: add_heap(blocks, event->pid);
    end_overlapped(blocks, heap, allocation->address, allocation->size);
    struct stack *stack = use_stack(blocks, spaces, event);
    if (!stack)
        return;
    double chance = -expm1(-(double)allocation->size / (double)MAX(allocation->interval, 1));
    struct block *block = g_new(struct block, 1);
    *block = (struct block){allocation->address, allocation->size, blocks->now, 1 / chance, stack,
                            heap->coverage};
    g_tree_insert(heap->live, block, block);
}

// An inherited block ends only if the child that frees it is the last to have it.
static void take_free(live_blocks *blocks, struct process_heap *heap, uint64_t address) {
    for (size_t i = 0; heap && i <= MAX_ANCESTORS; i++) {
        struct block *block = g_tree_lookup(heap->live, &(struct block){.start = address});
        if (block) {
            end_block(blocks, heap, block);
            return;
        }
        struct process_heap *parent = heap->parent;
        heap = parent && parent->has_ended && parent->users == 1 ? parent : NULL;
    }
}

static void take_fork(live_blocks *blocks, uint32_t pid, uint32_t parent_pid) {
    live_blocks_end_process(blocks, pid);
    struct process_heap *parent = find_heap(blocks, parent_pid);
    if (!parent)
        return;
    struct process_heap *child = add_heap(blocks, pid);
    child->parent = parent;
    child->forked_at = blocks->now;
    parent->users++;
}

void live_blocks_take(live_blocks *blocks, process_table *spaces, const struct event *event) {
    blocks->now = MAX(blocks->now, event->time);
    if (event->kind == EVENT_ALLOCATION)
        take_allocation(blocks, spaces, event);
    if (g_hash_table_size(blocks->heaps) == 0)
        return;
    struct process_heap *heap = find_heap(blocks, event->pid);
    if (event->kind == EVENT_SAMPLE && heap && event->sample.access_count &&
        event->sample.access_weight)
        take_accesses(blocks, heap, &event->sample);
    else if (event->kind == EVENT_FREE && event->pid == 0)
        live_blocks_end_all(blocks);
    else if (event->kind == EVENT_FREE)
        take_free(blocks, heap, event->allocation.address);
    else if (event->kind == EVENT_FORK && event->pid != event->fork.parent_pid)
        take_fork(blocks, event->pid, event->fork.parent_pid);
    else if (event->kind == EVENT_NAME && event->name.is_exec)
        live_blocks_end_process(blocks, event->pid);
}
