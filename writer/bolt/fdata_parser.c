#include "writer/bolt/fdata_parser.h"

#include "core/numbers.h"
#include "core/text.h"
#include "writer/bolt/builds.h"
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
    uint64_t observed;          // Its count in all texts, without their weights.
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
    uint64_t novelty; // Their counts at places that the sum has not seen.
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
        tally->record.count = 0;
        tally->record.mispredicts = 0;
        tally->is_pending = false;
    }
    fdata_add(sum->profile, records);
    return sum->profile;
}

// Samples show no flow, and translated fall-throughs lead from one block's start to the next's.
static bool shows_its_build(const fdata *profile) {
    return !profile->is_sampled && !profile->is_translated;
}

// `is_wanted` has an entry for each name, or is NULL for all.
static bool touches(const struct fdata_record *record, const bool *is_wanted) {
    return !is_wanted || is_wanted[record->from.name] || is_wanted[record->to.name];
}

static fdata_record_array *observed_records(const fdata_sum *sum, const bool *is_wanted) {
    fdata_record_array *records = fdata_record_array_new();
    for (size_t i = 0; i < sum->capacity; i++) {
        const struct tally *tally = sum->slots[i].tally;
        if (!tally || !touches(&tally->record, is_wanted))
            continue;
        struct fdata_record record = tally->record;
        record.count = tally->observed;
        fdata_record_array_append(records, record);
    }
    return records;
}

static uint32_t renumber(fdata *into, const fdata *from, uint32_t name) {
    return name == FDATA_UNKNOWN ? name : fdata_name(into, from->names->pdata[name]);
}

static bool are_of_one_build(fdata_sum *sum, const fdata_sum *other) {
    g_autoptr(fdata_record_array) ours = observed_records(sum, NULL);
    g_autoptr(fdata_record_array) theirs = observed_records(other, NULL);
    for (size_t i = 0; i < theirs->count; i++) {
        struct fdata_record *record = &theirs->items[i];
        record->from.name = renumber(sum->profile, other->profile, record->from.name);
        record->to.name = renumber(sum->profile, other->profile, record->to.name);
    }
    return builds_find_conflict(ours, theirs) == FDATA_UNKNOWN || !builds_flow_is_whole(ours) ||
           !builds_flow_is_whole(theirs);
}

bool fdata_sum_absorb(fdata_sum *sum, fdata_sum *other) {
    bool fits = sum->profile->is_sampled == other->profile->is_sampled &&
                sum->profile->is_translated == other->profile->is_translated &&
                (!shows_its_build(sum->profile) || are_of_one_build(sum, other));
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
    sum->novelty = 0;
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
            if (!tally->observed)
                sum->novelty = saturating_add(sum->novelty, line->count);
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

// The functions of which much in the text at hand is new to the sum, or NULL if there are none.
// In a fleet of one build that is rare, so most texts need no closer look.
static bool *find_suspects(const fdata_sum *sum, size_t known_names) {
    if (sum->novelty < BUILDS_MIN_COUNT)
        return NULL;
    size_t names = sum->profile->names->len;
    g_autofree double *all = g_new0(double, names), *novel = g_new0(double, names);
    for (size_t i = 0; i < sum->addition_count; i++) {
        const struct addition *addition = &sum->additions[i];
        uint32_t name = addition->tally->record.from.name;
        all[name] += (double)addition->count;
        novel[name] += addition->tally->observed ? 0 : (double)addition->count;
    }
    bool *is_suspect = NULL;
    for (size_t name = FDATA_UNKNOWN + 1; name < known_names; name++) {
        if (novel[name] < BUILDS_MIN_COUNT || novel[name] < BUILDS_MIN_SHARE * all[name])
            continue;
        is_suspect = is_suspect ?: g_new0(bool, names);
        is_suspect[name] = true;
    }
    return is_suspect;
}

// Of a function that is no suspect only some records are taken, which must not be judged.
static void hide_others(fdata_record_array *records, const bool *is_suspect) {
    for (size_t i = 0; i < records->count; i++) {
        struct fdata_record *record = &records->items[i];
        record->from.name = is_suspect[record->from.name] ? record->from.name : FDATA_UNKNOWN;
        record->to.name = is_suspect[record->to.name] ? record->to.name : FDATA_UNKNOWN;
    }
}

// Those of the text at hand.
static fdata_record_array *added_records(const fdata_sum *sum, const bool *is_wanted) {
    fdata_record_array *records = fdata_record_array_new();
    for (size_t i = 0; i < sum->addition_count; i++) {
        struct fdata_record record = sum->additions[i].tally->record;
        record.count = sum->additions[i].count;
        if (touches(&record, is_wanted))
            fdata_record_array_append(records, record);
    }
    return records;
}

// `known_names` is the number of names that the sum had before the text at hand.
static uint32_t find_conflict(const fdata_sum *sum, size_t known_names) {
    g_autofree bool *is_suspect = find_suspects(sum, known_names);
    if (!is_suspect)
        return FDATA_UNKNOWN;
    g_autoptr(fdata_record_array) before = observed_records(sum, is_suspect);
    g_autoptr(fdata_record_array) now = added_records(sum, is_suspect);
    hide_others(before, is_suspect);
    hide_others(now, is_suspect);
    return builds_find_conflict(before, now);
}

static fdotap_error *check_build(const fdata_sum *sum, size_t known_names) {
    uint32_t function =
        shows_its_build(sum->profile) ? find_conflict(sum, known_names) : FDATA_UNKNOWN;
    if (function == FDATA_UNKNOWN)
        return NULL;
    g_autoptr(fdata_record_array) now = added_records(sum, NULL);
    if (!builds_flow_is_whole(now))
        return NULL;
    g_autoptr(fdata_record_array) before = observed_records(sum, NULL);
    if (!builds_flow_is_whole(before))
        return NULL;
    g_autofree char *name = text_printable(sum->profile->names->pdata[function]);
    return error_with_hint(error_new(FDOTAP_ERR_MISMATCH,
                                     "it comes from another build than the profiles before it: in "
                                     "%s, one has branches where the other has straight code",
                                     name),
                           "merge the profiles of each build apart");
}

static void commit(fdata_sum *sum, const struct header *header, uint64_t weight) {
    for (size_t i = 0; i < header->events->len; i++)
        g_tree_insert(sum->profile->events, g_strdup(header->events->pdata[i]), NULL);
    for (size_t i = 0; i < sum->addition_count; i++) {
        const struct addition *addition = &sum->additions[i];
        add_weighted(&addition->tally->record.count, addition->count, weight);
        add_weighted(&addition->tally->record.mispredicts, addition->mispredicts, weight);
        addition->tally->observed = saturating_add(addition->tally->observed, addition->count);
        addition->tally->is_pending = true;
    }
}

fdotap_error *fdata_parse(fdata_sum **sum, const void *text, size_t size, uint64_t weight) {
    g_autoptr(GPtrArray) events = g_ptr_array_new_with_free_func(g_free);
    struct header header = {.events = events};
    struct lines lines = lines_over(text, size);
    TRY(parse_headers(&lines, &header));
    g_autoptr(fdata_sum) first = *sum ? NULL : sum_new(&header);
    fdata_sum *into = *sum ?: first;
    size_t known_names = into->profile->names->len;
    TRY(check_fits(&header, into->profile));
    TRY(parse_records(into, lines));
    TRY(check_build(into, known_names));
    commit(into, &header, weight);
    *sum = *sum ?: g_steal_pointer(&first);
    return NULL;
}
