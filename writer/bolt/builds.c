#include "writer/bolt/builds.h"

#include "core/numbers.h"
#include "core/sorted.h"

#define MIN_EXPLAINED_SHARE 0.9

// The lengths of x86's conditional jumps.
enum { SHORT_JUMP = 2, NEAR_JUMP = 6 };

// What one profile shows at an offset of a function.
struct point {
    uint32_t function;
    uint64_t offset;
    uint64_t arrivals, departures;
    uint64_t loop_start; // 1 + the lowest offset that it jumps back to, or 0.
    uint32_t inner_targets;
    bool has_short_step, has_near_step; // It has a target that may be the next instruction.
};
DEFINE_ARRAY(point_array, struct point);

// The points of one function.
struct shape {
    const struct point *points;
    size_t count;
};

static struct point source_point(const struct fdata_record *record) {
    struct point point = {
        .function = record->from.name, .offset = record->from.offset, .departures = record->count};
    if (record->from.name != record->to.name)
        return point;
    uint64_t step = record->to.offset - record->from.offset;
    point.inner_targets = 1;
    point.has_short_step = step > 0 && step <= SHORT_JUMP;
    point.has_near_step = step == NEAR_JUMP;
    if (record->to.offset < record->from.offset)
        point.loop_start = record->to.offset + 1;
    return point;
}

static int compare_points(const void *left, const void *right) {
    const struct point *a = left, *b = right;
    return COMPARE(a->function, b->function) ?: COMPARE(a->offset, b->offset);
}

static void join_points(struct point *into, const struct point *other) {
    into->arrivals = saturating_add(into->arrivals, other->arrivals);
    into->departures = saturating_add(into->departures, other->departures);
    into->inner_targets += other->inner_targets;
    into->has_short_step |= other->has_short_step;
    into->has_near_step |= other->has_near_step;
    if (!into->loop_start || (other->loop_start && other->loop_start < into->loop_start))
        into->loop_start = other->loop_start;
}

static point_array *points_of(const fdata_record_array *records) {
    point_array *points = point_array_new();
    for (size_t i = 0; i < records->count; i++) {
        const struct fdata_record *record = &records->items[i];
        if (record->kind != FDATA_BRANCH || !record->count)
            continue;
        point_array_append(points, source_point(record));
        point_array_append(points, (struct point){.function = record->to.name,
                                                  .offset = record->to.offset,
                                                  .arrivals = record->count});
    }
    g_array_sort(&points->raw, compare_points);
    size_t kept = 0;
    for (size_t i = 0; i < points->count; i++) {
        if (kept && compare_points(&points->items[kept - 1], &points->items[i]) == 0)
            join_points(&points->items[kept - 1], &points->items[i]);
        else
            points->items[kept++] = points->items[i];
    }
    g_array_set_size(&points->raw, kept);
    return points;
}

static struct shape shape_of(const point_array *points, uint32_t function) {
    size_t first = COUNT_BELOW(points->items, points->count, .function, function);
    size_t end = COUNT_UP_TO(points->items, points->count, .function, function);
    return (struct shape){.points = points->items + first, .count = end - first};
}

// perf2bolt writes no fall-throughs for a function that llvm-bolt skips. A conditional jump that is
// never taken then leaves no record.
static bool has_fall_throughs(struct shape shape) {
    for (size_t i = 0; i < shape.count; i++) {
        const struct point *point = &shape.points[i];
        if (point->has_short_step || (point->has_near_step && point->inner_targets > 1))
            return true;
    }
    return false;
}

static bool share_a_source(struct shape a, struct shape b) {
    for (size_t i = 0; i < a.count; i++) {
        const struct point *twin = FIND_SORTED(b.points, b.count, .offset, a.points[i].offset);
        if (a.points[i].departures && twin && twin->departures)
            return true;
    }
    return false;
}

// How often the code right after the point ran, as far as the point shows.
static uint64_t flow_from(const struct point *point) {
    if (!point->departures)
        return point->arrivals;
    bool is_call = !point->inner_targets;
    return is_call ? point->departures : 0;
}

// Whether the code ran from one point to the next, judging by how often each was passed. Returns
// have no records, so a mere gap proves nothing.
static bool runs_between(const struct point *start, const struct point *end) {
    uint64_t onward = flow_from(start);
    return !end->arrivals && MIN(onward, end->departures) >= BUILDS_MIN_COUNT &&
           MAX(onward, end->departures) / 2 <= MIN(onward, end->departures);
}

// Whether much of the branching in `other` lies where `shape` has straight code.
static bool contradicts(struct shape shape, struct shape other) {
    bool is_disjoint = !share_a_source(shape, other);
    bool trusts_all = has_fall_throughs(shape) || (is_disjoint && has_fall_throughs(other));
    double total = 0, contradicted = 0;
    for (size_t i = 0; i < other.count; i++) {
        const struct point *point = &other.points[i];
        total += (double)point->departures;
        size_t next = COUNT_BELOW(shape.points, shape.count, .offset, point->offset);
        if (next == 0 || next == shape.count || shape.points[next].offset == point->offset)
            continue;
        const struct point *start = &shape.points[next - 1], *end = &shape.points[next];
        bool closes_loop = end->loop_start && end->loop_start - 1 <= start->offset;
        if (runs_between(start, end) && (trusts_all || (is_disjoint && closes_loop)))
            contradicted += (double)point->departures;
    }
    return contradicted >= BUILDS_MIN_COUNT && contradicted >= BUILDS_MIN_SHARE * total;
}

uint32_t builds_find_conflict(const fdata_record_array *a, const fdata_record_array *b) {
    g_autoptr(point_array) left = points_of(a);
    g_autoptr(point_array) right = points_of(b);
    if (!right->count)
        return FDATA_UNKNOWN;
    for (size_t i = 0; i < left->count;) {
        uint32_t function = left->items[i].function;
        struct shape one = shape_of(left, function), other = shape_of(right, function);
        if (function != FDATA_UNKNOWN && (contradicts(one, other) || contradicts(other, one)))
            return function;
        i += one.count;
    }
    return FDATA_UNKNOWN;
}

bool builds_flow_is_whole(const fdata_record_array *records) {
    g_autoptr(point_array) points = points_of(records);
    size_t hot = 0, explained = 0;
    for (size_t i = 0; i < points->count; i++) {
        const struct point *point = &points->items[i];
        if (point->function == FDATA_UNKNOWN || point->departures < BUILDS_MIN_COUNT)
            continue;
        bool has_previous = i > 0 && point[-1].function == point->function;
        uint64_t inflow = MAX(point->arrivals, has_previous ? flow_from(&point[-1]) : 0);
        hot++;
        explained += inflow >= point->departures / 2;
    }
    return (double)explained >= MIN_EXPLAINED_SHARE * (double)hot;
}
