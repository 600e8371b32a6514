// The tree that every sample profile holds, whatever its file format. A node is a function's body,
// out of line or inlined. Its counts, its calls and the bodies inlined into it each have a place: a
// line, as an offset from the function's own line, and a discriminator. In a probe profile, the
// index of a pseudo probe stands in for the line.
//
// Builders and readers append in any order and with repeats. sample_node_normalize then sorts and
// combines, and everything else expects a normalized tree.
#pragma once

#include "core/error.h"
#include "writer/llvm_common.h"

// Of inlined calls. Readers refuse more, which bounds the recursion of every walk.
#define SAMPLE_MAX_DEPTH 1000
#define SAMPLE_MAX_LINE_OFFSET 0xffff

static inline uint64_t sample_place(uint32_t line_offset, uint32_t discriminator) {
    return (uint64_t)line_offset << 32 | discriminator;
}

static inline uint32_t place_line(uint64_t place) {
    return place >> 32;
}

static inline uint32_t place_discriminator(uint64_t place) {
    return (uint32_t)place;
}

struct sample_record {
    uint64_t place, count;
};

// Each call's place also has a record.
struct sample_call {
    uint64_t place, count;
    const char *target;
};

enum sample_attribute {
    ATTRIBUTE_WAS_INLINED = 1 << 0,       // In the binary that was profiled.
    ATTRIBUTE_SHOULD_BE_INLINED = 1 << 1, // Clang obeys this.
    ATTRIBUTE_ALSO_IN_FUNCTION = 1 << 2,  // Its counts are repeated in the out-of-line function.
};

struct sample_node {
    uint64_t place; // In its parent; 0 for an out-of-line function.
    const char *name;
    const char *file;   // That defines the function, or NULL. Only gcov version 3 stores it.
    uint64_t total;     // Inlined bodies included.
    uint64_t head;      // Entries into an out-of-line function.
    uint64_t timestamp; // Of its first sample, or 0. Only gcov version 3 stores it.
    uint64_t checksum;  // Of its control-flow graph, in a probe profile.
    struct sample_record *records; // By place.
    struct sample_call *calls;     // By place, then target.
    struct sample_call *vtables;   // The same, for the classes of virtual calls.
    struct sample_node **children; // By place, name, then checksum.
    uint32_t record_count, call_count, vtable_count, child_count;
    uint32_t attributes; // enum sample_attribute, or-ed.
};

enum sample_format { SAMPLE_LLVM_TEXT, SAMPLE_LLVM_EXTBINARY, SAMPLE_GCOV };

#define GCOV_VERSION_LLVM 0x3430372a // "*704", beside GCC's 1, 2 and 3.

// How a profile is stored.
struct sample_encoding {
    enum sample_format format;
    uint32_t gcov_version;
    bool probes;     // Places are pseudo probes, and nodes have checksums.
    bool preinlined; // Attributes tell Clang what to inline.
    bool contexts;   // Top-level nodes are calling contexts: see context_names.h.
    // The rest concern extbinary alone.
    bool compressed, md5;
    bool flow_sensitive; // Discriminators are those of -enable-fs-discriminator.
    bool partial;        // A function that is absent need not be cold.
    bool unique_names;   // Some name ends in ".__uniq.N", which its hash cannot show.
};

typedef struct sample_profile {
    struct sample_node top; // Its children are the out-of-line functions.
    struct sample_encoding encoding;
    bool names_are_hashes; // Read from an MD5 profile: each name is its hash in decimal.
    GHashTable *symbols;   // The set of all the binary's functions, sampled or not.
    GStringChunk *strings;
} sample_profile;

sample_profile *sample_profile_new(struct sample_encoding encoding);
void sample_profile_free(sample_profile *profile);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sample_profile, sample_profile_free)

// A copy that lives as long as the profile, as every name in the tree must.
const char *sample_profile_string(sample_profile *profile, const char *text, size_t length);

void sample_profile_add_symbol(sample_profile *profile, const char *name);

void sample_node_add_record(struct sample_node *node, uint64_t place, uint64_t count);
void sample_node_add_call(struct sample_node *node, uint64_t place, const char *target,
                          uint64_t count);
void sample_node_add_vtable(struct sample_node *node, uint64_t place, const char *vtable,
                            uint64_t count);
struct sample_node *sample_node_add_child(struct sample_node *node, uint64_t place,
                                          const char *name);

// What becomes of two records at one place. Everything else adds up.
enum record_rule { RECORDS_ADD, RECORDS_KEEP_LARGEST };

void sample_node_normalize(struct sample_node *node, enum record_rule rule);

// Adds the total, the head, the records and the calls of a node whose names live as long.
void sample_node_add_counts(struct sample_node *into, const struct sample_node *from);

// A child of that place and name, or NULL.
struct sample_node *sample_node_find(const struct sample_node *node, uint64_t place,
                                     const char *name);

// The number of calls at `place`, counted from index `first` on.
uint32_t sample_node_calls_at(const struct sample_node *node, uint32_t first, uint64_t place);

// NULL if there is no such call.
const struct sample_call *sample_node_find_call(const struct sample_node *node, uint64_t place,
                                                const char *target);

// Takes a call out of its place's count and the node's total. A place with nothing left goes.
void sample_node_remove_call(struct sample_node *node, uint64_t place, const char *target);

// A call is recorded once more often than the code before it, at the old end of a branch stack.
// This raises each record to the sum of its calls.
void sample_node_raise_records_to_calls(struct sample_node *function);

// Removes the nodes below `node`, at any depth, that `unwanted` picks. Totals stay.
typedef bool sample_node_filter(const struct sample_node *node, unsigned depth, void *context);
void sample_node_remove(struct sample_node *node, sample_node_filter *unwanted, void *context);

// Makes each total the sum of the node's records and of its children's totals.
void sample_node_sum_totals(struct sample_node *node);

// Adds `from`, `weight` times. The caller checks that the two belong together.
void sample_profile_merge(sample_profile *into, const sample_profile *from, uint64_t weight);

// Counts for different checksums cannot be added, so a sum of probe profiles may have several
// versions of a body. This keeps the hottest of each, and returns how many others there were.
size_t sample_node_keep_hottest_versions(struct sample_node *node);

// The function whose counts a node holds, which for a calling context is not its name.
const char *sample_node_function(const sample_profile *profile, const struct sample_node *node);

// The out-of-line functions (struct sample_node, borrowed) by falling total, then by name.
GPtrArray *sample_profile_hottest(const sample_profile *profile);

// A copy of some calls, by falling count and then by target.
struct sample_call *sample_calls_hottest(const struct sample_call *calls, uint32_t count);

struct sample_summary {
    struct count_summary records;
    uint64_t max_head, functions;
};

// The contexts of one function are added up first.
struct sample_summary sample_profile_summarize(const sample_profile *profile);
