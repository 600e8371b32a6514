#include "core/name_hash.h"

#include "core/cursor.h"

uint64_t llvm_name_hash(const char *name, size_t length) {
    g_autoptr(GChecksum) md5 = g_checksum_new(G_CHECKSUM_MD5);
    uint8_t digest[16];
    gsize size = sizeof digest;
    g_checksum_update(md5, (const guchar *)name, (gssize)length);
    g_checksum_get_digest(md5, digest, &size);
    struct cursor c = cursor_over(digest, size);
    return cursor_le64(&c);
}
