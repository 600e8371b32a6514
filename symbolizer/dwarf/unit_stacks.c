#include "symbolizer/dwarf/unit_stacks.h"

#include "symbolizer/dwarf/entries.h"

#include <dwarf.h>

#define ATTRIBUTE_CALL_DISCRIMINATOR 0x2136 // DW_AT_GNU_discriminator, which dwarf.h lacks.
#define ATTRIBUTE_ENTRY_VIEW 0x2138

struct walk {
    struct unit_task *task;
    const struct batch *batch;
    struct unit_reader *reader;
    GStringChunk *strings;
    struct unit_entries unit;
    size_t uncovered;        // Owned addresses that have no function yet.
    GArray *ranges;          // struct code_range, of the entry at hand.
    GArray *postponed;       // Dwarf_Die. NULL once these are being walked.
    GHashTable *origins;     // An abstract entry's address to a scope that was made from it.
    GHashTable *file_tables; // Dwarf_CU to line_files.
    GHashTable *openings;    // A row's key to the position that it is to fill in.
    // The line sequence at hand.
    uint64_t sequence_start, row_end;
    size_t next_address;
    bool is_live;
};

static bool open_line_table(struct walk *walk, Dwarf_Die *head, struct line_table *ret) {
    bool is_shared = dwarf_cu_getdwarf(head->cu) == walk->reader->supplement.dwarf;
    return dwarf_hasattr(head, DW_AT_stmt_list) &&
           line_table_open(is_shared ? &walk->reader->supplement.lines : &walk->reader->main.lines,
                           entry_number(head, DW_AT_stmt_list), ret);
}

// After LTO or dwz, a declaration lies in another unit, which has its own list of files.
static const char *file_path(struct walk *walk, Dwarf_CU *unit, uint64_t number) {
    if (!unit || !(walk->batch->flags & INLINE_STACKS_FILES || walk->task->statements))
        return NULL;
    Dwarf *file = dwarf_cu_getdwarf(unit);
    if (file != walk->reader->main.dwarf && file != walk->reader->supplement.dwarf)
        unit = walk->unit.head.cu; // A .dwo counts in its skeleton's list.
    void *files = NULL;
    if (!g_hash_table_lookup_extended(walk->file_tables, unit, NULL, &files)) {
        Dwarf_Die head;
        struct line_table table;
        if (dwarf_cu_die(unit, &head, NULL, NULL, NULL, NULL, NULL, NULL) &&
            open_line_table(walk, &head, &table))
            files = line_files_new(&table, entry_string(&head, DW_AT_comp_dir));
        g_hash_table_insert(walk->file_tables, unit, files);
    }
    return files ? line_files_path(files, number, walk->strings) : NULL;
}

static void read_ranges(struct walk *walk, Dwarf_Die *entry) {
    g_array_set_size(walk->ranges, 0);
    struct code_range range;
    Dwarf_Addr base;
    ptrdiff_t next = 0;
    while ((next = dwarf_ranges(entry, next, &base, &range.start, &range.end)) > 0)
        if (range.start < range.end && unit_index_is_live(walk->batch->index, range.start))
            g_array_append_val(walk->ranges, range);
    if (next < 0)
        walk->task->damage = "a function's address ranges cannot be read";
}

static void declare(struct walk *walk, Dwarf_Die *entry, struct inline_scope *scope) {
    struct declaration found;
    if (!entry_declaration(entry, &found))
        walk->task->damage = "a function's name cannot be read";
    scope->linkage_name = found.linkage_name;
    scope->name = found.name ?: "";
    scope->decl_line = found.line;
    scope->decl_file = file_path(walk, found.file_unit, found.file);
}

