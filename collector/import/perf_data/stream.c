#include "collector/import/perf_data/stream.h"

#include "collector/import/perf_data/file_header.h"
#include "core/fd.h"
#include "core/log.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <zstd.h>

// Several of the largest records, yet small enough to stay in the CPU's cache.
enum { BUFFER_SIZE = 256 << 10 };

// Stack dumps shrink some hundred times. Far beyond that, a small file could keep us for hours.
enum { MAX_EXPANSION = 4096, FREE_EXPANSION = 16 << 20 };

// Each file of a directory is read in turns of this size, so that all stay at about the same time.
enum { TURN_SIZE = 32 << 10 };

enum { MAX_RECORD_TYPE = 0xffff, MAX_TRAILING_TEXT = 64 << 10 };

// Bytes on their way to becoming records: the input's, or the decompressor's.
struct buffer {
    uint8_t *bytes;
    size_t size;
    uint64_t position; // Of bytes[0].
    uint64_t skip;     // What remains of a payload that follows its record.
};

struct stream {
    input *in;
    struct metadata *meta;
    const struct stream_visitor *visitor;
    struct buffer outer, inner;
    ZSTD_DStream *decompressor;
    uint64_t compressed_size;
    uint64_t record_position; // Of the latest record in `outer`.
    bool is_stopped;
    bool is_lost; // What comes next is no record header.
};

static fdotap_error *split(struct stream *stream, struct buffer *buffer);

static fdotap_error *decompress(struct stream *stream, struct cursor body) {
    struct buffer *inner = &stream->inner;
    if (!stream->decompressor) {
        stream->decompressor = ZSTD_createDStream();
        inner->bytes = g_malloc(BUFFER_SIZE);
    }
    stream->compressed_size += body.size;
    ZSTD_inBuffer in = {body.data, body.size};
    for (bool is_full = true; (in.pos < in.size || is_full) && !stream->is_stopped;) {
        ZSTD_outBuffer out = {inner->bytes, BUFFER_SIZE, inner->size};
        size_t result = ZSTD_decompressStream(stream->decompressor, &out, &in);
        if (ZSTD_isError(result))
            return error_new(FDOTAP_ERR_MALFORMED,
                             "the compressed records are corrupt, in the record at byte %" PRIu64
                             ": %s",
                             stream->record_position, ZSTD_getErrorName(result));
        inner->size = out.pos;
        is_full = out.pos == out.size;
        TRY(split(stream, inner));
        if (stream->is_lost)
            return error_new(FDOTAP_ERR_MALFORMED,
                             "the compressed records are corrupt: byte %" PRIu64
                             " of the decompressed data is no record header",
                             inner->position);
        if (inner->position > stream->compressed_size * MAX_EXPANSION + FREE_EXPANSION)
            return error_with_hint(error_new(FDOTAP_ERR_TOO_LARGE,
                                             "the records expand past the limit of %d times",
                                             MAX_EXPANSION),
                                   "run perf record without -z");
    }
    return NULL;
}

static fdotap_error *take_attr(struct stream *stream, struct cursor *c) {
    struct cursor peek = *c;
    cursor_le32(&peek);
    struct cursor attr = cursor_slice(c, cursor_le32(&peek) ?: PERF_ATTR_SIZE_VER0);
    struct cursor ids = cursor_slice(c, cursor_left(c));
    c->failed |= attr.size < PERF_ATTR_SIZE_VER0;
    return c->failed ? NULL : metadata_add_event(stream->meta, attr, ids);
}

static fdotap_error *take_tool_record(struct stream *stream, struct buffer *buffer, uint32_t type,
                                      struct cursor *c) {
    if (type != RECORD_BUILD_ID)
        cursor_seek(c, RECORD_HEADER_SIZE);
    if ((type == RECORD_BUILD_ID || type == RECORD_FEATURE) && stream->visitor->before_build_ids)
        stream->visitor->before_build_ids(stream->visitor->context);
    switch (type) {
    case RECORD_ATTR:
        return take_attr(stream, c);
    case RECORD_TRACING_DATA:
        buffer->skip = cursor_le32(c);
        break;
    case RECORD_AUXTRACE:
        buffer->skip = cursor_le64(c);
        break;
    case RECORD_BUILD_ID:
        metadata_read_build_id(stream->meta, c);
        break;
    case RECORD_FINISHED_ROUND:
        if (stream->visitor->end_round)
            stream->visitor->end_round(stream->visitor->context);
        break;
    case RECORD_EVENT_UPDATE:
        metadata_read_event_update(stream->meta, c);
        break;
    case RECORD_FEATURE:
        metadata_read_feature(stream->meta, cursor_le64(c), c);
        break;
    case RECORD_COMPRESSED:
    case RECORD_COMPRESSED2: {
        uint64_t size = type == RECORD_COMPRESSED2 ? cursor_le64(c) : cursor_left(c);
        struct cursor body = cursor_slice(c, size);
        c->failed |= buffer == &stream->inner;
        return c->failed ? NULL : decompress(stream, body);
    }
    default:
        break;
    }
    return NULL;
}

