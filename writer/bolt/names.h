// The names by which llvm-bolt knows functions and data.
//
//   global symbol        name
//   local symbol         name/N        N counts the locals of that name from 1, by address
//   the same, with BAT   name/file/N   as rewriting moves functions, and so their numbers
//   no symbol            __BOLT_FDE_FUNCat201730
//   PLT                  puts@PLT, __BOLT_PSEUDO_.plt
//
// Numbering takes a pass over the whole symbol table, so names are asked for first and then made
// all at once.
#pragma once

#include "writer/bolt/functions.h"

typedef struct bolt_names bolt_names;

bolt_names *bolt_names_new(const bolt_functions *functions, bool with_files);
void bolt_names_free(bolt_names *names);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(bolt_names, bolt_names_free)

void bolt_names_want_function(bolt_names *names, const struct bolt_function *function);
void bolt_names_want_symbol(bolt_names *names, const char *name);

// Call it once, after the last of the above and before the first of the below.
void bolt_names_number(bolt_names *names);

// The caller frees the names.
char *bolt_name_of_function(const bolt_names *names, const struct bolt_function *function);
char *bolt_name_of_data(const bolt_names *names, const char *name, uint64_t address);
