#include "writer/sample/gcc_lines.h"

#include "core/numbers.h"
#include "core/scan.h"
#include "writer/sample/profile.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { SCOPE_SEARCH_INSTRUCTIONS = 64 };

// "GNU C17 12.2.0 -O2", or "GNU GIMPLE 12.2.0" after LTO. The assembler's is "GNU AS 2.40".
unsigned gcc_release(const char *producer) {
    if (!g_str_has_prefix(producer, "GNU ") || g_str_has_prefix(producer, "GNU AS "))
        return 0;
    for (const char *space = producer; (space = strchr(space + 1, ' '));) {
        const char *word = space + 1;
        uint64_t release;
        if (scan_digits(&word, NULL, 10, &release))
            return MIN(release, UINT_MAX);
    }
    return 0;
}

struct discriminator {
    uint32_t base;         // Tells the blocks of one line apart.
    uint32_t multiplicity; // Iterations of the source in one run of vectorized code.
};

static struct discriminator decode_discriminator(unsigned release, uint32_t bits) {
    if (release >= 16) // The upper bits number the copies of a block.
        return (struct discriminator){bits & 0xff, (bits >> 8 & 0x7f) ?: 1};
    return (struct discriminator){bits & 0xffff, 1};
}

// Before GCC 13 the reader ignores discriminators, and keeps only the last record of a line.
static uint64_t place_in(const struct inline_scope *scope, unsigned release, uint32_t line,
                         uint32_t base) {
    return sample_place((line - first_line(scope)) & SAMPLE_MAX_LINE_OFFSET,
                        release >= 13 ? base : 0);
}

uint64_t gcc_place(const struct inline_scope *scope, const struct source_position *position) {
    unsigned release = gcc_release(scope->function->producer);
    return place_in(scope, release, position->line,
                    decode_discriminator(release, position->discriminator).base);
}

enum witness_rank { WITNESS_MARK, WITNESS_CONTROL, WITNESS_OTHER };

// Evidence that a piece of source ran so often in one place of the binary.
struct witness {
    uint32_t scope, line;
    uint32_t rank; // enum witness_rank.
    uint32_t base, column;
    uint32_t copy; // Witnesses with the same number saw the same runs.
    uint64_t count;
};

struct scope_facts {
    const struct inline_scope *scope;
    unsigned release;
    uint32_t *last_line; // Of its function, as far as any instance of it shows.
    struct witness last_mark;
    uint32_t last_mark_block;
};

struct instruction_facts {
    uint64_t jumps_in; // Taken jumps to it.
    uint32_t block;
    bool is_jump_target, has_statement;
    bool has_borrowed_line; // It has no position, and shows that of the mark before it.
};

// Two statements of one scope that follow each other in a block.
struct succession {
    const struct inline_scope *scope;
    uint64_t first, second;
};

struct counter {
    const executed_code *code;
    const struct source_location *locations;
    struct scope_facts *scopes;
    struct instruction_facts *facts;
    GHashTable *last_lines; // A hash of a function's name and line, to its last line.
    GHashTable *marked;     // The set of the code_functions whose statements have marks.
    GArray *witnesses, *successions;
};

static bool same_position(const struct source_position *a, const struct source_position *b) {
    return a->line == b->line && a->column == b->column && a->discriminator == b->discriminator;
}

static bool in_own_file(const struct inline_scope *scope, const struct source_position *position) {
    const char *file = scope->opening ? scope->opening->file : scope->decl_file;
    return file == position->file || g_strcmp0(file, position->file) == 0;
}

static void study_instructions(struct counter *counter) {
    const executed_code *code = counter->code;
    struct instruction_facts *facts = counter->facts;
    for (guint i = 0; i < code->stacks->statements->len; i++) {
        const struct source_statement *mark =
            &g_array_index(code->stacks->statements, struct source_statement, i);
        facts[mark->index].has_statement = true;
        facts[mark->index].has_borrowed_line =
            same_position(&mark->position, &counter->locations[mark->index].position);
    }
    for (uint32_t i = 0; i < code->stacks->count; i++) {
        const struct counted_instruction *instruction = instruction_at(code, i);
        facts[i].block = instruction->starts_block || !i ? i : facts[i - 1].block;
        if (instruction->jump_target != NO_INSTRUCTION)
            facts[instruction->jump_target].is_jump_target = true;
        if (i &&
            same_position(&counter->locations[i].position, &counter->locations[i - 1].position))
            facts[i].has_borrowed_line |= facts[i - 1].has_borrowed_line;
    }
    for (guint i = 0; i < code->branches->len; i++) {
        struct counted_branch branch = g_array_index(code->branches, struct counted_branch, i);
        if (branch.source != NO_INSTRUCTION && is_jump(instruction_at(code, branch.source))) {
            add_weighted(&facts[branch.target].jumps_in, branch.count, 1);
            facts[branch.target].is_jump_target = true;
        }
    }
}

