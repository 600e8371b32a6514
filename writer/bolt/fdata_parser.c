#include "writer/bolt/fdata_parser.h"

#include "core/numbers.h"
#include "core/text.h"
#include "writer/bolt/fields.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define SAMPLED_HEADER "no_lbr"
#define TRANSLATED_HEADER "boltedcollection"

// Lines are looked up in batches, so that their cache misses overlap.
enum { BATCH = 32, CACHE_LINE = 64, READ_AHEAD = 2048 };

// A line without its counts. Two spellings of one record are two tallies.
struct tally {
    struct fdata_record record; // Its counts are those that `profile` does not have yet.
    bool is_pending;
    size_t length;
    char text[];
};

// Of a hash table that, unlike a GHashTable, can be prefetched.
struct slot {
    uint64_t hash;
    struct tally *tally;
};

struct addition {
    struct tally *tally;
    uint64_t count, mispredicts;
};

struct fdata_sum {
    fdata *profile;
    struct slot *slots; // Open addressing; at most half are used.
    size_t capacity, used;
    // Of the text in hand. They count only once all of it has proved good.
    struct addition *additions;
    size_t addition_count, addition_capacity;
    GString *name;
};

struct header {
    bool is_sampled, is_translated;
    GPtrArray *events;
};

static fdata_sum *sum_new(const struct header *header) {
    enum { FIRST_CAPACITY = 64 };
    fdata_sum *sum = g_new(fdata_sum, 1);
    *sum = (fdata_sum){fdata_new(), g_new0(struct slot, FIRST_CAPACITY), FIRST_CAPACITY,
                       .name = g_string_new(NULL)};
    sum->profile->is_sampled = header->is_sampled;
    sum->profile->is_translated = header->is_translated;
    return sum;
}

void fdata_sum_free(fdata_sum *sum) {
    if (!sum)
        return;
    for (size_t i = 0; i < sum->capacity; i++)
        g_free(sum->slots[i].tally);
    g_free(sum->slots);
    g_free(sum->additions);
    g_string_free(sum->name, true);
    fdata_free(sum->profile);
    g_free(sum);
}

const fdata *fdata_sum_profile(fdata_sum *sum) {
    g_autoptr(GArray) records = g_array_new(false, false, sizeof(struct fdata_record));
    for (size_t i = 0; i < sum->capacity; i++) {
        struct tally *tally = sum->slots[i].tally;
        if (!tally || !tally->is_pending)
            continue;
        g_array_append_val(records, tally->record);
        tally->record.count = tally->record.mispredicts = tally->is_pending = 0;
    }
    fdata_add(sum->profile, records);
    return sum->profile;
}

bool fdata_sum_absorb(fdata_sum *sum, fdata_sum *other) {
    bool fits = sum->profile->is_sampled == other->profile->is_sampled &&
                sum->profile->is_translated == other->profile->is_translated;
    if (fits)
        fdata_merge(sum->profile, fdata_sum_profile(other));
    return fits;
}

static bool takes_keyword(struct fields *f, const char *keyword) {
    struct fields after = *f;
    size_t length;
    const char *word = fields_word(&after, &length);
    if (length != strlen(keyword) || g_ascii_strncasecmp(word, keyword, length) != 0)
        return false;
    *f = after;
    return true;
}

bool fdata_recognizes(const uint8_t *head, size_t size) {
    struct lines lines = lines_over(head, size);
    const char *line;
    size_t length;
    if (!lines_next(&lines, &line, &length))
        return false;
    struct fields f = fields_over(line, length);
    return takes_keyword(&f, SAMPLED_HEADER) || takes_keyword(&f, TRANSLATED_HEADER) ||
           (fields_number(&f, 10) <= 5 && !f.failed && f.next < f.end);
}

static bool parse_header(struct header *header, struct fields f) {
    if (takes_keyword(&f, TRANSLATED_HEADER))
        return header->is_translated = fields_done(&f);
    if (!takes_keyword(&f, SAMPLED_HEADER))
        return false;
    while (f.next < f.end) {
        size_t length;
        const char *event = fields_word(&f, &length);
        g_ptr_array_add(header->events, g_strndup(event, length));
    }
    return header->is_sampled = !f.failed;
}

