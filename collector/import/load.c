#include "collector/import/load.h"

#include "collector/import/file_times.h"
#include "collector/import/perf_data/reader.h"
#include "core/labelled.h"
#include "core/recording_file.h"

bool recording_input_recognized(const input *in) {
    return recording_file_recognizes(in->head, in->head_size) || perf_data_recognizes(in);
}

fdotap_error *recording_load_labelled(input *in, const char *binary, fdotap_recording **ret) {
    if (perf_data_recognizes(in))
        return perf_data_load(in, &(struct perf_data_filter){.binary = binary}, ret);
    if (!recording_input_recognized(in))
        return error_with_hint(error_new(FDOTAP_ERR_BAD_MAGIC,
                                         "%s: neither a recording nor a perf.data file", in->name),
                               "name a file that fdotap record or perf record wrote");
    g_autoptr(GBytes) contents = NULL;
    TRY(input_contents(in, &contents));
    gsize size;
    const void *data = g_bytes_get_data(contents, &size);
    TRY(error_in(recording_decode(data, size, ret), "%s", in->name));
    g_autoptr(GPtrArray) parts = recording_parts(*ret);
    for (size_t i = 0; i < parts->len; i++)
        file_times_compare(in, NULL, parts->pdata[i]);
    return NULL;
}

fdotap_error *recording_load_input(input *in, fdotap_recording **ret) {
    TRY(recording_load_labelled(in, NULL, ret));
    recording_flatten(*ret);
    return NULL;
}

fdotap_error *fdotap_recording_load(const char *path, fdotap_recording **ret) {
    g_autoptr(input) in = NULL;
    TRY(input_open(path, &in));
    return recording_load_labelled(in, NULL, ret);
}
