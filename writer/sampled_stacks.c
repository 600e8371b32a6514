#include "writer/sampled_stacks.h"

#include "core/numbers.h"
#include "core/sorted.h"
#include "writer/binary_choice.h"

struct builder {
    sampled_stacks *stacks;
    GHashTable *options;
    GHashTable *places; // A view to a table from each address to the number of its place, plus 1.
};

static bool view_has_id(const struct binary_view *view, const struct binary_id *id) {
    for (size_t i = 0; view->job && i < view->job->parts->len; i++) {
        const struct recorded_binary *part = view->job->parts->pdata[i];
        if (binary_id_compare(&part->id, id) == 0)
            return true;
    }
    return binary_id_compare(&view->recorded->id, id) == 0;
}

static const struct binary_view *find_view(struct builder *b, const struct stack_binary *binary) {
    sampled_stacks *stacks = b->stacks;
    for (size_t i = 0; i < stacks->views->len; i++)
        if (view_has_id(stacks->views->pdata[i], &binary->id))
            return stacks->views->pdata[i];
    struct recorded_binary *recorded =
        recording_binary(stacks->caller_binaries, &binary->id, binary->path);
    writer_job *job = NULL;
    if (stacks->caller_views->len < VIEWS_MAX_FILES)
        fdotap_error_free(conversion_find(stacks->caller_binaries, recorded, b->options, &job));
    struct binary_view *view = binary_view_without_counts(recorded, job);
    g_ptr_array_add(stacks->caller_views, view);
    g_ptr_array_add(stacks->views, view);
    return view;
}

static uint64_t address_in(const struct binary_view *view, uint64_t offset) {
    return view && view->job ? writer_job_address(view->job, offset) : offset;
}

static uint32_t find_place(struct builder *b, const struct binary_view *view, uint64_t address) {
    if (!view || address >= ADDRESS_OUTSIDE) {
        view = NULL;
        address = 0;
    }
    GHashTable *by_address = g_hash_table_lookup(b->places, view);
    if (!by_address) {
        by_address = g_hash_table_new(NULL, NULL);
        g_hash_table_insert(b->places, (void *)view, by_address);
    }
    size_t number = GPOINTER_TO_SIZE(g_hash_table_lookup(by_address, GSIZE_TO_POINTER(address)));
    if (!number) {
        struct stack_place place = {.view = view, .address = address};
        place.symbol = view ? binary_view_function_at(view, address) : NULL;
        stack_place_array_append(b->stacks->places, place);
        number = b->stacks->places->count;
        g_hash_table_insert(by_address, GSIZE_TO_POINTER(address), GSIZE_TO_POINTER(number));
    }
    return number - 1;
}

// Frame number n becomes node `first + n - 1`.
static uint32_t node_of_frame(uint32_t first, uint32_t frame) {
    return frame == STACK_ROOT ? STACK_NO_CALLER : first + frame - 1;
}

static void add_frames(struct builder *b, const struct binary_view *own,
                       const struct stack_table *table) {
    size_t others = table->others ? table->others->len : 0;
    g_autofree const struct binary_view **views =
        g_new0(const struct binary_view *, STACK_FIRST_OTHER_BINARY + others);
    views[STACK_OWN_BINARY] = own;
    for (size_t i = 0; i < others; i++)
        views[STACK_FIRST_OTHER_BINARY + i] = find_view(b, table->others->pdata[i]);
    uint32_t first = b->stacks->nodes->count;
    for (uint32_t i = 1; i <= stack_table_frame_count(table); i++) {
        const struct stack_frame *frame = stack_table_frame(table, i);
        const struct binary_view *view = views[stack_word_number(frame->site)];
        uint64_t address = address_in(view, stack_word_offset(frame->site) - 1);
        stack_node_array_append(b->stacks->nodes,
                                (struct stack_node){.caller = node_of_frame(first, frame->caller),
                                                    .place = find_place(b, view, address)});
    }
}

// The words of a table of an instruction's shares. The frame is inverted, so that the root, whose
// row has the instruction's whole time, comes last.
enum { SHARE_ADDRESS, SHARE_FRAME };

static void add_shares(struct count_table *shares, const struct binary_view *view,
                       const struct count_table *rows, uint64_t unit, bool has_frames) {
    for (size_t i = 0; i < rows->capacity; i++) {
        uint64_t key = rows->slots[i].key[0], value = rows->slots[i].value[0];
        if (!value)
            continue;
        uint32_t frame = has_frames ? stack_word_number(key) : STACK_ROOT;
        uint64_t address = address_in(view, has_frames ? stack_word_offset(key) : key);
        struct count_row row = {.key = {address, ~frame}, .value = {saturating_mul(value, unit)}};
        count_table_add(shares, &row, 1);
    }
}

