#include "collector/system/kernel_version.h"

#include <string.h>
#include <sys/utsname.h>

fdotap_error *kernel_version_check(void) {
    struct utsname system;
    if (uname(&system) != 0 || strverscmp(system.release, OLDEST_KERNEL) >= 0)
        return NULL;
    return error_with_hint(
        error_new(FDOTAP_ERR_UNSUPPORTED,
                  "recording needs Linux " OLDEST_KERNEL " or later, and this is Linux %s",
                  system.release),
        "record with 'perf record' here, and give its perf.data to 'fdotap convert'");
}
