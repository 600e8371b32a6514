#include "writer/indexed/counters.h"

#include "core/bytes.h"
#include "core/numbers.h"
#include "writer/indexed/damage.h"

#define MARKER_HOT UINT64_MAX
#define MARKER_WARM (UINT64_MAX - 1)
#define MAX_COUNT (UINT64_MAX - 2)
#define MAX_SITE_VALUES UINT8_MAX
#define CONTEXT_SENSITIVE_HASH_BIT 60

enum { VERSION_COUNTER_COUNT = 2, VERSION_VALUES = 3, VERSION_BITMAPS = 11 };

void counters_free(counters *record) {
    if (!record)
        return;
    for (int kind = 0; kind < VALUE_KIND_END; kind++) {
        for (size_t i = 0; i < record->site_count[kind]; i++)
            g_free(record->sites[kind][i].values);
        g_free(record->sites[kind]);
    }
    g_ref_string_release(record->name);
    g_free(record->counts);
    g_free(record->bitmap);
    g_free(record);
}

static int by_value(const void *a, const void *b, void *unused) {
    return COMPARE(((const struct value_count *)a)->value, ((const struct value_count *)b)->value);
}

static int by_falling_count(const void *a, const void *b, void *unused) {
    return COMPARE(((const struct value_count *)b)->count, ((const struct value_count *)a)->count);
}

// GLib's sort is stable, as LLVM's is here, so that ties come out alike.
static void sort_site(struct value_site *site, GCompareDataFunc compare) {
    if (site->size > 1)
        g_qsort_with_data(site->values, site->size, sizeof *site->values, compare, NULL);
}

static bool decode_kind(struct cursor *c, counters *record) {
    uint32_t kind = cursor_le32(c), site_count = cursor_le32(c);
    const uint8_t *sizes = cursor_bytes(c, site_count);
    cursor_bytes(c, -site_count % 8);
    if (c->failed || kind >= VALUE_KIND_END || record->sites[kind])
        return false;
    record->sites[kind] = g_new0(struct value_site, site_count);
    record->site_count[kind] = site_count;
    for (size_t i = 0; i < site_count; i++) {
        if (!cursor_expect(c, sizes[i], sizeof(struct value_count)))
            return false;
        struct value_site *site = &record->sites[kind][i];
        *site = (struct value_site){sizes[i], g_new(struct value_count, sizes[i])};
        for (size_t j = 0; j < site->size; j++) {
            site->values[j].value = cursor_le64(c);
            site->values[j].count = cursor_le64(c);
        }
        sort_site(site, by_falling_count);
    }
    return true;
}

static fdotap_error *decode_values(struct cursor *c, counters *record) {
    uint32_t size = cursor_le32(c), kinds = cursor_le32(c);
    if (c->failed || size < 8 || size % 8)
        return indexed_malformed("a value profile has no valid size");
    struct cursor block = cursor_slice(c, size - 8);
    if (block.failed)
        return indexed_damage(FDOTAP_ERR_TOO_LARGE,
                              "too much profile data: a value profile of %u bytes overruns its "
                              "record",
                              size);
    for (uint32_t i = 0; i < kinds; i++)
        if (!decode_kind(&block, record))
            return indexed_malformed("a value profile has an unknown kind or overruns its size");
    return NULL;
}

fdotap_error *counters_decode(struct cursor *c, uint32_t version, GRefString *name,
                              counters **ret) {
    g_autoptr(counters) record = g_new0(counters, 1);
    record->name = g_ref_string_acquire(name);
    record->hash = cursor_le64(c);
    uint64_t count = version >= VERSION_COUNTER_COUNT ? cursor_le64(c) : cursor_left(c) / 8;
    if (!cursor_expect(c, count, 8))
        return indexed_malformed("the counters overrun their record");
    if (!count)
        return indexed_malformed("a record has no counters");
    record->count = count;
    record->counts = g_new(uint64_t, count);
    for (size_t i = 0; i < count; i++)
        record->counts[i] = cursor_le64(c);

    uint64_t bitmap_size = version >= VERSION_BITMAPS ? cursor_le64(c) : 0;
    if (!cursor_expect(c, bitmap_size, 8))
        return indexed_malformed("a bitmap overruns its record");
    record->bitmap_size = bitmap_size;
    record->bitmap = g_malloc(bitmap_size);
    for (size_t i = 0; i < bitmap_size; i++)
        record->bitmap[i] = cursor_le64(c);

    if (version >= VERSION_VALUES)
        TRY(decode_values(c, record));
    *ret = g_steal_pointer(&record);
    return NULL;
}

