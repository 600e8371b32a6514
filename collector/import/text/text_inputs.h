// The text that build scripts feed to create_gcov and llvm-profgen, as a recording of one binary.
// The text names no build id, so the caller says which file it is about.
#pragma once

#include "core/input.h"
#include "core/recording.h"

// What the addresses of a counts file are relative to.
enum address_base {
    BASE_NONE,          // They are link-time addresses.
    BASE_FILE,          // They are file offsets.
    BASE_FIRST_CODE,    // The page at which the first code segment starts.
    BASE_FIRST_SEGMENT, // The page at which the first segment starts.
};

// Counted lists, each after a line with its length. Addresses are in hex.
//
//     START-END:COUNT         straight-line ranges
//     ADDRESS:COUNT           plain samples; only create_gcov's files have this list
//     SOURCE->TARGET:COUNT    taken branches
//
// create_gcov's files (BASE_FILE) may end in any text. simpleperf names the binary there, and puts
// several binaries into one file; then only the lists that it names ours for are read.
//
// A range is not tied to the branch before it, so its row has the source ADDRESS_NONE. Only the
// writers of sample profiles understand that: convert the recording, and do not save it.
fdotap_error *text_counts_read(const void *data, size_t size, const elf_file *binary,
                               enum address_base base, fdotap_recording **ret);

// The output of `perf script --show-mmap-events -F ip,brstack`, or of `-F ip`. Mappings count if
// their file has the binary's base name and, unless `pid` is 0, belong to that process. Before the
// first mapping, addresses are taken for link-time addresses. Call stacks are used unless
// `ignores_stacks`.
struct perf_script_options {
    uint32_t pid;
    bool ignores_stacks;
};
fdotap_error *perf_script_read(input *in, const elf_file *binary,
                               const struct perf_script_options *options, fdotap_recording **ret);
