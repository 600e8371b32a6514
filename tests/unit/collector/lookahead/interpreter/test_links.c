// Where a breakpoint can meet a thread after a link, and what two runs have in common.
#include "collector/lookahead/interpreter/links.h"
#include "tests/support/test.h"

enum { MOST = 64, START = 100 };

// `path` lists sources and targets, oldest first, and ends with 0.
static struct link link_along(const uint64_t *path, uint64_t next_ip, struct branch_entry *buffer) {
    struct link link = {.start_ip = START, .branches = buffer + MOST, .next_ip = next_ip};
    for (; *path; path += 2)
        buffer[MOST - ++link.branch_count] = (struct branch_entry){path[0], path[1]};
    link.branches -= link.branch_count;
    return link;
}

#define LOOP 210, 200
#define SIX_LOOPS LOOP, LOOP, LOOP, LOOP, LOOP, LOOP

static const struct meeting_case {
    const char *name;
    uint64_t path[MOST], next_ip;
    bool skips_breakpoint;
    struct meeting wanted; // With the address 0 for none.
    size_t branches;
} meeting_cases[] = {
    {"a new place", {110, 200}, 230, false, {230, 0}, 1},
    {"a place that was passed", {110, 200, LOOP, LOOP}, 205, false, {205, 2}, 3},
    {"the start, after a timer", {110, START}, START, false, {START, 1}, 1},
    {"the start, after a breakpoint", {110, START}, START, true, {START, 0}, 1},
    {"no progress", {0}, START, true, {0}, 0},
    {"straight on", {0}, START + 2, true, {START + 2, 0}, 0},
    {"no known place", {110, 200}, 0, false, {0}, 1},
    {"all in one loop", {110, 200, SIX_LOOPS}, 200, false, {0}, 7},
    {"a loop after new code",
     {110, 300, 310, 400, 410, 500, 510, 600, 610, 700, 710, 800, 810, 200, SIX_LOOPS},
     200,
     false,
     {200, 0},
     7},
};

static void test_meeting(void **state) {
    const struct meeting_case *row = *state;
    struct branch_entry buffer[MOST];
    struct link link = link_along(row->path, row->next_ip, buffer);
    link.skips_breakpoint = row->skips_breakpoint;
    struct meeting found;
    assert_int_equal(link_find_meeting(&link, &found), row->wanted.address != 0);
    assert_int_equal(link.branch_count, row->branches);
    if (!row->wanted.address)
        return;
    assert_int_equal(found.address, row->wanted.address);
    assert_int_equal(found.passes, row->wanted.passes);
}

static const struct agreement_case {
    const char *name;
    uint64_t other_path[MOST], other_next_ip;
    size_t certain, branches;
    uint64_t next_ip;
} agreement_cases[] = {
    {"the same", {110, 200, 220, 300}, 330, 0, 2, 330},
    {"another branch is taken first", {110, 200, 210, 400}, 400, 0, 1, 210},
    {"the branch is not taken", {110, 200, 240, 400}, 400, 0, 1, 220},
    {"another target", {110, 200, 220, 400}, 400, 0, 1, 220},
    {"a branch in the last stretch", {110, 200, 220, 300, 310, 400}, 400, 0, 2, 310},
    {"the other ran out of time", {110, 200}, 200, 0, 1, 200},
    {"what is certain stays", {0}, START, 1, 1, 200},
};

static void test_agreement(void **state) {
    const struct agreement_case *row = *state;
    struct branch_entry buffers[2][MOST];
    struct link link = link_along((uint64_t[]){110, 200, 220, 300, 0}, 330, buffers[0]);
    struct link other = link_along(row->other_path, row->other_next_ip, buffers[1]);
    assert_int_equal(link_agree(&link, &other, row->certain), row->next_ip == 330);
    assert_int_equal(link.branch_count, row->branches);
    assert_int_equal(link.next_ip, row->next_ip);
    assert_int_equal(link.branches[link.branch_count - 1].from, 110);
}

int main(void) {
    return RUN_ROWS(test_meeting, meeting_cases) + RUN_ROWS(test_agreement, agreement_cases);
}
