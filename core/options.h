// Option and result structs of the public API start with their own size and grow at the end, so
// that a program and a library of different releases work together.
#pragma once

#include "core/error.h"

// Copies the caller's struct into ours of `size` bytes. Fields that the caller lacks become zero.
fdotap_error *options_import(const void *given, void *ret, size_t size);

// Copies ours of `size` bytes into the caller's, whose size field stays. Fields that the caller
// lacks are left out, and those that we lack become zero.
void result_export(const void *ours, size_t size, void *given);
