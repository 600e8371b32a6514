// Turns a recording into optimizer profiles. Formats and options have the names of the flags of
// `fdotap convert`, without the dashes: "bolt", "gcov", "llvm"; "binary", "gcov-version".
#ifndef FDOTAP_CONVERT_H
#define FDOTAP_CONVERT_H

#include <fdotap/recording.h>

typedef struct fdotap_converter fdotap_converter;

FDOTAP_API fdotap_converter *fdotap_converter_new(void);

// Asks for one profile. "-" is standard output.
FDOTAP_API fdotap_error *fdotap_converter_add_output(fdotap_converter *converter,
                                                     const char *format, const char *path);

// `value` is NULL for an option that takes none. Without "binary", the recorded command's
// executable is taken or, if that did little work, the executable with the most samples.
FDOTAP_API fdotap_error *fdotap_converter_set(fdotap_converter *converter, const char *option,
                                              const char *value);

// Writes every profile asked for or, on an error, none.
FDOTAP_API fdotap_error *fdotap_converter_run(const fdotap_converter *converter,
                                              const fdotap_recording *recording);

// Accepts NULL.
FDOTAP_API void fdotap_converter_free(fdotap_converter *converter);

#endif
