#include "symbolizer/demangle.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1 // Or libiberty declares it a second time, differently.
#include <libiberty/demangle.h>

char *demangle(const char *name) {
    size_t length = strcspn(name, "@/");
    g_autofree char *mangled = g_strndup(name, length);
    char *plain = cplus_demangle(mangled, DMGL_AUTO | DMGL_PARAMS | DMGL_ANSI);
    char *result = plain ? g_strconcat(plain, name + length, NULL) : g_strdup(name);
    free(plain);
    return result;
}
