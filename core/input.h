// A file or pipe that the user named. Its first bytes are read at once, so that its kind can be
// told by content before a reader takes it, as a stream or whole.
#pragma once

#include "core/error.h"

#define PERF_DATA_MAGIC "PERFILE2"

#define INPUT_HEAD_SIZE 4096
#define INPUT_MAX_WHOLE_SIZE ((uint64_t)4 << 30)

typedef struct input {
    char *name; // For messages.
    char *path; // Of the file that is read, or NULL for standard input.
    int fd;
    bool is_file; // A regular file read from its start: `size` is known and pread works.
    bool is_perf_directory;
    uint64_t size;
    uint8_t head[INPUT_HEAD_SIZE];
    size_t head_size, head_used;
} input;

// A file that is to count `weight` times in a sum.
struct weighted_input {
    char *path;
    uint64_t weight;
};

// Whether this is a directory that perf record wrote in place of a file, as --threads does.
bool input_is_perf_directory(const char *path);

// "-" is standard input, and a directory of perf's stands for the file "data" in it. An input that
// is empty, compressed or in UTF-16 is an error.
fdotap_error *input_open(const char *path, input **ret);
void input_free(input *in);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(input, input_free)

// Reads on, starting with the head. Fewer than `size` bytes come only at the end.
fdotap_error *input_read(input *in, void *buffer, size_t size, size_t *ret_size);

// The whole input, instead of input_read. A file is mapped, so unread parts cost nothing.
fdotap_error *input_contents(input *in, GBytes **ret);
