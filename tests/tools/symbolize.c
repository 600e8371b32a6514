// Prints the inline stack of each address on standard input, which are in hex and ascending.
//
//     symbolize BINARY [--debug-dir LIST] [--debug-file FILE] [--functions-only]
//                      [--best-effort] [--for-profile] [--summary]
//
// An address gives one line of frames, innermost first, separated by tabs. A frame is
// NAME|LINE|COLUMN|DISCRIMINATOR|DECL_LINE|FILE|DECL_FILE. With --functions-only the line is the
// name, the entry and the ranges.

#include "core/log.h"
#include "symbolizer/inline_stacks.h"

#include <inttypes.h>
#include <stdio.h>

static char *directories, *debug_file;
static gboolean functions_only, best_effort, for_profile, summary;

static void print_text(const char *text, char end) {
    fputs_unlocked(text ?: "", stdout);
    putchar_unlocked(end);
}

// printf would take most of a benchmark's time.
static void print_number(uint32_t number) {
    char digits[12], *start = digits + sizeof digits;
    *--start = 0;
    do
        *--start = (char)('0' + number % 10);
    while (number /= 10);
    print_text(start, '|');
}

static void print_stack(const struct source_location *location) {
    const struct source_position *at = &location->position;
    for (const struct inline_scope *s = location->scope; s; at = &s->call, s = s->caller) {
        print_text(inline_scope_name(s), '|');
        print_number(at->line);
        print_number(at->column);
        print_number(at->discriminator);
        print_number(s->decl_line);
        print_text(at->file, '|');
        print_text(s->decl_file, s->caller ? '\t' : '\n');
    }
}

static void print_function(const struct inline_scope *scope) {
    const struct code_function *function = scope->function;
    printf("%s %" PRIx64, inline_scope_name(scope), function->entry);
    for (size_t i = 0; i < function->range_count; i++)
        printf(" %" PRIx64 "-%" PRIx64, function->ranges[i].start, function->ranges[i].end);
    putchar('\n');
}

static fdotap_error *print_stacks(const elf_file *binary, debug_info *info) {
    g_autoptr(GArray) addresses = g_array_new(false, false, sizeof(uint64_t));
    for (char line[64]; fgets_unlocked(line, sizeof line, stdin);) {
        uint64_t address = strtoull(line, NULL, 16);
        g_array_append_val(addresses, address);
    }
    unsigned flags = INLINE_STACKS_FILES | (functions_only ? INLINE_STACKS_FUNCTIONS_ONLY : 0) |
                     (best_effort ? INLINE_STACKS_BEST_EFFORT : 0);
    g_autoptr(inline_stacks) stacks = NULL;
    TRY(inline_stacks_find(info, (uint64_t *)addresses->data, addresses->len, flags, &stacks));
    if (for_profile)
        TRY(inline_stacks_require_decl_lines(stacks, binary));
    for (size_t i = 0; i < stacks->count; i++) {
        if (!stacks->locations[i].scope)
            putchar_unlocked('\n');
        else if (functions_only)
            print_function(stacks->locations[i].scope);
        else
            print_stack(&stacks->locations[i]);
    }
    return NULL;
}

static fdotap_error *print_summary(debug_info *info) {
    struct debug_summary found;
    debug_info_summarize(info, &found);
    printf("%zu units, %zu split, %zu without decl lines\n", found.units, found.split_units,
           found.units_without_decl_lines);
    for (size_t i = 0; i < found.producers->len; i++)
        puts(found.producers->pdata[i]);
    fdotap_error *problem = g_steal_pointer(&found.problem);
    debug_summary_deinit(&found);
    return problem;
}

static fdotap_error *run(const char *path) {
    g_autoptr(elf_file) binary = NULL;
    TRY(elf_file_open(path, &binary));
    g_autoptr(debug_info) info = NULL;
    TRY(debug_info_open(binary, &(struct debug_search){directories, debug_file}, &info));
    return summary ? print_summary(info) : print_stacks(binary, info);
}

static void print_message(enum fdotap_log_level level, const char *message, void *context) {
    fprintf(stderr, "%s\n", message);
}

int main(int argc, char **argv) {
    const GOptionEntry entries[] = {
        {"debug-dir", .arg = G_OPTION_ARG_FILENAME, .arg_data = &directories},
        {"debug-file", .arg = G_OPTION_ARG_FILENAME, .arg_data = &debug_file},
        {"functions-only", .arg_data = &functions_only},
        {"best-effort", .arg_data = &best_effort},
        {"for-profile", .arg_data = &for_profile},
        {"summary", .arg_data = &summary},
        {0},
    };
    g_autoptr(GOptionContext) options = g_option_context_new("BINARY");
    g_option_context_add_main_entries(options, entries, NULL);
    if (!g_option_context_parse(options, &argc, &argv, NULL) || argc != 2)
        return 2;
    static char buffer[1 << 16];
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    fdotap_set_log_handler(print_message, NULL);
    g_autoptr(fdotap_error) err = run(argv[1]);
    if (err)
        fprintf(stderr, "%s\n%s\n", err->message, err->hint ?: "");
    return err != NULL;
}