// Shares out one instruction's counts. What its callers do not account for has no caller.
static void add_instruction(struct builder *b, const struct binary_view *view, uint32_t first,
                            const struct count_row *rows, size_t count) {
    uint64_t address = rows->key[SHARE_ADDRESS], whole = rows[count - 1].value[0];
    const struct ip_count *ip = FIND_SORTED((const struct ip_count *)(const void *)view->ips->data,
                                            view->ips->len, .address, address);
    uint64_t cycles = 0, samples = 0;
    for (size_t i = 0; ip && i < count && cycles < whole; i++) {
        uint64_t share = MIN(rows[i].value[0], whole - cycles);
        cycles += share;
        uint64_t so_far = (uint64_t)(((uint128)ip->count * cycles + whole / 2) / whole);
        struct stack_node node = {.caller = node_of_frame(first, ~rows[i].key[SHARE_FRAME]),
                                  .place = find_place(b, view, address),
                                  .nanoseconds = MAX(share / CYCLES_PER_NS, 1),
                                  .samples = so_far - samples};
        stack_node_array_append(b->stacks->nodes, node);
        samples = so_far;
    }
}

static void add_binary(struct builder *b, const struct binary_view *view) {
    const struct recorded_binary *recorded = view->recorded;
    struct stack_table table = stack_table_canonical(&recorded->stacks);
    uint32_t first = b->stacks->nodes->count;
    add_frames(b, view, &table);
    struct count_table shares = {0};
    add_shares(&shares, view, &table.rows, table.unit, true);
    add_shares(&shares, view, &recorded->ips, recorded->sample_weight.unit, false);
    g_autoptr(GArray) sorted = count_table_sorted(&shares);
    const struct count_row *rows = (const void *)sorted->data;
    for (size_t start = 0, end = 0; start < sorted->len; start = end) {
        while (end < sorted->len && rows[end].key[SHARE_ADDRESS] == rows[start].key[SHARE_ADDRESS])
            end++;
        add_instruction(b, view, first, rows + start, end - start);
    }
    count_table_deinit(&shares);
    stack_table_deinit(&table);
}

static void add_lines(struct builder *b, const struct binary_view *view) {
    GHashTable *by_address = g_hash_table_lookup(b->places, view);
    if (!by_address)
        return;
    g_autoptr(GArray) addresses = g_array_new(false, false, sizeof(uint64_t));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, by_address);
    for (void *key; g_hash_table_iter_next(&iterator, &key, NULL);)
        g_array_append_val(addresses, (uint64_t){GPOINTER_TO_SIZE(key)});
    g_array_sort(addresses, compare_uint64);
    inline_stacks *lines = binary_view_stacks(view, addresses);
    if (!lines)
        return;
    g_ptr_array_add(b->stacks->lines, lines);
    for (size_t i = 0; i < addresses->len; i++) {
        uint32_t place = find_place(b, view, g_array_index(addresses, uint64_t, i));
        b->stacks->places->items[place].source = lines->locations[i];
    }
}

sampled_stacks *sampled_stacks_new(const GPtrArray *views, GHashTable *options) {
    sampled_stacks *stacks = g_new(sampled_stacks, 1);
    *stacks = (sampled_stacks){
        .views = g_ptr_array_new(),
        .places = stack_place_array_new(),
        .nodes = stack_node_array_new(),
        .caller_views = g_ptr_array_new_with_free_func((GDestroyNotify)binary_view_free),
        .lines = g_ptr_array_new_with_free_func((GDestroyNotify)inline_stacks_free),
        .caller_binaries = fdotap_recording_new(),
    };
    g_ptr_array_extend(stacks->views, (GPtrArray *)views, NULL, NULL);
    g_autoptr(GHashTable) places =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref);
    struct builder b = {.stacks = stacks, .options = options, .places = places};
    for (size_t i = 0; i < views->len; i++)
        add_binary(&b, views->pdata[i]);
    for (size_t i = 0; i < stacks->views->len; i++)
        add_lines(&b, stacks->views->pdata[i]);
    return stacks;
}

void sampled_stacks_free(sampled_stacks *stacks) {
    if (!stacks)
        return;
    g_ptr_array_unref(stacks->lines);
    g_ptr_array_unref(stacks->views);
    g_ptr_array_unref(stacks->caller_views);
    fdotap_recording_free(stacks->caller_binaries);
    stack_place_array_free(stacks->places);
    stack_node_array_free(stacks->nodes);
    g_free(stacks);
}
