// A sample is one line, which a line with a number of repeats may precede:
//
//     PERF_RECORD_MMAP2 7/7: [0x55d000(0x2000) @ 0x1000 08:01 9 0]: r-xp /bin/app
//     55d010 0x55d0a4/0x55d010/P/-/-/0  0x55d020/0x55d090/P/-/-/0
//
// With call stacks, each frame's address has a line of its own before the line of branches. A
// sample without branches is its address alone. Any other line is skipped, as llvm-profgen does:
// perf's own warnings often end up in the file.
#include "collector/import/text/text_inputs.h"

#include "collector/aggregate/relay.h"
#include "collector/import/text/common.h"
#include "collector/import/text/script_counter.h"
#include "core/array.h"
#include "core/kernel_image.h"
#include "core/log.h"
#include "core/text.h"

// The text is read in parts of this size. perf's largest sample takes a quarter of it.
enum { MAX_LINE = 1 << 20, MAX_ENTRIES = MAX_LINE / (sizeof "0x0/0x0" - 1) };

DEFINE_ARRAY(chain_array, struct chain_entry);

struct reader {
    struct event_sink *sink;
    const elf_file *binary;
    const struct perf_script_options *options;
    char *base_name;
    struct binary_id id;
    chain_array *frames;          // Of the sample that is being read, with its instruction first.
    struct branch_entry *entries; // Room for its branches.
    bool saw_branches, saw_plain_sample;
    uint64_t repeats;       // For the next sample.
    uint64_t frame_repeats; // For the one whose frames were read.
    uint64_t bare_address;  // The line before in base 16, if that was a number alone; else 0.
    size_t line_number, last_frame_line;
    size_t unread_lines, first_unread_line;
    char *other_build_id; // Of a mapping with the binary's name.
};

static void note_unread(struct reader *reader) {
    if (!reader->unread_lines++)
        reader->first_unread_line = reader->line_number;
}

// perf prints a mapping's build id, if it has one, as <ID>.
static bool is_other_build(struct reader *reader, const char *start, const char *end) {
    const char *id = memchr(start, '<', end - start);
    if (!id || end[-1] != '>' || reader->id.kind != BINARY_ID_BUILD)
        return false;
    g_autofree char *theirs = g_strndup(id + 1, end - id - 2);
    g_autofree char *ours = binary_id_to_hex(&reader->id);
    if (g_str_has_prefix(ours, theirs) || g_str_has_prefix(theirs, ours))
        return false;
    if (!reader->other_build_id)
        reader->other_build_id = g_steal_pointer(&theirs);
    return true;
}

static bool names_the_binary(const struct reader *reader, const char *path) {
    const char *name = (strrchr(path, '/') ?: path) + (*path != 0);
    return scan_text(&name, reader->base_name) && (!*name || g_str_equal(name, DELETED_SUFFIX));
}

// The kernel is mapped into every process.
static bool place_kernel(const struct reader *reader, const char *path,
                         struct mapping_event *mapping) {
    struct kernel_span span = {
        .start = mapping->start, .size = mapping->size, .offset = mapping->offset};
    if (!elf_is_kernel(reader->binary) || !kernel_span_of(path + (*path != 0), span, &span))
        return false;
    mapping->start = span.start;
    mapping->size = span.size;
    mapping->offset = span.offset;
    return true;
}

static void read_mapping(struct reader *reader, const char *text) {
    uint64_t pid = 0;
    struct mapping_event mapping = {.path = reader->base_name};
    text += strcspn(text, " ");
    scan_blanks(&text);
    scan_number(&text, 10, &pid); // The kernel's is -1.
    text += strcspn(text, "[");
    const char *end = strstr(text, "]: ");
    if (!end || !scan_text(&text, "[") || !scan_number(&text, 16, &mapping.start) ||
        !scan_text(&text, "(") || !scan_number(&text, 16, &mapping.size) ||
        !scan_text(&text, ") @ ") || !scan_number(&text, 16, &mapping.offset)) {
        note_unread(reader);
        return;
    }
    const char *mode = end + 3, *path = mode + strcspn(mode, " ");
    bool is_wanted = memchr(mode, 'x', path - mode) && names_the_binary(reader, path) &&
                     (!reader->options->pid || pid == reader->options->pid);
    mapping.is_code =
        (place_kernel(reader, path, &mapping) || is_wanted) && !is_other_build(reader, text, end);
    emit(reader->sink, &(struct event){.kind = EVENT_MAPPING, .mapping = mapping});
}

