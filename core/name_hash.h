// The hash by which LLVM's binaries and profiles refer to a name. LLVM also calls it a GUID.
#pragma once

#include <stddef.h>
#include <stdint.h>

// The first 8 bytes of the MD5 digest, as a little-endian number.
uint64_t llvm_name_hash(const char *name, size_t length);
