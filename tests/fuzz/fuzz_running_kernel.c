// The kernel's list of symbols and its notes, which a NUL separates.
#include "tests/fuzz/target.h"

#include "collector/system/kernel.h"
#include "collector/system/running_kernel.h"
#include "core/kernel_image.h"

static struct cursor contents;

static char *read_text(const char *path) {
    return g_strdup(cursor_string(&contents));
}

static GBytes *read_bytes(const char *path) {
    size_t size = cursor_left(&contents);
    return g_bytes_new(cursor_bytes(&contents, size), size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const struct kernel from_input = {.read_file = read_text, .read_bytes = read_bytes};
    kernel = &from_input;
    contents = cursor_over(data, size);
    struct mapping_event mapping;
    g_autoptr(fdotap_error) err = running_kernel_mapping(&mapping);
    struct kernel_span span;
    if (!err)
        kernel_span_of(mapping.path,
                       (struct kernel_span){
                           .start = mapping.start, .size = mapping.size, .offset = mapping.offset},
                       &span);
    return 0;
}
