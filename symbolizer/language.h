// The language that a binary is written in, and how its toolchain is told to keep what profiles
// need. Every hint about building a program comes from here.
#pragma once

#include "core/elf_file.h"

enum language { LANGUAGE_C, LANGUAGE_CXX, LANGUAGE_RUST, LANGUAGE_GO };

// Works on stripped files too. A program in another language counts as C.
enum language language_of(const elf_file *binary);

// Quicker for a large file.
bool language_is_go(const elf_file *binary);

enum build_need {
    NEED_BUILD_ID,
    NEED_SYMBOLS,
    NEED_RELOCATIONS,
    NEED_DEBUG_INFORMATION,
    NEED_OPTIMIZATION,
    NEED_COUNT,
};

// What to do to meet the need, such as "link with -Wl,--build-id".
const char *build_hint(enum language language, enum build_need need);
