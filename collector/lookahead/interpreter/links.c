#include "collector/lookahead/interpreter/links.h"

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
    link->is_cut = true;
    link->is_in_vdso = false;
    link->effect = CALL_RETURNS;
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
    if (common == link->branch_count && (ours == theirs || ends_at_target))
        return true;
    link_cut(link, MAX(common, certain));
    if (common >= certain)
        link->next_ip = MAX(link->next_ip, MIN(ours, theirs));
    return false;
}

// How often the thread runs the instruction at `address` before it has taken `count` branches.
static size_t count_passes(const struct link *link, size_t count, uint64_t address) {
    size_t passes = 0;
    uint64_t start = link->start_ip + link->skips_breakpoint;
    for (size_t i = 0; i < count; i++) {
        passes += start <= address && address <= branch_at(link, i)->from;
        start = branch_at(link, i)->to;
    }
    return passes;
}

static bool meets_at(const struct link *link, size_t count, uint64_t address, struct meeting *ret) {
    if (!address || (!count && address == link->start_ip))
        return false;
    *ret = (struct meeting){address, count_passes(link, count, address)};
    return ret->passes <= MOST_PASSES;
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
    if (meets_at(link, link->branch_count, link->next_ip, ret))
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
