// Errors are values. A function that can fail returns NULL on success, or an error that the caller
// frees. The library never prints and never exits.
#ifndef FDOTAP_ERROR_H
#define FDOTAP_ERROR_H

#ifdef __cplusplus
#define FDOTAP_API extern "C" __attribute__((visibility("default")))
#else
#define FDOTAP_API __attribute__((visibility("default")))
#endif

// The numbers are stable. Later releases may add more.
enum fdotap_errc {
    FDOTAP_ERR_USAGE = 1,             // The arguments make no sense.
    FDOTAP_ERR_SYSTEM = 2,            // A system call failed, as on a full disk.
    FDOTAP_ERR_NOT_FOUND = 3,         // A file, command or process does not exist.
    FDOTAP_ERR_PERMISSION = 4,        // The kernel refused.
    FDOTAP_ERR_UNSUPPORTED = 5,       // This machine or this release cannot do it.
    FDOTAP_ERR_BAD_MAGIC = 6,         // The file is of another kind.
    FDOTAP_ERR_BAD_HEADER = 7,        // The header contradicts itself or the file.
    FDOTAP_ERR_VERSION = 8,           // The format's version is unknown.
    FDOTAP_ERR_HASH_TYPE = 9,         // An indexed profile's hash type is unknown.
    FDOTAP_ERR_TOO_LARGE = 10,        // The input is past a stated limit.
    FDOTAP_ERR_TRUNCATED = 11,        // The input ends early.
    FDOTAP_ERR_MALFORMED = 12,        // The input is damaged.
    FDOTAP_ERR_UNKNOWN_FUNCTION = 13, // The profile has no function of that name.
    FDOTAP_ERR_HASH_MISMATCH = 14,    // It has the name, but with another structural hash.
    FDOTAP_ERR_MISMATCH = 15,         // Two inputs do not belong together.
    FDOTAP_ERR_NO_SYMBOLS = 16,       // The binary lacks symbols or debug information.
    FDOTAP_ERR_NO_SAMPLES = 17,       // The profile would be empty.
};

typedef struct fdotap_error fdotap_error;

FDOTAP_API enum fdotap_errc fdotap_error_code(const fdotap_error *err);

// What failed and why. The text lives as long as the error.
FDOTAP_API const char *fdotap_error_message(const fdotap_error *err);

// What to do about it, or NULL.
FDOTAP_API const char *fdotap_error_hint(const fdotap_error *err);

// Accepts NULL.
FDOTAP_API void fdotap_error_free(fdotap_error *err);

#endif
