// Linked into every sanitized program. By default a finding ends it with status 1, which a test
// would take for the failure that it expects.
// NOLINTBEGIN(bugprone-macro-parentheses): `sanitizer` is part of a name.
#define DEFAULT_OPTIONS(sanitizer, text)                                                           \
    __attribute__((visibility("default"))) const char *__##sanitizer##_default_options(void);      \
    const char *__##sanitizer##_default_options(void) {                                            \
        return text;                                                                               \
    }
// NOLINTEND(bugprone-macro-parentheses)

DEFAULT_OPTIONS(asan, "abort_on_error=1")
DEFAULT_OPTIONS(ubsan, "abort_on_error=1:print_stacktrace=1")
DEFAULT_OPTIONS(tsan, "abort_on_error=1:halt_on_error=1")
