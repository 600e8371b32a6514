#include "core/input.h"

#include "core/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

static fdotap_error *read_fully(input *in, uint8_t *buffer, size_t size, size_t *done) {
    while (*done < size) {
        ssize_t got = TEMP_FAILURE_RETRY(read(in->fd, buffer + *done, size - *done));
        if (got < 0)
            return error_from_errno(errno, "cannot read %s", in->name);
        if (got == 0)
            break;
        *done += got;
    }
    return NULL;
}

static bool head_starts_with(const input *in, const char *magic, size_t size) {
    return in->head_size >= size && memcmp(in->head, magic, size) == 0;
}

// With a byte-order mark or, without one, with a NUL beside each of its first letters.
static bool is_utf_16(const input *in) {
    enum { PROBED_SIZE = 12 };
    if (head_starts_with(in, "\xff\xfe", 2) || head_starts_with(in, "\xfe\xff", 2))
        return true;
    size_t letter = !in->head[0];
    for (size_t i = 0; i < PROBED_SIZE; i += 2) {
        uint8_t byte = in->head[i + letter];
        if (in->head[i + !letter] || !(g_ascii_isprint(byte) || g_ascii_isspace(byte)))
            return false;
    }
    return true;
}

// No reader takes these, and each would otherwise blame the first line or the magic number.
static fdotap_error *check_packaging(const input *in) {
    static const struct {
        const char *magic, *tool, *exception;
    } compressors[] = {
        {"\x1f\x8b", "gzip", ", unless it is from --pprof or --go: 'go tool pprof' reads those"},
        {"\xfd\x37zXZ", "xz", ""},
        {"\x28\xb5\x2f\xfd", "zstd", ""},
        {"BZh91AY", "bzip2", ""},
        {"\x04\x22\x4d\x18", "lz4", ""},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(compressors); i++)
        if (head_starts_with(in, compressors[i].magic, strlen(compressors[i].magic)))
            return error_with_hint(
                error_new(FDOTAP_ERR_BAD_MAGIC, "%s: bad magic: the file is compressed with %s",
                          in->name, compressors[i].tool),
                "unpack it first, with '%s -d'%s", compressors[i].tool, compressors[i].exception);
    if (is_utf_16(in))
        return error_with_hint(
            error_new(FDOTAP_ERR_BAD_MAGIC, "%s: the text is in UTF-16", in->name),
            "save it as UTF-8, as 'iconv -f UTF-16 -t UTF-8' does");
    return NULL;
}

bool input_is_perf_directory(const char *path) {
    g_autofree char *inner = g_build_filename(path, "data", NULL);
    if (!g_file_test(inner, G_FILE_TEST_IS_REGULAR))
        return false;
    auto_fd int fd = open(inner, O_RDONLY | O_CLOEXEC);
    char magic[8];
    return fd >= 0 && read(fd, magic, sizeof magic) == sizeof magic &&
           memcmp(magic, PERF_DATA_MAGIC, sizeof magic) == 0;
}

fdotap_error *input_open(const char *path, input **ret) {
    g_autoptr(input) in = g_new0(input, 1);
    if (g_str_equal(path, "-")) {
        in->name = g_strdup("standard input");
        in->fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3);
    } else {
        in->name = g_strdup(path);
        in->is_perf_directory = input_is_perf_directory(path);
        in->path = in->is_perf_directory ? g_build_filename(path, "data", NULL) : g_strdup(path);
        in->fd = open(in->path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    }
    struct stat info;
    if (in->fd < 0 || fstat(in->fd, &info) != 0)
        return error_from_errno(errno, "cannot open %s", in->name);
    in->is_file = S_ISREG(info.st_mode) && lseek(in->fd, 0, SEEK_CUR) == 0;
    in->size = info.st_size;
    TRY(read_fully(in, in->head, sizeof in->head, &in->head_size));
    if (in->head_size == 0)
        return error_with_hint(error_new(FDOTAP_ERR_TRUNCATED, "%s: the file is empty", in->name),
                               "check that the step that writes it succeeded");
    TRY(check_packaging(in));
    *ret = g_steal_pointer(&in);
    return NULL;
}

void input_free(input *in) {
    if (!in)
        return;
    fd_clear(&in->fd);
    g_free(in->name);
    g_free(in->path);
    g_free(in);
}

fdotap_error *input_read(input *in, void *buffer, size_t size, size_t *ret_size) {
    *ret_size = MIN(size, in->head_size - in->head_used);
    memcpy(buffer, in->head + in->head_used, *ret_size);
    in->head_used += *ret_size;
    return read_fully(in, buffer, size, ret_size);
}

static fdotap_error *too_large(const input *in) {
    return error_with_hint(error_new(FDOTAP_ERR_TOO_LARGE, "%s: larger than the limit of %u GiB",
                                     in->name, (unsigned)(INPUT_MAX_WHOLE_SIZE >> 30)),
                           "check that this is the file you meant");
}

fdotap_error *input_contents(input *in, GBytes **ret) {
    if (in->is_file) {
        if (in->size > INPUT_MAX_WHOLE_SIZE)
            return too_large(in);
        g_autoptr(GError) error = NULL;
        g_autoptr(GMappedFile) mapped = g_mapped_file_new_from_fd(in->fd, false, &error);
        if (!mapped)
            return error_new(FDOTAP_ERR_SYSTEM, "cannot read %s: %s", in->name, error->message);
        *ret = g_mapped_file_get_bytes(mapped);
        return NULL;
    }
    g_autoptr(GString) contents = g_string_new(NULL);
    uint8_t chunk[1 << 16];
    size_t got;
    do {
        TRY(input_read(in, chunk, sizeof chunk, &got));
        if (contents->len + got > INPUT_MAX_WHOLE_SIZE)
            return too_large(in);
        g_string_append_len(contents, (const char *)chunk, got);
    } while (got == sizeof chunk);
    *ret = g_string_free_to_bytes(g_steal_pointer(&contents));
    return NULL;
}