static void describe_function(struct walk *walk, Dwarf_Die *entry, struct inline_scope *scope) {
    size_t size = walk->ranges->len * sizeof(struct code_range);
    struct code_function *function = g_malloc(sizeof *function + size);
    *function = (struct code_function){.ranges = memcpy(function + 1, walk->ranges->data, size),
                                       .range_count = walk->ranges->len,
                                       .producer = walk->task->producer ?: ""};
    if (dwarf_entrypc(entry, &function->entry) != 0 ||
        !unit_index_is_live(walk->batch->index, function->entry))
        function->entry = function->ranges[0].start;
    g_ptr_array_add(walk->task->functions, function);
    scope->function = function;
    declare(walk, entry, scope);
}

struct call_reader {
    struct source_position *call;
    Dwarf_Word file;
    Dwarf_CU *file_unit;
    Dwarf_Attribute origin;
};

static int take_call_attribute(Dwarf_Attribute *attribute, void *context) {
    struct call_reader *reader = context;
    Dwarf_Word value;
    if (attribute->code == DW_AT_abstract_origin)
        reader->origin = *attribute;
    else if (attribute->code == DW_AT_call_file && dwarf_formudata(attribute, &reader->file) == 0)
        reader->file_unit = attribute->cu;
    else if (attribute->code == DW_AT_call_line && dwarf_formudata(attribute, &value) == 0)
        reader->call->line = value;
    else if (attribute->code == DW_AT_call_column && dwarf_formudata(attribute, &value) == 0)
        reader->call->column = value;
    else if (attribute->code == ATTRIBUTE_CALL_DISCRIMINATOR &&
             dwarf_formudata(attribute, &value) == 0)
        reader->call->discriminator = value;
    return DWARF_CB_OK;
}

