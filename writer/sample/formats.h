// The files that hold a sample profile. A reader takes untrusted bytes and gives a normalized tree
// that borrows nothing. A writer appends to a buffer, as the profile's encoding says.
#pragma once

#include "core/cursor.h"
#include "writer/sample/profile.h"

bool llvm_text_recognizes(const uint8_t *head, size_t size);
fdotap_error *llvm_text_read(const void *data, size_t size, sample_profile **ret);
void llvm_text_write(const sample_profile *profile, GString *out);
void llvm_text_write_function(const sample_profile *profile, const struct sample_node *function,
                              GString *out);

bool extbinary_recognizes(const uint8_t *head, size_t size);
fdotap_error *extbinary_read(const void *data, size_t size, sample_profile **ret);
void extbinary_write(const sample_profile *profile, GString *out);

bool gcov_recognizes(const uint8_t *head, size_t size);
fdotap_error *gcov_read(const void *data, size_t size, sample_profile **ret);
void gcov_write(const sample_profile *profile, GString *out);

// What the readers say alike.

static inline fdotap_error *sample_error_too_deep(void) {
    return error_new(FDOTAP_ERR_TOO_LARGE, "inlined calls nest deeper than the limit of %d",
                     SAMPLE_MAX_DEPTH);
}

// The cursor has failed in `part`, and is over `whole`: the file, or a section of it.
static inline fdotap_error *sample_error_truncated(const char *part, const struct cursor *c,
                                                   const char *whole) {
    return error_with_hint(
        error_new(FDOTAP_ERR_TRUNCATED,
                  "the profile is cut short or damaged in its %s, at offset %#zx of the %s", part,
                  c->pos, whole),
        "copy the file again, or write it again from the recording");
}
