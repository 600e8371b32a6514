// Large, zeroed regions whose pages are touched as needed. The first 2 MiB are made resident at
// once, as a huge page where the system allows: a link starts with a cold TLB, and in a virtual
// machine each miss and each page fault is dear.
#pragma once

#include <stddef.h>

void *reserve_region(size_t size);
void release_region(void *region);
