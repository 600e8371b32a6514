#include "cli/optimize/behaviour.h"

#include "core/fd.h"
#include "core/log.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <xxhash.h>

aspect_array *behaviour_new(const GPtrArray *files) {
    static const char *const names[ASPECT_FIRST_FILE] = {"exit status", "output", "error output"};
    aspect_array *aspects = aspect_array_new();
    for (size_t i = 0; i < ASPECT_FIRST_FILE; i++)
        aspect_array_append(aspects, (struct aspect){.name = names[i]});
    for (size_t i = 0; i < files->len; i++)
        aspect_array_append(aspects, (struct aspect){.name = files->pdata[i]});
    return aspects;
}

static void mix(uint64_t *hash, const void *bytes, size_t size) {
    *hash = XXH3_64bits_withSeed(bytes, size, *hash);
}

// The length of the unit of time at the start of the text, with a blank before it, or else 0.
static size_t time_unit_length(const char *text, const char *end) {
    static const char *const units[] = {"s", "sec", "secs", "seconds", "ms", "us", "ns"};
    const char *word = text + (text < end && *text == ' ');
    size_t length = 0;
    while (word + length < end && g_ascii_isalnum(word[length]))
        length++;
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++)
        if (strlen(units[i]) == length && memcmp(word, units[i], length) == 0)
            return word + length - text;
    return 0;
}

// Test drivers print how long each test took, as in "Passed   0.05 sec". That is meant to change.
static void mix_without_times(const char *text, const char *end, struct observation *seen) {
    for (const char *next = text; next < end;) {
        const char *number = next++;
        if (!g_ascii_isdigit(*number))
            continue;
        while (next < end && (g_ascii_isdigit(*next) || *next == '.'))
            next++;
        size_t unit = time_unit_length(next, end);
        if (!unit || (number > text && g_ascii_isalpha(number[-1])))
            continue;
        while (number > text && number[-1] == ' ')
            number--;
        mix(&seen->value, text, number - text);
        seen->has_times = true;
        next += unit;
        text = next;
    }
    mix(&seen->value, text, end - text);
}

static fdotap_error *digest(int fd, const char *name, bool ignores_times,
                            struct observation *seen) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(fd, false, &error);
    if (!file)
        return error_new(FDOTAP_ERR_SYSTEM, "cannot read %s: %s", name, error->message);
    const char *text = g_mapped_file_get_contents(file);
    size_t size = g_mapped_file_get_length(file);
    if (size && ignores_times)
        mix_without_times(text, text + size, seen);
    else if (size)
        mix(&seen->value, text, size);
    seen->is_present |= size > 0;
    return NULL;
}

// A stamp changes with every write, and a digest only with the content.
enum reading { READ_STAMP, READ_CONTENT };

static fdotap_error *read_tree(const char *path, const struct stat *status, enum reading reading,
                               struct observation *seen);

// Links in a folder count by their names alone, so that none can lead in a circle.
static fdotap_error *read_folder(const char *path, enum reading reading, struct observation *seen) {
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, NULL, alphasort);
    fdotap_error *err = count < 0 ? error_from_errno(errno, "cannot read %s", path) : NULL;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        g_autofree char *inner = g_build_filename(path, name, NULL);
        struct stat status;
        mix(&seen->value, name, strlen(name));
        if (!err && !g_str_equal(name, ".") && !g_str_equal(name, "..") &&
            lstat(inner, &status) == 0)
            err = read_tree(inner, &status, reading, seen);
        free(entries[i]);
    }
    free(entries);
    return err;
}

static fdotap_error *read_tree(const char *path, const struct stat *status, enum reading reading,
                               struct observation *seen) {
    if (S_ISDIR(status->st_mode))
        return read_folder(path, reading, seen);
    if (!S_ISREG(status->st_mode))
        return NULL;
    if (reading == READ_STAMP) {
        uint64_t stamp[] = {status->st_ino, status->st_size, status->st_ctim.tv_sec,
                            status->st_ctim.tv_nsec};
        mix(&seen->value, stamp, sizeof stamp);
        return NULL;
    }
    auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_from_errno(errno, "cannot read %s", path);
    return digest(fd, path, false, seen);
}

static uint64_t stamp_of(const char *path) {
    struct stat status;
    struct observation seen = {0};
    if (stat(path, &status) == 0)
        fdotap_error_free(read_tree(path, &status, READ_STAMP, &seen));
    return seen.value;
}

void behaviour_before_run(aspect_array *aspects) {
    for (size_t i = ASPECT_FIRST_FILE; i < aspects->count; i++)
        aspects->items[i].stamp = stamp_of(aspects->items[i].name);
}

