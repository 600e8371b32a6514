// Whatever merges must also read back.
#include "tests/fuzz/target.h"

#include "writer/indexed/show.h"
#include "writer/indexed/sum.h"

#include <stdlib.h>

static fdotap_error *add_twice(const fdotap_indexed *profile, FILE *out) {
    g_autoptr(indexed_sum) sum = indexed_sum_new();
    TRY(indexed_sum_add(sum, profile, 1));
    TRY(indexed_sum_add(sum, profile, 3));
    return indexed_sum_write(sum, out);
}

static fdotap_error *describe(GBytes *contents, const char *function) {
    g_autoptr(fdotap_indexed) profile = NULL;
    json_auto_t *description = NULL;
    TRY(indexed_read(contents, &profile));
    return indexed_to_json(profile, function, &description);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_autoptr(GBytes) contents = g_bytes_new_static(data, size);
    fdotap_error_free(describe(contents, "main"));
    g_autoptr(fdotap_indexed) profile = NULL;
    g_autoptr(fdotap_error) err = indexed_read(contents, &profile);
    if (err)
        return 0;
    char *written;
    size_t written_size;
    FILE *out = open_memstream(&written, &written_size);
    err = add_twice(profile, out);
    fclose(out);
    g_autoptr(GBytes) merged = g_bytes_new_take(written, written_size);
    if (!err && describe(merged, NULL))
        abort();
    return 0;
}
