#include "tests/fuzz/target.h"

#include "collector/import/perf_data/reader.h"
#include "tests/fuzz/input_over.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_autoptr(input) in = NULL;
    g_autoptr(fdotap_recording) recording = NULL;
    fdotap_error_free(input_over(data, size, &in) ?: perf_data_load(in, NULL, &recording));
    return 0;
}
