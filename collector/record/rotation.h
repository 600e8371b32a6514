// A folder of recordings named fdotap-HOST-TIME.rec, so that names sort by age and a fleet's files
// can share a store. Only files of that form and of this host are ever counted or removed.
#pragma once

#include "collector/record/health.h"

#include <fdotap/record.h>

// Creates the folder, for its owner only, and checks that files can be written there.
fdotap_error *rotation_prepare(const struct fdotap_record_options *options);

// Adds a recording, then removes the oldest until the rest fit in the disk limit. The new one
// stays.
fdotap_error *rotation_write(const struct fdotap_record_options *options,
                             const fdotap_recording *recording, struct save_outcome *ret);
