// When to listen for births. Each one wakes us, which a program that makes thousands of processes a
// second cannot afford. So we then listen only in short windows, and the threads that are born in
// them stand in for the others until the next census.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct listening {
    double chance; // The part of the time.
    uint64_t window_start, window_end;
    double records, earned; // Recent sums, in which older ones fade.
};

#define LISTENING_ALWAYS ((struct listening){.chance = 1, .window_end = UINT64_MAX})

// Sets the chance from the records of births and exits, and the budget's earnings in nanoseconds,
// since the last call.
void listening_adjust(struct listening *self, uint64_t records, double earned, uint64_t now);

static inline bool listening_covers(const struct listening *self, uint64_t time) {
    return time >= self->window_start && time < self->window_end;
}

// Plans the next window if this one is over. Returns when listening next begins or ends.
uint64_t listening_advance(struct listening *self, uint64_t now);
