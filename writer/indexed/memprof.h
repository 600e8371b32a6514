// The MemProf model: what an indexed profile says about memory. Each function has a record with the
// allocation contexts that start in it and the call sites through which contexts pass. Static data
// has access counts. Stacks are interned as nodes of one tree, so equal stacks are equal pointers
// and deep ones share their callers.
#pragma once

#include "writer/job.h"

struct memprof_frame {
    uint64_t function;    // memprof_function_id of the linkage name.
    uint32_t line_offset; // The call's line less the first line of its function.
    uint32_t column;      // 0 throughout makes Clang ignore columns.
    bool is_inline;       // All frames of one return address but the outermost.
};

// The fields of a MemInfoBlock, numbered as in a file's schema. Sizes are in bytes and times in
// milliseconds. An access density is 100 x accesses per byte, a lifetime access density is that per
// second, and every TOTAL is a sum over blocks.
enum memprof_field {
    MEMPROF_ALLOC_COUNT = 1,
    MEMPROF_TOTAL_ACCESS_COUNT,
    MEMPROF_MIN_ACCESS_COUNT,
    MEMPROF_MAX_ACCESS_COUNT,
    MEMPROF_TOTAL_SIZE,
    MEMPROF_MIN_SIZE,
    MEMPROF_MAX_SIZE,
    MEMPROF_ALLOC_TIMESTAMP,
    MEMPROF_DEALLOC_TIMESTAMP,
    MEMPROF_TOTAL_LIFETIME,
    MEMPROF_MIN_LIFETIME,
    MEMPROF_MAX_LIFETIME,
    MEMPROF_ALLOC_CPU_ID,
    MEMPROF_DEALLOC_CPU_ID,
    MEMPROF_NUM_MIGRATED_CPU,
    MEMPROF_NUM_LIFETIME_OVERLAPS,
    MEMPROF_NUM_SAME_ALLOC_CPU,
    MEMPROF_NUM_SAME_DEALLOC_CPU,
    MEMPROF_DATA_TYPE_ID,
    MEMPROF_TOTAL_ACCESS_DENSITY,
    MEMPROF_MIN_ACCESS_DENSITY,
    MEMPROF_MAX_ACCESS_DENSITY,
    MEMPROF_TOTAL_LIFETIME_ACCESS_DENSITY,
    MEMPROF_MIN_LIFETIME_ACCESS_DENSITY,
    MEMPROF_MAX_LIFETIME_ACCESS_DENSITY,
    MEMPROF_ACCESS_HISTOGRAM_SIZE,
    MEMPROF_ACCESS_HISTOGRAM,
    MEMPROF_FIELD_END,
};

// Every field has 64 bits here. The writer caps those that a file holds in 32, and where that hits
// the allocation count, it shrinks the totals that Clang divides by it, so that the means survive.
struct memprof_block {
    uint64_t field[MEMPROF_FIELD_END];
};

// What separates cold, warm and hot contexts, in the units of Clang's options.
struct memprof_thresholds {
    double cold_density;  // Accesses per byte and second.
    double cold_lifetime; // Seconds.
    double hot_density;
};
#define MEMPROF_CLANG_THRESHOLDS ((struct memprof_thresholds){0.05, 200, 1000})

enum memprof_class { MEMPROF_COLD, MEMPROF_WARM, MEMPROF_HOT, MEMPROF_CLASS_END };

enum memprof_class memprof_classify(const struct memprof_block *block,
                                    const struct memprof_thresholds *thresholds);

// The id of a function, from its symbol or linkage name. Drops a ".llvm.N" suffix.
uint64_t memprof_function_id(const char *name);

typedef struct memprof memprof;

memprof *memprof_new(void);
void memprof_free(memprof *profile);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(memprof, memprof_free)

// Adds an allocation context. `frames` run from the caller of the allocator to the root, and there
// is at least one. The context is filed under every function of its first return address, the rest
// of its stack becomes call sites, and contexts with equal frames are combined.
void memprof_add_context(memprof *profile, const struct memprof_frame *frames, size_t depth,
                         const struct memprof_block *block);

// Static data, which only version 4 holds. A symbol with accesses is never listed as cold.
void memprof_add_data_accesses(memprof *profile, const char *symbol, uint64_t count);
void memprof_add_cold_data(memprof *profile, const char *symbol);

// For the summary of version 4. The default is MEMPROF_CLANG_THRESHOLDS.
void memprof_set_thresholds(memprof *profile, const struct memprof_thresholds *thresholds);

// The options of `--memprof`, for writer_job_option.
#define OPTION_MEMPROF_VERSION "memprof-version"
#define OPTION_MEMPROF_FULL_SCHEMA "memprof-full-schema"
#define OPTION_MEMPROF_COLD_LIFETIME "memprof-cold-lifetime"
#define OPTION_MEMPROF_COLD_DENSITY "memprof-cold-density"

// Fills an empty profile from the recorded heap contexts and, if `with_static_data`, from the
// accesses to static data. A profile that would stay empty is FDOTAP_ERR_NO_SAMPLES.
fdotap_error *memprof_from_recording(writer_job *job, bool with_static_data, memprof *profile);
