// Records a command twice, merges the two recordings, and writes a profile for llvm-bolt.
//
//   cc record_and_convert.c $(pkg-config --cflags --libs fdotap) -o record_and_convert
//   ./record_and_convert app.fdata ./app input.txt
#include <fdotap/fdotap.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void check(fdotap_error *err) {
    if (!err)
        return;
    fprintf(stderr, "error: %s\n", fdotap_error_message(err));
    if (fdotap_error_hint(err))
        fprintf(stderr, "hint: %s\n", fdotap_error_hint(err));
    fdotap_error_free(err);
    exit(EXIT_FAILURE);
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fprintf(stderr, "usage: %s PROFILE COMMAND [ARG...]\n", argv[0]);
        return EXIT_FAILURE;
    }
    struct fdotap_record_options options = {
        .size = sizeof options,
        .command = (const char *const *)argv + 2,
    };
    fdotap_recording *total = fdotap_recording_new();
    for (int run = 0; run < 2; run++) {
        fdotap_recording *recording;
        check(fdotap_record(&options, NULL, &recording));
        check(fdotap_recording_merge(total, recording, 1));
        fdotap_recording_free(recording);
    }

    fdotap_converter *converter = fdotap_converter_new();
    check(fdotap_converter_add_output(converter, "bolt", argv[1]));
    check(fdotap_converter_run(converter, total));
    printf("%s: %" PRIu64 " samples\n", argv[1], fdotap_recording_samples(total));
    fdotap_converter_free(converter);
    fdotap_recording_free(total);
    return EXIT_SUCCESS;
}
