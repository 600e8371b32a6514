#include "collector/record/stopper.h"

#include "core/error.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

fdotap_error *fdotap_stopper_new(fdotap_stopper **ret) {
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0)
        return error_from_errno(errno, "cannot create an eventfd");
    *ret = g_new0(fdotap_stopper, 1);
    (*ret)->fd = fd;
    return NULL;
}

void fdotap_stopper_trigger(fdotap_stopper *stopper) {
    int errnum = errno;
    stopper->is_triggered = true;
    eventfd_write(stopper->fd, 1);
    errno = errnum;
}

void fdotap_stopper_free(fdotap_stopper *stopper) {
    if (stopper)
        close(stopper->fd);
    g_free(stopper);
}
