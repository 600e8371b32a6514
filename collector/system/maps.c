#include "collector/system/maps.h"

#include "core/scan.h"

#include <string.h>

static bool scan_field(const char **text, unsigned base, char separator, uint64_t *ret) {
    if (!scan_digits(text, NULL, base, ret) || **text != separator)
        return false;
    ++*text;
    return true;
}

static void unescape_newlines(char *path) {
    for (char *escape = path; (escape = strstr(escape, "\\012"));) {
        *escape++ = '\n';
        memmove(escape, escape + 3, strlen(escape + 3) + 1);
    }
}

// "START-END rwxp OFFSET MAJOR:MINOR INODE   PATH"
bool maps_parse_line(char *line, struct maps_line *ret) {
    enum { PERMISSIONS_WIDTH = 5 };
    const char *next = line;
    uint64_t start, end, offset, major, minor, inode;
    if (!scan_field(&next, 16, '-', &start) || !scan_field(&next, 16, ' ', &end) ||
        strnlen(next, PERMISSIONS_WIDTH) < PERMISSIONS_WIDTH)
        return false;
    const char *permissions = next;
    next += PERMISSIONS_WIDTH;
    if (!scan_field(&next, 16, ' ', &offset) || !scan_field(&next, 16, ':', &major) ||
        !scan_field(&next, 16, ' ', &minor) || !scan_digits(&next, NULL, 10, &inode))
        return false;
    char *path = line + (next - line) + strspn(next, " ");
    unescape_newlines(path);
    *ret = (struct maps_line){
        .mapping =
            {
                .start = start,
                .size = end - start,
                .offset = offset,
                .path = *path ? path : "//anon",
                .is_code = permissions[2] == 'x',
                .device_major = major,
                .device_minor = minor,
                .inode = inode,
            },
        .is_readable = permissions[0] == 'r',
        .is_writable = permissions[1] == 'w',
        .is_shared = permissions[3] == 's',
    };
    return true;
}
