// The input as .debug_line.

#include "symbolizer/dwarf/line_table.h"
#include "tests/fuzz/target.h"

static void check_row(const struct line_row *row, void *context) {
    g_assert(row->sequence_start <= row->start && row->start <= row->end);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct cursor all = cursor_over(data, size);
    struct line_sections sections = {all, all, all};
    struct line_table table;
    if (line_table_open(&sections, 0, &table)) {
        line_table_run(&table, check_row, NULL);
        g_autoptr(GStringChunk) strings = g_string_chunk_new(256);
        line_files *files = line_files_new(&table, "/build");
        for (uint64_t i = 0; i < 16; i++)
            line_files_path(files, i, strings);
        line_files_free(files);
    }
    return 0;
}