// Ends the sample whose frames were read, if any, with the branches that were read since.
static void end_sample(struct reader *reader, size_t branch_count) {
    chain_array *frames = reader->frames;
    if (!frames->count && !branch_count)
        return;
    struct event event = {.kind = EVENT_SAMPLE};
    event.sample =
        (struct sample_event){.mode = RECORDED_HARDWARE,
                              .period = branch_count ? reader->repeats : reader->frame_repeats,
                              .branches = reader->entries,
                              .branch_count = branch_count};
    if (frames->count) {
        event.sample.ip = frames->items->address;
        event.sample.chain = (struct call_chain){frames->items + 1, frames->count - 1};
    }
    emit(reader->sink, &event);
    g_array_set_size(&frames->raw, 0);
}

static inline bool scan_prefixed(const char **text, uint64_t *ret) {
    return scan_text(text, "0x") && scan_digits(text, NULL, 16, ret);
}

static bool scan_branch(const char **text, uint64_t *source, uint64_t *target) {
    if (!scan_prefixed(text, source) || !scan_text(text, "/") || !scan_prefixed(text, target) ||
        (**text != '/' && (uint8_t)**text > ' '))
        return false;
    while ((uint8_t)**text > ' ') // The flags.
        ++*text;
    scan_blanks(text);
    return true;
}

// Returns their number. Of a line that is broken off, the entries before the break count.
static size_t read_branches(struct reader *reader, const char *text) {
    size_t count = 0;
    while (*text) {
        uint64_t source, target;
        if (!scan_branch(&text, &source, &target)) {
            note_unread(reader);
            break;
        }
        reader->entries[count++] = (struct branch_entry){source, target};
    }
    reader->saw_branches |= count > 0;
    return count;
}

// These count only if the text turns out to have no branches.
static void add_plain_sample(struct reader *reader, uint64_t address, uint64_t repeats) {
    reader->saw_plain_sample = true;
    struct sample_event sample = {.mode = RECORDED_TIMER, .ip = address, .period = repeats};
    if (!reader->saw_branches)
        emit(reader->sink, &(struct event){.kind = EVENT_SAMPLE, .sample = sample});
}

// A number alone repeats the indented sample after it. If none follows, it was an address.
static void settle_bare_number(struct reader *reader, bool is_a_repeat) {
    if (reader->bare_address && !is_a_repeat)
        add_plain_sample(reader, reader->bare_address, 1);
    reader->bare_address = 0;
}

static void read_frame(struct reader *reader, uint64_t address) {
    if (!reader->last_frame_line || reader->last_frame_line + 1 != reader->line_number) {
        end_sample(reader, 0);
        reader->frame_repeats = reader->repeats;
        add_plain_sample(reader, address, reader->repeats); // The innermost frame.
    }
    reader->last_frame_line = reader->line_number;
    if (!reader->options->ignores_stacks && reader->frames->count <= STACK_MAX_DEPTH)
        chain_array_append(reader->frames, (struct chain_entry){address});
}

static void read_sample(struct reader *reader, const char *line) {
    const char *text = line;
    scan_blanks(&text);
    const char *first_word = text;
    uint64_t address = 0;
    bool has_address = scan_number(&text, 16, &address) && (uint8_t)*text <= ' ';
    if (!has_address)
        text = first_word;
    scan_blanks(&text);
    bool has_branches = g_str_has_prefix(text, "0x");
    if (has_address && !has_branches && *line == '\t') { // perf indents frames with a tab.
        read_frame(reader, address);
        return;
    }
    bool is_indented = first_word != line;
    size_t branch_count = 0;
    if (has_branches)
        branch_count = read_branches(reader, text);
    else if (has_address && (!*text || (is_indented && !reader->saw_branches)))
        add_plain_sample(reader, address, is_indented ? reader->repeats : 1);
    else
        note_unread(reader);
    end_sample(reader, branch_count);
    reader->repeats = 1;
}

static void read_line(struct reader *reader, const char *line) {
    settle_bare_number(reader, *line == ' ' || *line == '\t');
    const char *event = strstr(line, "PERF_RECORD_");
    if (event && g_str_has_prefix(event, "PERF_RECORD_MMAP"))
        read_mapping(reader, event);
    if (event || *line == '#')
        return;
    const char *text = line;
    uint64_t number;
    if (!scan_number(&text, 10, &number) || *text) {
        read_sample(reader, line);
        return;
    }
    reader->repeats = number;
    scan_number(&line, 16, &reader->bare_address);
}

