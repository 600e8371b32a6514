// llvm-bolt's address translation note.
#include "tests/fuzz/target.h"

#include "symbolizer/bat.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_autoptr(bat) tables = NULL;
    g_autoptr(fdotap_error) err = bat_parse(data, size, &tables);
    for (uint64_t address = 0; !err && address < 128; address++) {
        const struct bat_function *function = bat_function_at(tables, address);
        if (function)
            bat_translate(function, address, address % 2);
    }
    return 0;
}
