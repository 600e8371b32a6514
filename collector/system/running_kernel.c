#include "collector/system/running_kernel.h"

#include "collector/system/kernel.h"
#include "core/kernel_image.h"
#include "core/scan.h"

// Lines look like "ffffffff81000000 T _text". Gives 0 if the symbol is missing or hidden.
static uint64_t symbol_address(const char *symbols, const char *name) {
    g_autofree char *ending = g_strdup_printf(" %s\n", name);
    const char *line = strstr(symbols, ending);
    while (line && line > symbols && line[-1] != '\n')
        line--;
    uint64_t address = 0;
    if (line)
        scan_digits(&line, NULL, 16, &address);
    return address;
}

static struct cursor note_field(struct cursor *notes, uint32_t size) {
    struct cursor field = cursor_slice(notes, size);
    cursor_bytes(notes, MIN(-size % 4, cursor_left(notes)));
    return field;
}

// Size 0 if the kernel has none.
static struct binary_id build_id(void) {
    g_autoptr(GBytes) contents = kernel->read_bytes("/sys/kernel/notes");
    size_t size = 0;
    const void *data = contents ? g_bytes_get_data(contents, &size) : NULL;
    for (struct cursor notes = cursor_over(data, size); cursor_left(&notes);) {
        uint32_t name_size = cursor_le32(&notes);
        uint32_t value_size = cursor_le32(&notes);
        uint32_t type = cursor_le32(&notes);
        struct cursor name = note_field(&notes, name_size);
        struct cursor value = note_field(&notes, value_size);
        if (!notes.failed && type == NT_GNU_BUILD_ID && name.size == sizeof ELF_NOTE_GNU &&
            memcmp(name.data, ELF_NOTE_GNU, name.size) == 0)
            return binary_id_make(BINARY_ID_BUILD, value.data, value.size);
    }
    return (struct binary_id){0};
}

fdotap_error *running_kernel_mapping(struct mapping_event *ret) {
    g_autofree char *symbols = kernel->read_file("/proc/kallsyms") ?: g_strdup("");
    // Some kernels list only the symbols within their code, of which _stext is the first.
    uint64_t start = symbol_address(symbols, "_stext");
    uint64_t end = symbol_address(symbols, "_etext");
    if (!start || end <= start)
        return error_with_hint(
            error_new(FDOTAP_ERR_PERMISSION,
                      "cannot place the kernel's branches: /proc/kallsyms shows no addresses"),
            "run with CAP_SYSLOG, and with kernel.kptr_restrict at 1 or lower");
    *ret = (struct mapping_event){.start = start,
                                  .size = end - start,
                                  .offset = start,
                                  .path = KERNEL_PATH "_stext",
                                  .is_code = true,
                                  .build_id = build_id()};
    return NULL;
}
