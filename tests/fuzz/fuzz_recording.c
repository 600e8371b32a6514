#include "tests/fuzz/target.h"

#include "core/bytes.h"
#include "core/recording_file.h"

#include <xxhash.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    // A fuzzer cannot guess the checksum, so it gets the right one.
    g_autoptr(GString) bytes = g_string_new(NULL);
    put_bytes(bytes, data, size - MIN(size, 8));
    put_le64(bytes, XXH3_64bits(bytes->str, bytes->len));
    g_autoptr(fdotap_recording) first = NULL, second = NULL;
    g_autoptr(fdotap_error) err = recording_decode(bytes->str, bytes->len, &first);
    if (err)
        return 0;
    g_autoptr(GString) written = recording_encode(first);
    g_assert(!recording_decode(written->str, written->len, &second));
    g_assert(!fdotap_recording_merge(second, first, 3));
    return 0;
}
