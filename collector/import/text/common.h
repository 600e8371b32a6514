// What the two readers of text share.
#pragma once

#include "core/recording.h"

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

// In base 16, with or without "0x". strtoull would also take a sign, and is slow.
static inline bool scan_number(const char **text, unsigned base, uint64_t *ret) {
    // clang-format off
    static const uint8_t value_plus_one[256] = {
        ['0'] = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10,
        ['A'] = 11, 12, 13, 14, 15, 16,
        ['a'] = 11, 12, 13, 14, 15, 16};
    // clang-format on
    const char *next = *text;
    if (base == 16 && next[0] == '0' && (next[1] == 'x' || next[1] == 'X'))
        next += 2;
    const char *digits = next;
    uint64_t value = 0;
    for (unsigned digit; (digit = value_plus_one[(uint8_t)*next] - 1U) < base; next++) {
        if (value > UINT64_MAX / base || __builtin_add_overflow(value * base, digit, &value))
            return false;
    }
    if (next == digits)
        return false;
    *text = next;
    *ret = value;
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
