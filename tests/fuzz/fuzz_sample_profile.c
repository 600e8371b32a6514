// All three formats of sample profile. Whatever is read must be written so that it reads again.
#include "tests/fuzz/target.h"

#include "writer/sample/readers.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const struct profile_reader *reader = sample_readers;
    while (reader->name && !reader->recognizes(data, size))
        reader++;
    if (!reader->name)
        return 0;
    g_autoptr(GBytes) contents = g_bytes_new_static(data, size);
    g_autoptr(sample_profile) sum = NULL;
    g_autoptr(fdotap_error) err = reader->add((void **)&sum, contents, 3);
    if (err)
        return 0;

    char *written;
    FILE *out = open_memstream(&written, &size);
    sample_profile_write(sum, out);
    fclose(out);
    g_autoptr(GBytes) again = g_bytes_new_take(written, size);
    err = reader->add((void **)&sum, again, 1);
    if (err && sum->encoding.format != SAMPLE_LLVM_TEXT && err->code != FDOTAP_ERR_TOO_LARGE)
        abort();
    return 0;
}
