#include "cli/optimize/cleanup.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

// A list that the signal handler can walk at any time. The newest comes first.
static struct leftover {
    struct leftover *next;
    char *path;
    bool only_if_empty;
} *volatile leftovers;

static volatile pid_t process_group;

// Safe in a signal handler, which readdir and nftw are not.
static void remove_tree(int parent, const char *name) {
    int directory = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (directory < 0) {
        unlinkat(parent, name, 0);
        return;
    }
    _Alignas(struct dirent64) char entries[2048];
    for (ssize_t size; (size = getdents64(directory, entries, sizeof entries)) > 0;) {
        for (ssize_t at = 0; at < size;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + at);
            if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
                remove_tree(directory, entry->d_name);
            at += entry->d_reclen;
        }
    }
    close(directory);
    unlinkat(parent, name, AT_REMOVEDIR);
}

static void remove_all(void) {
    for (const struct leftover *each = leftovers; each; each = each->next) {
        if (each->only_if_empty)
            rmdir(each->path);
        else
            remove_tree(AT_FDCWD, each->path);
    }
}

static pid_t owner;

static void clean_and_end(int number) {
    if (getpid() == owner) { // Not a child on its way to exec.
        if (process_group)
            kill(-process_group, number);
        remove_all();
    }
    raise(number);
}

void cleanup_catch_signals(void) {
    static const int ending[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    struct sigaction action = {.sa_handler = clean_and_end, .sa_flags = SA_RESETHAND};
    owner = getpid();
    for (size_t i = 0; i < G_N_ELEMENTS(ending); i++) {
        struct sigaction old;
        if (sigaction(ending[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(ending[i], &action, NULL);
    }
}

static const char *remember(const char *path, bool only_if_empty) {
    struct leftover *entry = g_new(struct leftover, 1);
    *entry = (struct leftover){
        .next = leftovers,
        .path = g_canonicalize_filename(path, NULL),
        .only_if_empty = only_if_empty,
    };
    leftovers = entry;
    return entry->path;
}

// Without links, so that the name can be made absolute by its text alone.
static char *template_in(const char *directory) {
    g_autofree char *real = realpath(directory, NULL);
    return g_build_filename(real ?: directory, "fdotap-XXXXXX", NULL);
}

fdotap_error *scratch_file(const char *beside, const char **ret_path) {
    g_autofree char *directory = g_path_get_dirname(beside);
    g_autofree char *path = template_in(directory);
    int fd = g_mkstemp_full(path, O_WRONLY | O_CLOEXEC, 0666);
    if (fd < 0)
        return error_from_errno(errno, "cannot create a file in %s", directory);
    close(fd);
    *ret_path = remember(path, false);
    return NULL;
}

fdotap_error *scratch_directory(const char *parent, const char **ret_path) {
    g_autofree char *path = template_in(parent);
    if (!g_mkdtemp(path))
        return error_from_errno(errno, "cannot create a folder in %s", parent);
    *ret_path = remember(path, false);
    return NULL;
}

fdotap_error *scratch_open_nameless(int *ret_fd) {
    g_autofree char *path = template_in(g_get_tmp_dir());
    *ret_fd = g_mkstemp_full(path, O_RDWR | O_CLOEXEC, 0600);
    if (*ret_fd < 0)
        return error_with_hint(error_from_errno(errno, "cannot create %s", path),
                               "set TMPDIR to a writable folder");
    unlink(path);
    return NULL;
}

fdotap_error *scratch_make_directories(const char *path) {
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        return NULL;
    g_autofree char *full = g_canonicalize_filename(path, NULL);
    g_autofree char *parent = g_path_get_dirname(full);
    TRY(scratch_make_directories(parent));
    if (mkdir(full, 0777) != 0)
        return error_from_errno(errno, "cannot create the folder %s", path);
    remember(full, true);
    return NULL;
}

void cleanup_set_process_group(pid_t group) {
    process_group = group;
}

void cleanup_run(void) {
    remove_all();
    while (leftovers) {
        struct leftover *first = leftovers;
        leftovers = first->next;
        g_free(first->path);
        g_free(first);
    }
}
