// The static-data part of a MemProf profile: how often each variable was touched, and which were
// watched long enough to be called cold.
#pragma once

#include "symbolizer/debug_info.h"
#include "writer/indexed/memprof.h"

// Returns the number of variables that it found touched.
size_t memprof_add_static_data(const writer_job *job, debug_info *info, memprof *profile);
