#include "symbolizer/dwarf/unit_index.h"

#include "core/log.h"
#include "core/numbers.h"
#include "core/sorted.h"
#include "symbolizer/language.h"

#include <dwarf.h>
#include <inttypes.h>

#define MAX_UNREADABLE_WARNINGS 10

static int compare_ranges(const void *left, const void *right) {
    const struct code_range *a = left, *b = right;
    return COMPARE(a->start, b->start);
}

// A separate debug file keeps the sections' addresses and flags, though not their contents.
static void find_code(const elf_file *file, range_array *code) {
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_EXECINSTR) ||
            !header.sh_size)
            continue;
        uint64_t end = saturating_add(header.sh_addr, header.sh_size);
        range_array_append(code, (struct code_range){.start = header.sh_addr, .end = end});
    }
    g_array_sort(&code->raw, compare_ranges);
}

bool unit_index_is_live(const unit_index *index, uint64_t start) {
    size_t before = COUNT_UP_TO(index->code->items, index->code->count, .start, start);
    return before && start < index->code->items[before - 1].end;
}

void unit_index_live_ranges(const unit_index *index, const struct entry *entry,
                            range_array *ranges) {
    ranges->count = 0;
    entry_ranges(entry, ranges);
    size_t kept = 0;
    for (size_t i = 0; i < ranges->count; i++)
        if (unit_index_is_live(index, ranges->items[i].start))
            ranges->items[kept++] = ranges->items[i];
    ranges->count = kept;
}

void unit_report_damage(const unit_index *index, struct indexed_unit *unit,
                        const struct dwarf_damage *damage) {
    if (unit->was_reported)
        return;
    unit->was_reported = true;
    g_autofree char *text = dwarf_damage_text(damage, index->path);
    log_warning("%s: the DWARF unit at offset %#" PRIx64 " is damaged (%s); its code is left out",
                index->path, unit->start, text);
}

bool unit_line_table(const struct entry *head, struct line_table *ret) {
    const struct cursor *sections = head->unit->file->sections;
    struct line_sections lines = {.line = sections[DWARF_LINE],
                                  .line_str = sections[DWARF_LINE_STR],
                                  .str = sections[DWARF_STR]};
    return entry_has(head, FIELD_STMT_LIST) &&
           line_table_open(&lines, entry_number(head, FIELD_STMT_LIST), ret);
}

void unit_run_lines(const struct entry *head, line_row_fn *visit, void *context) {
    struct dwarf_damage *damage = head->unit->damage;
    if (!entry_has(head, FIELD_STMT_LIST) || damage->field)
        return;
    struct line_table table;
    bool is_open = unit_line_table(head, &table);
    if (!is_open || !line_table_run(&table, visit, context))
        *damage = (struct dwarf_damage){.field = is_open ? "line program" : "line table header",
                                        .file = head->unit->file,
                                        .section = DWARF_LINE,
                                        .offset = entry_number(head, FIELD_STMT_LIST)};
}

struct sequence_search {
    const unit_index *index;
    range_array *ranges;
};

static void take_sequence(const struct line_row *row, void *context) {
    const struct sequence_search *search = context;
    range_array *ranges = search->ranges;
    if (row->start == row->end || !unit_index_is_live(search->index, row->sequence_start))
        return;
    if (ranges->count && ranges->items[ranges->count - 1].end == row->start)
        ranges->items[ranges->count - 1].end = row->end;
    else
        range_array_append(ranges, (struct code_range){.start = row->start, .end = row->end});
}

// A unit need not state its addresses, and strict DWARF 2 can state only one range, which GCC gives
// to .text. The line table then tells of the rest, such as .text.startup.
static void find_unit_ranges(const unit_index *index, const struct entry *head,
                             range_array *ranges) {
    unit_index_live_ranges(index, head, ranges);
    bool is_complete = entry_has(head, FIELD_RANGES) ||
                       (entry_has(head, FIELD_HIGH_PC) && head->unit->version > 2);
    if (!is_complete)
        unit_run_lines(head, take_sequence,
                       &(struct sequence_search){.index = index, .ranges = ranges});
}

