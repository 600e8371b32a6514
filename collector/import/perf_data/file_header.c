#include "collector/import/perf_data/file_header.h"

#include "core/numbers.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

// For all that is read whole: attrs, ids, build ids and event names together.
#define MAX_METADATA_SIZE (UINT64_C(256) << 20)

struct file {
    int fd;
    uint64_t size, budget;
};

static bool is_inside(const struct file *file, struct file_section section) {
    return saturating_add(section.offset, section.size) <= file->size;
}

static fdotap_error *read_section(struct file *file, struct file_section section, const char *what,
                                  uint8_t **ret) {
    if (!is_inside(file, section))
        return error_new(FDOTAP_ERR_TRUNCATED,
                         "the file is truncated or corrupt: it has %" PRIu64
                         " bytes, but %s should take %" PRIu64 " from byte %" PRIu64,
                         file->size, what, section.size, section.offset);
    if (section.size > file->budget)
        return error_new(FDOTAP_ERR_TOO_LARGE, "the size of %s is past the limit of 256 MiB", what);
    file->budget -= section.size;
    *ret = g_malloc(section.size);
    ssize_t got = pread(file->fd, *ret, section.size, (off_t)section.offset);
    if (got != (ssize_t)section.size)
        return error_from_errno(got < 0 ? errno : EIO, "cannot read %s", what);
    return NULL;
}

static struct file_section cursor_section(struct cursor *c) {
    uint64_t offset = cursor_le64(c);
    return (struct file_section){offset, cursor_le64(c)};
}

#define BAD_HEADER_FIELD(field, cause)                                                             \
    error_new(FDOTAP_ERR_BAD_HEADER, "the header is corrupt at byte %zu, in its field %s: %s",     \
              offsetof(struct file_header, field), #field, cause)

static fdotap_error *read_events(struct file *file, const struct file_header *header,
                                 struct metadata *meta) {
    if (header->attr_size < PERF_ATTR_SIZE_VER0 + sizeof(struct file_section))
        return BAD_HEADER_FIELD(attr_size, "it describes no event");
    if (header->attrs.size < header->attr_size)
        return BAD_HEADER_FIELD(attrs.size, "it describes no event");
    g_autofree uint8_t *attrs = NULL;
    TRY(read_section(file, header->attrs, "the list of events", &attrs));
    struct cursor c = cursor_over(attrs, header->attrs.size);
    while (cursor_left(&c) >= header->attr_size) {
        struct cursor attr = cursor_slice(&c, header->attr_size - sizeof(struct file_section));
        struct file_section place = cursor_section(&c);
        g_autofree uint8_t *ids = NULL;
        TRY(read_section(file, place, "an event's ids", &ids));
        TRY(metadata_add_event(meta, attr, cursor_over(ids, place.size)));
    }
    return NULL;
}

static bool has_feature(const struct file_header *header, unsigned feature) {
    return header->features[feature / 64] >> feature % 64 & 1;
}

// Sets `*ret_is_cut` instead of failing where the file ends early, since the records are of use.
static fdotap_error *read_feature(struct file *file, const struct file_header *header,
                                  unsigned feature, struct metadata *meta, bool *ret_is_cut) {
    if (!has_feature(header, feature))
        return NULL;
    size_t index = __builtin_popcountll(header->features[0] & ((UINT64_C(1) << feature) - 1));
    struct file_section place = {header->data.offset + header->data.size + index * sizeof place,
                                 sizeof place};
    g_autofree uint8_t *entry = NULL, *body = NULL;
    if (is_inside(file, place)) {
        TRY(read_section(file, place, "the table of features", &entry));
        memcpy(&place, entry, sizeof place);
    }
    if (!is_inside(file, place)) {
        *ret_is_cut = true;
        return NULL;
    }
    TRY(read_section(file, place, "a feature", &body));
    struct cursor c = cursor_over(body, place.size);
    metadata_read_feature(meta, feature, &c);
    if (c.failed)
        return error_new(FDOTAP_ERR_MALFORMED, "the table of %s is corrupt at byte %" PRIu64,
                         feature == FEATURE_BUILD_ID ? "build ids" : "event names",
                         place.offset + c.pos);
    return NULL;
}

fdotap_error *file_header_read(int fd, uint64_t file_size, struct metadata *meta,
                               struct data_extent *ret) {
    struct file file = {fd, file_size, MAX_METADATA_SIZE};
    struct file_header header;
    g_autofree uint8_t *bytes = NULL;
    TRY(read_section(&file, (struct file_section){0, sizeof header}, "the header", &bytes));
    memcpy(&header, bytes, sizeof header);
    if (header.size != sizeof header)
        return BAD_HEADER_FIELD(size, "it is not that of a header");
    if (header.data.offset < sizeof header)
        return BAD_HEADER_FIELD(data.offset, "the records would start inside the header");
    TRY(read_events(&file, &header, meta));
    if (header.data.offset > file_size)
        return error_new(FDOTAP_ERR_TRUNCATED,
                         "the file is truncated: it has %" PRIu64
                         " bytes, but its records should start at byte %" PRIu64,
                         file_size, header.data.offset);
    *ret = (struct data_extent){.offset = header.data.offset,
                                .size = header.data.size,
                                .has_parts = has_feature(&header, FEATURE_DIR_FORMAT)};
    if (header.data.size == 0 || !is_inside(&file, header.data)) {
        ret->size = file_size - header.data.offset;
        ret->is_unfinished = true;
        return NULL;
    }
    TRY(read_feature(&file, &header, FEATURE_BUILD_ID, meta, &ret->is_unfinished));
    return read_feature(&file, &header, FEATURE_EVENT_DESC, meta, &ret->is_unfinished);
}
