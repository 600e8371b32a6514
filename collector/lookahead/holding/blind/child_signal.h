// The one way in which holding a thread can disturb another. The kernel drops an ignored signal at
// once, unless the thread that it is addressed to is traced. Then it is queued, and since that
// thread is stopped a sibling is woken for it, whose epoll_wait fails with EINTR. Of such signals
// only SIGCHLD is common, and it can be foreseen: it is addressed to the thread that made the
// child.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

// Whether the thread has a child whose SIGCHLD would be ignored, while a sibling that would be
// woken for it waits in a system call that the kernel does not restart.
bool child_signal_could_interrupt(pid_t pid, pid_t tid);
