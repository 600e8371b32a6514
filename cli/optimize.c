// fdotap optimize: record, run llvm-bolt, compare. Whatever can fail is checked before the command
// first runs, and the new binary gets its name only once it has behaved like the old one.
#include "cli/optimize.h"

#include "cli/llvm_bolt.h"
#include "cli/record.h"
#include "collector/system/target.h"
#include "core/fd.h"
#include "core/log.h"
#include "core/output.h"
#include "symbolizer/bolt_readiness.h"
#include "writer/binary_choice.h"
#include "writer/family.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>

// Nobody depends on this run's speed, and a short one needs all the samples it can get.
#define DEFAULT_OVERHEAD 30
// A shorter command is recorded again and again, if it may run more than once.
#define MIN_TRAINING_NS 500000000
#define MAX_TRAINING_RUNS 50
#define MAX_RUNS 10000

static const char *const default_bolt_flags[] = {
    "-reorder-blocks=ext-tsp",
    "-reorder-functions=cdsort",
    "-split-functions",
    "-split-all-cold",
    "-split-eh",
};

struct arguments {
    const char *output, *binary, *profile;
    char **command;
    GPtrArray *bolt_flags;
    struct fdotap_record_options record;
    unsigned runs;
    bool skips_comparison, allows_no_relocations, shows_bolt_log;
};

struct job {
    const struct arguments *arguments;
    const char *program; // The file that the command executes.
    elf_file *binary;
    const char *llvm_bolt;
};

enum {
    KEY_BINARY = 0x100,
    KEY_BOLT_FLAGS,
    KEY_NO_COMPARE,
    KEY_RUNS,
    KEY_NO_RELOCATIONS,
    KEY_PROFILE,
    KEY_MODE,
    KEY_OVERHEAD,
};

static void add_bolt_flags(struct argp_state *state, GPtrArray *flags, const char *text) {
    g_auto(GStrv) words = NULL;
    g_autoptr(GError) error = NULL;
    if (!g_shell_parse_argv(text, NULL, &words, &error) &&
        !g_error_matches(error, G_SHELL_ERROR, G_SHELL_ERROR_EMPTY_STRING))
        argp_error(state, "--bolt-flags: %s", error->message);
    for (char **word = words; word && *word; word++)
        g_ptr_array_add(flags, g_strdup(*word));
}

