// Folded stacks, for flame graph tools. A line is a stack, outermost function first and with
// semicolons between, then a blank and its nanoseconds of CPU time. Lines are in byte order.
#pragma once

#include "writer/job.h"

#include <stdio.h>

fdotap_error *folded_write(writer_job *job, FILE *out);
