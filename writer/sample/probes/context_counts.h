// Turns the recording's counts by return addresses into counts by probe contexts.
#pragma once

#include "writer/sample/probes/context_tree.h"
#include "writer/sample/probes/probed_code.h"

// The tree borrows from `probed`, whose code must have contexts.
context_tree *context_tree_count(const probed_code *probed);
