#include "collector/events.h"

bool mapping_has_file(const struct mapping_event *mapping) {
    static const char *const anonymous[] = {"[", "//", "/anon_hugepage", "/dev/zero", "/SYSV"};
    for (size_t i = 0; i < G_N_ELEMENTS(anonymous); i++)
        if (g_str_has_prefix(mapping->path, anonymous[i]))
            return false;
    return *mapping->path;
}

void strip_deleted_suffix(char *path) {
    if (g_str_has_suffix(path, DELETED_SUFFIX))
        path[strlen(path) - strlen(DELETED_SUFFIX)] = '\0';
}

const struct stack_copy *sample_next_stack_copy(const struct sample_event *sample,
                                                const struct stack_copy *previous) {
    if (!previous)
        return sample->stack_copy_bytes ? sample->stack_copies : NULL;
    const uint8_t *next = previous->bytes + previous->size;
    const uint8_t *end = (const uint8_t *)sample->stack_copies + sample->stack_copy_bytes;
    return next < end ? (const struct stack_copy *)next : NULL;
}

enum { MOST_PARTS = 4 };

struct borrowed {
    const void **pointer;
    size_t size;
};

static struct borrowed borrowed_text(const char **text) {
    return (struct borrowed){(const void **)text, strlen(*text) + 1};
}

static inline void find_borrowed(struct event *event, struct borrowed parts[static MOST_PARTS]) {
    struct sample_event *sample = &event->sample;
    switch (event->kind) {
    case EVENT_SAMPLE:
        parts[0] = (struct borrowed){(const void **)&sample->branches,
                                     sample->branch_count * sizeof *sample->branches};
        parts[1] = (struct borrowed){(const void **)&sample->accesses,
                                     sample->access_count * sizeof *sample->accesses};
        parts[2] = (struct borrowed){(const void **)&sample->chain.entries,
                                     sample->chain.length * sizeof *sample->chain.entries};
        parts[3] =
            (struct borrowed){(const void **)&sample->stack_copies, sample->stack_copy_bytes};
        break;
    case EVENT_MAPPING:
        parts[0] = borrowed_text(&event->mapping.path);
        break;
    case EVENT_NAME:
        parts[0] = borrowed_text(&event->name.text);
        break;
    case EVENT_SNAPSHOT:
        parts[0] = borrowed_text(&event->snapshot.program);
        break;
    case EVENT_COUNTER:
        parts[0] = borrowed_text(&event->counter.name);
        break;
    case EVENT_ALLOCATION:
        parts[0] = (struct borrowed){(const void **)&event->allocation.stack,
                                     event->allocation.depth * sizeof *event->allocation.stack};
        break;
    default:
        break;
    }
}

size_t event_copy_size(const struct event *original) {
    struct borrowed parts[MOST_PARTS] = {0};
    find_borrowed((struct event *)original, parts);
    size_t size = sizeof *original;
    for (size_t i = 0; i < MOST_PARTS; i++)
        size += parts[i].size;
    return size;
}

struct event *event_copy(const struct event *original, void *buffer) {
    struct event *copy = memcpy(buffer, original, sizeof *original);
    struct borrowed parts[MOST_PARTS] = {0};
    find_borrowed(copy, parts);
    char *rest = (char *)(copy + 1);
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        if (!parts[i].size)
            continue;
        const void *source;
        memcpy(&source, parts[i].pointer, sizeof source);
        memcpy(rest, source, parts[i].size);
        memcpy(parts[i].pointer, &rest, sizeof rest);
        rest += parts[i].size;
    }
    return copy;
}
