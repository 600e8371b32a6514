// GLib asks for the user's home where HOME is not set. A static C library would then load the
// host's name services, which were built for another C library. It has "files" built in.
#include <nss.h>

#ifdef FDOTAP_STATIC
__attribute__((constructor)) static void look_up_users_in_files(void) {
    __nss_configure_lookup("passwd", "files");
}
#endif
