// fdata, pre-aggregated text and YAML. Whatever is read must be shown, and written so that it reads
// again.
#include "tests/fuzz/target.h"

#include "writer/bolt/readers.h"

#include <stdlib.h>

static void try_reader(const struct profile_reader *reader, const uint8_t *data, size_t size) {
    g_autoptr(GBytes) contents = g_bytes_new_static(data, size);
    void *sum = NULL;
    g_autoptr(fdotap_error) err = reader->add(&sum, contents, 3);
    if (err)
        return;
    char *text;
    FILE *out = open_memstream(&text, &size);
    reader->write(sum, out);
    fflush(out);
    g_autoptr(GBytes) again = g_bytes_new(text, size);
    err = reader->add(&sum, again, 1);
    // A pre-aggregated branch that was taken 0 times is not written.
    if (err && err->code != FDOTAP_ERR_NO_SAMPLES)
        abort();
    json_auto_t *json = NULL;
    if (reader->show(sum, NULL, out) || reader->to_json(sum, NULL, &json) || !json)
        abort();
    fclose(out);
    free(text);
    reader->free_sum(sum);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    for (const struct profile_reader *reader = bolt_readers; reader->name; reader++)
        if (reader->recognizes(data, size))
            try_reader(reader, data, size);
    return 0;
}
