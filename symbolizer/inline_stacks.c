#include "symbolizer/inline_stacks.h"

#include "core/log.h"
#include "core/parallel.h"
#include "symbolizer/dwarf/unit_stacks.h"
#include "symbolizer/go_stacks.h"
#include "symbolizer/language.h"

#define BYTES_PER_THREAD (1 << 20) // Less DWARF than this does not pay for another thread.
#define SPLIT_UNIT_SIZE (64 << 10) // A guess, since the skeleton does not tell.

struct inline_storage {
    unit_index *index; // Names point into its files. NULL where Go's table alone served.
    GArray *tasks;     // struct unit_task, in the units' order.
    GPtrArray *string_chunks;
    go_scopes *go;
};

static void task_clear(void *pointer) {
    struct unit_task *task = pointer;
    g_clear_pointer(&task->scopes, g_ptr_array_unref);
    g_clear_pointer(&task->functions, g_ptr_array_unref);
    g_clear_pointer(&task->statements, g_array_unref);
    fdotap_error_free(task->error);
}

static struct indexed_unit *unit_of(const struct inline_storage *storage,
                                    const struct unit_task *task) {
    return &storage->index->units->items[task->unit];
}

// The first unit that covers an address owns it. Each owner becomes a task.
static void assign_owners(const struct batch *batch, uint32_t *owners, GArray *tasks) {
    for (size_t i = 0; i < batch->count; i++)
        owners[i] = NO_OWNER;
    struct unit_task *task = NULL;
    for (size_t r = 0; r < batch->index->ranges->count; r++) {
        struct unit_range range = batch->index->ranges->items[r];
        for (size_t i = batch_search(batch, 0, batch->count, range.start);
             i < batch->count && batch->addresses[i] < range.end; i++) {
            if (owners[i] != NO_OWNER)
                continue;
            owners[i] = range.unit;
            if (!task || task->unit != range.unit) {
                g_array_append_val(tasks, ((struct unit_task){.unit = range.unit, .first = i}));
                task = &g_array_index(tasks, struct unit_task, tasks->len - 1);
            }
            task->first = MIN(task->first, i);
            task->end = MAX(task->end, i + 1);
            task->count++;
        }
    }
}

struct work {
    const struct batch *batch;
    GArray *tasks;
    dwarf_reader *readers[PARALLEL_MAX_WORKERS];
    GStringChunk *strings[PARALLEL_MAX_WORKERS];
};

static void run_task(void *context, size_t worker, size_t item) {
    struct work *work = context;
    unit_task_run(&g_array_index(work->tasks, struct unit_task, item), work->batch,
                  work->readers[worker], work->strings[worker]);
}

static size_t threads_worth_starting(const struct inline_storage *storage) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < storage->tasks->len; i++) {
        const struct indexed_unit *unit =
            unit_of(storage, &g_array_index(storage->tasks, struct unit_task, i));
        bytes += unit->is_split ? SPLIT_UNIT_SIZE : unit->size;
    }
    return parallel_workers(MIN(bytes / BYTES_PER_THREAD, storage->tasks->len));
}

static void run_tasks(struct inline_storage *storage, const struct batch *batch) {
    struct work work = {.batch = batch, .tasks = storage->tasks};
    size_t workers = threads_worth_starting(storage);
    for (size_t i = 0; i < workers; i++) {
        work.readers[i] = dwarf_reader_new(storage->index->supplement);
        work.strings[i] = g_string_chunk_new(4096);
        g_ptr_array_add(storage->string_chunks, work.strings[i]);
    }
    parallel_for(workers, storage->tasks->len, run_task, &work);
    for (size_t i = 0; i < workers; i++)
        dwarf_reader_free(work.readers[i]);
}

// In the units' order, so that neither messages nor indexes depend on the threads.
static fdotap_error *gather(inline_stacks *stacks, unsigned flags) {
    struct inline_storage *storage = stacks->storage;
    bool has_warned = false;
    for (size_t t = 0; t < storage->tasks->len; t++) {
        struct unit_task *task = &g_array_index(storage->tasks, struct unit_task, t);
        if (task->error && !(flags & INLINE_STACKS_BEST_EFFORT))
            return g_steal_pointer(&task->error);
        if (task->error && !has_warned) {
            log_survived(g_steal_pointer(&task->error));
            has_warned = true;
        }
        if (task->damage.field)
            unit_report_damage(storage->index, unit_of(storage, task), &task->damage);
        if (task->statements && !task->damage.field)
            g_array_append_vals(stacks->statements, task->statements->data, task->statements->len);
        g_clear_pointer(&task->statements, g_array_unref);
        for (size_t i = 0; i < task->scopes->len; i++)
            ((struct inline_scope *)task->scopes->pdata[i])->index = stacks->scope_count++;
    }
    return NULL;
}

