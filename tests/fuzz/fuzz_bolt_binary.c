// An ELF file's symbols, stubs, unwind tables, jump tables and translation note, on the way to
// fdata.
#include "tests/fuzz/target.h"

#include "symbolizer/symbols.h"
#include "writer/bolt/profile.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

// A return to each function, and to the bytes after its start, with traces of some lengths.
static GArray *invent_branches(const symbols *index) {
    GArray *branches = g_array_new(false, false, sizeof(struct branch_count));
    size_t count;
    const struct symbol *functions = symbols_functions(index, &count);
    for (size_t i = 0; i < MIN(count, 64); i++) {
        for (uint64_t step = 0; step < 32; step++) {
            uint64_t start = functions[i].address;
            struct branch_count branch = {step == 31 ? start : ADDRESS_OUTSIDE, start + step / 30,
                                          start + step, 1};
            g_array_append_val(branches, branch);
        }
    }
    return branches;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int fd = memfd_create("binary", 0);
    if (write(fd, data, size) != (ssize_t)size)
        abort();
    g_autoptr(elf_file) binary = NULL;
    g_autoptr(fdotap_error) err = elf_file_adopt(fd, "binary", &binary);
    if (err)
        return 0;
    g_autoptr(symbols) index = symbols_load(binary, NULL);
    symbols_function_named(index, "main");
    symbols_data_at(index, binary->header.e_entry);
    g_autoptr(GArray) branches = invent_branches(index);
    g_autoptr(GArray) none = g_array_new(false, false, sizeof(struct ip_count));
    g_autoptr(fdata) profile = NULL;
    err = bolt_profile_build(binary, &(struct bolt_counts){branches, none}, &profile);
    return 0;
}
