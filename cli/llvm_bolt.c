#include "cli/llvm_bolt.h"

#include "core/scan.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct candidate {
    char *path;
    int release;
};

#define LLVM_BOLT "llvm-bolt"

// The number after `label` in the text, or 0.
static guint64 number_after(const char *text, const char *label) {
    const char *digits = text ? strstr(text, label) : NULL;
    uint64_t number = 0;
    if (digits) {
        digits += strlen(label);
        scan_digits(&digits, NULL, 10, &number);
    }
    return number;
}

// Of a program without a number in its name. If nothing tells, somebody put it there on purpose.
static guint64 release_of(const char *target, const char *name) {
    if (g_str_has_prefix(target, "/usr/lib/llvm-"))
        return number_after(target, "/usr/lib/llvm-");
    g_autofree char *banner = NULL;
    if (g_str_equal(name, LLVM_BOLT))
        fdotap_error_free(llvm_bolt_run(target, (const char *[]){"--version", NULL}, &banner));
    return number_after(banner, "LLVM version ") ?: INT_MAX;
}

static void consider(struct candidate *best, const char *path, const char *name) {
    g_autofree char *target = realpath(path, NULL);
    if (!target || access(target, X_OK) != 0 || !g_file_test(target, G_FILE_TEST_IS_REGULAR))
        return;
    const char *suffix = strrchr(path, '/') + 1 + strlen(name);
    guint64 release;
    if (!*suffix)
        release = release_of(target, name);
    else if (!g_ascii_string_to_unsigned(suffix + 1, 10, 1, 999, &release, NULL))
        return;
    if ((int)release > best->release) {
        g_free(best->path);
        *best = (struct candidate){.path = g_strdup(path), .release = (int)release};
    }
}

char *newest_program(const char *name) {
    struct candidate best = {.release = -1};
    g_autofree char *versioned = g_strconcat(name, "-", NULL);
    g_auto(GStrv) directories = g_strsplit(g_getenv("PATH") ?: "/usr/bin", ":", -1);
    for (char **directory = directories; *directory; directory++) {
        g_autoptr(GDir) listing = g_dir_open(*directory, 0, NULL);
        for (const char *entry; listing && (entry = g_dir_read_name(listing));)
            if (g_str_equal(entry, name) || g_str_has_prefix(entry, versioned)) {
                g_autofree char *path = g_build_filename(*directory, entry, NULL);
                consider(&best, path, name);
            }
    }
    return best.path;
}

fdotap_error *llvm_bolt_find(char **ret_path) {
    const char *chosen = g_getenv("LLVM_BOLT");
    bool is_chosen = chosen && *chosen;
    *ret_path = is_chosen ? g_find_program_in_path(chosen) : newest_program(LLVM_BOLT);
    if (*ret_path)
        return NULL;
    if (is_chosen)
        return error_with_hint(
            error_new(FDOTAP_ERR_NOT_FOUND, "%s, which LLVM_BOLT names, is no program", chosen),
            "correct or unset LLVM_BOLT");
    return error_with_hint(error_new(FDOTAP_ERR_NOT_FOUND, "llvm-bolt is not on PATH"),
                           "install it ('apt install bolt-22', 'dnf install llvm-bolt'), or set "
                           "LLVM_BOLT to its path");
}

// The line that says why it failed: the first that is labelled so, or else the first of all.
static char *complaint(const char *errors) {
    g_auto(GStrv) lines = g_strsplit(errors, "\n", -1);
    for (char **line = lines; *line; line++)
        if (strstr(*line, "ERROR"))
            return g_strdup(*line);
    for (char **line = lines; *line; line++)
        if (**line && !g_str_has_prefix(*line, "BOLT-WARNING"))
            return g_strdup(*line);
    return NULL;
}

fdotap_error *llvm_bolt_run(const char *path, const char *const *arguments, char **ret_log) {
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add(builder, path);
    g_strv_builder_addv(builder, (const char **)arguments);
    g_auto(GStrv) command = g_strv_builder_end(builder);
    g_autofree char *printed = NULL, *errors = NULL;
    g_autoptr(GError) error = NULL;
    int status;
    if (!g_spawn_sync(NULL, command, NULL, 0, NULL, NULL, &printed, &errors, &status, &error))
        return error_new(FDOTAP_ERR_SYSTEM, "cannot run %s: %s", path, error->message);
    if (ret_log)
        *ret_log = g_strconcat(printed, errors, NULL);
    if (g_spawn_check_wait_status(status, &error))
        return NULL;
    g_autofree char *why = complaint(errors);
    return error_new(FDOTAP_ERR_SYSTEM, "%s failed: %s", path, why ?: error->message);
}
