#include "collector/system/kernel.h"

#include "core/scan.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_CPU = 65535 };

static int system_open(struct perf_event_attr *attr, pid_t pid, int cpu, int group,
                       unsigned long flags) {
    return (int)syscall(SYS_perf_event_open, attr, pid, cpu, group, flags);
}

static int system_ioctl(int fd, unsigned long request, unsigned long argument) {
    return ioctl(fd, request, argument);
}

static void *system_map(int fd, size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static char *system_read_file(const char *path) {
    char *text = NULL;
    g_file_get_contents(path, &text, NULL, NULL);
    return text;
}

static GBytes *system_read_bytes(const char *path) {
    char *data;
    size_t size;
    return g_file_get_contents(path, &data, &size, NULL) ? g_bytes_new_take(data, size) : NULL;
}

static char **system_list_directory(const char *path) {
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
    for (const char *name; directory && (name = g_dir_read_name(directory));)
        g_strv_builder_add(names, name);
    return g_strv_builder_end(names);
}

const struct kernel system_kernel = {
    .open = system_open,
    .ioctl = system_ioctl,
    .read = read,
    .map = system_map,
    .close = close,
    .read_file = system_read_file,
    .read_bytes = system_read_bytes,
    .list_directory = system_list_directory,
};
const struct kernel *kernel = &system_kernel;

struct perf_event_attr kernel_idle_event(void) {
    return (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(struct perf_event_attr),
        .config = PERF_COUNT_SW_DUMMY,
        .disabled = true,
        .exclude_kernel = true,
        .exclude_hv = true,
    };
}

int kernel_try_event(struct perf_event_attr *attr, pid_t pid, int cpu) {
    int fd = kernel->open(attr, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0)
        return errno;
    kernel->close(fd);
    return 0;
}

G_GNUC_PRINTF(1, 0) static char *read_stripped(const char *format, va_list arguments) {
    g_autofree char *path = g_strdup_vprintf(format, arguments);
    char *text = kernel->read_file(path);
    return text ? g_strstrip(text) : NULL;
}

char *kernel_text(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = read_stripped(format, arguments);
    va_end(arguments);
    return text;
}

int64_t kernel_number(int64_t otherwise, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = read_stripped(format, arguments);
    va_end(arguments);
    gint64 value;
    return text && g_ascii_string_to_signed(text, 10, INT64_MIN, INT64_MAX, &value, NULL)
               ? value
               : otherwise;
}

GArray *kernel_parse_list(const char *text) {
    if (!text)
        return NULL;
    GArray *numbers = g_array_new(false, false, sizeof(int));
    for (uint64_t first; scan_digits(&text, NULL, 10, &first); text += *text == ',') {
        uint64_t last = first;
        if (*text == '-') {
            text++;
            scan_digits(&text, NULL, 10, &last);
        }
        for (uint64_t number = first; number <= MIN(last, MAX_CPU); number++)
            g_array_append_vals(numbers, &(int){(int)number}, 1);
    }
    return numbers;
}

GArray *kernel_online_cpus(void) {
    g_autofree char *list = kernel_text("/sys/devices/system/cpu/online");
    if (!list) // A container may have no /sys.
        list = g_strdup_printf("0-%ld", sysconf(_SC_NPROCESSORS_CONF) - 1);
    return kernel_parse_list(list);
}

static unsigned number_in(char *value) {
    const char *digits = g_strchug(value);
    uint64_t number = 0;
    scan_digits(&digits, NULL, 10, &number);
    return number;
}

struct cpu_identity kernel_cpu_identity(void) {
    struct cpu_identity cpu = {0};
    g_autofree char *text = kernel_text("/proc/cpuinfo");
    g_auto(GStrv) lines = g_strsplit(text ?: "", "\n", -1);
    for (char **line = lines; *line && **line; line++) { // A blank line ends the first CPU.
        char *value = strchr(*line, ':');
        if (!value)
            continue;
        *value++ = '\0';
        const char *key = g_strstrip(*line);
        if (g_str_equal(key, "vendor_id")) {
            cpu.vendor = strstr(value, "GenuineIntel")   ? CPU_INTEL
                         : strstr(value, "AuthenticAMD") ? CPU_AMD
                                                         : CPU_OTHER;
        } else if (g_str_equal(key, "cpu family")) {
            cpu.family = number_in(value);
        } else if (g_str_equal(key, "model")) {
            cpu.model = number_in(value);
        } else if (g_str_equal(key, "flags")) {
            g_auto(GStrv) flags = g_strsplit(value, " ", -1);
            cpu.has_brs = g_strv_contains((const char *const *)flags, "brs");
            cpu.is_virtual = g_strv_contains((const char *const *)flags, "hypervisor");
        }
    }
    return cpu;
}
