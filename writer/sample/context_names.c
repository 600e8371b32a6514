#include "writer/sample/context_names.h"

#include "core/scan.h"
#include "writer/sample/profile.h"

#include <inttypes.h>
#include <string.h>

static const char separator[] = " @ ";

// Cuts ":LINE[.DISCRIMINATOR]" off a frame.
static bool take_place(char *frame, uint64_t *ret) {
    char *colon = strrchr(frame, ':');
    if (!colon)
        return false;
    *colon = 0;
    const char *text = colon + 1;
    uint64_t line, discriminator = 0;
    if (!scan_digits(&text, NULL, 10, &line))
        return false;
    if (*text == '.') {
        text++;
        if (!scan_digits(&text, NULL, 10, &discriminator))
            return false;
    }
    *ret = sample_place(line, discriminator);
    return !*text && line <= SAMPLE_MAX_LINE_OFFSET && discriminator <= UINT32_MAX;
}

context_frame_array *context_name_parse(const char *name, GStringChunk *strings) {
    g_auto(GStrv) parts = g_strsplit(name, separator, -1);
    g_autoptr(context_frame_array) frames = context_frame_array_new();
    for (char **part = parts; *part; part++) {
        struct context_frame frame = {0};
        if ((part[1] && !take_place(*part, &frame.place)) || !**part)
            return NULL;
        frame.name = g_string_chunk_insert_const(strings, *part);
        context_frame_array_append(frames, frame);
    }
    return frames->count ? g_steal_pointer(&frames) : NULL;
}

void context_name_add_caller(GString *name, struct context_frame caller) {
    g_string_append_printf(name, "%s:%" PRIu32, caller.name, place_line(caller.place));
    if (place_discriminator(caller.place))
        g_string_append_printf(name, ".%" PRIu32, place_discriminator(caller.place));
    g_string_append(name, separator);
}

const char *context_name_function(const char *name) {
    const char *last = g_strrstr(name, separator);
    return last ? last + strlen(separator) : name;
}
