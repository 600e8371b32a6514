#include "writer/sample/names.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

static const char unique[] = ".__uniq.";

size_t name_stem_length(const char *name) {
    for (const char *c = name;; c++) {
        c += strcspn(c, ".@");
        if (*c != '.')
            return c - name;
        if (g_str_has_prefix(c, unique))
            c += strlen(unique) - 1;
        else if (c[1] == '.') // Rust spells "::" as "..", and "->" as ".$GT$".
            c++;
        else if (c > name && c[1] != '$')
            return c - name;
    }
}

static size_t without_last(const char *name, size_t length, const char *suffix) {
    const char *dot = memrchr(name, '.', length);
    size_t end = dot ? dot + 1 - name : 0, size = strlen(suffix);
    return end > size && memcmp(name + end - size, suffix, size) == 0 ? end - size : length;
}

size_t name_llvm_length(const char *name) {
    return without_last(name, without_last(name, strlen(name), ".llvm."), ".part.");
}

static bool ends_in(const char *name, size_t length, const char *suffix) {
    size_t size = strlen(suffix);
    return length > size && memcmp(name + length - size, suffix, size) == 0;
}

// The length without the first of the NULL-ended `suffixes` that fits.
static size_t without_any(const char *name, size_t length, const char *const *suffixes) {
    for (; *suffixes; suffixes++)
        if (ends_in(name, length, *suffixes))
            return length - strlen(*suffixes);
    return length;
}

size_t name_llvm_unsplit_length(const char *name) {
    static const char *const pieces[] = {".resume", ".destroy", ".cleanup", ".noalloc", NULL};
    return without_any(name, without_last(name, strlen(name), ".llvm."), pieces);
}

// LLVM cuts a name at its first dot, even one that Rust wrote for "::". It spares only the
// functions that Clang marks: those with unique names, but not their OpenMP regions, and the
// helpers of coroutines.
size_t name_llvm_function_length(const char *name) {
    bool is_spared = (strstr(name, unique) && !strstr(name, ".omp_outlined")) ||
                     strstr(name, ".__await_suspend_wrapper_");
    if (is_spared)
        return without_last(name, name_llvm_unsplit_length(name), ".part.");
    // OpenMP tasks would be left without a name, and a unit's initializer runs once. Neither is in
    // the symbol list, so neither is taken for cold.
    if (*name == '.' || g_str_has_prefix(name, "_GLOBAL__sub_I_"))
        return name_llvm_length(name);
    return strcspn(name, ".");
}

// "_ZGVbN4v_f" is a vector variant of f, from `#pragma omp declare simd`.
static const char *without_vector_prefix(const char *name) {
    const char *end = g_str_has_prefix(name, "_ZGV") ? strchr(name + 1, '_') : NULL;
    return end && end[1] ? end + 1 : name;
}

static size_t without_number(const char *name, size_t length) {
    size_t end = length;
    while (end && g_ascii_isdigit(name[end - 1]))
        end--;
    return end && end < length && name[end - 1] == '.' ? end - 1 : length;
}

// Up to release 15, GCC cuts every name at its first dot. Release 16 tells apart what exists when
// it reads the profile: OpenMP regions, the pieces of coroutines, target clones and nested
// functions.
const char *name_in_gcc(const char *name, uint32_t gcov_version, size_t *ret_length) {
    static const char *const made_later[] = {".isra",    ".constprop",  ".part",
                                             ".cold",    ".lto_priv",   ".simdclone",
                                             "._loopfn", ".localalias", NULL};
    name = without_vector_prefix(name);
    if (gcov_version != 3) {
        *ret_length = name_stem_length(name);
        return name;
    }
    size_t length = strcspn(name, "@");
    for (;;) {
        size_t unnumbered = without_number(name, length);
        size_t shorter = without_any(name, unnumbered, made_later);
        if (shorter == unnumbered)
            break;
        length = shorter;
    }
    *ret_length = length;
    return name;
}
