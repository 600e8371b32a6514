// Making errors. The message names the file and the cause; the hint gives the fix. Both start in
// lower case and have no full stop, because cli/ prints them after a label.
#pragma once

#include <fdotap/error.h>

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct fdotap_error {
    enum fdotap_errc code;
    char *message, *hint; // Both owned; hint may be NULL.
};
G_DEFINE_AUTOPTR_CLEANUP_FUNC(fdotap_error, fdotap_error_free)

fdotap_error *error_new(enum fdotap_errc code, const char *format, ...) G_GNUC_PRINTF(2, 3);

// Appends ": " and the text of `errnum`, which also picks the code and, for some causes, a hint.
fdotap_error *error_from_errno(int errnum, const char *format, ...) G_GNUC_PRINTF(2, 3);

// Sets or replaces the hint, and returns `err`.
fdotap_error *error_with_hint(fdotap_error *err, const char *format, ...) G_GNUC_PRINTF(2, 3);

// Puts "CONTEXT: " before the message, and returns `err`. NULL passes through.
fdotap_error *error_in(fdotap_error *err, const char *format, ...) G_GNUC_PRINTF(2, 3);

// Returns the error of `call` from the enclosing function, if there is one.
#define TRY(call)                                                                                  \
    do {                                                                                           \
        fdotap_error *try_error = (call);                                                          \
        if (try_error)                                                                             \
            return try_error;                                                                      \
    } while (0)
