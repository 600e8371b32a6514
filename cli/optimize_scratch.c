#include "cli/optimize.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

static char *volatile paths[2]; // The profile and the new binary.
static const char *volatile path_to_keep;

static void unlink_all(void) {
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++)
        if (paths[i] && paths[i] != path_to_keep)
            unlink(paths[i]);
}

static void remove_and_end(int number) {
    unlink_all();
    raise(number);
}

static void catch_signals(void) {
    static const int ending[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    struct sigaction action = {.sa_handler = remove_and_end, .sa_flags = SA_RESETHAND}, old;
    for (size_t i = 0; i < G_N_ELEMENTS(ending); i++)
        if (sigaction(ending[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(ending[i], &action, NULL);
}

fdotap_error *scratch_create(const char *beside, const char *suffix, const char **ret_path) {
    g_autofree char *directory = g_path_get_dirname(beside);
    g_autofree char *full = g_canonicalize_filename(directory, NULL);
    g_autofree char *path = g_strconcat(full, "/fdotap-XXXXXX", suffix, NULL);
    catch_signals();
    int fd = g_mkstemp_full(path, O_WRONLY | O_CLOEXEC, 0666);
    if (fd < 0)
        return error_from_errno(errno, "cannot create a file in %s", directory);
    close(fd);
    *ret_path = path;
    paths[paths[0] != NULL] = g_steal_pointer(&path);
    return NULL;
}

fdotap_error *scratch_open_nameless(int *ret_fd) {
    g_autofree char *path = g_build_filename(g_get_tmp_dir(), "fdotap-XXXXXX", NULL);
    *ret_fd = g_mkstemp_full(path, O_RDWR | O_CLOEXEC, 0600);
    if (*ret_fd < 0)
        return error_with_hint(error_from_errno(errno, "cannot create %s", path),
                               "set TMPDIR to a writable folder");
    unlink(path);
    return NULL;
}

void scratch_keep(const char *path) {
    path_to_keep = path;
}

void scratch_remove_all(void) {
    unlink_all();
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        char *path = paths[i];
        paths[i] = NULL;
        g_free(path);
    }
}
