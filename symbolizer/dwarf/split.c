#include "symbolizer/dwarf/split.h"

#include "core/numbers.h"
#include "core/sorted.h"

#include <dwarf.h>

// The columns of a package's index that matter here. Version 2 has another meaning for 8.
enum { COLUMN_INFO = 1, COLUMN_ABBREV = 3, COLUMN_STR_OFFSETS = 6, COLUMN_RNGLISTS = 8 };

struct split_unit {
    uint64_t id;
    struct unit_place place;
};
DEFINE_ARRAY(split_unit_array, struct split_unit);

struct split_file {
    fdotap_error *failure; // Why it cannot be read, or NULL.
    unit_list *list;
    split_unit_array *units; // By id.
};

struct split_files {
    GStrv packages, directories;
    GMutex lock;
    GHashTable *by_path; // To struct split_file. Guarded by the lock.
};

static void split_file_free(void *pointer) {
    struct split_file *file = pointer;
    fdotap_error_free(file->failure);
    unit_list_free(file->list);
    split_unit_array_free(file->units);
    g_free(file);
}

split_files *split_files_new(char **packages, char **directories) {
    g_assert(directories[0]);
    split_files *files = g_new(split_files, 1);
    *files = (split_files){
        .packages = g_strdupv(packages),
        .directories = g_strdupv(directories),
        .by_path = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, split_file_free)};
    g_mutex_init(&files->lock);
    return files;
}

void split_files_free(split_files *files) {
    if (!files)
        return;
    g_strfreev(files->packages);
    g_strfreev(files->directories);
    g_hash_table_unref(files->by_path);
    g_mutex_clear(&files->lock);
    g_free(files);
}

static fdotap_error *damaged(const struct dwarf_damage *damage) {
    g_autofree char *text = dwarf_damage_text(damage, damage->file->path);
    return error_new(FDOTAP_ERR_MALFORMED, "%s is damaged: %s", damage->file->path, text);
}

static fdotap_error *damaged_index(const unit_list *list, const char *field, uint64_t offset) {
    return damaged(&(struct dwarf_damage){
        .field = field, .file = list->file, .section = DWARF_CU_INDEX, .offset = offset});
}

static struct unit_place read_row(const unit_list *list, unsigned version, struct cursor kinds,
                                  struct cursor row) {
    struct unit_place place = {.list = list};
    while (cursor_left(&kinds)) {
        uint32_t kind = cursor_le32(&kinds);
        uint32_t offset = cursor_le32(&row);
        if (kind == COLUMN_INFO)
            place.start = offset;
        else if (kind == COLUMN_ABBREV)
            place.abbrev_start = offset;
        else if (kind == COLUMN_STR_OFFSETS)
            place.str_offsets_start = offset;
        else if (kind == COLUMN_RNGLISTS && version == 5)
            place.rnglists_start = offset;
    }
    return place;
}

// The index is a header, a hash table of ids, the row of each slot counted from 1, the kind of each
// column, and the rows of offsets.
static fdotap_error *list_package(struct split_file *file) {
    enum { MAX_COLUMNS = 8 };
    const unit_list *list = file->list;
    struct cursor c = list->file->sections[DWARF_CU_INDEX];
    uint32_t version = cursor_le32(&c);
    uint64_t columns = cursor_le32(&c);
    uint64_t rows = cursor_le32(&c);
    uint64_t slots = cursor_le32(&c);
    if ((version != 2 && version != 5) || columns > MAX_COLUMNS)
        return damaged_index(list, "header", 0);
    struct cursor ids = cursor_slice(&c, slots * 8);
    struct cursor numbers = cursor_slice(&c, slots * 4);
    struct cursor kinds = cursor_slice(&c, columns * 4);
    struct cursor offsets = cursor_slice(&c, rows * columns * 4);
    if (c.failed)
        return damaged_index(list, "table size", c.pos);
    while (cursor_left(&ids)) {
        struct split_unit unit = {.id = cursor_le64(&ids)};
        uint64_t number = cursor_le32(&numbers);
        if (!number)
            continue;
        struct cursor row = offsets;
        cursor_seek(&row, (number - 1) * columns * 4);
        unit.place = read_row(list, version, kinds, row);
        if (number > rows || unit.place.start >= list->file->sections[DWARF_INFO].size)
            return damaged_index(list, "row", numbers.data + numbers.pos - 4 - c.data);
        split_unit_array_append(file->units, unit);
    }
    return NULL;
}

// After link-time optimization, one file holds many units.
static fdotap_error *list_object(struct split_file *file) {
    g_autoptr(dwarf_reader) reader = dwarf_reader_new(NULL);
    for (size_t i = 0; i < file->list->starts->count; i++) {
        struct split_unit unit = {
            .place = {.list = file->list, .start = file->list->starts->items[i]}};
        struct entry head;
        if (!dwarf_reader_open(reader, &unit.place, NULL, &head))
            return damaged(&reader->damage);
        unit.id = head.unit->dwo_id;
        if (head.tag == DW_TAG_compile_unit)
            split_unit_array_append(file->units, unit);
    }
    return NULL;
}

