#include "symbolizer/language.h"

#include <string.h>

static bool section_mentions(const elf_file *binary, const char *name, const char *text) {
    struct cursor contents = elf_file_contents(binary, name);
    return memmem(contents.data, contents.size, text, strlen(text));
}

bool language_is_go(const elf_file *binary) {
    return elf_file_section(binary, ".go.buildinfo", NULL) ||
           elf_file_section(binary, ".note.go.buildid", NULL);
}

// Go and Rust come first, because their programs often link C++ libraries.
enum language language_of(const elf_file *binary) {
    if (language_is_go(binary))
        return LANGUAGE_GO;
    if (section_mentions(binary, ".comment", "rustc version") ||
        section_mentions(binary, ".rodata", "/rustc/")) // The paths in the messages of panics.
        return LANGUAGE_RUST;
    if (section_mentions(binary, ".dynstr", "libstdc++.so") ||
        section_mentions(binary, ".dynstr", "libc++.so") ||
        section_mentions(binary, ".strtab", "__gxx_personality"))
        return LANGUAGE_CXX;
    return LANGUAGE_C;
}

static const char *const c_hints[NEED_COUNT] = {
    [NEED_BUILD_ID] = "link with -Wl,--build-id",
    [NEED_SYMBOLS] = "link without -s and do not strip it",
    [NEED_RELOCATIONS] = "link with -Wl,--emit-relocs",
    [NEED_DEBUG_INFORMATION] = "compile every source file with -g",
    [NEED_OPTIMIZATION] = "compile with -O2",
};

static const char *const rust_hints[NEED_COUNT] = {
    [NEED_BUILD_ID] = "build with RUSTFLAGS=-Clink-arg=-Wl,--build-id",
    [NEED_SYMBOLS] = "set strip = false in Cargo's profile, or build without -Cstrip=symbols",
    [NEED_RELOCATIONS] = "build with RUSTFLAGS=-Clink-arg=-Wl,--emit-relocs",
    [NEED_DEBUG_INFORMATION] = "set debug = 1 in Cargo's profile, or build with -Cdebuginfo=1",
    [NEED_OPTIMIZATION] = "build with cargo build --release, or with -Copt-level=3",
};

static const char *const go_hints[NEED_COUNT] = {
    [NEED_BUILD_ID] = "build with go build -ldflags=-B=gobuildid",
    [NEED_SYMBOLS] = "build without -s in -ldflags and do not strip it",
    [NEED_RELOCATIONS] = "llvm-bolt does not support Go programs, so use go build -pgo instead",
    [NEED_DEBUG_INFORMATION] = "build with go build, without -s and -w in -ldflags",
    [NEED_OPTIMIZATION] = "build without -N and -l in -gcflags",
};

const char *build_hint(enum language language, enum build_need need) {
    static const char *const *const hints[] = {
        [LANGUAGE_C] = c_hints,
        [LANGUAGE_CXX] = c_hints,
        [LANGUAGE_RUST] = rust_hints,
        [LANGUAGE_GO] = go_hints,
    };
    g_assert(need < NEED_COUNT);
    return hints[language][need];
}
