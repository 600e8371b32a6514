// Usage: race locked|unlocked
// Two threads count in memory from GLib, with or without one of its locks. It shows that
// ThreadSanitizer knows those locks, and still sees a race.
#include <glib.h>

static GMutex lock;
static gboolean is_locked;

static void *count(void *counter) {
    if (is_locked)
        g_mutex_lock(&lock);
    ++*(int *)counter;
    if (is_locked)
        g_mutex_unlock(&lock);
    return NULL;
}

int main(int argc, char **argv) {
    is_locked = argc == 2 && g_str_equal(argv[1], "locked");
    g_autofree int *counter = g_new0(int, 1);
    GThread *other = g_thread_new("other", count, counter);
    count(counter);
    g_thread_join(other);
    return 0;
}
