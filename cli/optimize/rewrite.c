#include "cli/optimize/rewrite.h"

#include "cli/llvm_bolt.h"
#include "core/elf_edit.h"
#include "core/log.h"
#include "core/output.h"
#include "symbolizer/bolt_readiness.h"
#include "symbolizer/dwarf/implicit_constants.h"
#include "writer/binary_choice.h"
#include "writer/family.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

static fdotap_error *write_profile(const fdotap_recording *recording,
                                   const struct subject *subject) {
    g_autoptr(GHashTable) choice = g_hash_table_new(g_str_hash, g_str_equal);
    g_hash_table_insert(choice, OPTION_BINARY, subject->original->path);
    g_autoptr(writer_job) counts = NULL;
    g_autoptr(output) out = NULL;
    const struct profile_family *family;
    TRY(conversion_choose(recording, choice, &counts));
    TRY(output_open(subject->profile, OUTPUT_SHARED, &out));
    TRY(output_format_named("bolt", &family)->write(counts, output_stream(out)));
    return output_commit(out);
}

static gboolean is_same_flag(const void *left, const void *right) {
    const char *a = left, *b = right;
    a += strspn(a, "-");
    b += strspn(b, "-");
    size_t length = strcspn(a, "=");
    return length == strcspn(b, "=") && strncmp(a, b, length) == 0;
}

static bool is_given(const struct rewriter *rewriter, const char *flag) {
    return g_ptr_array_find_with_equal_func(rewriter->options->bolt_flags, flag, is_same_flag,
                                            NULL);
}

static void add_flags(const struct rewriter *rewriter, const elf_file *binary,
                      GStrvBuilder *words) {
    g_autoptr(fdotap_error) fixed_in_place = bolt_check_relocations(binary);
    GElf_Phdr stack;
    const struct {
        const char *flag;
        bool applies;
    } defaults[] = {
        {"-reorder-blocks=ext-tsp", true},
        {"-reorder-functions=cdsort", !fixed_in_place},
        {"-split-functions", true},
        {"-split-all-cold", true},
        {"-split-eh", true},
        {"-enable-bat", true},
        {"-update-debug-sections", elf_file_section(binary, ".debug_info", NULL)},
        // Aligning the new code for huge pages pads the file by up to 6 MB.
        {"-no-huge-pages", !is_given(rewriter, "hugify")},
        // Otherwise the program headers move to where GNU strip destroys them.
        {"-use-gnu-stack", elf_find_program_header(binary, PT_GNU_STACK, &stack)},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(defaults); i++)
        if (defaults[i].applies && !is_given(rewriter, defaults[i].flag))
            g_strv_builder_add(words, defaults[i].flag);
    const GPtrArray *given = rewriter->options->bolt_flags;
    for (size_t i = 0; i < given->len; i++)
        g_strv_builder_add(words, given->pdata[i]);
}

// llvm-bolt mishandles two things in debug information, so it gets a copy without them. It cannot
// read compressed sections, and may never end if it tries.
static fdotap_error *prepare_input(const struct rewriter *rewriter, const struct subject *subject,
                                   implicit_constants *constants, char **ret_path) {
    const elf_file *binary = subject->original;
    g_auto(elf_copy) copy = {0};
    if (elf_file_section(binary, ".debug_info", NULL)) {
        TRY(elf_copy_of(binary, &copy));
        TRY(error_in(elf_copy_decompress(&copy), "%s", binary->path));
        TRY(error_in(implicit_constants_hide(constants, &copy), "%s", binary->path));
    }
    if (!copy.bytes ||
        (!elf_has_compressed_sections(binary) && !implicit_constants_are_hidden(constants))) {
        *ret_path = g_strdup(subject->real_path);
        return NULL;
    }
    *ret_path = g_build_filename(rewriter->scratch, "input", NULL);
    return output_write_file(*ret_path, OUTPUT_PRIVATE, copy.bytes, copy.size);
}

