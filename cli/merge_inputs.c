#include "cli/merge_inputs.h"

#include "core/output.h"
#include "core/text.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <xxhash.h>

enum { MAX_INPUTS = 1 << 24 };

static void clear_input(void *data) {
    g_free(((struct weighted_input *)data)->path);
}

merge_inputs *merge_inputs_create(void) {
    merge_inputs *inputs = merge_inputs_new();
    g_array_set_clear_func(&inputs->raw, clear_input);
    return inputs;
}

void merge_inputs_put(merge_inputs *inputs, const char *path, uint64_t weight) {
    merge_inputs_append(inputs, (struct weighted_input){.path = g_strdup(path), .weight = weight});
}

static fdotap_error *check_room(const merge_inputs *inputs, size_t more) {
    if (inputs->count + more <= MAX_INPUTS)
        return NULL;
    return error_with_hint(
        error_new(FDOTAP_ERR_TOO_LARGE, "more inputs than the limit of %d", MAX_INPUTS),
        "merge them in groups, and then merge the groups");
}

static int is_visible(const struct dirent *entry) {
    return entry->d_name[0] != '.';
}

static bool is_input(const char *path, const struct input_search *search) {
    if (paths_collide(path, search->output_path))
        return false;
    if (g_file_test(path, G_FILE_TEST_IS_REGULAR) || input_is_perf_directory(path))
        return true;
    return search->is_recursive && g_file_test(path, G_FILE_TEST_IS_DIR) &&
           !g_file_test(path, G_FILE_TEST_IS_SYMLINK);
}

fdotap_error *merge_inputs_add(merge_inputs *inputs, const char *path, uint64_t weight,
                               const struct input_search *search) {
    TRY(check_room(inputs, 1));
    if (!g_file_test(path, G_FILE_TEST_IS_DIR) || input_is_perf_directory(path)) {
        merge_inputs_put(inputs, path, weight);
        return NULL;
    }
    g_autofree struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_visible, alphasort);
    if (count < 0)
        return error_from_errno(errno, "cannot list %s", path);
    fdotap_error *err = NULL;
    for (int i = 0; i < count; i++) {
        g_autofree char *file = g_build_filename(path, entries[i]->d_name, NULL);
        if (!err && is_input(file, search))
            err = merge_inputs_add(inputs, file, weight, search);
        free(entries[i]);
    }
    return err;
}

void merge_inputs_keep_shard(merge_inputs *inputs, uint64_t index, uint64_t count) {
    size_t kept = 0;
    for (size_t i = 0; i < inputs->count; i++) {
        struct weighted_input file = inputs->items[i];
        g_autofree char *name = g_path_get_basename(file.path);
        if (XXH3_64bits(name, strlen(name)) % count != index)
            continue;
        inputs->items[i] = inputs->items[kept];
        inputs->items[kept++] = file;
    }
    g_array_set_size(&inputs->raw, kept);
}

fdotap_error *parse_weighted_input(const char *text, uint64_t *ret_weight, const char **ret_path) {
    size_t length = strcspn(text, ",");
    g_autofree char *number = g_strstrip(g_strndup(text, length));
    const char *path = text + length + (text[length] == ',');
    *ret_path = path + strspn(path, " \t");
    if (!g_ascii_string_to_unsigned(number, 10, 1, UINT64_MAX, ret_weight, NULL) || !**ret_path)
        return error_with_hint(error_new(FDOTAP_ERR_USAGE, "'%s' is not WEIGHT,FILE", text),
                               "a weight is a whole number from 1, as in 3,app.rec");
    return NULL;
}

static fdotap_error *add_line(merge_inputs *inputs, const char *start, size_t length,
                              const struct input_search *search) {
    if (length > PATH_MAX || memchr(start, '\0', length))
        return error_with_hint(error_new(FDOTAP_ERR_MALFORMED, "not a path"),
                               "list one file on each line, in UTF-8");
    g_autofree char *line = g_strchug(g_strndup(start, length));
    const char *path = line;
    uint64_t weight = 1;
    if (*line == '#')
        return NULL;
    if (line[strspn(line, "0123456789.- \t")] == ',' && !g_file_test(line, G_FILE_TEST_EXISTS)) {
        fdotap_error *err = parse_weighted_input(line, &weight, &path);
        if (err) {
            err->code = FDOTAP_ERR_MALFORMED;
            return err;
        }
    }
    return merge_inputs_add(inputs, path, weight, search);
}

static size_t count_entries(struct lines lines) {
    size_t count = 0;
    const char *line;
    for (size_t length; lines_next(&lines, &line, &length);)
        count += line[strspn(line, " \t")] != '#'; // A line always has more than blanks.
    return count;
}

fdotap_error *merge_inputs_add_list(merge_inputs *inputs, const char *list_path,
                                    const struct input_search *search) {
    g_autoptr(input) in = NULL;
    g_autoptr(GBytes) contents = NULL;
    TRY(input_open(list_path, &in));
    TRY(input_contents(in, &contents));
    struct lines lines = lines_over(g_bytes_get_data(contents, NULL), g_bytes_get_size(contents));
    TRY(error_in(check_room(inputs, count_entries(lines)), "%s", in->name));
    const char *line;
    for (size_t length; lines_next(&lines, &line, &length);)
        TRY(error_in(add_line(inputs, line, length, search), "%s:%zu", in->name, lines.number));
    return NULL;
}
