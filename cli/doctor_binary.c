// What a binary has of the things that each profile needs.
#include "cli/doctor.h"

#include "collector/heap/launch.h"
#include "core/cursor.h"
#include "symbolizer/bolt_readiness.h"
#include "symbolizer/debug_info.h"
#include "symbolizer/language.h"

static void check_build_id(const elf_file *binary, json_t *findings) {
    struct binary_id id;
    if (!elf_file_build_id(binary, &id)) {
        add_finding(findings, "build id", FINDING_NOTE,
                    build_hint(language_of(binary), NEED_BUILD_ID),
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
        add_outcome(findings, "symbols", stripped, FINDING_PROBLEM, "present");
}

// Only GCC notes its flags by default.
static bool is_unoptimized(const char *producer) {
    if (!g_str_has_prefix(producer, "GNU C") || !strstr(producer, " -"))
        return false;
    const char *level = g_strrstr(producer, " -O");
    return !level || g_str_has_prefix(level, " -O0");
}

// Without debug information, the compilers' notes in .comment still tell. That of the C library's
// start-up files is among them.
static void check_producer(const elf_file *binary, const struct debug_summary *summary,
                           json_t *findings) {
    g_autoptr(GString) names = g_string_new(NULL);
    enum language language = language_of(binary);
    if (summary->producers && summary->producers->len) {
        g_string_append(names, summary->producers->pdata[0]);
    } else {
        struct cursor c = elf_file_contents(binary, ".comment");
        for (const char *name; (name = cursor_string(&c));)
            g_string_append_printf(names, "%s%s", names->len && *name ? "; " : "", name);
    }
    if (!names->len)
        add_finding(findings, "producer", FINDING_NOTE,
                    build_hint(language, NEED_DEBUG_INFORMATION), "unknown%s",
                    language == LANGUAGE_C || language == LANGUAGE_CXX
                        ? ", so --gcov needs --gcov-version"
                        : "");
    else if (is_unoptimized(names->str))
        add_finding(findings, "producer", FINDING_NOTE, build_hint(language, NEED_OPTIMIZATION),
                    "not optimized: %s", names->str);
    else
        add_finding(findings, "producer", FINDING_OK, NULL, "%s", names->str);
}

static void check_debug_information(debug_info *info, struct debug_summary *summary,
                                    json_t *findings) {
    g_autoptr(fdotap_error) err = g_steal_pointer(&summary->problem) ?: debug_info_require(info);
    g_autofree char *found = g_strdup_printf("%zu compilation unit%s in %s", summary->units,
                                             summary->units == 1 ? "" : "s", summary->path ?: "");
    add_outcome(findings, "debug information", error_in(err, "for a compiler's profile"),
                FINDING_PROBLEM, found);
}

// Shared libraries are sampled through the program that loads them.
static void check_heap(const elf_file *binary, json_t *findings) {
    g_autofree char *program = g_canonicalize_filename(binary->path, NULL);
    g_autoptr(launch) start = NULL;
    g_autoptr(fdotap_error) not_a_program = launch_new(program, &start);
    if (not_a_program || !binary->header.e_entry)
        return;
    g_autoptr(fdotap_error) err = heap_preload_into(start);
    add_outcome(findings, "heap sampling", err, FINDING_NOTE, "it can load the heap library");
}

static void check_relocations(const elf_file *binary, json_t *findings) {
    g_autoptr(fdotap_error) rewritten = bolt_check_original(binary);
    g_autoptr(fdotap_error) missing = bolt_check_relocations(binary);
    bool is_for_bolt = !rewritten && language_of(binary) != LANGUAGE_GO;
    add_outcome(findings, "relocations", rewritten ?: missing,
                is_for_bolt ? FINDING_PROBLEM : FINDING_NOTE, "present");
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
    check_relocations(binary, findings);
    struct debug_summary summary;
    debug_info_summarize(info, &summary);
    check_debug_information(info, &summary, findings);
    check_producer(binary, &summary, findings);
    debug_summary_deinit(&summary);
    check_heap(binary, findings);
    return NULL;
}
