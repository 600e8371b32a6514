#include "tests/support/test.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

void assert_ok(fdotap_error *err) {
    if (err)
        fail_msg("unexpected error: %s", err->message);
}

void assert_error(fdotap_error *err, enum fdotap_errc code, const char *text) {
    if (!err) {
        fail_msg("expected an error with \"%s\"", text);
        return;
    }
    if (err->code != code || !(strstr(err->message, text) || strstr(err->hint ?: "", text)))
        fail_msg("expected error %d with \"%s\", got %d: %s", code, text, err->code, err->message);
    fdotap_error_free(err);
}

static char *scratch_dir;

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk) {
    return remove(path);
}

static void remove_scratch_dir(void) {
    nftw(scratch_dir, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

char *scratch_path(const char *name) {
    if (!scratch_dir) {
        scratch_dir = g_dir_make_tmp("fdotap-test-XXXXXX", NULL);
        assert_non_null(scratch_dir);
        atexit(remove_scratch_dir);
    }
    return g_build_filename(scratch_dir, name, NULL);
}

char *source_path(const char *relative) {
    return g_build_filename(SOURCE_DIR, relative, NULL);
}

char *corpus_unpack(const char *name) {
    char packed[4096];
    g_snprintf(packed, sizeof packed, "%s/../shared/corpus/%s.data.xz", SOURCE_DIR, name);
    if (!g_file_test(packed, G_FILE_TEST_EXISTS))
        skip();
    char *path = scratch_path(name);
    char *argv[] = {"sh", "-c", "xz -dc \"$0\" >\"$1\"", packed, path, NULL};
    int status;
    assert_true(
        g_spawn_sync(NULL, argv, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, NULL, NULL, &status, NULL));
    assert_int_equal(status, 0);
    return path;
}
