#include "collector/import/perf_data/metadata.h"

#include <inttypes.h>

enum { MAX_NAME_LENGTH = 255, EVENT_UPDATE_NAME = 2 };

void metadata_init(struct metadata *meta) {
    *meta = (struct metadata){g_ptr_array_new_with_free_func(g_free), g_hash_table_new(NULL, NULL),
                              g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
}

void metadata_deinit(struct metadata *meta) {
    g_ptr_array_unref(meta->events);
    g_hash_table_unref(meta->by_id);
    g_hash_table_unref(meta->build_ids);
}

static void set_name(struct file_event *event, const char *text, size_t size) {
    g_autofree char *name = g_strndup(text, MIN(size, MAX_NAME_LENGTH));
    if (!*name)
        return;
    event->layout.event_name = g_intern_string(name);
    event->layout.is_load_event =
        strstr(name, "mem-loads") || strstr(name, "mem-stores") || strstr(name, "ldlat");
}

static char *name_of_attr(const struct perf_event_attr *attr) {
    static const struct {
        uint32_t type, config;
        const char *name;
    } known[] = {
        {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, "cycles"},
        {PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, "instructions"},
        {PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS, "branches"},
        {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, "cpu-clock"},
        {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK, "task-clock"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(known); i++)
        if (known[i].type == attr->type && known[i].config == (uint32_t)attr->config)
            return g_strdup(known[i].name);
    return g_strdup_printf("r%" PRIx64, (uint64_t)attr->config);
}

fdotap_error *metadata_add_event(struct metadata *meta, struct cursor attr, struct cursor ids) {
    g_assert(!attr.failed && !ids.failed && attr.size >= PERF_ATTR_SIZE_VER0);
    if (meta->events->len >= PERF_DATA_MAX_EVENTS)
        return error_new(FDOTAP_ERR_TOO_LARGE, "more events than the limit of %d",
                         PERF_DATA_MAX_EVENTS);
    struct file_event *event = g_new0(struct file_event, 1);
    g_ptr_array_add(meta->events, event);
    memcpy(&event->attr, attr.data, MIN(attr.size, sizeof event->attr));
    event->layout = record_layout_of(&event->attr, NULL);
    g_autofree char *name = name_of_attr(&event->attr);
    set_name(event, name, strlen(name));
    while (cursor_left(&ids) >= 8)
        g_hash_table_insert(meta->by_id, GSIZE_TO_POINTER(cursor_le64(&ids)), event);
    return NULL;
}

static struct file_event *event_with_id(const struct metadata *meta, uint64_t id) {
    return g_hash_table_lookup(meta->by_id, GSIZE_TO_POINTER(id));
}

static void read_event_names(struct metadata *meta, struct cursor *c) {
    uint32_t count = cursor_le32(c), attr_size = cursor_le32(c);
    for (uint32_t i = 0; i < count && !c->failed; i++) {
        cursor_bytes(c, attr_size);
        uint32_t id_count = cursor_le32(c);
        struct cursor name = cursor_slice(c, cursor_le32(c));
        struct cursor ids = cursor_slice(c, (uint64_t)id_count * 8);
        struct file_event *event = id_count ? event_with_id(meta, cursor_le64(&ids)) : NULL;
        if (!event && i < meta->events->len)
            event = meta->events->pdata[i];
        if (event && !c->failed)
            set_name(event, (const char *)name.data, name.size);
    }
}

void metadata_read_event_update(struct metadata *meta, struct cursor *c) {
    uint64_t kind = cursor_le64(c);
    struct file_event *event = event_with_id(meta, cursor_le64(c));
    if (kind == EVENT_UPDATE_NAME && event && !c->failed)
        set_name(event, (const char *)c->data + c->pos, cursor_left(c));
}

void metadata_read_build_id(struct metadata *meta, struct cursor *c) {
    cursor_le32(c);
    uint16_t misc = cursor_le16(c);
    struct cursor entry = cursor_slice(c, (uint64_t)cursor_le16(c) - RECORD_HEADER_SIZE);
    cursor_le32(&entry); // A process id, which tells a guest's files from the host's.
    const uint8_t *bytes = cursor_bytes(&entry, BUILD_ID_FIELD_SIZE);
    size_t size = cursor_le32(&entry) & 0xff;
    const char *path = cursor_string(&entry);
    c->failed |= entry.failed;
    if (c->failed)
        return;
    if (!(misc & MISC_BUILD_ID_SIZE) || size > BUILD_ID_FIELD_SIZE) {
        // Old tables pad with zeros. Real ids have 8, 16 or 20 bytes.
        size = BUILD_ID_FIELD_SIZE;
        while (size && memcmp(bytes + size - 4, "\0\0\0", 4) == 0)
            size -= 4;
    }
    struct binary_id id = binary_id_make(BINARY_ID_BUILD, bytes, size);
    if (size)
        g_hash_table_insert(meta->build_ids, g_strdup(path), g_memdup2(&id, sizeof id));
}

void metadata_read_feature(struct metadata *meta, uint64_t feature, struct cursor *c) {
    if (feature == FEATURE_EVENT_DESC)
        read_event_names(meta, c);
    while (feature == FEATURE_BUILD_ID && cursor_left(c))
        metadata_read_build_id(meta, c);
}

const struct file_event *metadata_event_of(const struct metadata *meta, const void *record,
                                           size_t size) {
    if (meta->events->len == 0)
        return NULL;
    const struct file_event *first = meta->events->pdata[0];
    if (meta->events->len == 1)
        return first;
    // What perf makes up itself has id 0 and the first event's layout.
    return event_with_id(meta, perf_record_id(&first->layout, record, size)) ?: first;
}
