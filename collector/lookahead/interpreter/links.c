#include "collector/lookahead/interpreter/links.h"

#include <sys/syscall.h>

enum { MOST_PASSES = 4, CANDIDATES = 8 };

// The oldest has the number 0.
static const struct branch_entry *branch_at(const struct link *link, size_t number) {
    return &link->branches[link->branch_count - 1 - number];
}

void link_cut(struct link *link, size_t count) {
    g_assert(count <= link->branch_count);
    if (count < link->branch_count) {
        link->instructions = link->instructions * count / link->branch_count;
        link->work = link->work * count / link->branch_count;
        link->access_count = link->access_count * count / link->branch_count;
    }
    link->branches += link->branch_count - count;
    link->branch_count = count;
    link->next_ip = count ? link->branches->to : link->start_ip;
    link->fork_ip = 0;
    link->past_branches = MIN(link->past_branches, count);
    link->is_cut = true;
    link->is_in_vdso = false;
    link->effect = CALL_RETURNS;
}

void link_foresee_system_call(struct link *link, uint64_t number, bool is_unknown) {
    switch (is_unknown ? SYS_execve : number) {
    case SYS_execve:
    case SYS_execveat:
        link->effect = CALL_EXECUTES;
        link->next_ip = 0;
        break;
    case SYS_rt_sigreturn:
        link->next_ip = 0;
        break;
    case SYS_brk:
    case SYS_madvise:
    case SYS_mmap:
    case SYS_mprotect:
    case SYS_mremap:
    case SYS_munmap:
    case SYS_pkey_mprotect:
    case SYS_remap_file_pages:
    case SYS_shmat:
    case SYS_shmdt:
        link->effect = CALL_CHANGES_MAPPINGS;
        break;
    }
}

// How far straight-line code is known to run after `count` branches.
static uint64_t reach_after(const struct link *link, size_t count) {
    return count < link->branch_count ? branch_at(link, count)->from : link->next_ip;
}

bool link_agree(struct link *link, const struct link *other, size_t certain) {
    size_t common = 0, most = MIN(link->branch_count, other->branch_count);
    while (common < most && branch_at(link, common)->from == branch_at(other, common)->from &&
           branch_at(link, common)->to == branch_at(other, common)->to)
        common++;
    uint64_t ours = reach_after(link, common), theirs = reach_after(other, common);
    bool ends_at_target = common && link->next_ip == link->branches->to;
    bool ends_alike = ours == theirs && link->fork_ip == other->fork_ip;
    if (common == link->branch_count && (ends_alike || ends_at_target))
        return true;
    bool has_fork = link->fork_ip || other->fork_ip; // Its reach ends before its `next_ip`.
    link_cut(link, MAX(common, certain));
    if (common >= certain && !has_fork)
        link->next_ip = MAX(link->next_ip, MIN(ours, theirs));
    return false;
}

// Where the thread is.
static uint64_t present_ip(const struct link *link) {
    return link->past_branches ? branch_at(link, link->past_branches - 1)->to : link->start_ip;
}

// How often the thread runs the instruction at `address` before it has taken `count` branches.
// It stops counting once that is too often.
static size_t count_passes(const struct link *link, size_t count, uint64_t address) {
    size_t passes = 0;
    uint64_t start = present_ip(link) + link->skips_breakpoint;
    for (size_t i = link->past_branches; i < count && passes <= MOST_PASSES; i++) {
        passes += start <= address && address <= branch_at(link, i)->from;
        start = branch_at(link, i)->to;
    }
    return passes;
}

static bool suits_breakpoint(const struct link *link, uint64_t address, unsigned passes) {
    return passes <= MOST_PASSES &&
           !(link->bars_breakpoint && link->bars_breakpoint(link->remote, address));
}

static bool meets_at(const struct link *link, size_t count, uint64_t address, struct meeting *ret) {
    if (!address || count < link->past_branches ||
        (count == link->past_branches && address == present_ip(link)))
        return false;
    *ret = (struct meeting){address, count_passes(link, count, address)};
    return suits_breakpoint(link, address, ret->passes);
}

// The thread may also pass the branch's target in the straight code before the branch.
static bool meets_at_fork(const struct link *link, struct meeting *ret) {
    uint64_t start = link->branch_count > link->past_branches
                         ? link->branches->to
                         : present_ip(link) + link->skips_breakpoint;
    ret->fork_address = link->fork_ip;
    ret->fork_passes = count_passes(link, link->branch_count, link->fork_ip) +
                       (start <= link->fork_ip && link->fork_ip < link->next_ip);
    return suits_breakpoint(link, link->fork_ip, ret->fork_passes);
}

bool link_can_meet(const struct link *link) {
    struct meeting meeting;
    return meets_at(link, link->branch_count, link->next_ip, &meeting);
}

// Fills `ret`, as a ring, with the numbers of the branches whose targets were new. Returns how many
// there were.
static size_t find_new_targets(const struct link *link, size_t ret[CANDIDATES]) {
    struct target_set seen = {0};
    size_t found = 0;
    for (size_t i = 0; i < link->branch_count; i++)
        if (target_set_add(&seen, branch_at(link, i)->to))
            ret[found++ % CANDIDATES] = i;
    return found;
}

bool link_find_meeting(struct link *link, struct meeting *ret) {
    if (!link->next_ip)
        return false;
    if (meets_at(link, link->branch_count, link->next_ip, ret) &&
        (!link->fork_ip || meets_at_fork(link, ret)))
        return true;
    size_t numbers[CANDIDATES];
    size_t found = find_new_targets(link, numbers);
    for (size_t back = 1; back <= MIN(found, CANDIDATES); back++) {
        size_t number = numbers[(found - back) % CANDIDATES];
        if (number < link->branch_count / 2)
            break;
        if (meets_at(link, number + 1, branch_at(link, number)->to, ret)) {
            link_cut(link, number + 1);
            return true;
        }
    }
    return false;
}
