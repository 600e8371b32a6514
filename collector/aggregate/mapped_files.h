// Which binary a mapping shows. For live processes it opens the file, as they see it, and holds it
// open: for its unwind tables, and so that a copy can be kept if the file is deleted, replaced or
// out of convert's reach.
#pragma once

#include "collector/aggregate/aggregator.h"
#include "collector/unwind/code_file.h"

typedef struct mapped_files mapped_files;

struct mapped_file {
    struct recorded_binary *binary;
    char *path;        // Without " (deleted)".
    bool is_foreign;   // Opened, and not an ELF file: generated code, or text in huge pages.
    uint64_t entry;    // The ELF entry point, if the file could be read.
    uint64_t inode;    // If the file could be read.
    unsigned mappings; // That refer to it. Without any, a sweep may free it.
    int fd;            // -1 if the file could not be read, or has not been looked for.
    bool was_offered;  // To the copier, when the path led to `rival_inode`, or with 0 to no file.
    uint64_t rival_inode;
    code_file *code; // See mapped_files_code.
    bool was_sought;
};

// Binaries are added to `recording`. Both arguments are borrowed.
mapped_files *mapped_files_new(fdotap_recording *recording,
                               const struct aggregator_options *options);

// Waits for the copies that are under way.
void mapped_files_free(mapped_files *files);

// The file of a code mapping. Count it in `mappings` before the next call.
struct mapped_file *mapped_files_get(mapped_files *files, uint32_t pid,
                                     const struct mapping_event *mapping);

// The program of a live process and how far from its link-time addresses it is loaded, or NULL.
struct mapped_file *mapped_files_program(mapped_files *files, uint32_t pid, uint64_t *ret_bias);

// For unwinding. NULL if the file cannot be read. That of an import is sought where it ran.
code_file *mapped_files_code(mapped_files *files, struct mapped_file *file);

// Starts the copies that the counts so far need, and closes files that nothing maps.
void mapped_files_sweep(mapped_files *files);

// Adds the binaries (struct recorded_binary) that its files point to.
void mapped_files_list_binaries(const mapped_files *files, GHashTable *set);