static void describe_instance(struct walk *walk, Dwarf_Die *entry, struct inline_scope *scope) {
    scope->function = scope->caller->function;
    scope->depth = scope->caller->depth + 1;
    struct call_reader reader = {.call = &scope->call};
    dwarf_getattrs(entry, take_call_attribute, &reader, 0);
    scope->call.file = file_path(walk, reader.file_unit, reader.file);
    Dwarf_Die origin;
    if (!reader.origin.code || !entry_follow(&reader.origin, &origin)) {
        declare(walk, entry, scope);
        return;
    }
    const struct inline_scope *twin = g_hash_table_lookup(walk->origins, origin.addr);
    if (!twin) {
        declare(walk, &origin, scope);
        g_hash_table_insert(walk->origins, origin.addr, scope);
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
static void await_opening(struct walk *walk, Dwarf_Die *entry, struct inline_scope *scope) {
    Dwarf_Addr address = scope->function->entry;
    if (scope->caller && dwarf_entrypc(entry, &address) != 0)
        return;
    struct source_position *opening = g_new0(struct source_position, 1);
    g_ptr_array_add(walk->task->functions, opening);
    g_hash_table_insert(walk->openings, row_key(address, entry_number(entry, ATTRIBUTE_ENTRY_VIEW)),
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
static struct inline_scope *claim(struct walk *walk, Dwarf_Die *entry,
                                  const struct inline_scope *caller) {
    const struct batch *batch = walk->batch;
    struct unit_task *task = walk->task;
    struct inline_scope *scope = NULL;
    read_ranges(walk, entry);
    for (size_t r = 0; r < walk->ranges->len; r++) {
        struct code_range range = g_array_index(walk->ranges, struct code_range, r);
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
static enum entry_step postpone(struct walk *walk, Dwarf_Die *entry, void **state) {
    *state = NULL;
    if (!walk->postponed)
        return ENTRY_ENTER;
    if (dwarf_haschildren(entry) > 0)
        g_array_append_val(walk->postponed, *entry);
    return ENTRY_SKIP;
}

// `*state` is the scope around the entry, if that has any of the addresses.
static enum entry_step visit_entry(Dwarf_Die *entry, int tag, void **state, void *context) {
    struct walk *walk = context;
    if (walk->task->damage || (!*state && !walk->uncovered && walk->postponed))
        return ENTRY_STOP;
    switch (tag) {
    case DW_TAG_subprogram:
        *state = entry_has_code(entry) ? claim(walk, entry, NULL) : NULL;
        if (*state && !(walk->batch->flags & INLINE_STACKS_FUNCTIONS_ONLY))
            return ENTRY_ENTER;
        return postpone(walk, entry, state);
    case DW_TAG_inlined_subroutine:
        return *state && (*state = claim(walk, entry, *state)) ? ENTRY_ENTER : ENTRY_SKIP;
    case DW_TAG_namespace:
    case DW_TAG_lexical_block:
    case DW_TAG_try_block:
    case DW_TAG_catch_block:
        return ENTRY_ENTER;
    default:
        return tag_may_hold_functions(tag) ? postpone(walk, entry, state) : ENTRY_SKIP;
    }
}

static void walk_below(struct walk *walk, Dwarf_Die *parent) {
    const char *damage = entries_walk(parent, visit_entry, walk);
    walk->task->damage = walk->task->damage ?: damage;
}

static void find_scopes(struct walk *walk) {
    g_autoptr(GArray) postponed = g_array_new(false, false, sizeof(Dwarf_Die));
    walk->postponed = postponed;
    walk_below(walk, &walk->unit.tree);
    walk->postponed = NULL;
    // Backwards, because a unit's functions follow its types.
    for (size_t i = postponed->len; i-- > 0 && walk->uncovered && !walk->task->damage;)
        walk_below(walk, &g_array_index(postponed, Dwarf_Die, i));
}

static struct source_position position_of(struct walk *walk, const struct line_row *row) {
    return (struct source_position){row->line, row->column, row->discriminator,
                                    file_path(walk, walk->unit.head.cu, row->file)};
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
    struct line_table table;
    if (!dwarf_hasattr(&walk->unit.head, DW_AT_stmt_list))
        return;
    page_trail_move(&walk->reader->main.line_trail,
                    entry_number(&walk->unit.head, DW_AT_stmt_list));
    if (!open_line_table(walk, &walk->unit.head, &table) || !line_table_run(&table, take_row, walk))
        walk->task->damage = "its line table cannot be read";
}

static void discard_results(struct unit_task *task, const struct batch *batch) {
    for (size_t i = task->first; i < task->end; i++)
        if (batch->owners[i] == task->unit)
            batch->locations[i] = (struct source_location){0};
    g_ptr_array_set_size(task->scopes, 0);
}

void unit_task_run(struct unit_task *task, const struct batch *batch, struct unit_reader *reader,
                   GStringChunk *strings) {
    g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(struct code_range));
    g_autoptr(GHashTable) origins = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) file_tables =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)line_files_free);
    g_autoptr(GHashTable) openings = g_hash_table_new(NULL, NULL);
    struct walk walk = {task,
                        batch,
                        reader,
                        strings,
                        .uncovered = task->count,
                        .ranges = ranges,
                        .origins = origins,
                        .file_tables = file_tables,
                        .openings = openings};
    task->scopes = g_ptr_array_new_with_free_func(g_free);
    task->functions = g_ptr_array_new_with_free_func(g_free);
    const struct unit *unit = &g_array_index(batch->index->units, struct unit, task->unit);
    page_trail_move(&reader->main.unit_trail, unit->offset);
    task->error = unit_open(batch->index, reader, unit, &walk.unit);
    if (!walk.unit.tree.addr)
        return;
    task->name = entry_string(&walk.unit.tree, DW_AT_name);
    task->producer = entry_string(&walk.unit.tree, DW_AT_producer);
    task->lacks_decl_lines = !task->error && !unit_has_decl_lines(&walk.unit.tree);
    if (batch->flags & INLINE_STACKS_STATEMENTS && g_str_has_prefix(task->producer ?: "", "GNU "))
        task->statements = g_array_new(false, false, sizeof(struct source_statement));
    find_scopes(&walk);
    if (!task->damage && !(batch->flags & INLINE_STACKS_FUNCTIONS_ONLY))
        find_positions(&walk);
    if (task->damage)
        discard_results(task, batch);
}
