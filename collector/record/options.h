// The checks and defaults of struct fdotap_record_options.
#pragma once

#include <fdotap/record.h>

#include "core/error.h"

// Copies the caller's options, refuses those that contradict each other, and fills in defaults.
fdotap_error *record_options_resolve(const struct fdotap_record_options *given,
                                     struct fdotap_record_options *ret);
