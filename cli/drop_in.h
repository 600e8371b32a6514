// The command lines of the tools that fdotap stands in for. Their parsers, LLVM's and gflags,
// differ from argp: a flag takes one dash or two and is never abbreviated, and its value follows
// "=" or a space. A switch is --x, --nox, or --x= with true, false, 1 or 0. Numbers may be hex.
//
// A table lists every flag that is known, as one of three: honoured (it has a `value`), refused (it
// has a `refusal`), or harmless and ignored (neither). Any other flag is an error by name.
#pragma once

#include "core/error.h"

enum drop_in_type {
    DROP_IN_SWITCH, // `value` is a bool *.
    DROP_IN_TEXT,   // const char **.
    DROP_IN_NUMBER, // uint64_t *.
};

struct drop_in_flag {
    const char *names; // Without dashes, and between bars if there are several: "p|perfdata".
    enum drop_in_type type;
    void *value;         // Holds the default beforehand. The last use wins.
    const char *help;    // For honoured flags.
    const char *refusal; // The hint: why it cannot be honoured, and what to do instead.
    // The one value that a refused flag may have, as it changes nothing: "true" or "false" for a
    // switch. Or NULL.
    const char *harmless;
};

struct drop_in {
    const char *name, *usage, *summary, *example; // For --help.
    const struct drop_in_flag *flags;             // Ends with a row whose names are NULL.
    const char **operand; // Takes the one argument that is no flag. NULL if there is none.
};

// Also knows --quiet, and prints and exits for --help and --version. Errors are FDOTAP_ERR_USAGE.
fdotap_error *drop_in_parse(const struct drop_in *tool, int argc, char **argv);

// The error for a required flag or operand that was not given.
fdotap_error *drop_in_missing(const struct drop_in *tool, const char *what);
