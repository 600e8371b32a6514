// Picks the command, and turns its result into the exit status.
#include "cli/cli.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

static const struct command {
    const char *name;
    command_fn *run;
    const char *summary;
    bool is_drop_in; // Also runs through a link of that name.
} commands[] = {
    {"record", command_record, "Record a command, running processes, a cgroup or the machine"},
    {"optimize", command_optimize, "Record, run llvm-bolt, and compare old and new"},
    {"convert", command_convert, "Turn recordings or perf.data files into profiles"},
    {"merge", command_merge, "Add up recordings, or profiles of one format"},
    {"reduce", command_reduce, "Turn a fleet's recordings into profiles for each service"},
    {"report", command_report, "Tell what a recording holds, and whether it is enough"},
    {"show", command_show, "Print a profile"},
    {"diff", command_diff, "Tell how far two recordings or profiles agree"},
    {"check", command_check, "Tell how much of a stored profile still fits a new build"},
    {"doctor", command_doctor, "Check what this machine and a binary allow"},
    {"verify", command_verify, "Check look-ahead's exactness and cost on this machine"},
    {"perf2bolt", command_perf2bolt, "Write a BOLT profile, with the flags of perf2bolt", true},
    {"create_gcov", command_create_gcov, "Write a GCC profile, with the flags of create_gcov",
     true},
    {"llvm-profgen", command_llvm_profgen, "Write an LLVM profile, with the flags of llvm-profgen",
     true},
    {0},
};

static void print_help(FILE *out) {
    fputs("Usage: fdotap COMMAND [OPTION...] [ARG...]\n"
          "Watches a program run, and writes the profiles that make it faster.\n\n",
          out);
    for (const struct command *command = commands; command->name; command++)
        fprintf(out, "  %-13s %s\n", command->name, command->summary);
    fputs("\nExample:\n"
          "  fdotap record --bolt app.fdata -- ./app\n\n"
          "'fdotap COMMAND --help' describes a command; 'fdotap --version' names the release.\n",
          out);
}

static const struct command *find_command(const char *name) {
    for (const struct command *command = commands; command->name; command++)
        if (g_str_equal(command->name, name))
            return command;
    return NULL;
}

// A link may carry a version, as Debian's do: perf2bolt-22.
static const struct command *find_drop_in(const char *program) {
    g_autofree char *name = g_path_get_basename(program);
    for (const struct command *command = commands; command->name; command++)
        if (command->is_drop_in && g_str_has_prefix(name, command->name))
            return command;
    return NULL;
}

// Whether at most `edits` letters inserted, removed or replaced turn one word into the other.
static bool is_within(const char *a, const char *b, int edits) {
    for (; *a && g_ascii_tolower(*a) == *b; a++)
        b++;
    if (!*a && !*b)
        return true;
    return edits > 0 &&
           ((*a && is_within(a + 1, b, edits - 1)) || (*b && is_within(a, b + 1, edits - 1)) ||
            (*a && *b && is_within(a + 1, b + 1, edits - 1)));
}

static fdotap_error *unknown_command(const char *name) {
    fdotap_error *err = error_new(FDOTAP_ERR_USAGE, "'%s' is not a command", name);
    for (int edits = 0; edits <= 2; edits++)
        for (const struct command *command = commands; command->name; command++)
            if (is_within(name, command->name, edits) ||
                (strlen(name) > 2 && g_str_has_prefix(command->name, name)))
                return error_with_hint(err, "did you mean 'fdotap %s'?", command->name);
    return error_with_hint(err, "'fdotap --help' lists the commands");
}

static bool is_one_of(const char *word, const char *a, const char *b) {
    return g_str_equal(word, a) || g_str_equal(word, b);
}

static fdotap_error *dispatch(int argc, char **argv, int *ret_status) {
    const struct command *command = find_drop_in(argv[0]);
    if (command)
        return command->run(argc, argv, ret_status);
    for (argc--, argv++; argc > 0 && is_one_of(argv[0], "--quiet", "-q"); argc--, argv++)
        messages_set_quiet();
    if (argc <= 0) {
        print_help(stderr);
        *ret_status = EXIT_USAGE;
        return NULL;
    }
    if (is_one_of(argv[0], "--version", "-V")) {
        puts(argp_program_version);
        return NULL;
    }
    if (argc == 2 && g_str_equal(argv[0], "help")) {
        argv[0] = argv[1];
        argv[1] = "--help";
    }
    if (is_one_of(argv[0], "--help", "-h") || is_one_of(argv[0], "help", "-?")) {
        print_help(stdout);
        return NULL;
    }
    command = find_command(argv[0]);
    if (!command)
        return unknown_command(argv[0]);
    g_autofree char *title = g_strconcat("fdotap ", command->name, NULL);
    argv[0] = title;
    return command->run(argc, argv, ret_status);
}

int main(int argc, char **argv) {
    messages_start();
    int status = EXIT_SUCCESS;
    g_autoptr(fdotap_error) err = dispatch(argc, argv, &status);
    messages_clear_progress();
    if (!err && (fflush(stdout) != 0 || ferror(stdout)))
        err = error_from_errno(errno ?: EIO, "cannot write to standard output");
    if (!err)
        return status;
    print_error(err);
    return err->code == FDOTAP_ERR_USAGE ? EXIT_USAGE : EXIT_FAILURE;
}