static fdotap_error *find_in_dwarf(debug_info *info, const uint64_t *addresses, unsigned flags,
                                   inline_stacks *stacks) {
    unit_index *index;
    TRY(debug_info_units(info, &index));
    stacks->storage->index = unit_index_ref(index);
    g_autofree uint32_t *owners = g_new(uint32_t, stacks->count);
    g_autofree bool *has_row = g_new0(bool, stacks->count);
    struct batch batch = {.index = index,
                          .addresses = addresses,
                          .owners = owners,
                          .locations = stacks->locations,
                          .has_row = has_row,
                          .count = stacks->count,
                          .flags = flags};
    assign_owners(&batch, owners, stacks->storage->tasks);
    run_tasks(stacks->storage, &batch);
    return gather(stacks, flags);
}

// Go's functions lie together, so DWARF is needed only if cgo's code around them was asked about.
static void find_in_go_program(debug_info *info, const struct go_table *table,
                               const uint64_t *addresses, unsigned flags, inline_stacks *stacks) {
    size_t count = stacks->count;
    struct go_function function;
    if (count && !(go_table_find(table, addresses[0], &function) &&
                   go_table_find(table, addresses[count - 1], &function)))
        fdotap_error_free(find_in_dwarf(info, addresses, flags, stacks));
    stacks->storage->go =
        go_stacks_find(table, addresses, count, stacks->locations, &stacks->scope_count);
}

fdotap_error *inline_stacks_find(debug_info *info, const uint64_t *addresses, size_t count,
                                 unsigned flags, inline_stacks **ret) {
    struct inline_storage *storage = g_new(struct inline_storage, 1);
    *storage = (struct inline_storage){
        .tasks = g_array_new(false, false, sizeof(struct unit_task)),
        .string_chunks = g_ptr_array_new_with_free_func((GDestroyNotify)g_string_chunk_free)};
    g_array_set_clear_func(storage->tasks, task_clear);
    g_autoptr(inline_stacks) stacks = g_new(inline_stacks, 1);
    *stacks = (inline_stacks){g_new0(struct source_location, count), count, .storage = storage};
    stacks->statements = g_array_new(false, false, sizeof(struct source_statement));

    struct go_table table;
    if (flags & INLINE_STACKS_BEST_EFFORT && go_table_open(debug_info_binary(info), &table))
        find_in_go_program(info, &table, addresses, flags, stacks);
    else
        TRY(find_in_dwarf(info, addresses, flags, stacks));
    *ret = g_steal_pointer(&stacks);
    return NULL;
}

void inline_stacks_free(inline_stacks *stacks) {
    if (!stacks)
        return;
    g_array_unref(stacks->storage->tasks);
    g_ptr_array_unref(stacks->storage->string_chunks);
    unit_index_unref(stacks->storage->index);
    go_scopes_free(stacks->storage->go);
    g_free(stacks->storage);
    g_array_unref(stacks->statements);
    g_free(stacks->locations);
    g_free(stacks);
}

fdotap_error *inline_stacks_require_decl_lines(const inline_stacks *stacks,
                                               const elf_file *binary) {
    const struct inline_storage *storage = stacks->storage;
    const struct unit_task *example = NULL;
    size_t lacking = 0, usable = 0, damaged = storage->index->unreadable_units;
    for (size_t t = 0; t < storage->tasks->len; t++) {
        const struct unit_task *task = &g_array_index(storage->tasks, struct unit_task, t);
        if (task->damage.field)
            damaged++;
        else if (!task->lacks_decl_lines)
            usable += task->scopes->len > 0;
        else if (lacking++ == 0)
            example = task;
    }
    if (example) {
        fdotap_error *err =
            unit_index_lacks_decl_lines(storage->index, lacking, example->name, example->producer);
        if (!usable)
            return err;
        log_survived(err);
    }
    if (usable || !stacks->count)
        return NULL;
    return error_with_hint(error_new(FDOTAP_ERR_NO_SYMBOLS,
                                     "%s: its debug information covers none of the code that ran",
                                     storage->index->path),
                           "%s",
                           damaged ? "copy or build the file again"
                                   : build_hint(language_of(binary), NEED_DEBUG_INFORMATION));
}
