#include "symbolizer/bolt_readiness.h"

fdotap_error *bolt_check_symbols(const elf_file *binary) {
    if (elf_file_section(binary, ".symtab", NULL))
        return NULL;
    return error_with_hint(
        error_new(FDOTAP_ERR_NO_SYMBOLS, "%s is stripped: it has no symbol table", binary->path),
        "link without -s and do not strip it (in Cargo, strip = false)");
}

fdotap_error *bolt_check_relocations(const elf_file *binary) {
    static const char *const sections[] = {".rela.text", ".crel.text", ".rel.text"};
    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++)
        if (elf_file_section(binary, sections[i], NULL))
            return NULL;
    return error_with_hint(error_new(FDOTAP_ERR_UNSUPPORTED,
                                     "%s has no relocations, so llvm-bolt cannot move functions",
                                     binary->path),
                           "link with -Wl,--emit-relocs (rustc: -C link-arg=-Wl,--emit-relocs)");
}

fdotap_error *bolt_check_original(const elf_file *binary) {
    if (!elf_file_section(binary, ".note.bolt_info", NULL))
        return NULL;
    return error_with_hint(
        error_new(FDOTAP_ERR_UNSUPPORTED, "%s has been through llvm-bolt already", binary->path),
        "optimize the binary that the linker made");
}
