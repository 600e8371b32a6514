// The memory that the preloaded library shares with the recorder. It is a System V segment named in
// the environment, so it needs no descriptor, survives exec and goes away with its last user.
//
// Records go into slots. A writer claims a vacant slot, fills it and marks it ready; the recorder
// looks for ready slots and vacates them. Nobody waits for anybody: a writer that finds no slot
// drops its record, and one that is killed halfway costs one slot. Times restore the order.
//
// The library includes this, so it must not need GLib.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Holds "ID:TOKEN", in decimal. Ids are reused, so the token tells our segment from a later one.
#define HEAP_CHANNEL_VARIABLE "FDOTAP_HEAP_CHANNEL"

enum {
    HEAP_CHANNEL_DEPTH = 64,
    HEAP_CHANNEL_ALLOCATIONS = 1 << 15,
    HEAP_CHANNEL_FREES = 1 << 18, // Many more, because programs free all they have in one burst.
};

enum { SLOT_VACANT, SLOT_CLAIMED, SLOT_READY };

struct free_record {
    uint64_t time, address;
    uint32_t pid;
};

struct allocation_record {
    uint64_t time, address, size, interval;
    uint32_t pid, depth;
    uint64_t stack[HEAP_CHANNEL_DEPTH];
};

struct heap_channel {
    // Written by the recorder.
    uint64_t token;
    uint64_t layout;         // The size of this struct.
    uint64_t fixed_interval; // 0 lets each process adapt its own.
    bool is_closed;

    // Written by the programs.
    _Alignas(64) uint64_t next_allocation, next_free;
    uint64_t programs;         // That loaded the library.
    uint64_t lost_allocations; // Since the recorder last looked, like the next two.
    uint64_t lost_frees;
    uint64_t first_lost_free_time;

    _Alignas(64) uint8_t allocation_states[HEAP_CHANNEL_ALLOCATIONS];
    uint8_t free_states[HEAP_CHANNEL_FREES];
    struct allocation_record allocations[HEAP_CHANNEL_ALLOCATIONS];
    struct free_record frees[HEAP_CHANNEL_FREES];
};
