// cmocka, and the helpers that every unit test uses.
#pragma once

#include "core/error.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

// Fails the test with the error's message.
void assert_ok(fdotap_error *err);

// Expects this code, and `text` somewhere in the message or the hint. Frees the error.
void assert_error(fdotap_error *err, enum fdotap_errc code, const char *text);

// A path in a folder that is removed when the program ends. The caller frees it.
char *scratch_path(const char *name);

// A path in the source tree. The caller frees it.
char *source_path(const char *relative);

// Unpacks ../shared/corpus/NAME.data.xz to a scratch path, or skips the test without it.
char *corpus_unpack(const char *name);

// Runs `test` once for each row of the array `rows`, under the row's `name`.
#define RUN_ROWS(test, rows)                                                                       \
    ({                                                                                             \
        struct CMUnitTest row_tests[G_N_ELEMENTS(rows)];                                           \
        for (size_t row = 0; row < G_N_ELEMENTS(rows); row++)                                      \
            row_tests[row] = (struct CMUnitTest){(rows)[row].name, test,                           \
                                                 .initial_state = (void *)&(rows)[row]};           \
        cmocka_run_group_tests_name(#test, row_tests, NULL, NULL);                                 \
    })
