// What the two readers of text share.
#pragma once

#include "core/recording.h"
#include "core/scan.h"

#include <string.h>

// The scanners advance through a NUL-ended line if they succeed.

static inline bool scan_text(const char **text, const char *wanted) {
    size_t length = strlen(wanted);
    bool found = strncmp(*text, wanted, length) == 0;
    *text += found ? length : 0;
    return found;
}

static inline void scan_blanks(const char **text) {
    while (**text == ' ' || **text == '\t')
        ++*text;
}

// In base 16, with or without "0x".
static inline bool scan_number(const char **text, unsigned base, uint64_t *ret) {
    const char *next = *text;
    if (base == 16 && next[0] == '0' && (next[1] == 'x' || next[1] == 'X'))
        next += 2;
    if (!scan_digits(&next, NULL, base, ret))
        return false;
    *text = next;
    return true;
}

static inline struct recorded_binary *add_recorded_file(fdotap_recording *recording,
                                                        const elf_file *binary) {
    struct binary_id id = elf_file_id(binary);
    struct recorded_binary *recorded = recording_binary(recording, &id, binary->path);
    recorded_binary_offer_segments(recorded, binary->segments);
    return recorded;
}

// Text holds no periods. It is converted alone, so any weight will do.
static inline void finish_text_recording(fdotap_recording *recording,
                                         const struct recorded_binary *recorded) {
    recording->modes = recorded->branches.size ? RECORDED_HARDWARE : RECORDED_TIMER;
    recording_weigh(recording, &(struct sampling_rate){.sample = 1, .branch = 1});
}

// The file offset of a link-time address in code, or ADDRESS_OUTSIDE.
static inline uint64_t code_offset(const elf_file *binary, uint64_t address) {
    for (guint i = 0; i < binary->segments->len; i++) {
        const struct segment *segment = &g_array_index(binary->segments, struct segment, i);
        if (segment->flags & PF_X && address - segment->address < segment->file_size)
            return address - segment->address + segment->offset;
    }
    return ADDRESS_OUTSIDE;
}
