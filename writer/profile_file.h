// Any profile that fdotap writes, read back by the reader that recognizes its content.
#pragma once

#include "core/input.h"
#include "writer/family.h"

// NULL if the input is no profile; it may be a recording.
const struct profile_reader *profile_reader_for(const input *in);
const struct profile_reader *profile_reader_of(const uint8_t *head, size_t size);

// The error for an input that is of no kind we know.
fdotap_error *profile_unrecognized(const input *in);

typedef struct profile_file {
    const struct profile_reader *reader;
    void *profile;
} profile_file;

fdotap_error *profile_file_read(input *in, profile_file **ret);
void profile_file_free(profile_file *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(profile_file, profile_file_free)