static void note_line(struct counter *counter, const struct inline_scope *scope,
                      const struct source_position *position) {
    uint32_t *last_line = counter->scopes[scope->index].last_line;
    if (position->line > *last_line && in_own_file(scope, position))
        *last_line = position->line;
}

static void study_scope(struct counter *counter, const struct inline_scope *scope) {
    if (counter->scopes[scope->index].scope)
        return;
    const char *name = inline_scope_name(scope);
    void *key = GSIZE_TO_POINTER(XXH3_64bits_withSeed(name, strlen(name), first_line(scope)));
    if (!g_hash_table_contains(counter->last_lines, key))
        g_hash_table_insert(counter->last_lines, key, g_new0(uint32_t, 1));
    counter->scopes[scope->index] =
        (struct scope_facts){scope, gcc_release(scope->function->producer),
                             g_hash_table_lookup(counter->last_lines, key)};
    if (scope->caller) {
        study_scope(counter, scope->caller);
        note_line(counter, scope->caller, &scope->call);
    }
}

static struct witness witness_of(const struct counter *counter, const struct inline_scope *scope,
                                 const struct source_position *position, enum witness_rank rank,
                                 uint32_t copy, uint64_t count) {
    struct discriminator parts =
        decode_discriminator(counter->scopes[scope->index].release, position->discriminator);
    return (struct witness){scope->index,
                            position->line,
                            rank,
                            parts.base,
                            position->column,
                            copy,
                            saturating_mul(count, parts.multiplicity)};
}

// Comparing floating-point numbers takes two jumps in a row, which are one run of the condition.
static bool is_control(const struct counter *counter, uint32_t i) {
    uint8_t kind = instruction_at(counter->code, i)->kind;
    if (kind != INSTRUCTION_CONDITIONAL)
        return kind == INSTRUCTION_CALL;
    return !i || instruction_at(counter->code, i - 1)->kind != INSTRUCTION_CONDITIONAL ||
           !same_position(&counter->locations[i].position, &counter->locations[i - 1].position);
}

// With -g1 there are no marks, and every new position passes for a statement.
static bool shows_that_marks_exist(const struct counter *counter, uint32_t i) {
    const struct source_position *position = &counter->locations[i].position;
    const struct source_position *before = i ? &counter->locations[i - 1].position : position;
    return counter->facts[i].has_statement ? !counter->facts[i].has_borrowed_line
                                           : position->line != before->line;
}

static bool has_marks(const struct counter *counter, const struct inline_scope *scope) {
    return g_hash_table_contains(counter->marked, scope->function);
}

static void hear_instruction(struct counter *counter, uint32_t i) {
    const struct inline_scope *scope = counter->locations[i].scope;
    const struct source_position *position = &counter->locations[i].position;
    const struct counted_instruction *instruction = instruction_at(counter->code, i);
    if (!scope)
        return;
    study_scope(counter, scope);
    if (counter->scopes[scope->index].release && shows_that_marks_exist(counter, i))
        g_hash_table_add(counter->marked, (void *)scope->function);
    if (!counter->facts[i].has_borrowed_line)
        note_line(counter, scope, position);
    if (!position->line || !first_line(scope) || instruction->kind == INSTRUCTION_NOP ||
        (position->line < first_line(scope) && in_own_file(scope, position)))
        return;
    struct witness witness = witness_of(counter, scope, position,
                                        is_control(counter, i) ? WITNESS_CONTROL : WITNESS_OTHER,
                                        counter->facts[i].block, instruction->count);
    GArray *all = counter->witnesses;
    if (!all->len ||
        memcmp(&g_array_index(all, struct witness, all->len - 1), &witness, sizeof witness) != 0)
        g_array_append_val(all, witness);
}

