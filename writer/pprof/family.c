#include "writer/family.h"

const struct profile_family pprof_family = {0};
