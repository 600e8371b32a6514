#include "writer/family.h"

#include "writer/pprof/folded.h"
#include "writer/pprof/pprof.h"

static const struct output_format outputs[] = {
    {"pprof", "pb.gz", "pprof's format, for viewers and profile stores", pprof_write},
    {"folded", "folded", "Folded call stacks, for flame graphs", folded_write},
    {0},
};

const struct profile_family pprof_family = {.outputs = outputs, .takes_mixed_counts = true};
