#include "collector/perf/features.h"

#include <errno.h>

// Each is tried alone, on an idle event, because EINVAL on the real one could have any cause.
static const struct feature {
    uint64_t sample_type, read_format;
    uint64_t older_sample_type; // What stands in for it, if anything does.
} features[] = {
    // Linux 5.12: a load's latency beside other weights.
    {.sample_type = PERF_SAMPLE_WEIGHT_STRUCT, .older_sample_type = PERF_SAMPLE_WEIGHT},
    // Linux 6.0: the number of records that a ring which stayed full could not report as lost.
    {.read_format = READ_FORMAT_LOST},
};

static bool kernel_lacks(const struct feature *feature) {
    struct perf_event_attr probe = kernel_idle_event();
    probe.sample_type = feature->sample_type;
    probe.read_format = feature->read_format;
    return kernel_try_event(&probe, 0, -1) == EINVAL;
}

void features_fit(struct perf_event_attr *attr) {
    for (size_t i = 0; i < G_N_ELEMENTS(features); i++) {
        const struct feature *feature = &features[i];
        bool is_used = (attr->sample_type & feature->sample_type) ||
                       (attr->read_format & feature->read_format);
        if (!is_used || !kernel_lacks(feature))
            continue;
        attr->sample_type &= ~feature->sample_type;
        attr->sample_type |= feature->older_sample_type;
        attr->read_format &= ~feature->read_format;
    }
}
