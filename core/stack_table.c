#include "core/stack_table.h"

#include "core/numbers.h"
#include "core/weights.h"

void stack_table_deinit(struct stack_table *table) {
    g_clear_pointer(&table->frame_set, g_hash_table_unref);
    g_clear_pointer(&table->frames, g_ptr_array_unref);
    g_clear_pointer(&table->others, g_ptr_array_unref);
    count_table_deinit(&table->rows);
    table->unit = 0;
}

static unsigned hash_frame(const void *key) {
    const struct stack_frame *frame = key;
    return (frame->site + ((uint64_t)frame->caller << 27)) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
}

static gboolean is_same_frame(const void *left, const void *right) {
    const struct stack_frame *a = left, *b = right;
    return a->site == b->site && a->caller == b->caller;
}

uint32_t stack_table_find(const struct stack_table *table, uint32_t caller, uint64_t site) {
    struct stack_frame wanted = {.site = site, .caller = caller};
    const struct stack_frame *found =
        table->frames ? g_hash_table_lookup(table->frame_set, &wanted) : NULL;
    return found ? found->number : STACK_ROOT;
}

uint32_t stack_table_enter(struct stack_table *table, uint32_t caller, uint64_t site) {
    uint32_t known = stack_table_find(table, caller, site);
    if (known)
        return known;
    if (!table->frames) {
        table->frames = g_ptr_array_new_with_free_func(g_free);
        table->frame_set = g_hash_table_new(hash_frame, is_same_frame);
    }
    struct stack_frame wanted = {.site = site, .caller = caller};
    wanted.depth = caller ? stack_table_frame(table, caller)->depth + 1 : 1;
    if (wanted.depth > STACK_MAX_DEPTH || table->frames->len == STACK_MAX_FRAMES)
        return STACK_ROOT;
    wanted.number = table->frames->len + 1;
    struct stack_frame *frame = g_memdup2(&wanted, sizeof wanted);
    g_ptr_array_add(table->frames, frame);
    g_hash_table_add(table->frame_set, frame);
    return frame->number;
}

uint32_t stack_table_enter_innermost(struct stack_table *table, const struct stack_table *from,
                                     uint32_t frame, size_t depth) {
    uint64_t sites[STACK_MAX_DEPTH];
    size_t count = 0;
    for (; frame && count < depth; frame = stack_table_frame(from, frame)->caller)
        sites[count++] = stack_table_frame(from, frame)->site;
    uint32_t entered = STACK_ROOT;
    while (count)
        entered = stack_table_enter(table, entered, sites[--count]);
    return entered;
}

static void free_binary(void *data) {
    struct stack_binary *binary = data;
    g_free(binary->path);
    g_free(binary);
}

static size_t other_count(const struct stack_table *table) {
    return table->others ? table->others->len : 0;
}

uint32_t stack_table_other_binary(struct stack_table *table, const struct binary_id *id,
                                  const char *path) {
    if (!table->others)
        table->others = g_ptr_array_new_with_free_func(free_binary);
    for (size_t i = 0; i < table->others->len; i++) {
        struct stack_binary *known = table->others->pdata[i];
        if (binary_id_compare(&known->id, id) != 0)
            continue;
        known->id.size = MIN(known->id.size, id->size);
        if (strcmp(path, known->path) < 0) {
            g_free(known->path);
            known->path = g_strdup(path);
        }
        return STACK_FIRST_OTHER_BINARY + i;
    }
    struct stack_binary binary = {.id = *id, .path = g_strdup(path)};
    g_ptr_array_add(table->others, g_memdup2(&binary, sizeof binary));
    return STACK_FIRST_OTHER_BINARY + table->others->len - 1;
}

// The number that each binary of `from` has in `into`.
static uint32_t *map_binaries(struct stack_table *into, const struct stack_table *from) {
    uint32_t *numbers = g_new(uint32_t, STACK_FIRST_OTHER_BINARY + other_count(from));
    numbers[STACK_OWN_BINARY] = STACK_OWN_BINARY;
    numbers[STACK_NO_BINARY] = STACK_NO_BINARY;
    for (size_t i = 0; i < other_count(from); i++) {
        const struct stack_binary *binary = from->others->pdata[i];
        numbers[STACK_FIRST_OTHER_BINARY + i] =
            stack_table_other_binary(into, &binary->id, binary->path);
    }
    return numbers;
}

