// pprof's format: a gzipped protocol buffer, `Profile` of profile.proto. Unlike the optimizers'
// formats it holds every binary of the recording, the chosen one first.
//
//     Profile   1 sample types   2 samples   3 mappings   4 locations   5 functions   6 strings
//     Sample    its locations, innermost first, and its values: samples and, if any, taken branches
//     Location  a mapping, an address, and lines from the innermost inlined function outwards
//
// Samples have their whole call stacks. A taken branch has only its own location.
#pragma once

#include "writer/job.h"

#include <stdio.h>

fdotap_error *pprof_write(writer_job *job, FILE *out);
