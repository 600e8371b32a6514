// The names of the sample family's outputs and options, for commands that stand in for other tools.
#pragma once

#define OUTPUT_GCOV "gcov"
#define OUTPUT_LLVM "llvm"
#define OUTPUT_LLVM_TEXT "llvm-text"

#define OPTION_DWP "dwp"
#define OPTION_GCOV_VERSION "gcov-version"
#define OPTION_LLVM_CONTEXTS "llvm-contexts"
#define OPTION_LLVM_MD5 "llvm-md5"
#define OPTION_LLVM_COMPRESS "llvm-compress"
#define OPTION_LLVM_PARTIAL "llvm-partial"
#define OPTION_LLVM_SYMBOL_LIST "llvm-symbol-list"
#define OPTION_LLVM_NO_SYMBOL_LIST "llvm-no-symbol-list"
#define OPTION_LLVM_SUM_TOTALS "llvm-sum-totals"
#define OPTION_LLVM_TRIM_COLD "llvm-trim-cold"

#define LLVM_CONTEXTS_INLINED "inlined"
#define LLVM_CONTEXTS_LTO "lto"
#define LLVM_CONTEXTS_ALL "all"
#define LLVM_CONTEXTS_NONE "none"
