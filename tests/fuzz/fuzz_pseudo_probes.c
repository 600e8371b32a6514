// The two sections of pseudo probes: 4 bytes with the size of the descriptors, these, the bodies.
#include "tests/fuzz/target.h"

#include "symbolizer/pseudo_probes.h"

#include <stdlib.h>

static pseudo_probes *parse(struct cursor descriptors, struct cursor bodies,
                            probe_symbol_array *symbols) {
    pseudo_probes *probes = NULL;
    fdotap_error_free(pseudo_probes_parse(descriptors, bodies, symbols, &probes));
    return probes;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct cursor c = cursor_over(data, size);
    struct cursor descriptors = cursor_slice(&c, cursor_le32(&c));
    struct cursor bodies = cursor_slice(&c, cursor_left(&c));
    g_autoptr(probe_symbol_array) symbols = probe_symbol_array_new();
    g_autoptr(pseudo_probes) named = parse(descriptors, cursor_over("", 0), symbols);
    for (guint i = 0; named && i < named->functions->count; i++)
        probe_symbol_array_append(symbols,
                                  (struct probe_symbol){named->functions->items[i].guid, i});

    g_autoptr(pseudo_probes) probes = parse(descriptors, bodies, symbols);
    for (guint i = 0; probes && i < probes->bodies->count; i++) {
        const struct probe_body *body = &probes->bodies->items[i];
        if (!body->function || (body->caller != PROBE_NO_BODY && body->caller >= i))
            abort();
        for (uint32_t k = 0; k < body->probe_count; k++)
            if (probes->probes->items[body->first_probe + k].body != i)
                abort();
    }
    return 0;
}