// DWARF gives a mark no scope. Takes the nearest in the code whose function has the mark's line.
static const struct inline_scope *scope_of_mark(const struct counter *counter,
                                                const struct source_statement *mark) {
    const struct inline_scope *own = counter->locations[mark->index].scope;
    uint32_t line = mark->position.line;
    for (size_t step = 0; own && step < SCOPE_SEARCH_INSTRUCTIONS; step++) {
        size_t i = step % 2 ? mark->index - (step + 1) / 2 : mark->index + step / 2;
        const struct inline_scope *scope =
            i < counter->code->stacks->count ? counter->locations[i].scope : NULL;
        for (; scope && scope->function == own->function; scope = scope->caller)
            if (first_line(scope) && line >= first_line(scope) &&
                line <= *counter->scopes[scope->index].last_line &&
                in_own_file(scope, &mark->position))
                return scope;
    }
    return NULL;
}

// Whether control comes to the instruction both by jumps and from the one before it.
static bool is_join(const struct counter *counter, uint32_t i) {
    const executed_code *code = counter->code;
    if (!i || !counter->facts[i].is_jump_target ||
        address_at(code, i) == counter->locations[i].scope->function->entry)
        return false;
    uint8_t before = instruction_at(code, i - 1)->kind;
    return before == INSTRUCTION_OTHER || before == INSTRUCTION_CONDITIONAL ||
           before == INSTRUCTION_CALL;
}

static bool block_has_line(const struct counter *counter, uint32_t block,
                           const struct inline_scope *scope, uint32_t line) {
    size_t end = MIN(counter->code->stacks->count, (size_t)block + SCOPE_SEARCH_INSTRUCTIONS);
    for (uint32_t i = block; i < end && counter->facts[i].block == block; i++) {
        if (counter->locations[i].position.line == line)
            return true;
        for (const struct inline_scope *s = counter->locations[i].scope; s; s = s->caller)
            if (s->caller == scope && s->call.line == line)
                return true;
    }
    return false;
}

static uint64_t place_of(const struct scope_facts *facts, const struct witness *witness) {
    return place_in(facts->scope, facts->release, witness->line, witness->base);
}

// All statements of a macro have one position. Only a mark that comes again after another one, or
// in another block, is a copy.
static void add_mark(struct counter *counter, struct witness mark, uint32_t block) {
    struct scope_facts *facts = &counter->scopes[mark.scope];
    struct witness *last = &facts->last_mark;
    struct succession pair = {facts->scope, place_of(facts, last), place_of(facts, &mark)};
    if (last->line && facts->last_mark_block == block && pair.first < pair.second)
        g_array_append_val(counter->successions, pair);
    if (mark.line != last->line || mark.column != last->column || mark.base != last->base ||
        block != facts->last_mark_block)
        g_array_append_val(counter->witnesses, mark);
    *last = mark;
    facts->last_mark_block = block;
}

static void hear_marks(struct counter *counter) {
    const executed_code *code = counter->code;
    uint32_t entered = NO_INSTRUCTION; // The join whose own marks have begun.
    for (guint k = 0; k < code->stacks->statements->len; k++) {
        const struct source_statement *mark =
            &g_array_index(code->stacks->statements, struct source_statement, k);
        const struct inline_scope *scope = scope_of_mark(counter, mark);
        if (!scope || !has_marks(counter, scope))
            continue;
        uint32_t i = mark->index, copy = i, block = counter->facts[i].block;
        uint64_t count = instruction_at(code, i)->count;
        // The marks that end one block and those that begin the next have the same address.
        if (entered != i && is_join(counter, i)) {
            const struct counted_instruction *before = instruction_at(code, i - 1);
            if (block_has_line(counter, block, scope, mark->position.line)) {
                entered = i;
            } else {
                copy = ~i;
                count = MIN(before->count, count - MIN(count, counter->facts[i].jumps_in));
                block =
                    before->kind == INSTRUCTION_CONDITIONAL ? block : counter->facts[i - 1].block;
            }
        }
        add_mark(counter, witness_of(counter, scope, &mark->position, WITNESS_MARK, copy, count),
                 block);
    }
}

static int compare_pieces(const struct witness *a, const struct witness *b) {
    return COMPARE(a->scope, b->scope) ?: COMPARE(a->line, b->line) ?: COMPARE(a->base, b->base) ?: COMPARE(a->rank, b->rank) ?: COMPARE(a->column, b->column);
}

static int compare_witnesses(const void *left, const void *right) {
    const struct witness *a = left, *b = right;
    return compare_pieces(a, b) ?: COMPARE(a->copy, b->copy) ?: COMPARE(b->count, a->count);
}

// The witnesses of one piece of source, from `*next` on.
struct tally {
    uint64_t sum, largest;
};

static struct tally take_piece(const struct witness **next, const struct witness *end) {
    const struct witness *first = *next, *w = first;
    struct tally tally = {0};
    for (; w < end && compare_pieces(w, first) == 0; w++) {
        if (w == first || w->copy != w[-1].copy)
            tally.sum = saturating_add(tally.sum, w->count);
        tally.largest = MAX(tally.largest, w->count);
    }
    *next = w;
    return tally;
}