static error_t parse_option(int key, char *argument, struct argp_state *state) {
    struct arguments *arguments = state->input;
    switch (key) {
    case 'o':
        arguments->output = argument;
        break;
    case 'v':
        arguments->shows_bolt_log = true;
        break;
    case KEY_BINARY:
        arguments->binary = argument;
        break;
    case KEY_BOLT_FLAGS:
        add_bolt_flags(state, arguments->bolt_flags, argument);
        break;
    case KEY_NO_COMPARE:
        arguments->skips_comparison = true;
        break;
    case KEY_RUNS:
        arguments->runs = parse_count(state, "--runs", argument, 2, MAX_RUNS);
        break;
    case KEY_NO_RELOCATIONS:
        arguments->allows_no_relocations = true;
        break;
    case KEY_PROFILE:
        arguments->profile = argument;
        break;
    case KEY_MODE:
        arguments->record.mode = record_parse_mode(state, argument);
        break;
    case KEY_OVERHEAD:
        arguments->record.overhead = parse_real(state, "--overhead", argument, 0.01, 90);
        break;
    case ARGP_KEY_ARG:
        arguments->command = &state->argv[state->next - 1];
        arguments->record.command = (const char *const *)arguments->command;
        state->next = state->argc;
        break;
    case ARGP_KEY_END:
        if (!arguments->output)
            argp_error(state, "name the new binary with -o FILE");
        if (!arguments->command)
            argp_error(state, "give a command after --");
        if (arguments->runs && arguments->skips_comparison)
            argp_error(state, "--runs has no use with --no-compare");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp_option options[] = {
    {"output", 'o', "FILE", 0, "The optimized binary"},
    {"binary", KEY_BINARY, "PATH", 0, "What to optimize, if it is not the command's own program"},
    {"bolt-flags", KEY_BOLT_FLAGS, "FLAGS", 0,
     "Pass these on to llvm-bolt, in place of defaults of the same name; may be repeated"},
    {"no-compare", KEY_NO_COMPARE, NULL, 0, "Run the command only once, and compare nothing"},
    {"runs", KEY_RUNS, "N", 0, "Runs of each binary (default: 5 to 100, about 10 s in all)"},
    {"allow-no-relocations", KEY_NO_RELOCATIONS, NULL, 0,
     "Take a binary linked without --emit-relocs, for a smaller gain"},
    {"profile", KEY_PROFILE, "FILE", 0, "Also keep the profile, as fdata"},
    {"mode", KEY_MODE, "MODE", 0, "auto (default), hardware, lookahead or timer"},
    {"overhead", KEY_OVERHEAD, "PERCENT", 0, "Look-ahead's share of the recorded run (default 30)"},
    {"verbose", 'v', NULL, 0, "Show what llvm-bolt prints"},
    {0},
};

static const struct argp parser = {
    options, parse_option, "-o FILE -- COMMAND [ARG...]",
    "Records the command, has llvm-bolt optimize its program, and compares old and new.\v"
    "Example:\n  fdotap optimize -o app.fast -- ./app typical-input"};

static fdotap_error *open_binary(const struct job *job, elf_file **ret) {
    fdotap_error *err = elf_file_open(job->arguments->binary ?: job->program, ret);
    if (err && err->code == FDOTAP_ERR_BAD_MAGIC && !job->arguments->binary)
        return error_with_hint(err, "for a script, name the program that it runs with --binary");
    TRY(err);
    TRY(bolt_check_original(*ret));
    TRY(bolt_check_symbols(*ret));
    err = job->arguments->allows_no_relocations ? NULL : bolt_check_relocations(*ret);
    if (!err)
        return NULL;
    g_autofree char *relink = g_steal_pointer(&err->hint);
    return error_with_hint(err, "%s, or give --allow-no-relocations for a smaller gain", relink);
}

// Whether this word of the command stands for the binary.
static bool names_binary(const struct job *job, size_t index) {
    return paths_collide(index ? job->arguments->command[index] : job->program, job->binary->path);
}

static fdotap_error *check_destination(const struct job *job, const char *path) {
    bool is_input = paths_collide(path, job->program) || paths_collide(path, job->binary->path);
    for (char **word = job->arguments->command + 1; *word; word++)
        is_input |= paths_collide(path, *word);
    if (is_input)
        return error_with_hint(
            error_new(FDOTAP_ERR_USAGE, "%s is an input, and is never overwritten", path),
            "choose another name");
    if (g_str_equal(path, "-") ||
        (g_file_test(path, G_FILE_TEST_EXISTS) && !g_file_test(path, G_FILE_TEST_IS_REGULAR)))
        return error_with_hint(error_new(FDOTAP_ERR_USAGE, "%s is not a regular file", path),
                               "name a file");
    return output_check(path);
}

static fdotap_error *check_job(const struct job *job) {
    const struct arguments *arguments = job->arguments;
    TRY(check_destination(job, arguments->output));
    if (arguments->profile) {
        TRY(check_destination(job, arguments->profile));
        if (paths_collide(arguments->profile, arguments->output))
            return error_new(FDOTAP_ERR_USAGE, "-o and --profile name the same file");
    }
    bool can_compare = false;
    for (size_t i = 0; arguments->command[i]; i++)
        can_compare |= names_binary(job, i);
    if (can_compare || arguments->skips_comparison)
        return NULL;
    return error_with_hint(error_new(FDOTAP_ERR_USAGE,
                                     "no word of the command is %s, so the new binary cannot be "
                                     "put in its place",
                                     job->binary->path),
                           "pass its path as an argument, or give --no-compare");
}

static fdotap_error *record_command(const struct arguments *arguments, fdotap_recording **ret) {
    struct fdotap_record_options settings = arguments->record;
    struct fdotap_record_result result = {.size = sizeof result};
    TRY(record_signals_catch(&settings.stopper));
    g_autoptr(fdotap_error) err = fdotap_record(&settings, &result, ret);
    bool was_stopped = record_signals_release();
    int status = record_command_status(result);
    TRY(g_steal_pointer(&err));
    if (was_stopped && !arguments->skips_comparison)
        return error_with_hint(error_new(FDOTAP_ERR_SYSTEM, "the recording was interrupted"),
                               "with --no-compare, Ctrl-C only ends the recording");
    if (status && !was_stopped)
        log_warning("the command ended with status %d, so the profile may not be of typical work",
                    status);
    return NULL;
}

static fdotap_error *record_again(const struct arguments *arguments, replayed_input *input,
                                  fdotap_recording *total) {
    auto_fd int replay = -1;
    g_autoptr(fdotap_recording) recording = NULL;
    TRY(replayed_input_open(input, &replay));
    dup2(replay, STDIN_FILENO);
    TRY(fdotap_record(&arguments->record, NULL, &recording));
    return fdotap_recording_merge(total, recording, 1);
}

static bool is_short(const fdotap_recording *recording) {
    return recording_counter(recording, COUNTER_DURATION) < MIN_TRAINING_NS;
}

// The user has seen the command's output and our messages once, so these runs are silent.
static fdotap_error *lengthen_training(const struct arguments *arguments, replayed_input *input,
                                       fdotap_recording *total) {
    auto_fd int sink = open("/dev/null", O_WRONLY | O_CLOEXEC);
    auto_fd int out = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
    auto_fd int errors = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 3);
    if (sink < 0 || out < 0 || errors < 0)
        return error_from_errno(errno, "cannot silence the command");
    dup2(sink, STDOUT_FILENO);
    dup2(sink, STDERR_FILENO);
    fdotap_error *err = NULL;
    int runs = 1;
    for (; !err && runs < MAX_TRAINING_RUNS && is_short(total); runs++)
        err = record_again(arguments, input, total);
    dup2(out, STDOUT_FILENO);
    dup2(errors, STDERR_FILENO);
    if (!err)
        log_info("the command is short, so it was recorded %d times", runs);
    return err;
}

static fdotap_error *write_profile(const struct job *job, const fdotap_recording *recording,
                                   const char *path) {
    g_autoptr(GHashTable) choice = g_hash_table_new(g_str_hash, g_str_equal);
    g_hash_table_insert(choice, OPTION_BINARY, job->binary->path);
    g_autoptr(writer_job) counts = NULL;
    g_autoptr(output) out = NULL;
    const struct profile_family *family;
    TRY(conversion_choose(recording, choice, &counts));
    TRY(output_open(path, OUTPUT_SHARED, &out));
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

static fdotap_error *run_bolt(const struct job *job, const char *profile, const char *optimized) {
    g_autofree char *input = g_canonicalize_filename(job->binary->path, NULL);
    g_autofree char *data = g_strconcat("-data=", profile, NULL);
    g_autoptr(fdotap_error) fixed_in_place = bolt_check_relocations(job->binary);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add_many(builder, input, "-o", optimized, data, NULL);
    GPtrArray *given = job->arguments->bolt_flags;
    for (size_t i = 0; i < G_N_ELEMENTS(default_bolt_flags); i++) {
        const char *flag = default_bolt_flags[i];
        if (!g_ptr_array_find_with_equal_func(given, flag, is_same_flag, NULL) &&
            !(fixed_in_place && is_same_flag(flag, "reorder-functions")))
            g_strv_builder_add(builder, flag);
    }
    for (size_t i = 0; i < given->len; i++)
        g_strv_builder_add(builder, given->pdata[i]);
    g_auto(GStrv) words = g_strv_builder_end(builder);

    log_info("running %s", job->llvm_bolt);
    g_autofree char *printed = NULL;
    fdotap_error *err = llvm_bolt_run(job->llvm_bolt, (const char *const *)words, &printed);
    g_auto(GStrv) lines = g_strsplit(printed ?: "", "\n", -1);
    for (char **line = lines; job->arguments->shows_bolt_log && *line; line++)
        if (**line)
            log_info("%s", *line);
    if (err)
        return error_with_hint(err, "-v shows all that it printed; --bolt-flags changes its flags");
    g_autoptr(elf_file) written = NULL;
    return error_in(elf_file_open(optimized, &written), "%s wrote no binary", job->llvm_bolt);
}

// The file to execute and its arguments, with `replacement`, unless NULL, for the binary. argv[0]
// stays, since programs print it and choose their behaviour by it.
static char **command_with(const struct job *job, const char *replacement) {
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add(builder, replacement && names_binary(job, 0) ? replacement : job->program);
    for (size_t i = 0; job->arguments->command[i]; i++) {
        bool is_replaced = replacement && i && !names_binary(job, 0) && names_binary(job, i);
        g_strv_builder_add(builder, is_replaced ? replacement : job->arguments->command[i]);
    }
    return g_strv_builder_end(builder);
}

static fdotap_error *compare(const struct job *job, const char *optimized, replayed_input *input,
                             char **ret_report) {
    g_auto(GStrv) before = command_with(job, NULL);
    g_auto(GStrv) after = command_with(job, optimized);
    struct comparison_request request = {before, after, input, job->arguments->runs};
    fdotap_error *err = compare_binaries(&request, job->arguments->output, ret_report);
    if (err && err->code == FDOTAP_ERR_MISMATCH)
        error_with_hint(err,
                        "%s was not written; if the difference is harmless, as a printed time or "
                        "path is, give --no-compare",
                        job->arguments->output);
    return err;
}

static fdotap_error *put_in_place(const char *scratch, const char *destination) {
    auto_fd int fd = open(scratch, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fsync(fd) != 0 || rename(scratch, destination) != 0)
        return error_from_errno(errno, "cannot write %s", destination);
    return NULL;
}

static fdotap_error *optimize_with(const struct job *job, const char *profile,
                                   replayed_input *input) {
    const struct arguments *arguments = job->arguments;
    g_autofree char *link_target = realpath(arguments->output, NULL);
    const char *destination = link_target ?: arguments->output, *optimized;
    g_autofree char *report = NULL;
    TRY(scratch_create(destination, "", &optimized));
    TRY(run_bolt(job, profile, optimized));
    if (input)
        TRY(compare(job, optimized, input, &report));
    TRY(put_in_place(optimized, destination));
    log_info("wrote %s", arguments->output);
    fputs(report ?: "", stdout);
    return NULL;
}

static fdotap_error *run_job(const struct job *job) {
    const struct arguments *arguments = job->arguments;
    g_autoptr(replayed_input) input = NULL;
    if (!arguments->skips_comparison) {
        // A warning, so that --quiet does not hide what may have side effects.
        log_warning("the command will run several times, to compare old and new; with "
                    "--no-compare it runs once");
        TRY(replayed_input_start(&input));
    }
    g_autoptr(fdotap_recording) recording = NULL;
    TRY(record_command(arguments, &recording));
    signal(SIGCHLD, SIG_DFL); // Were it ignored, the exit statuses of later runs would be gone.
    if (input && is_short(recording))
        TRY(lengthen_training(arguments, input, recording));
    const char *profile = arguments->profile;
    if (!profile)
        TRY(scratch_create(arguments->output, ".fdata", &profile));
    TRY(write_profile(job, recording, profile));
    fdotap_error *err = optimize_with(job, profile, input);
    if (err && !arguments->profile) {
        scratch_keep(profile);
        log_info("the profile is kept as %s", profile);
    }
    return err;
}

fdotap_error *command_optimize(int argc, char **argv, int *ret_status) {
    g_autoptr(GPtrArray) bolt_flags = g_ptr_array_new_with_free_func(g_free);
    struct arguments arguments = {
        .bolt_flags = bolt_flags,
        .record = {.size = sizeof arguments.record, .overhead = DEFAULT_OVERHEAD},
    };
    parse_arguments(&parser, argc, argv, ARGP_IN_ORDER, &arguments);

    g_autoptr(launch) start = NULL;
    g_autoptr(elf_file) binary = NULL;
    g_autofree char *llvm_bolt = NULL;
    TRY(launch_new(arguments.command[0], &start));
    struct job job = {&arguments, start->program};
    TRY(open_binary(&job, &binary));
    job.binary = binary;
    TRY(check_job(&job));
    TRY(llvm_bolt_find(&llvm_bolt));
    job.llvm_bolt = llvm_bolt;
    fdotap_error *err = run_job(&job);
    scratch_remove_all();
    return err;
}
