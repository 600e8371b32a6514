#include "collector/aggregate/binary_copier.h"

#include "core/binary_cache.h"
#include "core/log.h"
#include "core/thread.h"

#include <fcntl.h>

// Each holds a descriptor. Past so many, the caller does the work itself.
enum { MOST_WAITING = 256 };

struct binary_copier {
    const char *directory;
    uint64_t limit;
    GAsyncQueue *waiting; // struct copy. The copier itself, in place of one, ends the thread.
    GThread *thread;
};

struct copy {
    elf_file *file;
    struct binary_id id;
};

static bool has_id(const elf_file *file, const struct binary_id *wanted) {
    struct binary_id id = elf_file_id(file);
    return binary_id_compare(&id, wanted) == 0;
}

static bool is_at_its_path(const struct copy *copy) {
    g_autoptr(elf_file) named = NULL;
    g_autoptr(fdotap_error) missing = elf_file_open(copy->file->path, &named);
    return !missing && has_id(named, &copy->id);
}

static void make_copy(const binary_copier *self, struct copy *copy) {
    // The file may have been overwritten in place since it ran.
    if (!is_at_its_path(copy) && has_id(copy->file, &copy->id))
        log_survived(
            error_in(binary_cache_store(self->directory, self->limit, &copy->id, copy->file->fd),
                     "cannot keep a copy of %s", copy->file->path));
    elf_file_free(copy->file);
    g_free(copy);
}

static void *make_copies(void *argument) {
    binary_copier *self = argument;
    for (void *copy; (copy = g_async_queue_pop(self->waiting)) != self;)
        make_copy(self, copy);
    return NULL;
}

binary_copier *binary_copier_new(const char *directory, uint64_t limit) {
    binary_copier *self = g_new(binary_copier, 1);
    *self = (binary_copier){.directory = directory, .limit = limit, .waiting = g_async_queue_new()};
    return self;
}

void binary_copier_free(binary_copier *self) {
    if (!self)
        return;
    if (self->thread) {
        g_async_queue_push(self->waiting, self);
        g_thread_join(self->thread);
    }
    g_async_queue_unref(self->waiting);
    g_free(self);
}

void binary_copier_add(binary_copier *self, int fd, const struct binary_id *id, const char *path) {
    elf_file *file = NULL;
    fdotap_error *err = elf_file_adopt(fcntl(fd, F_DUPFD_CLOEXEC, 3), path, &file);
    if (err) {
        log_survived(error_in(err, "cannot keep a copy of a binary"));
        return;
    }
    struct copy *copy = g_new(struct copy, 1);
    *copy = (struct copy){.file = file, .id = *id};
    if (!self->thread)
        fdotap_error_free(thread_start("copier", make_copies, self, &self->thread));
    if (self->thread && g_async_queue_length(self->waiting) < MOST_WAITING)
        g_async_queue_push(self->waiting, copy);
    else
        make_copy(self, copy);
}
