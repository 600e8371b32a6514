// Where a link may end, and where the next one can begin.
#pragma once

#include "collector/lookahead/interpreter/interpreter.h"

// Keeps the oldest `count` branches. Instructions and accesses shrink in proportion.
void link_cut(struct link *link, size_t count);

// For a link that ends at the system call with this number, and goes on after it as a rule.
void link_foresee_system_call(struct link *link, uint64_t number, bool is_unknown);

// Cuts `link` to what `other`, a run from the same start, has in common with it, but to no fewer
// than `certain` branches. False if it was cut.
bool link_agree(struct link *link, const struct link *other, size_t certain);

// The targets of some branches. A collision in its hash only makes a new one seem known.
struct target_set {
    uint64_t bits[1024];
};

// Says whether it is new.
static inline bool target_set_add(struct target_set *set, uint64_t target) {
    uint64_t hash = target * UINT64_C(0x9e3779b97f4a7c15) >> 48, bit = UINT64_C(1) << hash % 64;
    bool is_new = !(set->bits[hash / 64] & bit);
    set->bits[hash / 64] |= bit;
    return is_new;
}

// Whether a breakpoint can meet the thread at the end of the link as it is.
bool link_can_meet(const struct link *link);

// A breakpoint whose hit starts the next link.
struct meeting {
    uint64_t address;
    unsigned passes;       // The hits that come before the right one.
    uint64_t fork_address; // Of a second breakpoint, or 0.
    unsigned fork_passes;
};

// Every early hit costs the thread a trap, so a link that ends in a loop is cut back to the newest
// place that it reached for the first time. False, with the link as it was, if that would lose most
// of it or if it made no progress.
bool link_find_meeting(struct link *link, struct meeting *ret);