static void unescape_name(struct fields *f, GString *name) {
    const char *end = memchr(f->next, ' ', f->end - f->next) ?: f->end;
    g_string_truncate(name, 0);
    if (!memchr(f->next, '\\', end - f->next)) {
        g_string_append_len(name, f->next, end - f->next);
    } else {
        for (end = f->next; end < f->end && *end != ' '; end++) {
            end += *end == '\\' && end + 1 < f->end;
            g_string_append_c(name, *end);
        }
    }
    fields_finish(f, end);
    f->failed |= strlen(name->str) != name->len;
}

// Kinds 0 to 2 are unknown, global and local. Memory records add 3.
static struct fdata_place parse_place(fdata_sum *sum, struct fields *f, bool is_memory) {
    uint64_t kind = fields_number(f, 10) - (is_memory ? 3 : 0);
    f->failed |= kind > 2;
    unescape_name(f, sum->name);
    uint32_t name = kind && !f->failed ? fdata_name(sum->profile, sum->name->str) : FDATA_UNKNOWN;
    return (struct fdata_place){fields_number(f, 16), name};
}

// NULL if the text is not the places of such a record.
static struct tally *tally_new(fdata_sum *sum, struct fields f, enum fdata_kind kind) {
    const char *text = f.next;
    struct tally tally = {{kind, parse_place(sum, &f, kind == FDATA_MEMORY)},
                          .length = f.end - text};
    if (kind != FDATA_SAMPLE)
        tally.record.to = parse_place(sum, &f, kind == FDATA_MEMORY);
    if (!fields_done(&f))
        return NULL;
    struct tally *copy = g_malloc(sizeof tally + tally.length);
    *copy = tally;
    memcpy(copy->text, text, tally.length);
    return copy;
}

// The slot that has the text, or else the free one where it belongs.
static inline struct slot *find_slot(const fdata_sum *sum, uint64_t hash, const char *text,
                                     size_t length) {
    for (size_t i = hash;; i++) {
        struct slot *slot = &sum->slots[i & (sum->capacity - 1)];
        if (!slot->tally || (slot->hash == hash && slot->tally->length == length &&
                             memcmp(slot->tally->text, text, length) == 0))
            return slot;
    }
}

static void grow_slots(fdata_sum *sum) {
    g_autofree struct slot *old = sum->slots;
    size_t count = sum->capacity;
    sum->slots = g_new0(struct slot, sum->capacity *= 2);
    for (size_t i = 0; i < count; i++)
        if (old[i].tally)
            *find_slot(sum, old[i].hash, "", 0) = old[i];
}

static struct tally *find_tally(fdata_sum *sum, struct fields f, uint64_t hash,
                                enum fdata_kind kind) {
    struct slot *slot = find_slot(sum, hash, f.next, f.end - f.next);
    if (slot->tally)
        return slot->tally;
    struct tally *tally = tally_new(sum, f, kind);
    *slot = (struct slot){hash, tally};
    if (tally && ++sum->used > sum->capacity / 2)
        grow_slots(sum);
    return tally;
}

static enum fdata_kind kind_of(const fdata_sum *sum, struct fields f) {
    if (f.next < f.end && *f.next >= '3' && *f.next <= '5')
        return FDATA_MEMORY;
    return sum->profile->is_sampled ? FDATA_SAMPLE : FDATA_BRANCH;
}

// A line whose counts are taken off.
struct split_line {
    struct fields places;
    uint64_t hash, count, mispredicts;
    size_t number;
    enum fdata_kind kind;
};

static size_t split_lines(const fdata_sum *sum, struct lines *lines, struct split_line *batch) {
    size_t count = 0, length;
    for (const char *text; count < BATCH && lines_next(lines, &text, &length); count++) {
        struct split_line *line = &batch[count];
        struct fields f = fields_over(text, length);
        __builtin_prefetch(text + MIN(READ_AHEAD, lines->end - text)); // The CPU stops at a page.
        line->number = lines->number;
        line->kind = kind_of(sum, f);
        line->count = fields_last_count(&f);
        line->mispredicts = line->kind == FDATA_BRANCH ? fields_last_count(&f) : 0;
        line->places = f;
        line->hash = XXH3_64bits(f.next, f.end - f.next);
        __builtin_prefetch(&sum->slots[line->hash & (sum->capacity - 1)]);
    }
    for (size_t i = 0; i < count; i++) {
        const struct tally *likely = sum->slots[batch[i].hash & (sum->capacity - 1)].tally;
        if (likely) {
            __builtin_prefetch(&likely->length);
            __builtin_prefetch(likely->text + CACHE_LINE - 1);
        }
    }
    return count;
}

