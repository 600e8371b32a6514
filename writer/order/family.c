#include "writer/family.h"

const struct profile_family order_family = {0};
