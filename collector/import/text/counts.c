#include "collector/import/text/text_inputs.h"

#include "collector/import/text/common.h"
#include "core/numbers.h"
#include "core/text.h"

enum { PAGE_SIZE_OF_OFFSETS = 4096 }; // llvm-profgen's, whatever the machine's is.

struct reader {
    const elf_file *binary;
    enum address_base base;
    struct recorded_binary *recorded;
    uint64_t rows_left; // In the current list.
};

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

static fdotap_error *read_row(struct reader *reader, const char *text) {
    uint64_t first, second = 0, count;
    bool is_valid = scan_number(&text, 16, &first);
    bool is_branch = scan_text(&text, "->"), is_range = !is_branch && scan_text(&text, "-");
    if (!is_valid || ((is_branch || is_range) && !scan_number(&text, 16, &second)) ||
        !scan_text(&text, ":") || !scan_number(&text, 10, &count) || *text)
        return error_new(FDOTAP_ERR_MALFORMED,
                         "expected START-END:COUNT, ADDRESS:COUNT or SOURCE->TARGET:COUNT");
    first = to_offset(reader, first);
    second = to_offset(reader, second);
    if (!count || (is_branch ? second : first) == ADDRESS_OUTSIDE)
        return NULL;
    struct recorded_binary *recorded = reader->recorded;
    recorded->samples = saturating_add(recorded->samples, count);
    if (is_branch)
        count_table_add(&recorded->branches,
                        &(struct count_row){{first, second, ADDRESS_NONE}, {count}}, 1);
    else if (is_range)
        count_table_add(&recorded->branches,
                        &(struct count_row){{ADDRESS_NONE, first, second}, {count}}, 1);
    else
        count_table_add(&recorded->ips, &(struct count_row){{first}, {count}}, 1);
    return NULL;
}

static fdotap_error *read_line(struct reader *reader, const char *text) {
    scan_blanks(&text);
    if (reader->rows_left) {
        reader->rows_left--;
        return read_row(reader, text);
    }
    if (*text == '[')
        return error_new(FDOTAP_ERR_UNSUPPORTED, "calling contexts are not supported yet");
    if (!scan_number(&text, 10, &reader->rows_left) || *text)
        return error_new(FDOTAP_ERR_MALFORMED, "expected the length of a list");
    return NULL;
}

fdotap_error *text_counts_read(const void *data, size_t size, const elf_file *binary,
                               enum address_base base, fdotap_recording **ret) {
    g_autoptr(fdotap_recording) recording = fdotap_recording_new();
    struct reader reader = {binary, base, add_recorded_file(recording, binary)};
    struct lines lines = lines_over(data, size);
    g_autoptr(GString) copy = g_string_new(NULL);
    const char *line;
    size_t length;
    while (lines_next(&lines, &line, &length)) {
        g_string_append_len(g_string_truncate(copy, 0), line, (gssize)length);
        TRY(error_in(read_line(&reader, copy->str), "line %zu", lines.number));
    }
    if (reader.rows_left)
        return error_new(FDOTAP_ERR_TRUNCATED, "the file ends before its last list does");
    if (!reader.recorded->samples)
        return error_with_hint(
            error_new(FDOTAP_ERR_NO_SAMPLES, "no count falls in the code of %s", binary->path),
            "check the binary, and whether the file holds addresses or offsets");
    finish_text_recording(recording, reader.recorded);
    *ret = g_steal_pointer(&recording);
    return NULL;
}
