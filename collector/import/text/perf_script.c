// A sample is one line, which a line with a number of repeats may precede:
//
//     PERF_RECORD_MMAP2 7/7: [0x55d000(0x2000) @ 0x1000 08:01 9 0]: r-xp /bin/app
//     55d010 0x55d0a4/0x55d010/P/-/-/0  0x55d020/0x55d090/P/-/-/0
//
// With call stacks, each frame's address has a line of its own before the line of branches.
#include "collector/import/text/text_inputs.h"

#include "collector/import/text/common.h"
#include "core/numbers.h"
#include "core/text.h"

// Samples carry no process id, so an address is looked up in the latest mappings, newest first.
enum { MAPPINGS_KEPT = 256 };

// The text is read in parts of this size. perf's largest sample takes a quarter of it.
enum { MAX_LINE = 1 << 20 };

struct mapping {
    uint64_t start, size, offset;
};

struct reader {
    const elf_file *binary;
    const struct perf_script_options *options;
    char *base_name;
    struct recorded_binary *recorded;
    struct mapping mappings[MAPPINGS_KEPT];
    size_t mapping_count;
    bool saw_mapping, saw_branches;
    uint64_t repeats;
    GArray *rows; // struct count_row, of one sample.
};

static fdotap_error *read_mapping(struct reader *reader, const char *text) {
    uint64_t pid = 0;
    struct mapping mapping;
    text += strcspn(text, " ");
    scan_blanks(&text);
    scan_number(&text, 10, &pid); // The kernel's is -1.
    text += strcspn(text, "[");
    if (!scan_text(&text, "[") || !scan_number(&text, 16, &mapping.start) ||
        !scan_text(&text, "(") || !scan_number(&text, 16, &mapping.size) ||
        !scan_text(&text, ") @ ") || !scan_number(&text, 16, &mapping.offset) ||
        !(text = strstr(text, "]: ")))
        return error_new(FDOTAP_ERR_MALFORMED, "expected [START(SIZE) @ OFFSET ...]: MODE PATH");
    reader->saw_mapping = true;
    const char *mode = text + 3, *path = mode + strcspn(mode, " ");
    const char *name = (strrchr(path, '/') ?: path) + (*path != 0);
    if (memchr(mode, 'x', path - mode) && strcmp(name, reader->base_name) == 0 &&
        (!reader->options->pid || pid == reader->options->pid))
        reader->mappings[reader->mapping_count++ % MAPPINGS_KEPT] = mapping;
    return NULL;
}

static uint64_t to_offset(const struct reader *reader, uint64_t address) {
    if (!reader->saw_mapping)
        return code_offset(reader->binary, address);
    for (size_t age = 1; age <= MIN(reader->mapping_count, MAPPINGS_KEPT); age++) {
        const struct mapping *m = &reader->mappings[(reader->mapping_count - age) % MAPPINGS_KEPT];
        if (address - m->start < m->size)
            return MIN(address - m->start + m->offset, ADDRESS_OUTSIDE);
    }
    return ADDRESS_OUTSIDE;
}

static fdotap_error *read_branches(struct reader *reader, const char *text) {
    uint64_t next_source = ADDRESS_NONE;
    g_array_set_size(reader->rows, 0);
    while (*text) {
        uint64_t source, target;
        if (!scan_number(&text, 16, &source) || !scan_text(&text, "/") ||
            !scan_number(&text, 16, &target) || !scan_text(&text, "/"))
            return error_with_hint(error_new(FDOTAP_ERR_MALFORMED, "expected SOURCE/TARGET/..."),
                                   "print the file with `perf script --show-mmap-events -F "
                                   "ip,brstack`, or give the perf.data file itself");
        struct count_row row = {{to_offset(reader, source), to_offset(reader, target), next_source},
                                {reader->repeats}};
        if (row.key[BRANCH_TARGET] != ADDRESS_OUTSIDE && reader->repeats)
            g_array_append_val(reader->rows, row);
        next_source = row.key[BRANCH_SOURCE];
        while ((uint8_t)*text > ' ') // The flags.
            text++;
        scan_blanks(&text);
    }
    struct recorded_binary *recorded = reader->recorded;
    if (reader->rows->len) {
        count_table_add(&recorded->branches, (void *)reader->rows->data, reader->rows->len);
        recorded->samples = saturating_add(recorded->samples, reader->repeats);
    }
    reader->saw_branches = true;
    reader->repeats = 1;
    return NULL;
}

