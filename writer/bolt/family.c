#include "writer/family.h"

const struct profile_family bolt_family = {0};
