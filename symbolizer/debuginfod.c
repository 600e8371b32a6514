#include "symbolizer/debuginfod.h"

#include "core/log.h"

#include <dlfcn.h>
#include <errno.h>

#define LIBRARY "libdebuginfod.so.1"

// A URL may hold a password, which does not belong in a log.
static char *servers_for_messages(const char *urls) {
    g_autoptr(GRegex) user = g_regex_new("(?<=://)[^/ ]*@", G_REGEX_RAW, 0, NULL);
    return g_regex_replace_literal(user, urls, -1, 0, "", 0, NULL);
}

fdotap_error *debuginfod_download(enum debuginfod_file kind, const struct binary_id *id,
                                  const char *wanted_for, elf_file **ret) {
    const char *urls = g_getenv("DEBUGINFOD_URLS");
    if (!urls || !urls[strspn(urls, " ")] || !id->size)
        return error_new(FDOTAP_ERR_NOT_FOUND, "debuginfod cannot be asked");
#ifdef FDOTAP_STATIC
    return error_with_hint(
        error_new(FDOTAP_ERR_UNSUPPORTED, "the self-contained fdotap cannot ask debuginfod"),
        "download the files into a folder, and name it with --debug-dir");
#endif
    void *library = dlopen(LIBRARY, RTLD_NOW); // For good: it registers exit handlers.
    if (!library)
        return error_new(FDOTAP_ERR_UNSUPPORTED,
                         "DEBUGINFOD_URLS is set, but " LIBRARY " is not installed");
    bool wants_code = kind == DEBUGINFOD_EXECUTABLE;
    void *(*begin)(void) = dlsym(library, "debuginfod_begin");
    int (*find)(void *, const uint8_t *, int, char **) =
        dlsym(library, wants_code ? "debuginfod_find_executable" : "debuginfod_find_debuginfo");
    void (*end)(void *) = dlsym(library, "debuginfod_end");
    void *client = begin && find && end ? begin() : NULL;
    if (!client)
        return error_new(FDOTAP_ERR_SYSTEM, "cannot start " LIBRARY);

    g_autofree char *servers = servers_for_messages(urls);
    log_info("asking debuginfod (%s) for the %s of %s", servers,
             wants_code ? "code" : "debug information", wanted_for);
    g_autofree char *path = NULL;
    int fd = find(client, id->bytes, id->size, &path);
    end(client);
    if (fd < 0)
        return error_new(FDOTAP_ERR_SYSTEM, "debuginfod (%s): %s", servers,
                         fd == -ENOENT ? "no server has it" : g_strerror(-fd));
    return elf_file_adopt(fd, path, ret);
}
