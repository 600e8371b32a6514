// A library that tests/programs/recorded.c opens.
#include "recorded_spin.h"

SPINNER(in_library)
