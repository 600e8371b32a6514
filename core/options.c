#include "core/options.h"

#include <string.h>

fdotap_error *options_import(const void *given, void *ret, size_t size) {
    uint64_t given_size;
    memcpy(&given_size, given, sizeof given_size);
    if (given_size < sizeof given_size)
        return error_new(FDOTAP_ERR_USAGE, "the size field of the options is not set");
    for (size_t i = size; i < given_size; i++)
        if (((const uint8_t *)given)[i])
            return error_new(FDOTAP_ERR_USAGE, "an option needs a newer libfdotap");
    memset(ret, 0, size);
    memcpy(ret, given, MIN(given_size, size));
    return NULL;
}

void result_export(const void *ours, size_t size, void *given) {
    uint64_t given_size;
    memcpy(&given_size, given, sizeof given_size);
    memset(given, 0, given_size);
    memcpy(given, ours, MIN(given_size, size));
    memcpy(given, &given_size, sizeof given_size);
}