// A carriage return alone ends a line too. Two samples on one line would count as one.
static void end_lines_at_returns(char *text, size_t size) {
    char *end = text + size;
    for (char *at = text; (at = memchr(at, '\r', end - at)); at++)
        if (at + 1 < end && at[1] != '\n')
            *at = '\n';
}

static fdotap_error *read_lines(struct reader *reader, input *in) {
    g_autofree char *buffer = g_malloc(MAX_LINE + 1);
    for (size_t kept = 0, lines_before = 0, got;;) {
        TRY(input_read(in, buffer + kept, MAX_LINE - kept, &got));
        size_t size = kept + got;
        end_lines_at_returns(buffer, size);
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
            reader->line_number = lines.number;
            read_line(reader, line);
        }
        if (size < MAX_LINE)
            return NULL;
        lines_before = lines.number;
        kept = size - whole;
        memmove(buffer, buffer + whole, kept);
    }
}

static fdotap_error *nothing_found(const struct reader *reader) {
    const char *path = reader->binary->path;
    if (reader->other_build_id) {
        g_autofree char *ours = binary_id_to_hex(&reader->id);
        return error_with_hint(error_new(FDOTAP_ERR_MISMATCH,
                                         "%s has build id %s, but the one that ran has %s", path,
                                         ours, reader->other_build_id),
                               "name the very build that ran, or its unstripped twin");
    }
    if (reader->saw_branches || reader->saw_plain_sample)
        return error_with_hint(
            error_new(FDOTAP_ERR_NO_SAMPLES, "no %s falls in %s",
                      reader->saw_branches ? "branch" : "sample", path),
            "print the file with --show-mmap-events, and keep the name that the binary ran under");
    fdotap_error *err = reader->unread_lines
                            ? error_new(FDOTAP_ERR_MALFORMED,
                                        "line %zu: expected an address and SOURCE/TARGET/..., and "
                                        "no other line is a sample either",
                                        reader->first_unread_line)
                            : error_new(FDOTAP_ERR_NO_SAMPLES, "the text has no samples");
    return error_with_hint(err, "print the file with `perf script --show-mmap-events -F "
                                "ip,brstack`, or give the perf.data file itself");
}

static fdotap_error *read_text(struct reader *reader, input *in, struct recorded_binary *recorded) {
    g_autoptr(script_counter) counter = script_counter_new(reader->binary, recorded);
    g_autoptr(relay) to_counter = relay_new(script_counter_sink(counter));
    reader->sink = relay_sink(to_counter);
    TRY(read_lines(reader, in));
    settle_bare_number(reader, false);
    end_sample(reader, 0);
    relay_flush(to_counter);
    script_counter_finish(counter);
    if (!recorded->samples)
        return nothing_found(reader);
    if (reader->unread_lines)
        log_warning("%s: skipped what is no sample in %zu line%s, first in line %zu", in->name,
                    reader->unread_lines, reader->unread_lines == 1 ? "" : "s",
                    reader->first_unread_line);
    if (reader->other_build_id)
        log_warning("%s: leaving out another build, with build id %s", in->name,
                    reader->other_build_id);
    return NULL;
}

fdotap_error *perf_script_read(input *in, const elf_file *binary,
                               const struct perf_script_options *options, fdotap_recording **ret) {
    g_autoptr(fdotap_recording) recording = fdotap_recording_new();
    g_autofree char *base_name = g_path_get_basename(binary->path);
    g_autoptr(chain_array) frames = chain_array_new();
    g_autofree struct branch_entry *entries = g_new(struct branch_entry, MAX_ENTRIES);
    struct recorded_binary *recorded = add_recorded_file(recording, binary);
    struct reader reader = {.binary = binary,
                            .options = options,
                            .base_name = base_name,
                            .id = recorded->id,
                            .frames = frames,
                            .entries = entries,
                            .repeats = 1};
    fdotap_error *err = read_text(&reader, in, recorded);
    g_free(reader.other_build_id);
    TRY(err);
    finish_text_recording(recording, recorded);
    *ret = g_steal_pointer(&recording);
    return NULL;
}
