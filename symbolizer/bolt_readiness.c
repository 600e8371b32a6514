#include "symbolizer/bolt_readiness.h"

#include "symbolizer/language.h"

fdotap_error *bolt_check_symbols(const elf_file *binary) {
    if (elf_file_section(binary, ".symtab", NULL))
        return NULL;
    return error_with_hint(
        error_new(FDOTAP_ERR_NO_SYMBOLS, "%s is stripped: it has no symbol table", binary->path),
        "%s", build_hint(language_of(binary), NEED_SYMBOLS));
}

fdotap_error *bolt_check_relocations(const elf_file *binary) {
    static const char *const sections[] = {".rela.text", ".crel.text", ".rel.text"};
    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++)
        if (elf_file_section(binary, sections[i], NULL))
            return NULL;
    return error_with_hint(error_new(FDOTAP_ERR_UNSUPPORTED,
                                     "%s has no relocations, so llvm-bolt cannot move functions",
                                     binary->path),
                           "%s", build_hint(language_of(binary), NEED_RELOCATIONS));
}

fdotap_error *bolt_check_original(const elf_file *binary) {
    if (!elf_file_section(binary, ".note.bolt_info", NULL))
        return NULL;
    return error_with_hint(
        error_new(FDOTAP_ERR_UNSUPPORTED, "%s has been through llvm-bolt already", binary->path),
        "optimize the binary that the linker made");
}
