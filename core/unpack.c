#include "core/unpack.h"

#include <elf.h>
#include <zlib.h>
#include <zstd.h>

enum { COMPRESSION_ZSTD = 2 }; // ELFCOMPRESS_ZSTD, which older C libraries lack.

bool unpack_section(uint32_t method, const uint8_t *from, size_t size, uint8_t *to, size_t wanted) {
    if (method == COMPRESSION_ZSTD)
        return ZSTD_decompress(to, wanted, from, size) == wanted;
    uLongf got = wanted;
    return method == ELFCOMPRESS_ZLIB && uncompress(to, &got, from, size) == Z_OK && got == wanted;
}
