// Where no breakpoint may go. After a hit, Linux single-steps the thread over the instruction.
//
// Both traps clear the exclusive monitor, so from an exclusive load up to its store a breakpoint
// would make the store fail at each try. And a system call that is stepped over ends with SIGTRAP.
#include "collector/lookahead/interpreter/aarch64/models.h"

#include <unistd.h>

// The architecture promises progress only to a pair within 128 bytes.
enum { REACH = 128 / INSTRUCTION_BYTES };

static bool raises_exception(uint32_t word) {
    return (word & 0xff000000) == 0xd4000000;
}

static bool is_unconditional_branch(uint32_t word) {
    return (word & 0x7c000000) == 0x14000000 || (word & 0xfe000000) == 0xd6000000;
}

static bool is_load(uint32_t exclusive) {
    return bit(exclusive, 22);
}

// The first exclusive access in straight code, going in steps of 1 or -1; or 0.
static uint32_t nearest_exclusive(const uint32_t *words, size_t count, ptrdiff_t step) {
    for (; count && !is_unconditional_branch(*words); count--, words += step)
        if (is_exclusive(*words))
            return *words;
    return 0;
}

bool breakpoint_is_barred(struct remote *remote, uint64_t address) {
    struct area area;
    if (address % INSTRUCTION_BYTES || !remote_find(remote, address, &area) || !area.executable ||
        area.kind == AREA_OPAQUE)
        return true;
    size_t before = MIN(REACH, (address - area.start) / INSTRUCTION_BYTES);
    size_t after = MIN(REACH, (area.end - address) / INSTRUCTION_BYTES);
    uint32_t words[1 + 2 * REACH] = {0}, *here = &words[1 + REACH];
    ssize_t size = (ssize_t)(before + after) * INSTRUCTION_BYTES;
    off_t start = (off_t)(address - before * INSTRUCTION_BYTES);
    if (pread(remote->memory_fd, here - before, size, start) != size)
        return true;
    uint32_t next = nearest_exclusive(here, after, 1);
    uint32_t last = nearest_exclusive(here - 1, before, -1);
    return raises_exception(*here) || is_exclusive(*here) || (next && !is_load(next)) ||
           (last && is_load(last));
}
