// Makes a command load the heap library, or says why it cannot.
#pragma once

#include "collector/system/target.h"

fdotap_error *heap_preload_into(struct launch *start);
