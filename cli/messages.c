// Everything that the commands say on standard error.
#include "cli/cli.h"

#include "core/clock.h"
#include "core/log.h"
#include "core/text.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { PROGRESS_DELAY_NS = 1000000000, PROGRESS_INTERVAL_NS = 100000000 };

static struct {
    bool is_quiet, is_terminal, has_colour, shows_progress;
    uint64_t next_progress;
} terminal;

void messages_clear_progress(void) {
    if (terminal.shows_progress)
        fputs("\r\033[K", stderr);
    terminal.shows_progress = false;
}

// Messages quote paths and symbols, whose control characters must not reach the terminal.
static void print_line(const char *label, const char *colour, const char *message) {
    g_autofree char *text = text_printable(message);
    messages_clear_progress();
    if (terminal.has_colour && *label)
        fprintf(stderr, "fdotap: \033[%sm%s\033[0m%s\n", colour, label, text);
    else
        fprintf(stderr, "fdotap: %s%s\n", label, text);
}

static void print_progress(const char *message) {
    uint64_t now = monotonic_ns();
    if (!terminal.is_terminal || now < terminal.next_progress)
        return;
    terminal.next_progress = now + PROGRESS_INTERVAL_NS;
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    g_autofree char *text = text_printable(message);
    // A wrapped line would stay.
    fprintf(stderr, "\r\033[K%.*s\r", (window.ws_col ?: 80) - 1, text);
    terminal.shows_progress = true;
}

static void handle(enum fdotap_log_level level, const char *message, void *context) {
    if (level == FDOTAP_LOG_WARNING)
        print_line("warning: ", "1;33", message);
    else if (terminal.is_quiet)
        return;
    else if (level == FDOTAP_LOG_INFO)
        print_line("", "", message);
    else
        print_progress(message);
}

void messages_start(void) {
    terminal.is_terminal = isatty(STDERR_FILENO) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
    terminal.has_colour = terminal.is_terminal && !*(g_getenv("NO_COLOR") ?: "");
    terminal.next_progress = monotonic_ns() + PROGRESS_DELAY_NS;
    fdotap_set_log_handler(handle, NULL);
}

void messages_set_quiet(void) {
    terminal.is_quiet = true;
}

void print_error(const fdotap_error *err) {
    print_line("error: ", "1;31", err->message);
    if (err->hint)
        print_line("hint: ", "1;36", err->hint);
}

void print_json(json_t *value) {
    messages_clear_progress();
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
    putchar('\n');
    json_decref(value);
}