static uint64_t renumber(uint64_t word, const uint32_t *numbers) {
    return stack_word(numbers[stack_word_number(word)], stack_word_offset(word));
}

// `frames` gives each frame of `from` its number in `into`, or STACK_ROOT to leave its rows out.
static void add_rows(struct stack_table *into, const struct stack_table *from,
                     const uint32_t *frames, uint64_t factor) {
    struct count_batch batch = {0};
    for (size_t i = 0; i < from->rows.capacity; i++) {
        struct count_row row = from->rows.slots[i];
        if (!row.value[0] || !frames[stack_word_number(row.key[STACK_ROW_PLACE])])
            continue;
        row.key[STACK_ROW_PLACE] = renumber(row.key[STACK_ROW_PLACE], frames);
        row.value[0] = saturating_mul(row.value[0], factor);
        *count_batch_next(&batch, &into->rows) = row;
    }
    count_batch_flush(&batch);
}

static void add_table(struct stack_table *into, const struct stack_table *from, uint64_t factor) {
    g_autofree uint32_t *binaries = map_binaries(into, from);
    g_autofree uint32_t *frames = g_new0(uint32_t, stack_table_frame_count(from) + 1);
    for (uint32_t i = 1; i <= stack_table_frame_count(from); i++) {
        const struct stack_frame *frame = stack_table_frame(from, i);
        frames[i] = stack_table_enter(into, frames[frame->caller], renumber(frame->site, binaries));
    }
    add_rows(into, from, frames, factor);
}

void stack_table_merge(struct stack_table *into, const struct stack_table *from, uint64_t times) {
    if (!from->rows.size)
        return;
    g_assert(from->unit); // See recording_weigh.
    uint64_t unit = greatest_common_divisor(into->rows.size ? into->unit : 0, from->unit);
    if (into->rows.size && into->unit > unit)
        count_table_multiply(&into->rows, into->unit / unit);
    into->unit = unit;
    add_table(into, from, saturating_mul(from->unit / unit, times));
}

void stack_table_append(struct stack_table *into, const struct stack_table *from) {
    add_table(into, from, 1);
}

static bool *find_used_frames(const struct stack_table *table) {
    bool *is_used = g_new0(bool, stack_table_frame_count(table) + 1);
    for (size_t i = 0; i < table->rows.capacity; i++)
        if (table->rows.slots[i].value[0])
            is_used[stack_word_number(table->rows.slots[i].key[STACK_ROW_PLACE])] = true;
    for (uint32_t i = stack_table_frame_count(table); i > 0; i--)
        is_used[stack_table_frame(table, i)->caller] |= is_used[i];
    return is_used;
}

static int compare_binaries(const void *left, const void *right) {
    const struct stack_binary *a = *(void *const *)left, *b = *(void *const *)right;
    return binary_id_compare(&a->id, &b->id);
}

static int compare_frames(const void *left, const void *right) {
    const struct stack_frame *a = left, *b = right;
    return COMPARE(a->depth, b->depth) ?: COMPARE(a->caller, b->caller) ?: COMPARE(a->site, b->site);
}

struct stack_table stack_table_canonical(const struct stack_table *table) {
    struct stack_table copy = {.unit = table->unit};
    g_free(map_binaries(&copy, table));
    if (copy.others)
        g_ptr_array_sort(copy.others, compare_binaries);
    g_autofree uint32_t *binaries = map_binaries(&copy, table);

    g_autofree bool *is_used = find_used_frames(table);
    g_autofree struct stack_frame *used =
        g_new(struct stack_frame, stack_table_frame_count(table) + 1);
    size_t count = 0;
    for (uint32_t i = 1; i <= stack_table_frame_count(table); i++)
        if (is_used[i])
            used[count++] = *stack_table_frame(table, i);
    qsort(used, count, sizeof *used, compare_frames);

