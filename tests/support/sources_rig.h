// The sources of a recording, opened on the scripted kernel.
#pragma once

#include "collector/record/sources.h"
#include "tests/support/scripted_kernel.h"

#define HARDWARE .mode = FDOTAP_MODE_HARDWARE
#define TIMER .mode = FDOTAP_MODE_TIMER
#define LOADS .flags = FDOTAP_RECORD_LOADS

typedef struct rig {
    struct fdotap_record_options options;
    sources *all;
    target watched;
} rig;

// Opens the sources on a command that is only made up.
fdotap_error *rig_open(rig *self, const struct machine *machine,
                       struct fdotap_record_options options);
void rig_clear(rig *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(rig, rig_clear)
