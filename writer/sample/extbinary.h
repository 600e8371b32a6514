// LLVM's extensible binary format. Numbers are ULEB128, except for the 64-bit words of the table.
//
//     magic, version, table of (type, flags, offset, size), sections
//
//     summary    total, max count, max head, records, functions,
//                n, n x (cutoff, min count, records)
//     names      n, then each name with a NUL, or 8 bytes of its MD5 digest
//     contexts   n, n x (n, n x (name, line, discriminator))
//     profiles   for each function: head, node
//     symbols    each name with a NUL
//     offsets    n, n x (name, offset in the profiles)
//     metadata   for each function: facts
//
//     node       name, total, n, n x record, n, n x (line, discriminator, node), [vtables]
//     record     line, discriminator, count, n, n x (name, count)
//     vtables    n, n x (line, discriminator, n, n x (name, count))
//     facts      name, [checksum], [attributes], n, n x (line, discriminator, facts)
//
// Flags say whether the parts in brackets are there. In a profile of calling contexts, the index of
// a context stands for each top-level name, and facts end after the attributes.
//
// A compressed section is its raw size, its packed size and a zlib stream. The older "binary"
// format is the summary, the names and the profiles, with no table.
//
// Version 104 may arrange hashes for searching in place. The names then start with three counts,
// one for each of three spans, and the symbols are 8 bytes of each digest.
#pragma once

#define EXTBINARY_MAGIC 0x5350524f46343204
#define OLD_BINARY_MAGIC 0x5350524f463432ff
#define EXTBINARY_VERSION 103 // That is written, since every LLVM reads it.
#define EXTBINARY_NEWEST_VERSION 104

enum extbinary_section {
    SECTION_SUMMARY = 1,
    SECTION_NAMES = 2,
    SECTION_SYMBOLS = 3,
    SECTION_OFFSETS = 4,
    SECTION_METADATA = 5,
    SECTION_CONTEXTS = 6,
    SECTION_PROFILES = 32,
};

#define SECTION_COMPRESSED 1ULL
#define SUMMARY_PARTIAL (1ULL << 32)
#define SUMMARY_FULL_CONTEXT (1ULL << 33)
#define SUMMARY_FLOW_SENSITIVE (1ULL << 34)
#define SUMMARY_PREINLINED (1ULL << 36)
#define SUMMARY_VTABLES (1ULL << 37)
#define NAMES_MD5 (1ULL << 32)
#define NAMES_FIXED_LENGTH (1ULL << 33)
#define NAMES_UNIQUE_SUFFIX (1ULL << 34)
#define NAMES_IN_SPANS (1ULL << 35)
#define OFFSETS_ORDERED (1ULL << 32)
#define SYMBOLS_MD5 (1ULL << 32)
#define METADATA_PROBES (1ULL << 32)
#define METADATA_ATTRIBUTES (1ULL << 33)
