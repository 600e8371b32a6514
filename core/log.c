#include "core/log.h"

#include "core/error.h"

static GMutex lock;
static fdotap_log_fn *current_handler;
static void *current_context;

void fdotap_set_log_handler(fdotap_log_fn *handler, void *context) {
    g_mutex_lock(&lock);
    current_handler = handler;
    current_context = context;
    g_mutex_unlock(&lock);
}

void log_message(enum fdotap_log_level level, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_mutex_lock(&lock);
    if (current_handler)
        current_handler(level, message, current_context);
    g_mutex_unlock(&lock);
}

void log_survived(fdotap_error *err) {
    if (err)
        log_warning("%s%s%s", err->message, err->hint ? "; " : "", err->hint ?: "");
    fdotap_error_free(err);
}
