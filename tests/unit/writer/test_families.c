#include "tests/support/test.h"

#include "writer/family.h"

// The check before a recording gives writers such a job.
static void test_every_format_refuses_a_job_without_counts(void **state) {
    elf_file *file = NULL;
    assert_ok(elf_file_open("/proc/self/exe", &file));
    struct binary_id id = elf_file_id(file);
    g_autoptr(fdotap_recording) empty = fdotap_recording_new();
    g_autoptr(writer_job) job =
        writer_job_new(empty, recording_binary(empty, &id, file->path), file, NULL);
    FILE *out = tmpfile();
    assert_non_null(out);
    FOR_EACH_ROW(family, format, outputs) {
        g_autoptr(fdotap_error) err = format->write(job, out);
        assert_non_null(err);
    }
    fclose(out);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_format_refuses_a_job_without_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
