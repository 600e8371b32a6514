// Lets the source of forks, names and mappings leave running processes for a while, because any
// perf event on a thread slows each of its context switches.
#pragma once

#include "collector/source.h"

// Closes its events. Call it only from a drain, and only for TARGET_PROCESSES.
void sideband_detach(struct source *watch);

// Opens them again if they are closed, and then reports every process as /proc shows it.
fdotap_error *sideband_attach(struct source *watch);