static fdotap_error *run_bolt(const struct rewriter *rewriter, const struct subject *subject,
                              const char *input, const char *output_path) {
    g_autofree char *data = g_strconcat("-data=", subject->profile, NULL);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add_many(builder, input, "-o", output_path, data, NULL);
    add_flags(rewriter, subject->original, builder);
    g_auto(GStrv) words = g_strv_builder_end(builder);

    log_info("running %s on %s", rewriter->llvm_bolt, subject->original->path);
    g_autofree char *printed = NULL;
    fdotap_error *err = llvm_bolt_run(rewriter->llvm_bolt, (const char *const *)words, &printed);
    g_auto(GStrv) lines = g_strsplit(printed ?: "", "\n", -1);
    for (char **line = lines; rewriter->options->shows_bolt_log && *line; line++)
        if (**line)
            log_info("%s", *line);
    if (!err)
        return NULL;
    return error_with_hint(err, "-v shows all that it printed; --bolt-flags changes its flags");
}

static fdotap_error *write_repaired(const struct subject *subject, const elf_file *written,
                                    implicit_constants *constants) {
    g_auto(elf_copy) copy = {0};
    TRY(elf_copy_of(written, &copy));
    TRY(error_in(implicit_constants_restore(constants, &copy), "llvm-bolt's output"));
    // llvm-bolt has taken this header for its new segment. Without it, the stack is executable.
    GElf_Phdr wanted, present;
    if (elf_find_program_header(subject->original, PT_GNU_STACK, &wanted) &&
        !elf_find_program_header(written, PT_GNU_STACK, &present) &&
        !elf_copy_add_program_header(&copy, &wanted))
        return error_with_hint(
            error_new(FDOTAP_ERR_UNSUPPORTED,
                      "%s has no room for the header that keeps its stack from being executable",
                      subject->original->path),
            "give --bolt-flags -use-gnu-stack=0, and then do not use GNU strip");
    return output_write_file(subject->staged, OUTPUT_SHARED, copy.bytes, copy.size);
}

// The new file gets the old one's times while it is compared, so that make sees no change.
static fdotap_error *copy_attributes(const struct subject *subject) {
    struct stat status;
    if (fstat(subject->original->fd, &status) != 0 ||
        chmod(subject->staged, status.st_mode & ACCESSPERMS) != 0 ||
        utimensat(AT_FDCWD, subject->staged, (struct timespec[]){status.st_atim, status.st_mtim},
                  0) != 0)
        return error_from_errno(errno, "cannot write %s", subject->destination);
    return NULL;
}

static void warn_of_separate_debug_file(const elf_file *binary) {
    if (!elf_file_section(binary, ".debug_info", NULL) &&
        elf_file_section(binary, ".gnu_debuglink", NULL))
        log_warning("the separate debug file of %s will not fit the new code; optimize first, and "
                    "split off the debug information afterwards",
                    binary->path);
}

fdotap_error *rewrite(const struct rewriter *rewriter, const fdotap_recording *recording,
                      struct subject *subject) {
    const elf_file *original = subject->original;
    if (subject->is_copied) {
        TRY(output_write_file(subject->staged, OUTPUT_SHARED, original->image, original->size));
        return copy_attributes(subject);
    }
    TRY(write_profile(recording, subject));
    warn_of_separate_debug_file(original);
    g_autofree char *path = g_build_filename(rewriter->scratch, "rewritten", NULL);
    g_autoptr(elf_file) written = NULL;
    g_autoptr(implicit_constants) constants = implicit_constants_new();
    g_autofree char *input = NULL;
    TRY(prepare_input(rewriter, subject, constants, &input));
    TRY(run_bolt(rewriter, subject, input, path));
    TRY(error_in(elf_file_open(path, &written), "%s wrote no binary", rewriter->llvm_bolt));
    unlink(path);
    TRY(write_repaired(subject, written, constants));
    TRY(copy_attributes(subject));
    return elf_file_open(subject->staged, &subject->optimized);
}
