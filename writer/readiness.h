// Whether a binary can give the profiles that are asked for, before there is a recording of it.
#pragma once

#include "writer/converter.h"

// The error that converting any recording of the file would end in, as far as the file tells.
// `with_heap` says that the recording will have allocations.
fdotap_error *readiness_check(const fdotap_converter *converter, const char *path, bool with_heap);
