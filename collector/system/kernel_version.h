// The oldest kernel that recording supports. Converting works on any.
#pragma once

#include "core/error.h"

#define OLDEST_KERNEL "5.10"

// Fails if the running kernel is older.
fdotap_error *kernel_version_check(void);
