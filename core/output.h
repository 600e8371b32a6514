// A file that appears whole or not at all. Bytes go to a nameless file beside the target, so even
// SIGKILL leaves nothing behind, and a commit renames it into place. "-", devices and pipes cannot
// be replaced and are written directly.
#pragma once

#include "core/error.h"

#include <stdio.h>

typedef struct output output;

enum output_access {
    OUTPUT_SHARED,  // As the umask allows: profiles, which go into builds.
    OUTPUT_PRIVATE, // The owner only: recordings and raw samples, which describe processes.
};

// Also fails if a file is there that the commit could not replace.
fdotap_error *output_open(const char *path, enum output_access access, output **ret);

// Writes need no checks: output_flush and output_commit report the first that failed.
FILE *output_stream(output *out);

// Gets every byte to the disk.
fdotap_error *output_flush(output *out);

fdotap_error *output_commit(output *out);

// Commits all, or leaves every earlier file as it was. Only what was written directly stays.
fdotap_error *output_commit_all(output *const *outputs, size_t count);

// Without a commit, the earlier file stays as it was. Accepts NULL.
void output_free(output *out);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(output, output_free)

// Fails now, before long work, if output_open would.
fdotap_error *output_check(const char *path);

// All of the above, for bytes that are in memory.
fdotap_error *output_write_file(const char *path, enum output_access access, const void *data,
                                size_t size);

// Whether two paths name one file or folder, existing or not. A device or a pipe can be shared.
bool paths_collide(const char *a, const char *b);
