#include "symbolizer/dwarf/unit_stacks.h"

#include "symbolizer/dwarf/mangle.h"
#include "symbolizer/dwarf/tree.h"

#include <dwarf.h>

struct walk {
    struct unit_task *task;
    const struct batch *batch;
    dwarf_reader *reader;
    GStringChunk *strings;
    mangler *mangler; // NULL unless missing linkage names are wanted.
    struct unit_entries unit;
    size_t uncovered;        // Owned addresses that have no function yet.
    range_array *ranges;     // Of the entry at hand.
    offset_array *postponed; // Entries of the unit. NULL once these are being walked.
    GHashTable *origins;     // An abstract entry's address to a scope that was made from it.
    GHashTable *file_tables; // dwarf_unit to line_files.
    GHashTable *openings;    // A row's key to the position that it is to fill in.
    // The line sequence at hand.
    uint64_t sequence_start, row_end;
    size_t next_address;
    bool is_live;
};

// After LTO or dwz, a declaration lies in another unit, which has its own list of files.
static const char *file_path(struct walk *walk, const dwarf_unit *unit, uint64_t number) {
    if (!unit || !(walk->batch->flags & INLINE_STACKS_FILES || walk->task->statements))
        return NULL;
    if (unit->file->part == DWARF_SPLIT)
        unit = walk->unit.head.unit; // A split unit counts in its skeleton's list.
    void *files = NULL;
    if (!g_hash_table_lookup_extended(walk->file_tables, unit, NULL, &files)) {
        struct entry head;
        struct line_table table;
        if (entry_read(unit, unit->first_entry, &head) && unit_line_table(&head, &table))
            files = line_files_new(&table, entry_string(&head, FIELD_COMP_DIR));
        g_hash_table_insert(walk->file_tables, (void *)unit, files);
    }
    return files ? line_files_path(files, number, walk->strings) : NULL;
}

static void declare(struct walk *walk, const struct entry *entry, struct inline_scope *scope) {
    struct declaration found = entry_declaration(walk->reader, entry);
    scope->linkage_name = found.linkage_name;
    if (!found.linkage_name && walk->mangler) {
        g_autofree char *name = mangle_function(walk->mangler, entry);
        scope->linkage_name = name ? g_string_chunk_insert_const(walk->strings, name) : NULL;
    }
    scope->name = found.name ?: "";
    scope->decl_line = found.line;
    scope->decl_file = file_path(walk, found.file_unit, found.file);
}

static bool find_entry_address(const struct entry *entry, uint64_t *ret) {
    return entry_address(entry, entry_has(entry, FIELD_ENTRY_PC) ? FIELD_ENTRY_PC : FIELD_LOW_PC,
                         ret);
}

static void describe_function(struct walk *walk, const struct entry *entry,
                              struct inline_scope *scope) {
    size_t size = walk->ranges->count * sizeof(struct code_range);
    struct code_function *function = g_malloc(sizeof *function + size);
    *function = (struct code_function){.ranges = memcpy(function + 1, walk->ranges->items, size),
                                       .range_count = walk->ranges->count,
                                       .producer = walk->task->producer ?: "",
                                       .unit_name = walk->task->name};
    if (!find_entry_address(entry, &function->entry) ||
        !unit_index_is_live(walk->batch->index, function->entry))
        function->entry = function->ranges[0].start;
    g_ptr_array_add(walk->task->functions, function);
    scope->function = function;
    declare(walk, entry, scope);
}

static void describe_instance(struct walk *walk, const struct entry *entry,
                              struct inline_scope *scope) {
    scope->function = scope->caller->function;
    scope->depth = scope->caller->depth + 1;
    scope->call = (struct source_position){
        .line = entry_number(entry, FIELD_CALL_LINE),
        .column = entry_number(entry, FIELD_CALL_COLUMN),
        .discriminator = entry_number(entry, FIELD_CALL_DISCRIMINATOR),
    };
    if (entry_has(entry, FIELD_CALL_FILE))
        scope->call.file = file_path(walk, entry->unit, entry_number(entry, FIELD_CALL_FILE));
    struct entry origin;
    if (!entry_has(entry, FIELD_ORIGIN) ||
        !dwarf_reader_follow(walk->reader, entry, FIELD_ORIGIN, &origin)) {
        declare(walk, entry, scope);
        return;
    }
    void *key = (void *)(origin.unit->file->sections[DWARF_INFO].data + origin.offset);
    const struct inline_scope *twin = g_hash_table_lookup(walk->origins, key);
    if (!twin) {
        declare(walk, &origin, scope);
        g_hash_table_insert(walk->origins, key, scope);
        return;
    }
    scope->linkage_name = twin->linkage_name;
    scope->name = twin->name;
    scope->decl_file = twin->decl_file;
    scope->decl_line = twin->decl_line;
}

