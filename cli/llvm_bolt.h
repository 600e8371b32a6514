// Finding and running llvm-bolt, the one other program that fdotap runs.
#pragma once

#include "core/error.h"

// The newest of NAME and NAME-RELEASE on PATH, or NULL.
char *newest_program(const char *name);

// $LLVM_BOLT, or else the newest llvm-bolt. The error says how to install it.
fdotap_error *llvm_bolt_find(char **ret_path);

// Runs it with these arguments, which end in NULL. If it fails, the error quotes its complaint.
// `ret_log` gets what it printed, also then, and may be NULL.
fdotap_error *llvm_bolt_run(const char *path, const char *const *arguments, char **ret_log);