static int compare_ids(const void *left, const void *right) {
    const struct split_unit *a = left, *b = right;
    return COMPARE(a->id, b->id);
}

static fdotap_error *load(const char *path, struct split_file *file) {
    g_autoptr(elf_file) elf = NULL;
    TRY(elf_file_open(path, &elf));
    TRY(unit_list_open(elf, DWARF_SPLIT, &file->list));
    bool is_package = file->list->file->sections[DWARF_CU_INDEX].size > 0;
    TRY(is_package ? list_package(file) : list_object(file));
    g_array_sort(&file->units->raw, compare_ids);
    return NULL;
}

static const struct split_file *file_at(split_files *files, const char *path) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&files->lock);
    struct split_file *file = g_hash_table_lookup(files->by_path, path);
    if (!file) {
        file = g_new(struct split_file, 1);
        *file = (struct split_file){.units = split_unit_array_new()};
        file->failure = load(path, file);
        g_hash_table_insert(files->by_path, g_strdup(path), file);
    }
    return file;
}

struct search {
    split_files *files;
    dwarf_reader *reader;
    const dwarf_unit *skeleton;
    struct entry *found;
    fdotap_error *refusal; // Of the first file that was there.
};

static fdotap_error *open_in(const struct search *search, const struct split_file *file) {
    if (file->failure)
        return error_new(file->failure->code, "%s", file->failure->message);
    if (!file->units->count) // Binutils' dwp makes such a package of DWARF 5, and exits with 0.
        return error_new(FDOTAP_ERR_NO_SYMBOLS, "%s holds no split units", file->list->file->path);
    uint64_t id = search->skeleton->dwo_id;
    const struct split_unit *unit = FIND_SORTED(file->units->items, file->units->count, .id, id);
    if (unit && !dwarf_reader_open(search->reader, &unit->place, search->skeleton, search->found)) {
        fdotap_error *err = damaged(&search->reader->damage);
        search->reader->damage = (struct dwarf_damage){0};
        return err;
    }
    if (unit && search->found->unit->dwo_id == id)
        return NULL;
    return error_new(FDOTAP_ERR_MISMATCH, "%s comes from another build", file->list->file->path);
}

static bool try_path(struct search *search, const char *path) {
    const struct split_file *file = file_at(search->files, path);
    if (file->failure && file->failure->code == FDOTAP_ERR_NOT_FOUND)
        return false;
    g_autoptr(fdotap_error) err = open_in(search, file);
    if (!err)
        return true;
    if (!search->refusal)
        search->refusal = g_steal_pointer(&err);
    return false;
}

static bool try_everywhere(struct search *search, const char *built, const char *name) {
    for (char **package = search->files->packages; *package; package++)
        if (try_path(search, *package))
            return true;
    if (try_path(search, built))
        return true;
    g_autofree char *base_name = g_path_get_basename(name);
    for (char **directory = search->files->directories; *directory; directory++) {
        g_autofree char *below = g_build_filename(*directory, name, NULL);
        g_autofree char *beside = g_build_filename(*directory, base_name, NULL);
        if (try_path(search, below) || try_path(search, beside))
            return true;
    }
    return false;
}

fdotap_error *split_files_open(split_files *files, dwarf_reader *reader,
                               const struct entry *skeleton, struct entry *ret) {
    const char *name = entry_string(skeleton, FIELD_DWO_NAME) ?: "";
    const char *directory = entry_string(skeleton, FIELD_COMP_DIR) ?: "";
    // -fdebug-compilation-dir=. makes the unit's folder relative.
    const char *home = g_path_is_absolute(directory) ? "" : files->directories[0];
    g_autofree char *built =
        g_path_is_absolute(name) ? g_strdup(name) : g_build_filename(home, directory, name, NULL);
    struct search search = {
        .files = files, .reader = reader, .skeleton = skeleton->unit, .found = ret};
    bool is_found = try_everywhere(&search, built, name);
    g_autoptr(fdotap_error) refusal = search.refusal;
    if (is_found)
        return NULL;
    const char *path = skeleton->unit->file->path;
    fdotap_error *err =
        refusal ? error_in(g_steal_pointer(&refusal), "%s needs its split debug information", path)
                : error_new(FDOTAP_ERR_NOT_FOUND, "%s: its split debug information %s is missing",
                            path, built);
    return error_with_hint(err, "put the .dwp package or the .dwo files of this very build beside "
                                "the binary, or name their folder with --debug-dir");
}
