#include "symbolizer/dwarf/units.h"

#include "core/log.h"
#include "core/numbers.h"
#include "symbolizer/dwarf/entries.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <inttypes.h>

#define MAX_UNREADABLE_WARNINGS 10

static int compare_ranges(const void *left, const void *right) {
    const struct code_range *a = left, *b = right;
    return COMPARE(a->start, b->start);
}

// A separate debug file keeps the sections' addresses and flags, though not their contents.
static void find_code(const elf_file *file, GArray *code) {
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_EXECINSTR) ||
            !header.sh_size)
            continue;
        struct code_range range = {header.sh_addr, saturating_add(header.sh_addr, header.sh_size)};
        g_array_append_val(code, range);
    }
    g_array_sort(code, compare_ranges);
}

static int locate_in_range(const void *key, const void *element) {
    const uint64_t *address = key;
    const struct code_range *range = element;
    return *address < range->start ? -1 : *address >= range->end;
}

bool unit_index_is_live(const unit_index *index, uint64_t start) {
    return index->code->len && bsearch(&start, index->code->data, index->code->len,
                                       sizeof(struct code_range), locate_in_range);
}

static void reader_free(void *pointer) {
    struct unit_reader *reader = pointer;
    dwarf_handle_close(&reader->main);
    dwarf_handle_close(&reader->supplement);
    g_free(reader);
}

static fdotap_error *reader_open(const unit_index *index, struct unit_reader *reader) {
    TRY(dwarf_handle_open(index->image, &reader->main));
    if (index->supplement_image) {
        TRY(dwarf_handle_open(index->supplement_image, &reader->supplement));
        dwarf_setalt(reader->main.dwarf, reader->supplement.dwarf);
    }
    return NULL;
}

fdotap_error *unit_index_reader(unit_index *index, size_t number, struct unit_reader **ret) {
    while (index->readers->len <= number) {
        struct unit_reader *reader = g_new0(struct unit_reader, 1);
        fdotap_error *err = reader_open(index, reader);
        if (err) {
            reader_free(reader);
            return err;
        }
        g_ptr_array_add(index->readers, reader);
    }
    *ret = index->readers->pdata[number];
    return NULL;
}

void unit_report_damage(const unit_index *index, struct unit *unit, const char *problem) {
    if (!unit->was_reported)
        log_warning("%s: the DWARF unit at offset %#" PRIx64
                    " is damaged (%s); its code is left out",
                    index->path, unit->offset, problem);
    unit->was_reported = true;
}

// Returns what is wrong with the unit, or NULL.
static const char *add_unit(unit_index *index, Dwarf *dwarf, struct unit *unit) {
    Dwarf_Die head;
    uint8_t type;
    if (!dwarf_offdie(dwarf, unit->entry_offset, &head) ||
        dwarf_cu_info(head.cu, NULL, &type, NULL, NULL, NULL, NULL, NULL) != 0)
        return "its header cannot be read";
    int tag = dwarf_tag(&head);
    if (tag == DW_TAG_partial_unit || tag == DW_TAG_type_unit)
        return NULL;
    if (tag != DW_TAG_compile_unit && tag != DW_TAG_skeleton_unit)
        return "its first entry cannot be read";
    unit->is_split = type == DW_UT_skeleton;
    size_t first = index->ranges->len;
    struct unit_range range = {.unit = index->units->len};
    Dwarf_Addr base;
    ptrdiff_t next = 0;
    while ((next = dwarf_ranges(&head, next, &base, &range.start, &range.end)) > 0)
        if (range.start < range.end && unit_index_is_live(index, range.start))
            g_array_append_val(index->ranges, range);
    if (next < 0) {
        g_array_set_size(index->ranges, first);
        return "its address ranges cannot be read";
    }
    if (index->ranges->len > first)
        g_array_append_val(index->units, *unit);
    return NULL;
}

static void add_units(unit_index *index, struct dwarf_handle *handle) {
    Dwarf *dwarf = handle->dwarf;
    for (Dwarf_Off offset = 0, next;; offset = next) {
        page_trail_move(&handle->unit_trail, offset);
        size_t header_size = 0;
        int status =
            dwarf_next_unit(dwarf, offset, &next, &header_size, NULL, NULL, NULL, NULL, NULL, NULL);
        if (status > 0)
            return;
        struct unit unit = {offset, offset + header_size, status ? 0 : next - offset};
        const char *problem = status ? "its header cannot be read" : add_unit(index, dwarf, &unit);
        if (problem && ++index->unreadable_units <= MAX_UNREADABLE_WARNINGS)
            unit_report_damage(index, &unit, problem);
        if (status < 0 || next <= offset)
            return;
    }
}

fdotap_error *unit_index_new(const elf_file *file, const elf_file *supplement, unit_index **ret) {
    g_autoptr(unit_index) index = g_atomic_rc_box_new0(unit_index);
    *index = (unit_index){.path = g_strdup(file->path),
                          .units = g_array_new(false, false, sizeof(struct unit)),
                          .ranges = g_array_new(false, false, sizeof(struct unit_range)),
                          .code = g_array_new(false, false, sizeof(struct code_range)),
                          .readers = g_ptr_array_new_with_free_func(reader_free)};
    TRY(dwarf_image_new(file, &index->image));
    if (supplement)
        TRY(dwarf_image_new(supplement, &index->supplement_image));
    struct unit_reader *reader;
    TRY(unit_index_reader(index, 0, &reader));
    find_code(file, index->code);
    add_units(index, &reader->main);
    if (index->unreadable_units > MAX_UNREADABLE_WARNINGS)
        log_warning("%s: %zu more DWARF units are damaged", index->path,
                    index->unreadable_units - MAX_UNREADABLE_WARNINGS);
    *ret = g_steal_pointer(&index);
    return NULL;
}

