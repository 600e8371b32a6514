// How far a binary's counts can be trusted. Samples fell at random into two halves: what chance
// alone changes between the halves, it would also change between this recording and the next.
// A merge weight changes none of these figures, unless it lets one input outweigh the others.
// docs/report.md says how the limits were set.
#pragma once

#include "core/recording.h"

#define EVIDENCE_GOOD_OVERLAP 0.90
#define EVIDENCE_FAIR_OVERLAP 0.80
#define EVIDENCE_HARMFUL_LOSS 0.25 // Losses come in bursts, which both halves miss alike.

enum evidence_level { EVIDENCE_EMPTY, EVIDENCE_THIN, EVIDENCE_FAIR, EVIDENCE_GOOD };

struct evidence {
    enum evidence_level level;
    bool has_branches;
    bool is_mixed;  // It has branches, and also samples from runs that took none.
    double samples; // As many samples of equal weight would say as much.
    int samples_for_fair, samples_for_good; // Fewer may agree by luck, and miss whole phases.
    double share_of_counts; // A job's count times this is the number of observations behind it.
    double overlap;         // The sum, over all places, of the smaller share in the two halves.
    double lost;            // The share of the recording's samples that were lost.
};

// `binary` may be NULL, which gives EVIDENCE_EMPTY.
struct evidence evidence_of(const fdotap_recording *recording,
                            const struct recorded_binary *binary);

// Only `share_of_counts`, which takes no pass over the tables.
double evidence_share_of_counts(const struct recorded_binary *binary);

// "empty", "thin", "fair" or "good".
const char *evidence_level_name(enum evidence_level level);
