#include "writer/indexed/names.h"

#include "core/bytes.h"
#include "writer/indexed/damage.h"

#include <zlib.h>

#define SEPARATOR '\1'
// Names repeat much, but this is far beyond what those of a program reach.
#define MAX_EXPANSION 256

bool names_can_hold(const char *name) {
    return *name && !strchr(name, SEPARATOR);
}

static bool split(const char *text, size_t size, GPtrArray *names) {
    if (memchr(text, 0, size))
        return false;
    for (size_t start = 0, length; start < size; start += length + 1) {
        const char *end = memchr(text + start, SEPARATOR, size - start) ?: text + size;
        length = end - (text + start);
        if (!length)
            return false;
        g_ptr_array_add(names, g_strndup(text + start, length));
    }
    return true;
}

fdotap_error *names_read(struct cursor *c, const char *part, GPtrArray *names) {
    struct cursor blob = cursor_slice(c, cursor_le64(c));
    cursor_bytes(c, -blob.size % 8);
    if (c->failed)
        return indexed_truncated(part);
    while (cursor_left(&blob)) {
        uint64_t size = cursor_uleb(&blob);
        uint64_t packed_size = size ? cursor_uleb(&blob) : 0; // Zeros may pad a chunk.
        const char *text = cursor_bytes(&blob, packed_size ?: size);
        g_autofree char *unpacked = NULL;
        if (text && packed_size) {
            if (size / MAX_EXPANSION > packed_size)
                return indexed_damage(FDOTAP_ERR_TOO_LARGE,
                                      "the %s would unpack to over %d times their size", part,
                                      MAX_EXPANSION);
            uLongf got = size;
            unpacked = g_malloc(size);
            int status = uncompress((Bytef *)unpacked, &got, (const Bytef *)text, packed_size);
            text = status == Z_OK && got == size ? unpacked : NULL;
        }
        if (!text || !split(text, size, names))
            return indexed_malformed("the %s cannot be unpacked", part);
    }
    return NULL;
}

void names_write(const GPtrArray *names, GString *out) {
    g_autoptr(GString) joined = g_string_new(NULL);
    for (size_t i = 0; i < names->len; i++) {
        if (i)
            g_string_append_c(joined, SEPARATOR);
        g_string_append(joined, names->pdata[i]);
    }
    // Stored plain, because an LLVM built without zlib could not read it otherwise.
    g_autoptr(GString) blob = g_string_new(NULL);
    if (names->len) {
        put_uleb(blob, joined->len);
        put_uleb(blob, 0);
        put_bytes(blob, joined->str, joined->len);
    }
    put_le64(out, blob->len);
    put_padding(blob, 8);
    put_bytes(out, blob->str, blob->len);
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

GPtrArray *names_sorted(GHashTable *table) {
    GPtrArray *names = g_ptr_array_new();
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, table);
    for (void *name; g_hash_table_iter_next(&iter, &name, NULL);)
        g_ptr_array_add(names, name);
    g_ptr_array_sort(names, compare_names);
    return names;
}
