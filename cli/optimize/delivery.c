#include "cli/optimize/delivery.h"

#include "cli/optimize/cleanup.h"
#include "core/fd.h"
#include "core/log.h"
#include "core/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

static fdotap_error *refuse_input(const optimize_options *options, const char *program,
                                  const GPtrArray *subjects, const char *path) {
    bool is_input = paths_collide(path, program);
    for (size_t i = 0; i < subjects->len; i++)
        is_input |= paths_collide(path, ((struct subject *)subjects->pdata[i])->real_path);
    for (char **word = options->command + 1; *word; word++)
        is_input |= paths_collide(path, *word);
    if (!is_input)
        return NULL;
    return error_with_hint(
        error_new(FDOTAP_ERR_USAGE, "%s is an input, and is never overwritten", path),
        "choose another name");
}

static fdotap_error *check_file(const optimize_options *options, const char *program,
                                const GPtrArray *subjects, const char *path) {
    TRY(refuse_input(options, program, subjects, path));
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        return error_with_hint(error_new(FDOTAP_ERR_USAGE, "%s is a folder", path),
                               "name a file, or give --output-dir");
    if (g_str_equal(path, "-") ||
        (g_file_test(path, G_FILE_TEST_EXISTS) && !g_file_test(path, G_FILE_TEST_IS_REGULAR)))
        return error_with_hint(error_new(FDOTAP_ERR_USAGE, "%s is not a regular file", path),
                               "name a file");
    return output_check(path);
}

// The folder itself is made only once there is something to put in it.
static fdotap_error *check_folder(const char *path) {
    g_autofree char *existing = g_canonicalize_filename(path, NULL);
    while (!g_file_test(existing, G_FILE_TEST_EXISTS)) {
        g_autofree char *inner = existing;
        existing = g_path_get_dirname(inner);
    }
    if (!g_file_test(existing, G_FILE_TEST_IS_DIR))
        return error_new(FDOTAP_ERR_USAGE, "%s is not a folder", existing);
    if (access(existing, W_OK | X_OK) != 0)
        return error_from_errno(errno, "cannot write to %s", existing);
    return NULL;
}

fdotap_error *delivery_check(const optimize_options *options, const char *program,
                             const GPtrArray *subjects) {
    if (options->log)
        TRY(refuse_input(options, program, subjects, options->log));
    if (options->output_directory) {
        TRY(check_folder(options->output_directory));
        return options->profile ? check_folder(options->profile) : NULL;
    }
    TRY(check_file(options, program, subjects, options->output));
    if (options->log && paths_collide(options->log, options->output))
        return error_new(FDOTAP_ERR_USAGE, "-o and --log name the same file");
    if (!options->profile)
        return NULL;
    if (paths_collide(options->profile, options->output))
        return error_new(FDOTAP_ERR_USAGE, "-o and --profile name the same file");
    return check_file(options, program, subjects, options->profile);
}

// The length of the deepest folder that holds all subjects, with its last slash.
static size_t common_folder_length(const GPtrArray *subjects) {
    const char *first = ((struct subject *)subjects->pdata[0])->real_path;
    size_t length = strlen(first);
    for (size_t i = 0; i < subjects->len; i++) {
        const char *path = ((struct subject *)subjects->pdata[i])->real_path;
        while (first[length - 1] != '/' || strncmp(first, path, length) != 0)
            length--;
    }
    return length;
}

static fdotap_error *make_parent(const char *path) {
    g_autofree char *parent = g_path_get_dirname(path);
    return scratch_make_directories(parent);
}

// A destination that is a link is replaced where it leads.
static char *resolve(const char *destination) {
    return realpath(destination, NULL) ?: g_strdup(destination);
}

// The folder repeats the layout of the originals, so that a run path with $ORIGIN still holds.
static fdotap_error *place_in_folder(const optimize_options *options, const char *program,
                                     const GPtrArray *subjects, struct subject *subject) {
    const char *name = subject->real_path + common_folder_length(subjects);
    subject->destination = g_build_filename(options->output_directory, name, NULL);
    TRY(make_parent(subject->destination));
    if (options->profile && !subject->is_copied) {
        subject->profile = g_strconcat(options->profile, "/", name, ".fdata", NULL);
        TRY(make_parent(subject->profile));
    }
    return check_file(options, program, subjects, subject->destination);
}

static char *output_folder(const optimize_options *options) {
    return options->output ? g_path_get_dirname(options->output)
                           : g_strdup(options->output_directory);
}

fdotap_error *delivery_stage(const optimize_options *options, const char *program,
                             const GPtrArray *subjects, const char **ret_scratch) {
    if (options->output) // The subject may not have been known before.
        TRY(delivery_check(options, program, subjects));
    g_autofree char *folder = output_folder(options);
    TRY(scratch_make_directories(folder));
    TRY(scratch_directory(folder, ret_scratch));
    for (size_t i = 0; i < subjects->len; i++) {
        struct subject *subject = subjects->pdata[i];
        if (options->output) {
            subject->destination = g_strdup(options->output);
            subject->profile = g_strdup(options->profile);
        } else {
            TRY(place_in_folder(options, program, subjects, subject));
        }
        if (!subject->profile)
            subject->profile = g_strdup_printf("%s/%zu.fdata", *ret_scratch, i);
        g_autofree char *target = resolve(subject->destination);
        TRY(scratch_file(target, &subject->staged));
    }
    return NULL;
}

static fdotap_error *copy_links(const struct subject *subject) {
    g_autoptr(GPtrArray) names = subject_links(subject);
    g_autofree char *folder = g_path_get_dirname(subject->destination);
    g_autofree char *target = g_path_get_basename(subject->destination);
    for (size_t i = 0; i < names->len; i++) {
        g_autofree char *link = g_build_filename(folder, names->pdata[i], NULL);
        if (g_file_test(link, G_FILE_TEST_IS_SYMLINK))
            unlink(link);
        if (symlink(target, link) != 0)
            return error_from_errno(errno, "cannot create the link %s", link);
    }
    return NULL;
}

fdotap_error *delivery_finish(const optimize_options *options, const GPtrArray *subjects) {
    for (size_t i = 0; i < subjects->len; i++) {
        const struct subject *subject = subjects->pdata[i];
        auto_fd int fd = open(subject->staged, O_RDONLY | O_CLOEXEC);
        if (fd < 0 || futimens(fd, NULL) != 0 || fsync(fd) != 0)
            return error_from_errno(errno, "cannot write %s", subject->destination);
    }
    for (size_t i = 0; i < subjects->len; i++) {
        const struct subject *subject = subjects->pdata[i];
        g_autofree char *target = resolve(subject->destination);
        if (rename(subject->staged, target) != 0)
            return error_from_errno(errno, "cannot write %s", subject->destination);
        if (options->output_directory)
            TRY(copy_links(subject));
        log_info("wrote %s%s", subject->destination, subject->is_copied ? ", unchanged" : "");
    }
    return NULL;
}

void delivery_keep_profiles(const optimize_options *options, const GPtrArray *subjects) {
    for (size_t i = 0; !options->profile && i < subjects->len; i++) {
        const struct subject *subject = subjects->pdata[i];
        if (!subject->staged)
            continue;
        g_autofree char *kept = g_strconcat(subject->staged, ".fdata", NULL);
        if (rename(subject->profile, kept) == 0)
            log_info("the profile of %s is kept as %s", subject->original->path, kept);
    }
}