unit_index *unit_index_ref(unit_index *index) {
    return g_atomic_rc_box_acquire(index);
}

static void unit_index_clear(void *pointer) {
    unit_index *index = pointer;
    g_ptr_array_unref(index->readers);
    dwarf_image_free(index->image);
    dwarf_image_free(index->supplement_image);
    g_array_unref(index->units);
    g_array_unref(index->ranges);
    g_array_unref(index->code);
    g_free(index->path);
}

void unit_index_unref(unit_index *index) {
    if (index)
        g_atomic_rc_box_release_full(index, unit_index_clear);
}

static bool libdw_is_older_than(const char *version) {
    return strverscmp(dwfl_version(NULL), version) < 0;
}

// Why libdw would not take a .dwo that is there.
static fdotap_error *refused_dwo(const unit_index *index, const char *path) {
    g_autoptr(elf_file) file = NULL;
    TRY(error_in(elf_file_open(path, &file), "%s needs its split debug information", index->path));
    GElf_Shdr header;
    GElf_Chdr compression;
    Elf_Scn *section = elf_file_section(file, ".debug_info.dwo", &header);
    if (section && elf_file_section(file, ".text", NULL))
        return error_with_hint(
            error_new(FDOTAP_ERR_UNSUPPORTED,
                      "%s: libdw %s cannot read split debug information inside the object file %s",
                      index->path, dwfl_version(NULL), path),
            "compile with -gsplit-dwarf instead of -gsplit-dwarf=single");
    if (section && gelf_getchdr(section, &compression) && compression.ch_type != ELFCOMPRESS_ZLIB)
        return error_with_hint(
            error_new(FDOTAP_ERR_UNSUPPORTED, "%s: libdw %s cannot read the zstd sections of %s",
                      index->path, dwfl_version(NULL), path),
            "compile with -gz=zlib, or use elfutils 0.189 or later, built with zstd");
    return error_with_hint(
        error_new(FDOTAP_ERR_MISMATCH, "%s: %s is damaged, or comes from another build",
                  index->path, path),
        "restore the .dwo files of this very build, or build without -gsplit-dwarf");
}

static fdotap_error *missing_dwo(const unit_index *index, Dwarf_Die *head) {
    const char *name =
        entry_string(head, DW_AT_dwo_name) ?: entry_string(head, DW_AT_GNU_dwo_name) ?: "a .dwo";
    g_autofree char *real = realpath(index->path, NULL);
    g_autofree char *package = g_strconcat(real ?: index->path, ".dwp", NULL);
    if (g_file_test(package, G_FILE_TEST_EXISTS) && libdw_is_older_than("0.191"))
        return error_with_hint(
            error_new(FDOTAP_ERR_UNSUPPORTED,
                      "%s: reading it takes elfutils 0.191 or later, and this is libdw %s", package,
                      dwfl_version(NULL)),
            "keep the .dwo files, such as %s, or build without -gsplit-dwarf", name);
    g_autofree char *directory = g_path_get_dirname(package);
    g_autofree char *build_directory =
        g_canonicalize_filename(entry_string(head, DW_AT_comp_dir) ?: ".", directory);
    g_autofree char *built = g_canonicalize_filename(name, build_directory);
    g_autofree char *beside = g_canonicalize_filename(name, directory);
    if (g_file_test(beside, G_FILE_TEST_EXISTS))
        return refused_dwo(index, beside);
    if (g_file_test(built, G_FILE_TEST_EXISTS))
        return refused_dwo(index, built);
    return error_with_hint(error_new(FDOTAP_ERR_NOT_FOUND,
                                     "%s: its split debug information %s is missing", index->path,
                                     built),
                           "restore it%s%s, or build without -gsplit-dwarf",
                           strcmp(built, beside) != 0 ? " there or as " : "",
                           strcmp(built, beside) != 0 ? beside : "");
}

fdotap_error *unit_open(const unit_index *index, struct unit_reader *reader,
                        const struct unit *unit, struct unit_entries *ret) {
    *ret = (struct unit_entries){0};
    if (!dwarf_offdie(reader->main.dwarf, unit->entry_offset, &ret->head))
        return error_new(FDOTAP_ERR_MALFORMED, "%s: cannot read the debug information: %s",
                         index->path, dwarf_errmsg(-1));
    ret->tree = ret->head;
    if (!unit->is_split)
        return NULL;
    Dwarf_Die split;
    if (dwarf_cu_info(ret->head.cu, NULL, NULL, NULL, &split, NULL, NULL, NULL) != 0 || !split.addr)
        return missing_dwo(index, &ret->head);
    ret->tree = split;
    return NULL;
}

fdotap_error *unit_index_lacks_decl_lines(const unit_index *index, size_t count, const char *name,
                                          const char *producer) {
    g_autofree char *others =
        count > 1 ? g_strdup_printf(" and %zu more units", count - 1) : g_strdup("");
    return error_with_hint(
        error_new(FDOTAP_ERR_NO_SYMBOLS,
                  "%s: the debug information of %s%s does not say on which lines functions start",
                  index->path, name ?: "one unit", others),
        producer && strstr(producer, "rustc")
            ? "build with -Cdebuginfo=1 or more"
            : "compile with -fdebug-info-for-profiling beside -gline-tables-only, or with -g");
}
