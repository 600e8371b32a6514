// Counted ranges and perf script's text, as if they were about the fuzzer's own program.
#include "tests/fuzz/target.h"

#include "collector/import/text/text_inputs.h"
#include "tests/fuzz/input_over.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static elf_file *binary;
    if (!binary && elf_file_open("/proc/self/exe", &binary))
        abort();
    g_autoptr(fdotap_recording) counts = NULL;
    g_autoptr(fdotap_recording) stacks = NULL;
    fdotap_error_free(text_counts_read(data, size, binary, size % 4, &counts));
    g_autoptr(input) in = NULL;
    fdotap_error_free(
        input_over(data, size, &in)
            ?: perf_script_read(in, binary, &(struct perf_script_options){0}, &stacks));
    return 0;
}
