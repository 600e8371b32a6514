// The basic blocks of a binary that Clang built with -fbasic-block-address-map. The section is a
// run of functions, whose numbers are ULEB128 unless a width is given:
//
//     function  u8 version, features (u8, but u16 from version 5), [range count], ranges, [profile]
//     range     u64 address, block count, blocks
//     block     id, gap after the block before, [call count, distances between calls],
//               bytes after the last call, flags, [u64 hash]
//
// Clang 19 and 20 write version 2, Clang 21 version 3 and Clang 22 version 5.
#pragma once

#include "core/array.h"
#include "core/elf_file.h"

#define BLOCK_MAP_SECTION ".llvm_bb_addr_map"

enum block_flags {
    BLOCK_IS_LANDING_PAD = 1 << 2,
    BLOCK_CAN_FALL_THROUGH = 1 << 3,
    BLOCK_JUMPS_INDIRECTLY = 1 << 4,
};

struct mapped_block {
    uint64_t address;
    uint64_t function; // The address of its function's entry.
    uint32_t size;     // May be 0.
    uint32_t id;       // The compiler's number for it. The entry block has 0.
    uint8_t flags;     // enum block_flags.
};
DEFINE_ARRAY(block_array, struct mapped_block);

// The blocks by address, without overlaps. Of functions that the linker folded into one, the first
// counts. Callers put the file's name before each error.
fdotap_error *block_map_parse(struct cursor section, block_array **ret);
