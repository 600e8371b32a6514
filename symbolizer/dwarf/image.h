// One file's DWARF, made ready for libdw. Left alone, libdw inflates every compressed section for
// every handle, the large location lists included, and its older releases cannot inflate zstd.
// Here the sections that we read are inflated once, side by side, and the rest are hidden.
//
// A libdw handle fills caches even when it is only read, so each thread opens one of its own.
#pragma once

#include "core/elf_file.h"
#include "symbolizer/dwarf/line_table.h"
#include "symbolizer/dwarf/page_trail.h"

#include <elfutils/libdw.h>

typedef struct dwarf_image dwarf_image;

// Whether the file has a .debug_info section with contents.
bool elf_has_dwarf(const elf_file *file);

// The image does not need `file` afterwards.
fdotap_error *dwarf_image_new(const elf_file *file, dwarf_image **ret);
void dwarf_image_free(dwarf_image *image);

struct dwarf_handle {
    Elf *elf;
    Dwarf *dwarf;
    struct line_sections lines;
    struct page_trail unit_trail, line_trail;
};

// The image must outlive the handle, which needs dwarf_handle_close after a failure too.
fdotap_error *dwarf_handle_open(const dwarf_image *image, struct dwarf_handle *ret);
void dwarf_handle_close(struct dwarf_handle *handle);
