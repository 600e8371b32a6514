#include "collector/lookahead/float_modes.h"

#include "collector/filter.h"
#include "collector/system/open_mapping.h"
#include "core/elf_file.h"

enum { BYTES_PER_NS = 2, MOST_FILES = 4096 };

enum finding { UNREAD, KEEPS_MODES, MAY_SET_MODES };

struct float_modes {
    GHashTable *findings; // By a file's device, inode and path.
    uint64_t reading_time;
};

float_modes *float_modes_new(void) {
    float_modes *self = g_new0(float_modes, 1);
    self->findings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return self;
}

void float_modes_free(float_modes *self) {
    g_hash_table_unref(self->findings);
    g_free(self);
}

// These change the modes for good only when they are asked to, by the functions below.
static const char *const system_libraries[] = {
    "[[]vdso]",  "[[]vsyscall]", "ld-linux*",   "ld-musl*",      "libc.so*", "libc-2.*",
    "libm.so.6", "libm-2.*",     "libmvec.so*", "libstdc++.so*", NULL};
static const char *const setters[] = {"fesetround",  "fesetenv",       "fesetmode",
                                      "feupdateenv", "feenableexcept", NULL};

static bool names_a_setter(const elf_file *file) {
    struct cursor names = elf_file_contents(file, ".dynstr");
    for (const char *const *setter = setters; !names.failed && *setter; setter++)
        if (memmem(names.data, names.size, *setter, strlen(*setter) + 1))
            return true;
    return names.failed && file->has_interpreter; // Its section headers are gone.
}

static enum finding read_file(pid_t pid, const struct mapping_event *mapping) {
    int fd = open_mapping(pid, mapping);
    g_autoptr(elf_file) file = NULL;
    if (fd >= 0)
        fdotap_error_free(elf_file_adopt(fd, "", &file));
    if (!file || names_a_setter(file))
        return MAY_SET_MODES;
    for (size_t i = 0; i < file->segments->len; i++) {
        const struct segment *segment = &g_array_index(file->segments, struct segment, i);
        struct cursor image = cursor_over(file->image, file->size);
        cursor_seek(&image, segment->offset);
        const uint8_t *code = cursor_bytes(&image, segment->file_size);
        if (segment->flags & PF_X && (!code || code_may_set_float_modes(code, segment->file_size)))
            return MAY_SET_MODES;
    }
    return KEEPS_MODES;
}

static enum finding judge(float_modes *self, pid_t pid, const struct mapping_event *mapping,
                          uint64_t trial_time) {
    if (filter_wants_binary(system_libraries, mapping->path))
        return KEEPS_MODES;
    if (!mapping->inode) // Generated code.
        return MAY_SET_MODES;
    g_autofree char *key = g_strdup_printf("%u:%u %" G_GUINT64_FORMAT " %s", mapping->device_major,
                                           mapping->device_minor, mapping->inode, mapping->path);
    enum finding finding = GPOINTER_TO_INT(g_hash_table_lookup(self->findings, key));
    uint64_t reading_time = self->reading_time + mapping->size / BYTES_PER_NS;
    if (finding != UNREAD || reading_time > trial_time)
        return finding;
    self->reading_time = reading_time;
    finding = read_file(pid, mapping);
    if (g_hash_table_size(self->findings) == MOST_FILES)
        g_hash_table_remove_all(self->findings);
    g_hash_table_insert(self->findings, g_steal_pointer(&key), GINT_TO_POINTER(finding));
    return finding;
}

bool float_modes_are_initial(float_modes *self, pid_t pid, const struct snapshot *process,
                             uint64_t trial_time) {
    for (size_t i = 0; trial_time && i < process->events->len; i++) {
        const struct event *event = process->events->pdata[i];
        if (event->kind == EVENT_MAPPING && event->mapping.is_code &&
            judge(self, pid, &event->mapping, trial_time) != KEEPS_MODES)
            return false;
    }
    return trial_time;
}
