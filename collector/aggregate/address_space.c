#include "collector/aggregate/address_space.h"

#include "core/numbers.h"
#include "core/sorted.h"

#define HUGE_PAGE_SIZE (UINT64_C(2) << 20)

// The kernel allows 65,530 mappings by default, but we never hear of those that go away.
// Generated code gets half of the room, so that it cannot crowd out a library that comes later.
enum { MAX_RANGES = 1 << 16, MAX_FILELESS_CODE = MAX_RANGES / 2 };

static uint64_t end_of(const struct range *range) {
    return range->span.start + range->span.size;
}

static void release_range(void *data) {
    struct range *range = data;
    if (!range->file)
        return;
    g_assert(range->file->mappings > 0);
    range->file->mappings--;
}

static void insert_range(range_array *ranges, size_t index, struct range range) {
    if (range.file)
        range.file->mappings++;
    g_array_insert_val(&ranges->raw, index, range);
}

void address_space_init(struct address_space *space) {
    *space = (struct address_space){.code = range_array_new(), .data = range_array_new()};
    g_array_set_clear_func(&space->code->raw, release_range);
}

void address_space_deinit(struct address_space *space) {
    range_array_free(space->code);
    range_array_free(space->data);
}

void address_space_reset(struct address_space *space, const struct address_space *parent) {
    g_array_set_size(&space->code->raw, 0);
    g_array_set_size(&space->data->raw, 0);
    space->has_program = parent && parent->has_program;
    if (!parent)
        return;
    for (size_t i = 0; i < parent->code->count; i++)
        insert_range(space->code, i, parent->code->items[i]);
    g_array_append_vals(&space->data->raw, parent->data->items, parent->data->count);
}

// The index of the first range that ends after `address`.
static size_t first_after(const range_array *ranges, uint64_t address) {
    size_t started = COUNT_UP_TO(ranges->items, ranges->count, .span.start, address);
    bool is_inside = started > 0 && end_of(&ranges->items[started - 1]) > address;
    return is_inside ? started - 1 : started;
}

static struct range *find_range(const range_array *ranges, uint64_t address) {
    size_t index = first_after(ranges, address);
    return index < ranges->count && ranges->items[index].span.start <= address
               ? &ranges->items[index]
               : NULL;
}

static struct range clipped(struct range range, uint64_t start, uint64_t end) {
    start = MAX(start, range.span.start);
    range.span.size = MIN(end, end_of(&range)) - start;
    range.span.offset += start - range.span.start;
    range.span.start = start;
    return range;
}

// Makes `address` a border between ranges, and returns the index of the first one from there.
static size_t split_at(range_array *ranges, uint64_t address) {
    size_t index = first_after(ranges, address);
    if (index == ranges->count || ranges->items[index].span.start >= address)
        return index;
    struct range whole = ranges->items[index];
    ranges->items[index] = clipped(whole, 0, address);
    insert_range(ranges, index + 1, clipped(whole, address, UINT64_MAX));
    return index + 1;
}

static size_t room_for(const struct range *range) {
    return range->is_code && !range->file ? MAX_FILELESS_CODE : MAX_RANGES;
}

// Where there is no room to cut a range in two, its second part is forgotten.
static size_t unmap(range_array *ranges, uint64_t start, uint64_t end) {
    size_t before = ranges->count;
    size_t first = split_at(ranges, start);
    g_array_remove_range(&ranges->raw, first, split_at(ranges, end) - first);
    if (ranges->count > before && ranges->count > room_for(&ranges->items[first]))
        g_array_remove_index(&ranges->raw, first);
    return first;
}

// A range without room still ends what it covers, so that its samples go to no other binary.
static void replace(range_array *ranges, struct range range) {
    size_t index = unmap(ranges, range.span.start, end_of(&range));
    if (ranges->count < room_for(&range))
        insert_range(ranges, index, range);
}

static bool fills_huge_pages(const struct range *range) {
    return (range->span.start | range->span.size) % HUGE_PAGE_SIZE == 0;
}

