// What recording reads as text: an event, a branch filter, and a line of /proc/PID/maps.
#include "collector/perf/event_names.h"
#include "collector/system/maps.h"
#include "tests/fuzz/target.h"

static char *read_file(const char *path) {
    static const char *const files[][2] = {
        {"/format/event", "config:0-7,32-35"},
        {"/format/ldlat", "config1:0-15"},
        {"/events/mem-loads", "event=0xcd,ldlat=3"},
        {"/cpu_core/type", "4"},
        {"/caps/max_precise", "3"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        if (g_str_has_suffix(path, files[i][0]))
            return g_strdup(files[i][1]);
    return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const struct kernel files_only = {.read_file = read_file};
    kernel = &files_only;
    g_autofree char *text = g_strndup(size ? (const char *)data : "", size);
    fdotap_error_free(event_parse(text, &(pmu){"cpu", 4}, &(struct perf_event_attr){0}));
    fdotap_error_free(branch_filter_parse(text, &(uint64_t){0}));
    maps_parse_line(text, &(struct maps_line){0});
    return 0;
}
