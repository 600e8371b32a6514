// What `optimize` leaves behind only while it runs. All of it goes at the end, also if that is a
// signal. The names live until cleanup_run.
#pragma once

#include "core/error.h"

#include <sys/types.h>

// Call it whenever the signals that end fdotap may have got their default action back.
void cleanup_catch_signals(void);

// An empty file, in the folder of `beside`. It is spared by renaming it.
fdotap_error *scratch_file(const char *beside, const char **ret_path);

// A folder in `parent`, which goes with all that it holds.
fdotap_error *scratch_directory(const char *parent, const char **ret_path);

// A file without a name, in the temporary directory.
fdotap_error *scratch_open_nameless(int *ret_fd);

// As mkdir -p. The folders that it made go if they are still empty.
fdotap_error *scratch_make_directories(const char *path);

// A signal that ends fdotap is passed on to this process group. 0 for none.
void cleanup_set_process_group(pid_t group);

void cleanup_run(void);