static fdotap_error *not_a_record(const struct split_line *line) {
    static const char *const forms[] = {
        [FDATA_BRANCH] = "1 FUNCTION OFFSET 1 FUNCTION OFFSET MISPREDICTS COUNT",
        [FDATA_SAMPLE] = "1 FUNCTION OFFSET COUNT",
        [FDATA_MEMORY] = "4 FUNCTION OFFSET 4 DATA OFFSET COUNT",
    };
    return error_with_hint(
        error_new(FDOTAP_ERR_MALFORMED, "line %zu is not an fdata record", line->number),
        "the form is \"%s\"; if the file was cut short, write it again", forms[line->kind]);
}

static fdotap_error *parse_records(fdata_sum *sum, struct lines lines) {
    sum->addition_count = 0;
    struct split_line batch[BATCH];
    for (size_t count; (count = split_lines(sum, &lines, batch));) {
        if (sum->addition_count + count > sum->addition_capacity) {
            sum->addition_capacity = sum->addition_capacity * 2 + BATCH;
            sum->additions = g_renew(struct addition, sum->additions, sum->addition_capacity);
        }
        for (const struct split_line *line = batch; line < batch + count; line++) {
            struct tally *tally =
                line->places.failed ? NULL : find_tally(sum, line->places, line->hash, line->kind);
            if (!tally)
                return not_a_record(line);
            sum->additions[sum->addition_count++] =
                (struct addition){tally, line->count, line->mispredicts};
        }
    }
    return NULL;
}

// Leaves `lines` before the first record.
static fdotap_error *parse_headers(struct lines *lines, struct header *header) {
    const char *line;
    size_t length;
    for (struct lines ahead = *lines; lines_next(&ahead, &line, &length); *lines = ahead)
        if (!parse_header(header, fields_over(line, length)))
            return NULL;
    return error_with_hint(error_new(FDOTAP_ERR_NO_SAMPLES, "the profile has no records"),
                           "record for longer, and convert again");
}

static fdotap_error *check_fits(const struct header *header, const fdata *sum) {
    if (header->is_sampled != sum->is_sampled)
        return error_with_hint(
            error_new(FDOTAP_ERR_MISMATCH, "it counts %s, and the profiles before it count %s",
                      header->is_sampled ? "plain samples (no_lbr)" : "branches",
                      header->is_sampled ? "branches" : "plain samples (no_lbr)"),
            "merge the two kinds apart, and prefer the one with branches");
    if (header->is_translated != sum->is_translated)
        return error_with_hint(
            error_new(FDOTAP_ERR_MISMATCH,
                      "it %s from an optimized binary (boltedcollection), unlike those before it",
                      header->is_translated ? "is" : "is not"),
            "merge the two kinds apart: llvm-bolt matches their offsets by different rules");
    return NULL;
}

static void commit(fdata_sum *sum, const struct header *header, uint64_t weight) {
    for (size_t i = 0; i < header->events->len; i++)
        g_tree_insert(sum->profile->events, g_strdup(header->events->pdata[i]), NULL);
    for (size_t i = 0; i < sum->addition_count; i++) {
        const struct addition *addition = &sum->additions[i];
        add_weighted(&addition->tally->record.count, addition->count, weight);
        add_weighted(&addition->tally->record.mispredicts, addition->mispredicts, weight);
        addition->tally->is_pending = true;
    }
}

fdotap_error *fdata_parse(fdata_sum **sum, const void *text, size_t size, uint64_t weight) {
    g_autoptr(GPtrArray) events = g_ptr_array_new_with_free_func(g_free);
    struct header header = {.events = events};
    struct lines lines = lines_over(text, size);
    TRY(parse_headers(&lines, &header));
    g_autoptr(fdata_sum) first = *sum ? NULL : sum_new(&header);
    TRY(check_fits(&header, (*sum ?: first)->profile));
    TRY(parse_records(*sum ?: first, lines));
    *sum = *sum ?: g_steal_pointer(&first);
    commit(*sum, &header, weight);
    return NULL;
}
