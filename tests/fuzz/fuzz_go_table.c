// A Go program's table of functions, on the way to a profile.
#include "tests/fuzz/target.h"

#include "writer/family.h"

#include "core/go_table.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

// Runs of some lengths in each function, and calls from there to the first function.
static void invent_branches(const struct go_table *table, GArray *branches) {
    struct go_function function;
    for (size_t i = 0; i < MIN(table->function_count, 32); i++) {
        for (uint64_t step = 0; step < 32 && go_table_function(table, i, &function); step++) {
            uint32_t frame_size;
            go_function_frame_size(table, &function, function.entry + step, &frame_size);
            struct branch_count branch = {.source = function.entry + step,
                                          .target = step % 2 ? table->text_start : function.entry,
                                          .next_source = function.end - 1 - step,
                                          .count = 1 + step};
            g_array_append_val(branches, branch);
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int fd = memfd_create("binary", 0);
    if (write(fd, data, size) != (ssize_t)size)
        abort();
    elf_file *binary = NULL;
    g_autoptr(fdotap_error) err = elf_file_adopt(fd, "binary", &binary);
    if (err)
        return 0;
    g_autoptr(fdotap_recording) recording = fdotap_recording_new();
    struct binary_id id = binary_id_of_name("binary");
    g_autoptr(writer_job) job =
        writer_job_new(recording, recording_binary(recording, &id, "binary"), binary, NULL);
    struct go_table table;
    if (go_table_open(binary, &table))
        invent_branches(&table, job->branches);
    FILE *nowhere = fopen("/dev/null", "we");
    err = go_family.outputs[0].write(job, nowhere);
    fclose(nowhere);
    return 0;
}
