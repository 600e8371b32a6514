// Getting a CPU from the program the moment that we wake.
#pragma once

#include <stdbool.h>

// Gives the calling thread the lowest real-time priority, and says true. Where that is not allowed,
// it does as priority_shorten_slice.
bool priority_raise(void);

// Since Linux 6.12, a waking thread with a shorter time slice preempts the one that runs.
void priority_shorten_slice(void);

// Keeps the calling thread on one CPU. False if that lies outside our cpuset, or is offline.
bool priority_pin(int cpu);