// Damage is left in the reader.
static void add_unit(unit_index *index, dwarf_reader *reader, uint64_t start, range_array *ranges) {
    struct entry head;
    if (!dwarf_reader_open(reader, &(struct unit_place){.list = index->main, .start = start}, NULL,
                           &head))
        return;
    if (head.tag == DW_TAG_partial_unit || head.tag == DW_TAG_type_unit)
        return;
    if (head.tag != DW_TAG_compile_unit && head.tag != DW_TAG_skeleton_unit) {
        dwarf_unit_damage(head.unit, head.offset, "first entry");
        return;
    }
    find_unit_ranges(index, &head, ranges);
    if (reader->damage.field || !ranges->count)
        return;
    for (size_t i = 0; i < ranges->count; i++)
        unit_range_array_append(index->ranges, (struct unit_range){.start = ranges->items[i].start,
                                                                   .end = ranges->items[i].end,
                                                                   .unit = index->units->count});
    struct indexed_unit unit = {.start = start,
                                .size = head.unit->end - start,
                                .is_split = entry_has(&head, FIELD_DWO_NAME)};
    indexed_unit_array_append(index->units, unit);
}

static void add_units(unit_index *index) {
    g_autoptr(dwarf_reader) reader = dwarf_reader_new(index->supplement);
    g_autoptr(range_array) ranges = range_array_new();
    for (size_t i = 0; i < index->main->starts->count; i++) {
        uint64_t start = index->main->starts->items[i];
        dwarf_reader_reset(reader);
        dwarf_file_advance(index->main->file, DWARF_INFO, start, &reader->info_released);
        add_unit(index, reader, start, ranges);
        if (reader->damage.field && ++index->unreadable_units <= MAX_UNREADABLE_WARNINGS)
            unit_report_damage(index, &(struct indexed_unit){.start = start}, &reader->damage);
    }
    if (index->unreadable_units > MAX_UNREADABLE_WARNINGS)
        log_warning("%s: %zu more DWARF units are damaged", index->path,
                    index->unreadable_units - MAX_UNREADABLE_WARNINGS);
}

fdotap_error *unit_index_new(const elf_file *file, const elf_file *supplement, split_files *split,
                             unit_index **ret) {
    g_autoptr(unit_index) index = g_atomic_rc_box_new0(unit_index);
    *index = (unit_index){.split = split,
                          .units = indexed_unit_array_new(),
                          .ranges = unit_range_array_new(),
                          .code = range_array_new()};
    TRY(unit_list_open(file, DWARF_MAIN, &index->main));
    index->path = index->main->file->path;
    if (supplement)
        TRY(unit_list_open(supplement, DWARF_MAIN, &index->supplement));
    find_code(file, index->code);
    add_units(index);
    *ret = g_steal_pointer(&index);
    return NULL;
}

unit_index *unit_index_ref(unit_index *index) {
    return g_atomic_rc_box_acquire(index);
}

static void unit_index_clear(void *pointer) {
    unit_index *index = pointer;
    split_files_free(index->split);
    unit_list_free(index->main);
    unit_list_free(index->supplement);
    indexed_unit_array_free(index->units);
    unit_range_array_free(index->ranges);
    range_array_free(index->code);
}

void unit_index_unref(unit_index *index) {
    if (index)
        g_atomic_rc_box_release_full(index, unit_index_clear);
}

fdotap_error *unit_open(const unit_index *index, dwarf_reader *reader,
                        const struct indexed_unit *unit, struct unit_entries *ret) {
    dwarf_reader_reset(reader);
    dwarf_file_advance(index->main->file, DWARF_INFO, unit->start, &reader->info_released);
    struct unit_place place = {.list = index->main, .start = unit->start};
    if (!dwarf_reader_open(reader, &place, NULL, &ret->head)) {
        *ret = (struct unit_entries){0};
        return error_new(FDOTAP_ERR_MALFORMED, "%s changed while it was read", index->path);
    }
    fdotap_error *err =
        unit->is_split ? split_files_open(index->split, reader, &ret->head, &ret->tree) : NULL;
    if (err || !unit->is_split)
        ret->tree = ret->head;
    return err;
}

fdotap_error *unit_index_lacks_decl_lines(const unit_index *index, size_t count, const char *name,
                                          const char *producer) {
    g_autofree char *others =
        count > 1 ? g_strdup_printf(" and %zu more units", count - 1) : g_strdup("");
    return error_with_hint(
        error_new(FDOTAP_ERR_NO_SYMBOLS,
                  "%s: the debug information of %s%s does not say on which lines functions start",
                  index->path, name ?: "one unit", others),
        "%s",
        producer && strstr(producer, "rustc")
            ? build_hint(LANGUAGE_RUST, NEED_DEBUG_INFORMATION)
            : "compile with -fdebug-info-for-profiling beside -gline-tables-only, or with -g");
}