// A hugepage loader copies code and maps anonymous memory over it. A program is never unloaded, so
// over its code that is the only explanation; a library may have gone and left room for a JIT.
static bool covers_moved_code(const struct address_space *space, const struct range *fresh) {
    for (size_t i = first_after(space->code, fresh->span.start); i < space->code->count; i++) {
        const struct range *old = &space->code->items[i];
        if (old->span.start >= end_of(fresh))
            break;
        if (old->file &&
            (old->is_program || (fills_huge_pages(fresh) && old->span.start <= fresh->span.start &&
                                 end_of(fresh) <= end_of(old))))
            return true;
    }
    return false;
}

// Code that was moved before we attached lies where the program's headers say that its code is.
static void adopt_by_headers(struct address_space *space, mapped_files *files, uint32_t pid,
                             const struct range *fresh) {
    uint64_t bias;
    struct mapped_file *program = mapped_files_program(files, pid, &bias);
    for (size_t i = 0; program && i < program->binary->segments->len; i++) {
        const struct segment *s = &g_array_index(program->binary->segments, struct segment, i);
        struct range code = {
            .span = {bias + s->address, s->file_size, s->offset, program->binary},
            .file = program,
            .is_code = true,
            .is_program = true,
        };
        if (!(s->flags & PF_X) || code.span.start >= end_of(fresh) ||
            end_of(&code) <= fresh->span.start || end_of(&code) <= code.span.start)
            continue;
        replace(space->code, clipped(code, fresh->span.start, end_of(fresh)));
        program->binary->is_executable = space->has_program = true;
    }
}

// Without the file, the clue is a head or a tail of the old mapping that touches the huge pages.
static void adopt_by_neighbour(struct range *moved, const struct range *rest) {
    if (!moved || !rest || moved->file || !rest->file || !fills_huge_pages(moved))
        return;
    bool is_tail = rest->span.start > moved->span.start;
    if (is_tail ? rest->span.offset < moved->span.size : !rest->is_program)
        return;
    moved->span.offset = rest->span.offset + (moved->span.start - rest->span.start);
    moved->span.binary = rest->span.binary;
    moved->is_program = rest->is_program;
    moved->file = rest->file;
    moved->file->mappings++;
}

static bool is_named_like_library(const char *path) {
    const char *name = strrchr(path, '/') ?: path;
    return g_str_has_suffix(name, ".so") || strstr(name, ".so.");
}

static void map_data(struct address_space *space, struct range range,
                     const struct mapping_event *mapping) {
    range.path_hash = g_str_hash(mapping->path);
    const struct range *before = find_range(space->data, range.span.start - 1);
    if (mapping_has_file(mapping)) {
        range.region = REGION_STATIC;
    } else if (g_str_has_prefix(mapping->path, "[stack")) {
        range.region = REGION_STACK;
    } else if (g_str_has_prefix(mapping->path, "[v")) { // [vvar] and its kin.
        range.region = REGION_OTHER;
    } else {
        range.region = REGION_HEAP;
        // Memory that continues a file is its .bss, if that file turns out to be a binary.
        bool may_be_bss = before && before->region == REGION_STATIC && *mapping->path != '[';
        range.path_hash = may_be_bss ? before->path_hash : 0;
    }
    replace(space->data, range);
}

// An excluded file is never opened, but it takes the place of what was there.
static void map_excluded_file(struct address_space *space, struct range range, const char *path) {
    space->has_program |= !is_named_like_library(path);
    unmap(space->data, range.span.start, end_of(&range));
    replace(space->code, range);
}

