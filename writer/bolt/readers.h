// `show`, `merge` and `diff` for BOLT's two formats.
#pragma once

#include "writer/family.h"

// Ends with a row whose name is NULL.
extern const struct profile_reader bolt_readers[];
