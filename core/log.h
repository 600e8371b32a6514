// Sending messages to the application's handler. Any thread may call these.
#pragma once

#include <fdotap/log.h>

#include <glib.h>

void log_message(enum fdotap_log_level level, const char *format, ...) G_GNUC_PRINTF(2, 3);

#define log_warning(...) log_message(FDOTAP_LOG_WARNING, __VA_ARGS__)
#define log_info(...) log_message(FDOTAP_LOG_INFO, __VA_ARGS__)
#define log_progress(...) log_message(FDOTAP_LOG_PROGRESS, __VA_ARGS__)

// Reports an error that the work goes on from, with its hint, and frees it. Accepts NULL.
void log_survived(fdotap_error *err);