static const char *record_kind(uint32_t type) {
    switch (type) {
    case PERF_RECORD_SAMPLE:
        return "a sample";
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        return "a mapping";
    case PERF_RECORD_COMM:
        return "a process's name";
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        return "a fork or an exit";
    case RECORD_ATTR:
        return "an event's description";
    case RECORD_BUILD_ID:
        return "a build id";
    default:
        return "its type";
    }
}

static fdotap_error *take_record(struct stream *stream, struct buffer *buffer, size_t start,
                                 const struct perf_event_header *header) {
    struct cursor c = cursor_over(buffer->bytes + start, header->size);
    if (buffer == &stream->outer)
        stream->record_position = buffer->position + start;
    if (header->type >= RECORD_ATTR) {
        TRY(take_tool_record(stream, buffer, header->type, &c));
    } else {
        const struct file_event *event = metadata_event_of(stream->meta, c.data, c.size);
        if (!event)
            return error_new(FDOTAP_ERR_MALFORMED,
                             "the record at byte %" PRIu64
                             " is corrupt: it comes before any event's description",
                             stream->record_position);
        enum stream_verdict verdict =
            stream->visitor->record(stream->visitor->context, event, c.data, c.size);
        stream->is_stopped = verdict == STREAM_STOP;
        c.failed = verdict == STREAM_DAMAGED;
    }
    if (!c.failed)
        return NULL;
    return error_new(FDOTAP_ERR_MALFORMED,
                     "the record at byte %" PRIu64
                     "%s is corrupt: the fields of %s (type %u) do not fit its size, %u",
                     buffer->position + start,
                     buffer == &stream->inner ? " of the decompressed data" : "",
                     record_kind(header->type), header->type, header->size);
}

// Takes the whole records in a buffer, and moves what remains to its front.
static fdotap_error *split(struct stream *stream, struct buffer *buffer) {
    size_t used = 0;
    while (!stream->is_stopped) {
        size_t skipped = MIN(buffer->skip, buffer->size - used);
        used += skipped;
        buffer->skip -= skipped;
        struct perf_event_header header;
        if (buffer->size - used < sizeof header)
            break;
        memcpy(&header, buffer->bytes + used, sizeof header);
        stream->is_lost =
            header.size < sizeof header || !header.type || header.type > MAX_RECORD_TYPE;
        if (stream->is_lost || header.size > buffer->size - used)
            break;
        TRY(take_record(stream, buffer, used, &header));
        used += header.size;
    }
    buffer->size -= used;
    buffer->position += used;
    memmove(buffer->bytes, buffer->bytes + used, buffer->size);
    return NULL;
}

// Reads at most `size` bytes of records: from `fd` at the buffer's position or, if that is -1, on
// from the input.
static fdotap_error *read_records(struct stream *stream, int fd, uint64_t size) {
    struct buffer *outer = &stream->outer;
    for (size_t got = 1; got && !stream->is_stopped;) {
        size_t room = MIN(size, BUFFER_SIZE - outer->size);
        if (fd < 0)
            TRY(input_read(stream->in, outer->bytes + outer->size, room, &got));
        else
            got =
                pread(fd, outer->bytes + outer->size, room, (off_t)(outer->position + outer->size));
        if (got == SIZE_MAX)
            return error_from_errno(errno, "cannot read the records");
        size -= got;
        outer->size += got;
        TRY(split(stream, outer));
        log_progress("reading %s: %" PRIu64 " MiB", stream->in->name, outer->position >> 20);
    }
    return NULL;
}

