#include "tests/support/test.h"

#include "core/binary_cache.h"
#include "core/fd.h"
#include "core/output.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum { STRANGER = 12345 };

static void assert_contents(const char *path, const char *want) {
    g_autofree char *contents = NULL;
    assert_true(g_file_get_contents(path, &contents, NULL, NULL));
    assert_string_equal(contents, want);
}

static char *file_with(const char *name, const char *contents) {
    char *path = scratch_path(name);
    assert_ok(output_write_file(path, OUTPUT_PRIVATE, contents, strlen(contents)));
    return path;
}

static void test_appears_only_on_commit(void **state) {
    g_autofree char *path = file_with("commit", "old");
    for (int commits = 0; commits < 2; commits++) {
        g_autoptr(output) out = NULL;
        assert_ok(output_open(path, OUTPUT_PRIVATE, &out));
        fputs("new", output_stream(out));
        assert_ok(output_flush(out));
        assert_contents(path, "old");
        if (commits)
            assert_ok(output_commit(out));
    }
    assert_contents(path, "new");
    struct stat info;
    assert_int_equal(stat(path, &info), 0);
    assert_int_equal(info.st_mode & 0777, 0600);
}

static void test_a_failed_write_names_its_cause(void **state) {
    g_autofree char *path = file_with("limited", "old");
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){5000, before.rlim_max});
    g_autoptr(output) out = NULL;
    assert_ok(output_open(path, OUTPUT_SHARED, &out));
    for (int i = 0; i < 10000; i++)
        fputs("many bytes", output_stream(out));
    fdotap_error *err = output_commit(out);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_error(err, FDOTAP_ERR_SYSTEM, "too large");
    assert_contents(path, "old");
}

static size_t entries_in(const char *folder) {
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    size_t count = 0;
    while (g_dir_read_name(listing))
        count++;
    return count;
}

// Stands in for the C library's, since no real file system fails at the last step on demand.
static const char *unreachable_name;
static bool lacks_exchange;

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): those are reserved.
int renameat2(int from_folder, const char *from, int to_folder, const char *to, unsigned flags) {
    if (g_strcmp0(to, unreachable_name) != 0 && !(flags && lacks_exchange))
        return (int)syscall(SYS_renameat2, from_folder, from, to_folder, to, flags);
    errno = flags ? EINVAL : EIO;
    return -1;
}

static const struct together_case {
    const char *name;
    bool last_fails, lacks_exchange;
} together_cases[] = {
    {"all appear"},
    {"none appears", .last_fails = true},
    {"all appear without exchange", .lacks_exchange = true},
    {"none appears without exchange", .last_fails = true, .lacks_exchange = true},
};

static void test_several_outputs(void **state) {
    const struct together_case *t = *state;
    g_autofree char *folder = scratch_path(t->name);
    assert_int_equal(mkdir(folder, 0700), 0);
    g_autofree char *replaced = g_build_filename(folder, "replaced", NULL);
    g_autofree char *fresh = g_build_filename(folder, "fresh", NULL);
    g_autofree char *last = g_build_filename(folder, "last", NULL);
    assert_ok(output_write_file(replaced, OUTPUT_SHARED, "old", 3));
    const char *paths[] = {replaced, fresh, last};
    output *outputs[G_N_ELEMENTS(paths)];
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        assert_ok(output_open(paths[i], OUTPUT_SHARED, &outputs[i]));
        fputs("new", output_stream(outputs[i]));
    }
    unreachable_name = t->last_fails ? "last" : NULL;
    lacks_exchange = t->lacks_exchange;
    fdotap_error *err = output_commit_all(outputs, G_N_ELEMENTS(outputs));
    for (size_t i = 0; i < G_N_ELEMENTS(outputs); i++)
        output_free(outputs[i]);
    if (t->last_fails)
        assert_error(err, FDOTAP_ERR_SYSTEM, last);
    else
        assert_ok(err);
    assert_contents(replaced, t->last_fails ? "old" : "new");
    assert_int_equal(entries_in(folder), t->last_fails ? 1 : G_N_ELEMENTS(paths));
}

static void test_a_name_that_is_too_long_fails_the_check(void **state) {
    g_autofree char *name = g_strnfill(NAME_MAX + 1, 'x'), *path = scratch_path(name);
    assert_error(output_check(path), FDOTAP_ERR_SYSTEM, "too long");
}

