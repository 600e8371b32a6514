// Counts by call stack. Stacks share their outer frames in a tree, and each row names the frame
// that called the code which it counts. A binary has two such tables: its branches by calling
// context (core/stack_contexts.h), and the whole stacks of its samples.
//
// A table only breaks down counts that the binary's flat tables hold too. What has no known caller
// is not stored: it is the difference between the two.
#pragma once

#include "core/count_table.h"
#include "core/elf_file.h"

enum {
    STACK_OFFSET_BITS = 40,
    STACK_MAX_FRAMES = (1 << 24) - 1, // In one table.
    STACK_MAX_DEPTH = 512,
    STACK_ROOT = 0, // The number that stands for no known caller.
};

// Packs a file offset with the number of a frame or of a binary.
static inline uint64_t stack_word(uint32_t number, uint64_t offset) {
    return (uint64_t)number << STACK_OFFSET_BITS | offset;
}

static inline uint32_t stack_word_number(uint64_t word) {
    return word >> STACK_OFFSET_BITS;
}

static inline uint64_t stack_word_offset(uint64_t word) {
    return word & ((UINT64_C(1) << STACK_OFFSET_BITS) - 1);
}

// The numbers of binaries in frames: the table's own, code without a binary, and those of `others`.
enum { STACK_OWN_BINARY, STACK_NO_BINARY, STACK_FIRST_OTHER_BINARY };

struct stack_frame {
    uint64_t site; // A stack word: the binary, and the return address in it.
    uint32_t caller, number, depth;
};

struct stack_binary {
    struct binary_id id;
    char *path;
};

// The words of a row. The first is a stack word: the calling frame, and a branch's source or a
// sampled instruction. The other two are 0 for a sample. The only value is the count.
enum { STACK_ROW_PLACE, STACK_ROW_TARGET, STACK_ROW_START };

// All zeros is an empty table.
struct stack_table {
    GPtrArray *frames; // struct stack_frame, by number less 1. A caller comes before its callees.
    GHashTable *frame_set;
    GPtrArray *others; // struct stack_binary.
    struct count_table rows;
    uint64_t unit; // As in struct table_weight. That of the flat table divides it.
};

void stack_table_deinit(struct stack_table *table);

static inline size_t stack_table_frame_count(const struct stack_table *table) {
    return table->frames ? table->frames->len : 0;
}

static inline const struct stack_frame *stack_table_frame(const struct stack_table *table,
                                                          uint32_t number) {
    return table->frames->pdata[number - 1];
}

// The frame's number, or STACK_ROOT if the table has no such frame.
uint32_t stack_table_find(const struct stack_table *table, uint32_t caller, uint64_t site);

// Finds or adds a frame. At the limits of depth and size, the outer frames are lost.
uint32_t stack_table_enter(struct stack_table *table, uint32_t caller, uint64_t site);

// The frame for the innermost `depth` frames of a stack of `from`, which may be `table` itself.
// Binaries must have the same numbers in both.
uint32_t stack_table_enter_innermost(struct stack_table *table, const struct stack_table *from,
                                     uint32_t frame, size_t depth);

// Finds or adds another binary, and returns its number.
uint32_t stack_table_other_binary(struct stack_table *table, const struct binary_id *id,
                                  const char *path);

// Adds `from`, `times` over. The sum's unit is the greatest common divisor of the two.
void stack_table_merge(struct stack_table *into, const struct stack_table *from, uint64_t times);

// Adds the values of `from` as they are, whatever its unit.
void stack_table_append(struct stack_table *into, const struct stack_table *from);

// A copy without unused frames, in which equal tables have equal numbers: binaries are in order of
// their ids, and frames in order of depth, caller and site.
struct stack_table stack_table_canonical(const struct stack_table *table);

static inline size_t stack_table_size(const struct stack_table *table) {
    return table->rows.size + stack_table_frame_count(table);
}

// Drops the outer frames of the coldest stacks until the size is at most `budget`.
void stack_table_prune(struct stack_table *table, size_t budget);

// For a table that is still growing: past `limit`, it is pruned to half of that.
static inline void stack_table_limit(struct stack_table *table, size_t limit) {
    if (stack_table_size(table) > limit)
        stack_table_prune(table, limit / 2);
}

// The body of a section of the recording. Equal tables give equal bytes. Samples have one key word.
void stack_table_encode(const struct stack_table *table, size_t key_words, GString *out);

// Fills an empty table. Damage fails the cursor.
void stack_table_decode(struct stack_table *table, size_t key_words, struct cursor *c);
