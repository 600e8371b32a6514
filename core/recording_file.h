// The recording's file. docs/recording-format.md specifies it:
//
//     "FDOTAPRC", u32 version, { u32 tag, u64 size, body }..., u64 XXH3 of all before it
#pragma once

#include "core/recording.h"

bool recording_file_recognizes(const uint8_t *head, size_t size);

// Always the newest version. Equal recordings give equal bytes.
GString *recording_encode(const fdotap_recording *recording);

// Reads every version. The caller puts the file's name before an error.
fdotap_error *recording_decode(const void *data, size_t size, fdotap_recording **ret);