    // Each depth is put in order once its callers have their new numbers.
    g_autofree uint32_t *frames = g_new0(uint32_t, stack_table_frame_count(table) + 1);
    for (size_t start = 0, end = 0; start < count; start = end) {
        for (; end < count && used[end].depth == used[start].depth; end++) {
            used[end].caller = frames[used[end].caller];
            used[end].site = renumber(used[end].site, binaries);
        }
        qsort(used + start, end - start, sizeof *used, compare_frames);
        for (size_t i = start; i < end; i++)
            frames[used[i].number] = stack_table_enter(&copy, used[i].caller, used[i].site);
    }
    add_rows(&copy, table, frames, 1);
    return copy;
}

struct stack_heat {
    uint64_t count;
    uint32_t frame, rows;
};

static int compare_heat(const void *left, const void *right) {
    const struct stack_heat *a = left, *b = right;
    return COMPARE((uint128)b->count * a->rows, (uint128)a->count * b->rows)
               ?: COMPARE(a->frame, b->frame);
}

// The frames that have rows, those with the greatest count for each row first.
static struct stack_heat *rank_stacks(const struct stack_table *table, size_t *ret_count) {
    struct stack_heat *heats = g_new0(struct stack_heat, stack_table_frame_count(table) + 1);
    for (size_t i = 0; i < table->rows.capacity; i++) {
        const struct count_row *row = &table->rows.slots[i];
        if (!row->value[0])
            continue;
        uint32_t frame = stack_word_number(row->key[STACK_ROW_PLACE]);
        heats[frame].frame = frame;
        heats[frame].count = saturating_add(heats[frame].count, row->value[0]);
        heats[frame].rows++;
    }
    *ret_count = 0;
    for (size_t i = 1; i <= stack_table_frame_count(table); i++)
        if (heats[i].rows)
            heats[(*ret_count)++] = heats[i];
    qsort(heats, *ret_count, sizeof *heats, compare_heat);
    return heats;
}

// Moves the hottest stacks of `rest` to `kept` until that has `size`, and cuts the others to
// `depth`.
static void keep_hottest(struct stack_table *kept, struct stack_table *rest, size_t size,
                         size_t depth) {
    size_t count, rows = kept->rows.size;
    g_autofree struct stack_heat *heats = rank_stacks(rest, &count);
    g_autofree uint32_t *in_kept = g_new0(uint32_t, stack_table_frame_count(rest) + 1);
    g_autofree uint32_t *in_cut = g_new0(uint32_t, stack_table_frame_count(rest) + 1);
    struct stack_table cut = {0};
    for (size_t i = 0; i < count; i++) {
        uint32_t frame = heats[i].frame;
        size_t most_added = heats[i].rows + stack_table_frame(rest, frame)->depth;
        if (rows + stack_table_frame_count(kept) + most_added <= size) {
            in_kept[frame] = stack_table_enter_innermost(kept, rest, frame, STACK_MAX_DEPTH);
            rows += heats[i].rows;
        } else {
            in_cut[frame] = stack_table_enter_innermost(&cut, rest, frame, depth);
        }
    }
    add_rows(kept, rest, in_kept, 1);
    add_rows(&cut, rest, in_cut, 1);
    stack_table_deinit(rest);
    *rest = cut;
}

void stack_table_prune(struct stack_table *table, size_t budget) {
    // Stacks that are cut fall together, and so may be hot enough for the next round.
    static const struct {
        size_t percent, depth;
    } rounds[] = {{40, 6}, {60, 3}, {80, 1}, {100, 0}};
    if (stack_table_size(table) <= budget)
        return;
    struct stack_table rest = stack_table_canonical(table);
    stack_table_deinit(table);
    if (stack_table_size(&rest) <= budget) {
        *table = rest;
        return;
    }
    table->unit = rest.unit;
    table->others = g_steal_pointer(&rest.others);
    for (size_t i = 0; i < G_N_ELEMENTS(rounds); i++)
        keep_hottest(table, &rest, budget * rounds[i].percent / 100, rounds[i].depth);
    stack_table_deinit(&rest);
}
