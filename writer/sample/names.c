#include "writer/sample/names.h"

#include <glib.h>
#include <string.h>

size_t name_stem_length(const char *name) {
    static const char unique[] = ".__uniq.";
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
