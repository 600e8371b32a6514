// Whether a job's addresses fit the code of its file. It is the only check that is left for a
// binary that was recorded by name alone and is no longer where it ran.
#pragma once

#include "writer/job.h"

// FDOTAP_ERR_MISMATCH if many branches start at no branch, or many samples lie inside instructions.
fdotap_error *code_fit_check(const writer_job *job);
