// The input as a binary with DWARF.

#include "core/fd.h"
#include "symbolizer/inline_stacks.h"
#include "tests/fuzz/target.h"

#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_unsetenv("DEBUGINFOD_URLS");
    auto_fd int fd = memfd_create("binary", MFD_CLOEXEC);
    if (fd < 0 || write(fd, data, size) != (ssize_t)size)
        abort();
    g_autoptr(elf_file) binary = NULL;
    g_autoptr(debug_info) info = NULL;
    g_autoptr(fdotap_error) err =
        elf_file_adopt(g_steal_fd(&fd), "binary", &binary) ?: debug_info_open(binary, NULL, &info);
    if (err)
        return 0;
    debug_info_symbol_file(info);
    uint64_t addresses[256];
    for (size_t i = 0; i < G_N_ELEMENTS(addresses); i++)
        addresses[i] = 0x200 + 4 * i; // Where the seeds have their code.
    g_autoptr(inline_stacks) stacks = NULL;
    fdotap_error_free(inline_stacks_find(info, addresses, G_N_ELEMENTS(addresses),
                                         INLINE_STACKS_FILES | INLINE_STACKS_CLANG_NAMES |
                                             INLINE_STACKS_STATEMENTS,
                                         &stacks)
                          ?: inline_stacks_require_decl_lines(stacks, binary));
    struct debug_summary summary;
    debug_info_summarize(info, &summary);
    debug_summary_deinit(&summary);
    return 0;
}