static fdotap_error *read_line(struct reader *reader, const char *line) {
    const char *event = strstr(line, "PERF_RECORD_"), *text = line;
    uint64_t number;
    if (event)
        return g_str_has_prefix(event, "PERF_RECORD_MMAP") ? read_mapping(reader, event) : NULL;
    if (*line == '#')
        return NULL;
    if (scan_number(&text, 10, &number) && !*text) {
        reader->repeats = number;
        return NULL;
    }
    text = line;
    scan_blanks(&text);
    const char *first_word = text;
    if (!scan_number(&text, 16, &number) || *text == '/')
        return read_branches(reader, first_word);
    scan_blanks(&text);
    if (*text)
        return read_branches(reader, text);
    if (*line == '\t' && !reader->options->ignores_stacks) // perf indents frames with a tab.
        return error_with_hint(
            error_new(
                FDOTAP_ERR_UNSUPPORTED,
                "call stacks ask for a context-sensitive profile, which is not supported yet"),
            "add --ignore-stack-samples");
    return NULL;
}

static fdotap_error *read_lines(struct reader *reader, input *in) {
    g_autofree char *buffer = g_malloc(MAX_LINE + 1);
    for (size_t kept = 0, lines_before = 0, got;;) {
        TRY(input_read(in, buffer + kept, MAX_LINE - kept, &got));
        size_t size = kept + got;
        const char *last_end = memrchr(buffer, '\n', size);
        if (size == MAX_LINE && !last_end)
            return error_with_hint(error_new(FDOTAP_ERR_TOO_LARGE,
                                             "line %zu is longer than the limit of %d MiB",
                                             lines_before + 1, MAX_LINE >> 20),
                                   "check that this is the output of `perf script`");
        size_t whole = size < MAX_LINE ? size : (size_t)(last_end + 1 - buffer), length;
        struct lines lines = lines_over(buffer, whole);
        lines.number = lines_before;
        for (const char *line; lines_next(&lines, &line, &length);) {
            buffer[line - buffer + length] = '\0';
            TRY(error_in(read_line(reader, line), "line %zu", lines.number));
        }
        if (size < MAX_LINE)
            return NULL;
        lines_before = lines.number;
        kept = size - whole;
        memmove(buffer, buffer + whole, kept);
    }
}

fdotap_error *perf_script_read(input *in, const elf_file *binary,
                               const struct perf_script_options *options, fdotap_recording **ret) {
    g_autoptr(fdotap_recording) recording = fdotap_recording_new();
    g_autofree char *base_name = g_path_get_basename(binary->path);
    g_autoptr(GArray) rows = g_array_new(false, false, sizeof(struct count_row));
    struct reader reader = {binary,       options,
                            base_name,    add_recorded_file(recording, binary),
                            .repeats = 1, .rows = rows};
    TRY(read_lines(&reader, in));
    if (!reader.saw_branches)
        return error_with_hint(error_new(FDOTAP_ERR_NO_SAMPLES, "the text has no branch stacks"),
                               "give the perf.data file itself, which may hold plain samples");
    if (!reader.recorded->samples)
        return error_with_hint(
            error_new(FDOTAP_ERR_NO_SAMPLES, "no branch falls in %s", binary->path),
            "print the file with --show-mmap-events, and keep the name that the binary ran under");
    finish_text_recording(recording, reader.recorded);
    *ret = g_steal_pointer(&recording);
    return NULL;
}
