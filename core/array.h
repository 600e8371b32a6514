// A GArray whose element type the compiler checks:
//
//   DEFINE_ARRAY(pid_array, pid_t);
//   g_autoptr(pid_array) pids = pid_array_new();
//   pid_array_append(pids, getpid());
//   return pids->items[pids->count - 1];
//
// `&pids->raw` is the GArray, for GLib's other functions.
#pragma once

#include <glib.h>

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types.
#define DEFINE_ARRAY(name, type)                                                                   \
    typedef union name {                                                                           \
        GArray raw;                                                                                \
        struct {                                                                                   \
            type *items;                                                                           \
            guint count;                                                                           \
        };                                                                                         \
    } name;                                                                                        \
    G_GNUC_UNUSED static inline name *name##_new(void) {                                           \
        return (name *)g_array_new(FALSE, TRUE, sizeof(type));                                     \
    }                                                                                              \
    G_GNUC_UNUSED static inline void name##_free(name *array) {                                    \
        if (array)                                                                                 \
            g_array_unref(&array->raw);                                                            \
    }                                                                                              \
    G_GNUC_UNUSED static inline void name##_append(name *array, type item) {                       \
        g_array_append_val(&array->raw, item);                                                     \
    }                                                                                              \
    G_DEFINE_AUTOPTR_CLEANUP_FUNC(name, name##_free)                                               \
    _Static_assert(offsetof(name, count) == offsetof(GArray, len), "the layout of GArray")
// NOLINTEND(bugprone-macro-parentheses)
