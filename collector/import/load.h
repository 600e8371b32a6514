// Loads a recording or a perf.data file from an input that is already open.
#pragma once

#include "core/input.h"
#include "core/recording.h"

bool recording_input_recognized(const input *in);

// `binary` may be NULL. It helps to unwind the stacks of perf.data if the file that ran has moved.
fdotap_error *recording_load_labelled(input *in, const char *binary, fdotap_recording **ret);

// The same, with all labelled parts added up.
fdotap_error *recording_load_input(input *in, fdotap_recording **ret);
