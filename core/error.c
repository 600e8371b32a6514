#include "core/error.h"

#include <errno.h>

#define FORMATTED(format)                                                                          \
    ({                                                                                             \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        char *formatted = g_strdup_vprintf(format, arguments);                                     \
        va_end(arguments);                                                                         \
        formatted;                                                                                 \
    })

fdotap_error *error_new(enum fdotap_errc code, const char *format, ...) {
    fdotap_error *err = g_new(fdotap_error, 1);
    *err = (fdotap_error){.code = code, .message = FORMATTED(format)};
    return err;
}

static const struct {
    int errnum;
    enum fdotap_errc code;
    const char *hint;
} causes[] = {
    {ENOENT, FDOTAP_ERR_NOT_FOUND, "check the path"},
    {ESRCH, FDOTAP_ERR_NOT_FOUND, "check the process id"},
    {EACCES, FDOTAP_ERR_PERMISSION, "check the owner and the permissions"},
    {EPERM, FDOTAP_ERR_PERMISSION, NULL},
    {EISDIR, FDOTAP_ERR_SYSTEM, "name a file, not a directory"},
    {ENOSPC, FDOTAP_ERR_SYSTEM, "free some space, or write to another disk"},
    {EDQUOT, FDOTAP_ERR_SYSTEM, "free some of your quota, or write to another disk"},
    {EFBIG, FDOTAP_ERR_SYSTEM, "raise the limit on file size (ulimit -f)"},
    {EROFS, FDOTAP_ERR_SYSTEM, "write to another directory"},
    {EMFILE, FDOTAP_ERR_SYSTEM, "raise the limit on open files (ulimit -n)"},
};

fdotap_error *error_from_errno(int errnum, const char *format, ...) {
    g_autofree char *what = FORMATTED(format);
    fdotap_error *err = error_new(FDOTAP_ERR_SYSTEM, "%s: %s", what, g_strerror(errnum));
    for (size_t i = 0; i < G_N_ELEMENTS(causes); i++) {
        if (causes[i].errnum == errnum) {
            err->code = causes[i].code;
            err->hint = g_strdup(causes[i].hint);
        }
    }
    return err;
}

fdotap_error *error_with_hint(fdotap_error *err, const char *format, ...) {
    g_autofree char *old = err->hint; // The new hint may quote it.
    err->hint = FORMATTED(format);
    return err;
}

fdotap_error *error_in(fdotap_error *err, const char *format, ...) {
    if (!err)
        return NULL;
    g_autofree char *context = FORMATTED(format);
    g_autofree char *old = err->message;
    err->message = g_strconcat(context, ": ", old, NULL);
    return err;
}

enum fdotap_errc fdotap_error_code(const fdotap_error *err) {
    return err->code;
}

const char *fdotap_error_message(const fdotap_error *err) {
    return err->message;
}

const char *fdotap_error_hint(const fdotap_error *err) {
    return err->hint;
}

void fdotap_error_free(fdotap_error *err) {
    if (!err)
        return;
    g_free(err->message);
    g_free(err->hint);
    g_free(err);
}
