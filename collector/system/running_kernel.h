// Where the running kernel's code lies, and which build it is. No perf record tells that.
#pragma once

#include "collector/events.h"

// The mapping that perf would write for the kernel. Fails if the kernel hides its addresses.
fdotap_error *running_kernel_mapping(struct mapping_event *ret);
