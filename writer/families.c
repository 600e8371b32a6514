#include "writer/family.h"

const struct profile_family *const profile_families[] = {
    &bolt_family,      &sample_family, &indexed_family, &order_family,
    &propeller_family, &go_family,     &pprof_family,   NULL,
};

const struct output_format *output_format_named(const char *name,
                                                const struct profile_family **ret_family) {
    FOR_EACH_ROW(family, format, outputs) {
        if (g_str_equal(format->name, name)) {
            *ret_family = *family;
            return format;
        }
    }
    return NULL;
}