static void *row_key(uint64_t address, uint32_t view) {
    return GSIZE_TO_POINTER(address << 12 ^ view);
}

// The row at a body's entry is that of its declaration.
static void await_opening(struct walk *walk, const struct entry *entry,
                          struct inline_scope *scope) {
    uint64_t address = scope->function->entry;
    if (scope->caller && !find_entry_address(entry, &address))
        return;
    struct source_position *opening = g_new0(struct source_position, 1);
    g_ptr_array_add(walk->task->functions, opening);
    g_hash_table_insert(walk->openings, row_key(address, entry_number(entry, FIELD_ENTRY_VIEW)),
                        opening);
    scope->opening = opening;
}

// Of functions that share code, the first keeps it, as the first line sequence does. Of inlined
// instances that overlap, the last takes it, but only within its caller: else an address's stack
// would depend on the rest of the batch.
static bool may_take(const struct inline_scope *holder, const struct inline_scope *caller) {
    while (caller && holder && holder->depth > caller->depth)
        holder = holder->caller;
    return holder == caller;
}

// Gives the entry's addresses a new scope. NULL if it has none of them.
static struct inline_scope *claim(struct walk *walk, const struct entry *entry,
                                  const struct inline_scope *caller) {
    const struct batch *batch = walk->batch;
    struct unit_task *task = walk->task;
    struct inline_scope *scope = NULL;
    unit_index_live_ranges(batch->index, entry, walk->ranges);
    for (size_t r = 0; r < walk->ranges->count; r++) {
        struct code_range range = walk->ranges->items[r];
        for (size_t i = batch_search(batch, task->first, task->end, range.start);
             i < task->end && batch->addresses[i] < range.end; i++) {
            if (batch->owners[i] != task->unit || !may_take(batch->locations[i].scope, caller))
                continue;
            if (!scope) {
                scope = g_new0(struct inline_scope, 1);
                scope->caller = caller;
                g_ptr_array_add(task->scopes, scope);
                (caller ? describe_instance : describe_function)(walk, entry, scope);
                if (task->statements && !scope->decl_line)
                    await_opening(walk, entry, scope);
            }
            batch->locations[i].scope = scope;
            walk->uncovered -= !caller;
        }
    }
    return scope;
}

// Types and other functions are most of a C++ unit, and seldom hold a definition: GCC puts only
// lambdas and the methods of local classes there. They are walked if addresses are left over.
static enum entry_step postpone(struct walk *walk, const struct entry *entry, void **state) {
    *state = NULL;
    if (!walk->postponed)
        return ENTRY_ENTER;
    if (entry->has_children)
        offset_array_append(walk->postponed, entry->offset);
    return ENTRY_SKIP;
}

// `*state` is the scope around the entry, if that has any of the addresses.
static enum entry_step visit_entry(const struct entry *entry, void **state, void *context) {
    struct walk *walk = context;
    if (!*state && !walk->uncovered && walk->postponed)
        return ENTRY_STOP;
    switch (entry->tag) {
    case DW_TAG_subprogram:
        *state = entry_has_code(entry) ? claim(walk, entry, NULL) : NULL;
        if (*state && !(walk->batch->flags & INLINE_STACKS_FUNCTIONS_ONLY))
            return ENTRY_ENTER;
        return postpone(walk, entry, state);
    case DW_TAG_inlined_subroutine:
        *state = *state ? claim(walk, entry, *state) : NULL;
        return *state ? ENTRY_ENTER : ENTRY_SKIP;
    case DW_TAG_namespace:
    case DW_TAG_lexical_block:
    case DW_TAG_try_block:
    case DW_TAG_catch_block:
        return ENTRY_ENTER;
    default:
        return tag_may_hold_functions(entry->tag) ? postpone(walk, entry, state) : ENTRY_SKIP;
    }
}

