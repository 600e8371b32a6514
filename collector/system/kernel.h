// The one seam between us and the kernel's perf interface: its calls, and the files under /sys and
// /proc that describe it. Tests point `kernel` at a scripted one that presents another machine.
#pragma once

#include "core/error.h"

#include <linux/perf_event.h>
#include <sys/types.h>

// Calls fail as the system's do, with -1 or NULL and errno. Descriptors are real ones.
struct kernel {
    int (*open)(struct perf_event_attr *attr, pid_t pid, int cpu, int group, unsigned long flags);
    int (*ioctl)(int fd, unsigned long request, unsigned long argument);
    ssize_t (*read)(int fd, void *buffer, size_t size);
    void *(*map)(int fd, size_t size); // Undone by munmap.
    int (*close)(int fd);
    char *(*read_file)(const char *path); // For g_free.
    GBytes *(*read_bytes)(const char *path);
    char **(*list_directory)(const char *path); // For g_strfreev.
};

extern const struct kernel system_kernel;
extern const struct kernel *kernel;

// A software event that counts nothing, is disabled, and needs no privilege.
struct perf_event_attr kernel_idle_event(void);

// Opens an event and closes it again. Returns 0 or an errno.
int kernel_try_event(struct perf_event_attr *attr, pid_t pid, int cpu);

// A file's text without the blanks around it, or NULL.
char *kernel_text(const char *format, ...) G_GNUC_PRINTF(1, 2);

// The number in a file, or `otherwise`.
int64_t kernel_number(int64_t otherwise, const char *format, ...) G_GNUC_PRINTF(2, 3);

// The numbers (int) of a list such as "0-3,8". NULL for NULL.
GArray *kernel_parse_list(const char *text);

GArray *kernel_online_cpus(void);

struct cpu_identity {
    enum { CPU_OTHER, CPU_INTEL, CPU_AMD } vendor;
    unsigned family, model;
    bool has_brs, is_virtual;
};

struct cpu_identity kernel_cpu_identity(void);
