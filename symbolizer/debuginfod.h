// Debug files from the servers in DEBUGINFOD_URLS. Without that variable nothing is loaded and no
// connection is made: libdebuginfod brings a whole HTTP stack, so it is opened only when needed.
#pragma once

#include "core/elf_file.h"

enum debuginfod_file { DEBUGINFOD_DEBUG_INFORMATION, DEBUGINFOD_EXECUTABLE };

// FDOTAP_ERR_NOT_FOUND if there is no server to ask, or no id to ask for. `wanted_for` names the
// file in messages.
fdotap_error *debuginfod_download(enum debuginfod_file kind, const struct binary_id *id,
                                  const char *wanted_for, elf_file **ret);