static bool has_leftovers(const struct stream *stream) {
    return !stream->is_stopped && (stream->outer.size || stream->outer.skip || stream->inner.size);
}

static fdotap_error *no_record_here(const struct stream *stream) {
    struct cursor c = cursor_over(stream->outer.bytes, stream->outer.size);
    uint32_t type = cursor_le32(&c);
    cursor_le16(&c);
    uint16_t size = cursor_le16(&c);
    if (!stream->is_lost)
        return error_new(FDOTAP_ERR_MALFORMED,
                         "the record at byte %" PRIu64
                         " is corrupt: its size runs past the end of the records",
                         stream->outer.skip ? stream->record_position : stream->outer.position);
    bool blames_size = size < RECORD_HEADER_SIZE;
    return error_new(
        FDOTAP_ERR_MALFORMED, "the record at byte %" PRIu64 " is corrupt: its %s is %u",
        stream->outer.position, blames_size ? "size" : "type", blames_size ? size : type);
}

static fdotap_error *read_pipe_format(struct stream *stream) {
    stream->outer.skip = PIPE_HEADER_SIZE;
    TRY(read_records(stream, -1, UINT64_MAX));
    if (stream->is_lost && stream->outer.size > MAX_TRAILING_TEXT)
        return no_record_here(stream);
    if (stream->meta->events->len == 0)
        return error_new(FDOTAP_ERR_TRUNCATED, "the file is truncated: it describes no event");
    if (has_leftovers(stream))
        log_warning("%s: ends in a truncated record or in stray text; using the whole records "
                    "before byte %" PRIu64,
                    stream->in->name, stream->outer.position);
    return NULL;
}