// A file that an earlier run left says nothing of this one.
static fdotap_error *observe_file(const struct aspect *file, enum run_kind kind,
                                  struct observation *seen) {
    struct stat status;
    if (stat(file->name, &status) == 0)
        return stamp_of(file->name) == file->stamp
                   ? NULL
                   : read_tree(file->name, &status, READ_CONTENT, seen);
    if (kind != RUN_FIRST)
        return NULL;
    return error_with_hint(error_from_errno(errno, "the command did not write %s", file->name),
                           "give --compare-file a path that it writes");
}

static bool are_equal(struct observation a, struct observation b) {
    return a.is_present == b.is_present && a.value == b.value;
}

static void note(struct aspect *aspect, enum run_kind kind, struct observation seen) {
    g_assert(kind != RUN_OPTIMIZED || aspect->has_original);
    if (kind == RUN_FIRST) {
        aspect->first = seen;
    } else if (!aspect->has_original) {
        aspect->original = seen;
        aspect->has_original = true;
    } else if (are_equal(seen, aspect->original)) {
        return;
    } else if (kind == RUN_ORIGINAL) {
        aspect->varies = true;
    } else {
        aspect->deviant = seen;
        aspect->deviates = true;
    }
}

fdotap_error *behaviour_after_run(aspect_array *aspects, enum run_kind kind, int wait_status,
                                  const int streams[STREAMS]) {
    for (size_t i = 0; i < aspects->count; i++) {
        struct aspect *aspect = &aspects->items[i];
        struct observation seen = {0};
        if (i == ASPECT_STATUS)
            seen = (struct observation){.is_present = true, .value = wait_status & ~WCOREFLAG};
        else if (i < ASPECT_FIRST_FILE)
            TRY(digest(streams[i - ASPECT_OUTPUT], "the command's output", true, &seen));
        else
            TRY(observe_file(aspect, kind, &seen));
        note(aspect, kind, seen);
    }
    return NULL;
}

static char *describe_status(struct observation seen) {
    int status = (int)seen.value;
    return WIFSIGNALED(status) ? g_strdup(g_strsignal(WTERMSIG(status)))
                               : g_strdup_printf("%d", WEXITSTATUS(status));
}

static fdotap_error *refuse_difference(const aspect_array *aspects, size_t index) {
    const struct aspect *aspect = &aspects->items[index];
    if (index == ASPECT_STATUS) {
        g_autofree char *got = describe_status(aspect->deviant);
        g_autofree char *wanted = describe_status(aspect->original);
        return error_new(FDOTAP_ERR_MISMATCH,
                         "the optimized binary's exit status differs: %s instead of %s", got,
                         wanted);
    }
    if (index == ASPECT_OUTPUT)
        return error_new(FDOTAP_ERR_MISMATCH, "the optimized binary's output differs");
    if (index >= ASPECT_FIRST_FILE)
        return error_new(FDOTAP_ERR_MISMATCH, "with the optimized binary, %s differs",
                         aspect->name);
    // Programs report their own timings there, so this alone is no reason to refuse.
    log_warning("the optimized binary's error output differs");
    return NULL;
}

static enum finding finding_of(const struct aspect *aspect) {
    if (aspect->varies)
        return FINDING_VARIES;
    if (aspect->deviates)
        return FINDING_DIFFERS;
    if (!are_equal(aspect->first, aspect->original))
        return FINDING_FIRST_DIFFERS;
    return aspect->original.is_present ? FINDING_SAME : FINDING_NOTHING;
}

fdotap_error *behaviour_judge(aspect_array *aspects) {
    const char *changed = NULL;
    for (size_t i = 0; i < aspects->count; i++) {
        struct aspect *aspect = &aspects->items[i];
        aspect->finding = finding_of(aspect);
        if (aspect->finding == FINDING_DIFFERS)
            TRY(refuse_difference(aspects, i));
        if (aspect->finding == FINDING_FIRST_DIFFERS && !changed)
            changed = aspect->name;
    }
    // Runs that found the work done agree in everything, and prove nothing.
    for (size_t i = 0; changed && i < aspects->count; i++)
        if (aspects->items[i].finding == FINDING_SAME)
            aspects->items[i].finding = FINDING_FIRST_DIFFERS;
    if (changed)
        log_warning("the first run differs from the later ones (%s), so they may not do its work; "
                    "--prepare COMMAND resets state before each run",
                    changed);
    else if (!behaviour_is_proved(aspects))
        log_warning("there is no output to compare, so the new binary's results are unchecked; "
                    "--compare-file PATH names a file that the command writes");
    return NULL;
}

bool behaviour_is_proved(const aspect_array *aspects) {
    for (size_t i = ASPECT_OUTPUT; i < aspects->count; i++)
        if (i != ASPECT_ERRORS && aspects->items[i].finding == FINDING_SAME)
            return true;
    return false;
}
