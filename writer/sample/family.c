#include "writer/family.h"

const struct profile_family sample_family = {0};
