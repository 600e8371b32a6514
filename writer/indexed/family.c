#include "writer/family.h"

const struct profile_family indexed_family = {0};