// No part of a statement runs more often than the statement. Without a mark there is no bound.
static uint64_t bound_of_line(const struct witness *next, const struct witness *end) {
    uint64_t bound = 0;
    bool has_mark = false;
    while (next < end) {
        bool is_mark = next->rank == WITNESS_MARK;
        uint64_t sum = take_piece(&next, end).sum;
        bound = is_mark ? MAX(bound, sum) : bound;
        has_mark |= is_mark;
    }
    return has_mark ? bound : UINT64_MAX;
}

static void judge_line(const struct counter *counter, const struct witness *next,
                       const struct witness *end, GArray *lines) {
    const struct scope_facts *facts = &counter->scopes[next->scope];
    uint64_t bound = bound_of_line(next, end);
    // A statement that lost its mark was moved or merged. The compiler's inference does better.
    bool is_doubtful = bound == UINT64_MAX && has_marks(counter, facts->scope);
    const struct witness *best = NULL; // For the discriminator at hand.
    while (next < end) {
        const struct witness *piece = next;
        struct tally tally = take_piece(&next, end);
        if (!best || best->base != piece->base)
            best = piece;
        if (piece->rank > best->rank ||
            (is_doubtful && piece->rank == WITNESS_OTHER && tally.largest))
            continue;
        uint64_t count = piece->rank == WITNESS_OTHER ? MIN(tally.largest, bound)
                                                      : MAX(MIN(tally.sum, bound), tally.largest);
        g_array_append_val(lines,
                           ((struct line_count){facts->scope, place_of(facts, piece), count}));
    }
}

static int compare_lines(const void *left, const void *right) {
    const struct line_count *a = left, *b = right;
    return COMPARE(a->scope->index, b->scope->index) ?: COMPARE(a->place, b->place);
}

static void keep_largest(GArray *lines) {
    g_array_sort(lines, compare_lines);
    struct line_count *all = (struct line_count *)lines->data;
    guint kept = 0;
    for (guint i = 0; i < lines->len; i++) {
        if (kept && compare_lines(&all[kept - 1], &all[i]) == 0)
            all[kept - 1].count = MAX(all[kept - 1].count, all[i].count);
        else
            all[kept++] = all[i];
    }
    g_array_set_size(lines, kept);
}

static struct line_count *find_line(GArray *lines, const struct inline_scope *scope,
                                    uint64_t place) {
    return bsearch(&(struct line_count){scope, place}, lines->data, lines->len,
                   sizeof(struct line_count), compare_lines);
}

// Counts on the two sides of a call differ a little, as traces begin and end in the callee.
static void find_repeats(GArray *lines, const GArray *successions) {
    for (guint i = 0; i < successions->len; i++) {
        struct succession pair = g_array_index(successions, struct succession, i);
        struct line_count *first = find_line(lines, pair.scope, pair.first);
        uint64_t second = find_line(lines, pair.scope, pair.second)->count;
        first->is_repeated |= MAX(first->count, second) - MIN(first->count, second) <= second / 32;
    }
}

GArray *gcc_count_lines(const executed_code *code) {
    g_autofree struct scope_facts *scopes = g_new0(struct scope_facts, code->stacks->scope_count);
    g_autofree struct instruction_facts *facts =
        g_new0(struct instruction_facts, code->stacks->count);
    g_autoptr(GHashTable) last_lines = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GHashTable) marked = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) witnesses = g_array_new(false, false, sizeof(struct witness));
    g_autoptr(GArray) successions = g_array_new(false, false, sizeof(struct succession));
    struct counter counter = {
        code, code->stacks->locations, scopes, facts, last_lines, marked, witnesses, successions};
    study_instructions(&counter);
    for (uint32_t i = 0; i < code->stacks->count; i++)
        hear_instruction(&counter, i);
    hear_marks(&counter);

    g_array_sort(witnesses, compare_witnesses);
    GArray *lines = g_array_new(false, false, sizeof(struct line_count));
    const struct witness *all = (const struct witness *)witnesses->data;
    for (guint start = 0, end = 0; start < witnesses->len; start = end) {
        while (end < witnesses->len && all[end].scope == all[start].scope &&
               all[end].line == all[start].line)
            end++;
        judge_line(&counter, all + start, all + end, lines);
    }
    keep_largest(lines);
    find_repeats(lines, successions);
    return lines;
}