static void test_our_own_link_is_followed(void **state) {
    g_autofree char *target = file_with("target", "old"), *link = scratch_path("link");
    assert_int_equal(symlink(target, link), 0);
    assert_ok(output_write_file(link, OUTPUT_SHARED, "new", 3));
    assert_contents(target, "new");
}

static void test_a_strangers_link_and_pipe_are_replaced(void **state) {
    if (geteuid() != 0)
        skip();
    g_autofree char *victim = file_with("victim", "old");
    g_autofree char *link = scratch_path("trap"), *pipe = scratch_path("pipe");
    assert_int_equal(symlink(victim, link) | mkfifo(pipe, 0666), 0);
    assert_int_equal(lchown(link, STRANGER, STRANGER) | chown(pipe, STRANGER, STRANGER), 0);
    assert_ok(output_write_file(link, OUTPUT_PRIVATE, "new", 3));
    assert_ok(output_write_file(pipe, OUTPUT_PRIVATE, "new", 3));
    assert_contents(victim, "old");
    assert_contents(link, "new");
    assert_contents(pipe, "new");
}

static void test_the_cache_is_private(void **state) {
    g_autofree char *source = file_with("binary", "code"), *directory = scratch_path("a/cache");
    auto_fd int fd = open(source, O_RDONLY);
    struct binary_id id = binary_id_make(BINARY_ID_BUILD, "\x12\x34", 2);
    assert_ok(binary_cache_store(directory, 100, &id, fd));
    g_autofree char *copy = scratch_path("a/cache/1234"), *parent = scratch_path("a");
    assert_contents(copy, "code");
    struct stat info;
    assert_int_equal(stat(directory, &info), 0);
    assert_int_equal(info.st_mode & 0777, 0700);
    assert_int_equal(chmod(parent, 0777), 0);
    assert_error(binary_cache_store(directory, 100, &id, fd), FDOTAP_ERR_PERMISSION,
                 "another user");
    if (chmod(parent, 0755) == 0 && chown(parent, STRANGER, STRANGER) == 0)
        assert_error(binary_cache_store(directory, 100, &id, fd), FDOTAP_ERR_PERMISSION,
                     "another user");
}

static void store_aged(const char *directory, const char *id_byte, int fd, time_t age) {
    struct binary_id id = binary_id_make(BINARY_ID_BUILD, id_byte, 1);
    assert_ok(binary_cache_store(directory, 12, &id, fd));
    g_autofree char *path = binary_cache_path(directory, &id);
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = time(NULL) - age}};
    assert_int_equal(age ? utimensat(AT_FDCWD, path, times, 0) : 0, 0);
}

static void test_the_cache_drops_what_was_needed_longest_ago(void **state) {
    g_autofree char *source = file_with("binary", "code"), *directory = scratch_path("capped");
    auto_fd int fd = open(source, O_RDONLY);
    store_aged(directory, "\x01", fd, 300);
    store_aged(directory, "\x02", fd, 200);
    store_aged(directory, "\x03", fd, 100);
    g_autofree char *foreign = file_with("capped/notes", "more than twelve bytes");
    store_aged(directory, "\x01", fd, 0);
    store_aged(directory, "\x04", fd, 0);
    struct binary_id id = binary_id_make(BINARY_ID_BUILD, "\x05", 1);
    assert_error(binary_cache_store(directory, 3, &id, fd), FDOTAP_ERR_TOO_LARGE, "limit of 3");
    for (int i = 1; i <= 5; i++) {
        g_autofree char *path = g_strdup_printf("%s/%02d", directory, i);
        assert_int_equal(g_file_test(path, G_FILE_TEST_EXISTS), i != 2 && i != 5);
    }
    assert_contents(foreign, "more than twelve bytes");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_appears_only_on_commit),
        cmocka_unit_test(test_a_failed_write_names_its_cause),
        cmocka_unit_test(test_a_name_that_is_too_long_fails_the_check),
        cmocka_unit_test(test_our_own_link_is_followed),
        cmocka_unit_test(test_a_strangers_link_and_pipe_are_replaced),
        cmocka_unit_test(test_the_cache_is_private),
        cmocka_unit_test(test_the_cache_drops_what_was_needed_longest_ago),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return failures + RUN_ROWS(test_several_outputs, together_cases);
}