void address_space_map(struct address_space *space, mapped_files *files, uint32_t pid,
                       const struct mapping_event *mapping, bool is_live) {
    uint64_t start = mapping->start, end = saturating_add(start, mapping->size);
    struct range range = {.span = {start, end - start, mapping->offset},
                          .is_code = mapping->is_code,
                          .is_excluded = mapping->is_excluded};
    if (start == end)
        return;
    if (mapping->is_excluded && mapping_has_file(mapping)) {
        map_excluded_file(space, range, mapping->path);
        return;
    }
    if (mapping->is_code && mapping_has_file(mapping))
        range.file = mapped_files_get(files, pid, mapping);
    if (range.file && range.file->is_foreign)
        range.file = NULL;
    if (!range.file && covers_moved_code(space, &range) &&
        (mapping->is_code || !mapping_has_file(mapping)))
        return;
    if (!mapping->is_code) {
        unmap(space->code, start, end);
        map_data(space, range, mapping);
        return;
    }
    if (range.file) {
        const struct range *old = find_range(space->code, start);
        range.span.binary = range.file->binary;
        range.is_program = (old && old->is_program && old->file == range.file) ||
                           (!space->has_program && !is_named_like_library(range.file->path));
        range.span.binary->is_executable |= range.is_program;
        space->has_program |= range.is_program;
    }
    unmap(space->data, start, end);
    replace(space->code, range);
    struct range *placed = find_range(space->code, start);
    if (range.file)
        adopt_by_neighbour(find_range(space->code, start - 1), placed);
    else if (is_live && !range.is_excluded && (fills_huge_pages(&range) || !space->has_program))
        adopt_by_headers(space, files, pid, &range);
    else
        adopt_by_neighbour(placed, find_range(space->code, start - 1));
}

const struct mapped_code *address_space_find_code(const struct address_space *space,
                                                  uint64_t address) {
    const struct range *range = find_range(space->code, address);
    return range && range->file ? &range->span : NULL;
}

const struct range *address_space_find_range(const struct address_space *space, uint64_t address) {
    return find_range(space->code, address);
}

bool address_space_is_excluded(const struct address_space *space, uint64_t address) {
    const struct range *range = find_range(space->code, address);
    return range && range->is_excluded;
}

void address_space_list_binaries(const struct address_space *space, GHashTable *set) {
    for (size_t i = 0; i < space->code->count; i++)
        if (space->code->items[i].file)
            g_hash_table_add(set, space->code->items[i].span.binary);
}

// Whether `address` is in the image that `code` is part of, going by the file's own headers.
static bool locate_by_segments(const struct range *code, uint64_t address, uint64_t *ret_offset) {
    const GArray *segments = code->span.binary->segments;
    const struct segment *first = NULL, *mapped = NULL;
    for (size_t i = 0; i < segments->len; i++) {
        const struct segment *s = &g_array_index(segments, struct segment, i);
        if (!(s->flags & PF_X))
            continue;
        first = first ?: s;
        if (!mapped && s->offset < code->span.offset + code->span.size &&
            code->span.offset < s->offset + s->file_size)
            mapped = s;
    }
    if (!mapped)
        return false;
    uint64_t linked =
        address - code->span.start + code->span.offset - mapped->offset + mapped->address;
    *ret_offset = linked - first->address + first->offset;
    for (size_t i = 0; i < segments->len; i++) {
        const struct segment *s = &g_array_index(segments, struct segment, i);
        if (linked - s->address < s->memory_size)
            return true;
    }
    return false;
}

enum data_region address_space_find_data(const struct address_space *space, uint64_t address,
                                         struct location *ret) {
    const struct range *data = find_range(space->data, address);
    // A binary's data lies just above or just below its code.
    size_t above = first_after(space->code, address);
    for (size_t i = above - (above > 0); i <= above && i < space->code->count; i++) {
        const struct range *code = &space->code->items[i];
        if (!code->file)
            continue;
        uint64_t offset = address - code->span.start + code->span.offset;
        if (code->span.binary->segments->len
                ? locate_by_segments(code, address, &offset)
                : address - code->span.start < code->span.size ||
                      (data && data->path_hash == g_str_hash(code->file->path))) {
            *ret = (struct location){code->span.binary, offset};
            return REGION_STATIC;
        }
    }
    return data && data->region != REGION_STATIC ? data->region : REGION_OTHER;
}