static void find_scopes(struct walk *walk) {
    g_autoptr(offset_array) postponed = offset_array_new();
    walk->postponed = postponed;
    entries_walk(&walk->unit.tree, visit_entry, walk);
    walk->postponed = NULL;
    // Backwards, because a unit's functions follow its types.
    for (size_t i = postponed->count; i > 0 && walk->uncovered; i--) {
        struct entry parent;
        if (entry_read(walk->unit.tree.unit, postponed->items[i - 1], &parent))
            entries_walk(&parent, visit_entry, walk);
    }
}

static struct source_position position_of(struct walk *walk, const struct line_row *row) {
    return (struct source_position){.line = row->line,
                                    .column = row->column,
                                    .discriminator = row->discriminator,
                                    .file = file_path(walk, walk->unit.head.unit, row->file)};
}

static void take_row(const struct line_row *row, void *context) {
    struct walk *walk = context;
    const struct batch *batch = walk->batch;
    const struct unit_task *task = walk->task;
    if (row->start != walk->row_end || row->sequence_start != walk->sequence_start) {
        walk->sequence_start = row->sequence_start;
        walk->is_live = unit_index_is_live(batch->index, row->sequence_start);
        walk->next_address = batch_search(batch, task->first, task->end, row->start);
    }
    walk->row_end = row->end;
    if (!walk->is_live)
        return;
    struct source_position *opening =
        row->is_statement && g_hash_table_size(walk->openings)
            ? g_hash_table_lookup(walk->openings, row_key(row->start, row->view))
            : NULL;
    if (opening)
        *opening = position_of(walk, row);
    size_t i = walk->next_address;
    if (task->statements && row->is_statement && i < task->end &&
        batch->addresses[i] == row->start && batch->owners[i] == task->unit && !batch->has_row[i])
        g_array_append_val(task->statements,
                           ((struct source_statement){i, position_of(walk, row)}));
    for (; i < task->end && batch->addresses[i] < row->end; i++) {
        if (batch->owners[i] != task->unit || batch->has_row[i])
            continue;
        batch->has_row[i] = true;
        batch->locations[i].position = position_of(walk, row);
    }
    walk->next_address = i;
}

static void find_positions(struct walk *walk) {
    const struct entry *head = &walk->unit.head;
    dwarf_file_advance(head->unit->file, DWARF_LINE, entry_number(head, FIELD_STMT_LIST),
                       &walk->reader->line_released);
    unit_run_lines(head, take_row, walk);
}

static void discard_results(struct unit_task *task, const struct batch *batch) {
    for (size_t i = task->first; i < task->end; i++)
        if (batch->owners[i] == task->unit)
            batch->locations[i] = (struct source_location){0};
    g_ptr_array_set_size(task->scopes, 0);
}

void unit_task_run(struct unit_task *task, const struct batch *batch, dwarf_reader *reader,
                   GStringChunk *strings) {
    g_autoptr(range_array) ranges = range_array_new();
    g_autoptr(GHashTable) origins = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) file_tables =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)line_files_free);
    g_autoptr(GHashTable) openings = g_hash_table_new(NULL, NULL);
    struct walk walk = {.task = task,
                        .batch = batch,
                        .reader = reader,
                        .strings = strings,
                        .uncovered = task->count,
                        .ranges = ranges,
                        .origins = origins,
                        .file_tables = file_tables,
                        .openings = openings};
    task->scopes = g_ptr_array_new_with_free_func(g_free);
    task->functions = g_ptr_array_new_with_free_func(g_free);
    const struct indexed_unit *unit = &batch->index->units->items[task->unit];
    task->error = unit_open(batch->index, reader, unit, &walk.unit);
    if (!walk.unit.tree.unit)
        return;
    task->name = entry_string(&walk.unit.tree, FIELD_NAME);
    task->producer = entry_string(&walk.unit.tree, FIELD_PRODUCER);
    task->lacks_decl_lines = !task->error && !unit_has_decl_lines(reader, &walk.unit.tree);
    if (batch->flags & INLINE_STACKS_STATEMENTS && g_str_has_prefix(task->producer ?: "", "GNU "))
        task->statements = g_array_new(false, false, sizeof(struct source_statement));
    g_autoptr(mangler) names = NULL;
    if (batch->flags & INLINE_STACKS_CLANG_NAMES && g_str_has_prefix(task->producer ?: "", "GNU "))
        names = mangler_new(reader);
    walk.mangler = names;
    find_scopes(&walk);
    if (!(batch->flags & INLINE_STACKS_FUNCTIONS_ONLY))
        find_positions(&walk);
    task->damage = reader->damage;
    if (task->damage.field)
        discard_results(task, batch);
}
