// What a binary has of the things that each profile needs.
#include "cli/doctor.h"

#include "collector/heap/launch.h"
#include "core/cursor.h"
#include "symbolizer/bolt_readiness.h"
#include "symbolizer/debug_info.h"

static void check_build_id(const elf_file *binary, json_t *findings) {
    struct binary_id id;
    if (!elf_file_build_id(binary, &id)) {
        add_finding(findings, "build id", FINDING_NOTE, "link with -Wl,--build-id",
                    "none, so it is matched by content and no debug server can have its files");
        return;
    }
    g_autofree char *hex = binary_id_to_hex(&id);
    add_finding(findings, "build id", FINDING_OK, NULL, "%s", hex);
}

static void check_symbols(const elf_file *binary, debug_info *info, json_t *findings) {
    g_autoptr(fdotap_error) stripped = bolt_check_symbols(binary);
    const elf_file *source = debug_info_symbol_file(info);
    if (stripped && source != binary)
        add_finding(findings, "symbols", FINDING_NOTE, stripped->hint,
                    "only in %s, which is enough for profiles but not for llvm-bolt", source->path);
    else
        add_outcome(findings, "symbols", g_steal_pointer(&stripped), FINDING_PROBLEM, "present");
}

// Without debug information, the compilers' notes in .comment still tell. That of the C library's
// start-up files is among them.
static void check_producer(const elf_file *binary, const struct debug_summary *summary,
                           json_t *findings) {
    g_autoptr(GString) names = g_string_new(NULL);
    Elf_Data *comment = elf_getdata(elf_file_section(binary, ".comment", NULL), NULL);
    if (summary->producers && summary->producers->len) {
        g_string_append(names, summary->producers->pdata[0]);
    } else if (comment) {
        struct cursor c = cursor_over(comment->d_buf, comment->d_buf ? comment->d_size : 0);
        for (const char *name; (name = cursor_string(&c));)
            g_string_append_printf(names, "%s%s", names->len && *name ? "; " : "", name);
    }
    if (!names->len)
        add_finding(findings, "producer", FINDING_NOTE, "compile with -g, or give --gcov-version",
                    "unknown, so --gcov cannot tell which format its compiler reads");
    else if (g_str_has_prefix(names->str, "GNU C") && strstr(names->str, " -") &&
             (!strstr(names->str, " -O") || g_str_has_prefix(g_strrstr(names->str, " -O"), " -O0")))
        add_finding(findings, "producer", FINDING_NOTE, "compile with -O2", "not optimized: %s",
                    names->str);
    else
        add_finding(findings, "producer", FINDING_OK, NULL, "%s", names->str);
}

static void check_debug_information(debug_info *info, struct debug_summary *summary,
                                    json_t *findings) {
    fdotap_error *err = g_steal_pointer(&summary->problem) ?: debug_info_require(info);
    g_autofree char *found = g_strdup_printf("%zu compilation unit%s in %s", summary->units,
                                             summary->units == 1 ? "" : "s", summary->path ?: "");
    add_outcome(findings, "debug information", error_in(err, "for --gcov, --llvm and --memprof"),
                FINDING_PROBLEM, found);
}

// Shared libraries are sampled through the program that loads them.
static void check_heap(const elf_file *binary, json_t *findings) {
    g_autofree char *program = g_canonicalize_filename(binary->path, NULL);
    g_autoptr(launch) start = NULL;
    g_autoptr(fdotap_error) not_a_program = launch_new(program, &start);
    if (!not_a_program && binary->header.e_entry)
        add_outcome(findings, "heap sampling", heap_preload_into(start), FINDING_NOTE,
                    "it can load the heap library");
}

fdotap_error *doctor_check_binary(const char *path, json_t *findings) {
    g_autofree char *on_path =
        g_file_test(path, G_FILE_TEST_EXISTS) ? NULL : g_find_program_in_path(path);
    g_autoptr(elf_file) binary = NULL;
    g_autoptr(debug_info) info = NULL;
    TRY(elf_file_open(on_path ?: path, &binary));
    TRY(debug_info_open(binary, NULL, &info));
    check_build_id(binary, findings);
    check_symbols(binary, info, findings);
    fdotap_error *rewritten = bolt_check_original(binary);
    add_outcome(findings, "relocations", rewritten ?: bolt_check_relocations(binary),
                rewritten ? FINDING_NOTE : FINDING_PROBLEM, "present");
    struct debug_summary summary;
    debug_info_summarize(info, &summary);
    check_debug_information(info, &summary, findings);
    check_producer(binary, &summary, findings);
    debug_summary_deinit(&summary);
    check_heap(binary, findings);
    return NULL;
}
