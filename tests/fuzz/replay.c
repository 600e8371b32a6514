// Runs a fuzz target once on each file named. A fault shows as a crash or a sanitizer report.
#include "tests/fuzz/target.h"

#include <glib.h>

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        g_autofree char *contents = NULL;
        g_autoptr(GError) error = NULL;
        gsize size;
        if (!g_file_get_contents(argv[i], &contents, &size, &error)) {
            g_printerr("%s\n", error->message);
            return 1;
        }
        // An exact copy has no terminator, so ASan sees a read one byte past the end.
        g_autofree uint8_t *exact = g_memdup2(contents, size);
        LLVMFuzzerTestOneInput(exact, size);
    }
    return 0;
}