// The file format names its events and binaries after the records, so a pipe must be stored first.
static fdotap_error *spool(struct stream *stream, int *ret_fd, uint64_t *ret_size) {
    *ret_fd = open(g_get_tmp_dir(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    *ret_size = 0;
    for (size_t got = 1; got; *ret_size += got) {
        TRY(input_read(stream->in, stream->outer.bytes, BUFFER_SIZE, &got));
        ssize_t written = *ret_fd < 0 ? -1 : write(*ret_fd, stream->outer.bytes, got);
        if (written != (ssize_t)got)
            return error_with_hint(error_from_errno(written < 0 ? errno : ENOSPC,
                                                    "cannot store it in %s", g_get_tmp_dir()),
                                   "name the file instead of piping it, or set TMPDIR");
    }
    return NULL;
}

static void stream_deinit(struct stream *stream) {
    g_free(stream->outer.bytes);
    g_free(stream->inner.bytes);
    ZSTD_freeDStream(stream->decompressor);
}

// One of the files that the threads of `perf record --threads` wrote.
struct part {
    struct stream stream;
    char *name;
    int fd;
    uint64_t left, time;
};

static void free_part(void *data) {
    struct part *part = data;
    stream_deinit(&part->stream);
    fd_clear(&part->fd);
    g_free(part->name);
    g_free(part);
}

static fdotap_error *open_parts(const struct stream *stream, GPtrArray *parts) {
    if (!stream->in->path)
        return error_with_hint(
            error_new(FDOTAP_ERR_UNSUPPORTED, "this is only the header of a perf.data directory"),
            "name the directory that perf record --threads wrote");
    g_autofree char *directory = g_path_get_dirname(stream->in->path);
    g_autoptr(GError) error = NULL;
    g_autoptr(GDir) entries = g_dir_open(directory, 0, &error);
    if (!entries)
        return error_new(FDOTAP_ERR_SYSTEM, "%s", error->message);
    size_t count = 0;
    for (const char *name; (name = g_dir_read_name(entries));)
        count += g_str_has_prefix(name, "data.") &&
                 g_ascii_string_to_unsigned(name + strlen("data."), 10, 0, G_MAXINT, NULL, NULL);
    for (size_t i = 0; i < MAX(count, 1); i++) { // They are numbered without gaps.
        struct part *part = g_new0(struct part, 1);
        g_ptr_array_add(parts, part);
        part->name = g_strdup_printf("data.%zu", i);
        g_autofree char *path = g_build_filename(directory, part->name, NULL);
        part->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        struct stat info;
        if (part->fd < 0 || fstat(part->fd, &info) != 0) {
            fdotap_error *err = error_from_errno(errno, "cannot open %s", path);
            if (err->code == FDOTAP_ERR_NOT_FOUND)
                error_with_hint(err,
                                "keep all the files that perf record --threads wrote together");
            return err;
        }
        part->left = info.st_size;
        part->stream = (struct stream){.in = stream->in,
                                       .meta = stream->meta,
                                       .visitor = stream->visitor,
                                       .outer.bytes = g_malloc(BUFFER_SIZE)};
    }
    return NULL;
}

static struct part *part_furthest_behind(const GPtrArray *parts) {
    struct part *found = NULL;
    for (size_t i = 0; i < parts->len; i++) {
        struct part *part = parts->pdata[i];
        if (part->left && (!found || part->time < found->time))
            found = part;
    }
    return found;
}

static fdotap_error *take_turn(struct part *part) {
    struct stream *stream = &part->stream;
    const struct stream_visitor *visitor = stream->visitor;
    uint64_t size = MIN(part->left, TURN_SIZE);
    uint64_t before = stream->outer.position;
    TRY(read_records(stream, part->fd, size));
    part->left -= size;
    if (stream->is_lost)
        return no_record_here(stream);
    if (visitor->latest_time && stream->outer.position != before)
        part->time = visitor->latest_time(visitor->context);
    if (!part->left && has_leftovers(stream))
        log_warning("%s: %s is truncated; using the whole records before byte %" PRIu64,
                    stream->in->name, part->name, stream->outer.position);
    return NULL;
}

static fdotap_error *read_parts(const struct stream *stream) {
    g_autoptr(GPtrArray) parts = g_ptr_array_new_with_free_func(free_part);
    TRY(open_parts(stream, parts));
    if (stream->visitor->before_parts)
        stream->visitor->before_parts(stream->visitor->context, (size_t)parts->len * TURN_SIZE);
    for (struct part *part; (part = part_furthest_behind(parts));) {
        TRY(error_in(take_turn(part), "%s", part->name));
        if (part->stream.is_stopped)
            break;
    }
    return NULL;
}

static fdotap_error *read_file_format(struct stream *stream) {
    auto_fd int spooled = -1;
    uint64_t size = stream->in->size;
    if (!stream->in->is_file)
        TRY(spool(stream, &spooled, &size));
    int fd = spooled >= 0 ? spooled : stream->in->fd;
    struct data_extent data;
    TRY(file_header_read(fd, size, stream->meta, &data));
    stream->outer.position = data.offset;
    TRY(read_records(stream, fd, data.size));
    if (data.is_unfinished)
        log_warning("%s: the file is truncated, as when perf is killed; using the whole records "
                    "before byte %" PRIu64
                    ", and matching binaries by name where build ids are lost",
                    stream->in->name, stream->outer.position);
    else if (!stream->is_stopped && (stream->outer.size || stream->outer.skip))
        return no_record_here(stream);
    else if (has_leftovers(stream))
        log_warning("%s: the last compressed record is truncated; using those before it",
                    stream->in->name);
    return data.has_parts && !stream->is_stopped ? read_parts(stream) : NULL;
}

static fdotap_error *read_either_format(struct stream *stream) {
    struct cursor head = cursor_over(stream->in->head, stream->in->head_size);
    const void *magic = cursor_bytes(&head, 8);
    if (!magic || memcmp(magic, PERF_DATA_MAGIC, 8) != 0)
        return error_with_hint(
            error_new(FDOTAP_ERR_UNSUPPORTED,
                      "not little-endian perf.data from Linux 3.4 or later, which is all that "
                      "fdotap reads"),
            "record again, with fdotap record or a current perf");
    return cursor_le64(&head) == PIPE_HEADER_SIZE ? read_pipe_format(stream)
                                                  : read_file_format(stream);
}

fdotap_error *perf_data_stream(input *in, struct metadata *meta,
                               const struct stream_visitor *visitor) {
    struct stream stream = {
        .in = in, .meta = meta, .visitor = visitor, .outer.bytes = g_malloc(BUFFER_SIZE)};
    fdotap_error *err = read_either_format(&stream);
    stream_deinit(&stream);
    if (err && !err->hint && in->is_perf_directory)
        error_with_hint(
            err,
            "copy the whole directory that perf record --threads wrote again, or record again");
    else if (err && !err->hint)
        error_with_hint(err, "copy the file again, or record again");
    return error_in(err, "%s", in->name);
}