static void encode_kind(const counters *record, enum value_kind kind, GString *out) {
    const struct value_site *sites = record->sites[kind];
    size_t site_count = record->site_count[kind];
    put_le32(out, kind);
    put_le32(out, site_count);
    for (size_t i = 0; i < site_count; i++)
        put_le(out, sites[i].size, 1);
    put_le(out, 0, -site_count % 8);
    for (size_t i = 0; i < site_count; i++)
        for (size_t j = 0; j < sites[i].size; j++) {
            put_le64(out, sites[i].values[j].value);
            put_le64(out, sites[i].values[j].count);
        }
}

// Nothing older than version 4 is written.
void counters_encode(const counters *record, uint32_t version, GString *out) {
    put_le64(out, record->hash);
    put_le64(out, record->count);
    for (size_t i = 0; i < record->count; i++)
        put_le64(out, record->counts[i]);
    if (version >= VERSION_BITMAPS) {
        put_le64(out, record->bitmap_size);
        for (size_t i = 0; i < record->bitmap_size; i++)
            put_le64(out, record->bitmap[i]);
    }
    size_t start = out->len, kinds = 0;
    put_le64(out, 0);
    for (int kind = 0; kind < VALUE_KIND_END; kind++)
        if (record->site_count[kind]) {
            encode_kind(record, kind, out);
            kinds++;
        }
    patch_le(out, start, out->len - start, 4);
    patch_le(out, start + 4, kinds, 4);
}

int counters_compare(const void *a, const void *b) {
    const counters *left = *(counters *const *)a, *right = *(counters *const *)b;
    return (left->name == right->name ? 0 : strcmp(left->name, right->name))
               ?: COMPARE(left->hash, right->hash);
}

bool counters_is_marker(const counters *record) {
    return record->counts[0] >= MARKER_WARM;
}

bool counters_is_context_sensitive(const counters *record) {
    return record->hash >> CONTEXT_SENSITIVE_HASH_BIT & 1;
}

static unsigned add_count(uint64_t *sum, uint64_t count, uint64_t weight, uint64_t max) {
    unsigned __int128 exact = (unsigned __int128)count * weight + *sum;
    *sum = MIN(exact, max);
    return exact > max ? COUNTERS_OVERFLOW : 0;
}

unsigned counters_scale(counters *record, uint64_t weight) {
    unsigned problems = 0;
    if (weight == 1 || counters_is_marker(record))
        return problems;
    for (size_t i = 0; i < record->count; i++)
        problems |= add_count(&record->counts[i], record->counts[i], weight - 1, MAX_COUNT);
    for (int kind = 0; kind < VALUE_KIND_END; kind++)
        for (size_t i = 0; i < record->site_count[kind]; i++)
            for (size_t j = 0; j < record->sites[kind][i].size; j++) {
                uint64_t *count = &record->sites[kind][i].values[j].count;
                problems |= add_count(count, *count, weight - 1, UINT64_MAX);
            }
    return problems;
}

// As in llvm-profdata, a value that is new to the site comes in without the weight.
static unsigned add_site(struct value_site *into, struct value_site *from, uint64_t weight) {
    unsigned problems = 0;
    sort_site(into, by_value);
    sort_site(from, by_value);
    struct value_site sum = {0, g_new(struct value_count, into->size + from->size)};
    for (size_t i = 0, j = 0; i < into->size || j < from->size; sum.size++) {
        int order = j == from->size   ? -1
                    : i == into->size ? 1
                                      : by_value(&into->values[i], &from->values[j], NULL);
        struct value_count *next = &sum.values[sum.size];
        *next = order > 0 ? from->values[j++] : into->values[i++];
        if (order == 0)
            problems |= add_count(&next->count, from->values[j++].count, weight, UINT64_MAX);
    }
    sort_site(&sum, by_falling_count);
    g_free(into->values);
    *into = (struct value_site){MIN(sum.size, MAX_SITE_VALUES), sum.values};
    return problems;
}

unsigned counters_add(counters *into, counters *from, uint64_t weight) {
    if (into->count != from->count || counters_is_marker(into) != counters_is_marker(from))
        return COUNTERS_MISFIT;
    if (counters_is_marker(into)) {
        into->counts[0] = from->counts[0] == MARKER_HOT ? MARKER_HOT : into->counts[0];
        return 0;
    }
    unsigned problems = 0;
    for (size_t i = 0; i < into->count; i++)
        problems |= add_count(&into->counts[i], from->counts[i], weight, MAX_COUNT);
    if (into->bitmap_size != from->bitmap_size)
        return problems | COUNTERS_MISFIT;
    for (size_t i = 0; i < into->bitmap_size; i++)
        into->bitmap[i] |= from->bitmap[i];
    for (int kind = 0; kind < VALUE_KIND_END; kind++) {
        if (into->site_count[kind] != from->site_count[kind]) {
            problems |= COUNTERS_MISFIT;
            continue;
        }
        for (size_t i = 0; i < into->site_count[kind]; i++)
            problems |= add_site(&into->sites[kind][i], &from->sites[kind][i], weight);
    }
    return problems;
}
