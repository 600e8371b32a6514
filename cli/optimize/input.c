#include "cli/optimize/input.h"

#include "cli/optimize/cleanup.h"
#include "core/fd.h"
#include "core/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

struct replayed_input {
    int file; // What later runs read, from `start`; -1 for nothing.
    off_t start;
    // For a pipe, which is not read ahead to its end since it may never have one.
    int source, command_pipe, stop;
    GThread *copier;
    int copy_errno;
};

static bool wait_for(const replayed_input *input, int fd, short event) {
    struct pollfd fds[] = {{input->stop, POLLIN}, {fd, event}};
    while (poll(fds, G_N_ELEMENTS(fds), -1) < 0 && errno == EINTR)
        ;
    return !fds[0].revents;
}

static void *copy_input(void *context) {
    replayed_input *input = context;
    char chunk[PIPE_BUF]; // So much never blocks on a pipe that is writable.
    ssize_t size;
    while (wait_for(input, input->source, POLLIN) &&
           (size = read(input->source, chunk, sizeof chunk)) > 0 &&
           wait_for(input, input->command_pipe, POLLOUT)) {
        errno = ENOSPC; // What a short write means.
        if (write(input->file, chunk, size) != size)
            input->copy_errno = errno;
        if (write(input->command_pipe, chunk, size) != size)
            break;
    }
    fd_clear(&input->command_pipe);
    return NULL;
}

static fdotap_error *start_copier(replayed_input *input) {
    TRY(scratch_open_nameless(&input->file));
    int ends[2];
    if ((input->source = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)) < 0 ||
        (input->stop = eventfd(0, EFD_CLOEXEC)) < 0 || pipe2(ends, O_CLOEXEC) != 0)
        return error_from_errno(errno, "cannot copy standard input");
    dup2(ends[0], STDIN_FILENO);
    close(ends[0]);
    input->command_pipe = ends[1];
    return thread_start("input", copy_input, input, &input->copier);
}

fdotap_error *replayed_input_start(replayed_input **ret) {
    g_autoptr(replayed_input) input = g_new(replayed_input, 1);
    *input = (replayed_input){.file = -1, .source = -1, .command_pipe = -1, .stop = -1};
    struct stat status = {0};
    fstat(STDIN_FILENO, &status);
    if (S_ISFIFO(status.st_mode)) {
        TRY(start_copier(input));
    } else if (S_ISREG(status.st_mode)) {
        input->file = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3);
        input->start = lseek(STDIN_FILENO, 0, SEEK_CUR);
    }
    *ret = g_steal_pointer(&input);
    return NULL;
}

static void stop_copier(replayed_input *input) {
    if (!input->copier)
        return;
    eventfd_write(input->stop, 1);
    g_thread_join(g_steal_pointer(&input->copier));
}

fdotap_error *replayed_input_open(replayed_input *input, int *ret_fd) {
    stop_copier(input);
    if (input->copy_errno)
        return error_from_errno(input->copy_errno, "cannot keep a copy of standard input");
    *ret_fd = input->file < 0 ? open("/dev/null", O_RDONLY | O_CLOEXEC)
                              : fcntl(input->file, F_DUPFD_CLOEXEC, 3);
    if (*ret_fd < 0 || lseek(*ret_fd, input->start, SEEK_SET) < 0)
        return error_from_errno(errno, "cannot replay standard input");
    return NULL;
}

void replayed_input_free(replayed_input *input) {
    stop_copier(input);
    fd_clear(&input->file);
    fd_clear(&input->source);
    fd_clear(&input->command_pipe);
    fd_clear(&input->stop);
    g_free(input);
}
