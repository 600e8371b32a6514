// Unpacks the contents of a compressed ELF section. The libelf of Debian 12 does not know zstd.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// `method` is an ELFCOMPRESS_ value. False unless the bytes unpack to exactly `wanted`.
bool unpack_section(uint32_t method, const uint8_t *from, size_t size, uint8_t *to, size_t wanted);
