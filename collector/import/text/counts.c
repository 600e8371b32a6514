#include "collector/import/text/text_inputs.h"

#include "collector/import/text/common.h"
#include "core/log.h"
#include "core/numbers.h"
#include "core/text.h"

enum { PAGE_SIZE_OF_OFFSETS = 4096 }; // llvm-profgen's, whatever the machine's is.

enum { GCOV_LISTS = 3 };

struct counts {
    struct count_table branches, ips;
    uint64_t samples;
};

struct reader {
    const elf_file *binary;
    enum address_base base;
    uint64_t rows_left; // In the current list.
    // A section is one binary's lists, and the notes after them.
    struct counts section;
    size_t lists, sections;
    bool has_notes, is_named;
    struct counts named;   // The sections whose notes name the binary.
    struct counts unnamed; // The first section and those without notes, in case none does.
};

static void counts_deinit(struct counts *counts) {
    count_table_deinit(&counts->branches);
    count_table_deinit(&counts->ips);
    counts->samples = 0;
}

static uint64_t to_offset(const struct reader *reader, uint64_t address) {
    const GArray *segments = reader->binary->segments;
    if (reader->base == BASE_FILE)
        return segments_find_code(segments, address) ? address : ADDRESS_OUTSIDE;
    for (guint i = 0; reader->base != BASE_NONE && i < segments->len; i++) {
        const struct segment *segment = &g_array_index(segments, struct segment, i);
        if (reader->base == BASE_FIRST_SEGMENT || segment->flags & PF_X) {
            address += segment->address - segment->address % PAGE_SIZE_OF_OFFSETS;
            break;
        }
    }
    return code_offset(reader->binary, address);
}

static bool scan_field(const char **text, unsigned base, uint64_t *ret) {
    scan_blanks(text);
    return scan_number(text, base, ret);
}

static fdotap_error *read_row(struct reader *reader, const char *text) {
    uint64_t first, second = 0, count;
    bool is_valid = scan_field(&text, 16, &first);
    bool is_branch = scan_text(&text, "->");
    bool is_range = !is_branch && scan_text(&text, "-");
    if (!is_valid || ((is_branch || is_range) && !scan_field(&text, 16, &second)) ||
        !scan_text(&text, ":") || !scan_field(&text, 10, &count) || *text)
        return error_new(FDOTAP_ERR_MALFORMED,
                         "expected START-END:COUNT, ADDRESS:COUNT or SOURCE->TARGET:COUNT");
    first = to_offset(reader, first);
    second = to_offset(reader, second);
    if (!count || (is_branch ? second : first) == ADDRESS_OUTSIDE)
        return NULL;
    struct counts *section = &reader->section;
    section->samples = saturating_add(section->samples, count);
    struct count_row row = {.key = {first}, .value = {count}};
    if (is_branch)
        row = (struct count_row){.key = {first, second, ADDRESS_NONE}, .value = {count}};
    else if (is_range)
        row = (struct count_row){.key = {ADDRESS_NONE, first, second}, .value = {count}};
    count_table_add(is_branch || is_range ? &section->branches : &section->ips, &row, 1);
    return NULL;
}

static void end_section(struct reader *reader) {
    struct counts *sum = reader->is_named ? &reader->named : &reader->unnamed;
    if (reader->is_named || !reader->has_notes || !reader->sections) {
        count_table_merge(&sum->branches, &reader->section.branches, 1);
        count_table_merge(&sum->ips, &reader->section.ips, 1);
        sum->samples = saturating_add(sum->samples, reader->section.samples);
    }
    counts_deinit(&reader->section);
    reader->sections++;
    reader->lists = 0;
    reader->has_notes = false;
    reader->is_named = false;
}

// simpleperf writes "// build_id: 0xID" and "// PATH".
static bool names_the_binary(const struct reader *reader, const char *note) {
    struct binary_id id;
    if (elf_file_build_id(reader->binary, &id)) {
        g_autofree char *hex = binary_id_to_hex(&id);
        if (strstr(note, hex))
            return true;
    }
    g_autofree char *ours = g_path_get_basename(reader->binary->path);
    g_autofree char *theirs = g_path_get_basename(note + strspn(note, "/ "));
    return g_str_equal(ours, theirs);
}

static fdotap_error *read_line(struct reader *reader, const char *text) {
    scan_blanks(&text);
    if (reader->rows_left) {
        reader->rows_left--;
        return read_row(reader, text);
    }
    bool ends_section = reader->base == BASE_FILE && reader->lists == GCOV_LISTS;
    const char *rest = text;
    uint64_t length;
    if (scan_number(&rest, 10, &length) && !*rest) {
        if (ends_section)
            end_section(reader);
        reader->lists++;
        reader->rows_left = length;
    } else if (ends_section) {
        reader->has_notes = true;
        reader->is_named |= names_the_binary(reader, text);
    } else if (*text == '[') {
        return error_new(FDOTAP_ERR_UNSUPPORTED, "calling contexts are not supported yet");
    } else if (!g_str_has_prefix(text, "//")) {
        return error_new(FDOTAP_ERR_MALFORMED, "expected the length of a list");
    }
    return NULL;
}

static fdotap_error *read_sections(struct reader *reader, struct lines lines) {
    g_autoptr(GString) copy = g_string_new(NULL);
    const char *line;
    for (size_t length; lines_next(&lines, &line, &length);) {
        g_string_append_len(g_string_truncate(copy, 0), line, (gssize)length);
        TRY(error_in(read_line(reader, copy->str), "line %zu", lines.number));
    }
    if (reader->rows_left)
        return error_new(FDOTAP_ERR_TRUNCATED, "the file ends before its last list does");
    end_section(reader);
    return NULL;
}

static fdotap_error *read_counts(struct reader *reader, struct lines lines,
                                 struct recorded_binary *recorded) {
    fdotap_error *err = read_sections(reader, lines);
    if (err && !reader->sections)
        return err;
    if (err) // create_gcov reads the first section alone, so anything may follow that.
        log_warning("using the lists before a part that cannot be read: %s", err->message);
    fdotap_error_free(err);
    struct counts *chosen = reader->named.samples ? &reader->named : &reader->unnamed;
    if (!chosen->samples)
        return error_with_hint(error_new(FDOTAP_ERR_NO_SAMPLES, "no count falls in the code of %s",
                                         reader->binary->path),
                               "check the binary, and whether the file holds addresses or offsets");
    recorded->branches = chosen->branches;
    recorded->ips = chosen->ips;
    recorded->samples = chosen->samples;
    *chosen = (struct counts){0};
    return NULL;
}

fdotap_error *text_counts_read(const void *data, size_t size, const elf_file *binary,
                               enum address_base base, fdotap_recording **ret) {
    g_autoptr(fdotap_recording) recording = fdotap_recording_new();
    struct recorded_binary *recorded = add_recorded_file(recording, binary);
    struct reader reader = {.binary = binary, .base = base};
    fdotap_error *err = read_counts(&reader, lines_over(data, size), recorded);
    counts_deinit(&reader.section);
    counts_deinit(&reader.named);
    counts_deinit(&reader.unnamed);
    TRY(err);
    finish_text_recording(recording, recorded);
    *ret = g_steal_pointer(&recording);
    return NULL;
}
