#include "collector/aggregate/data_accesses.h"

#include "core/access_limits.h"
#include "core/sorted.h"

#include <xxhash.h>

enum { REGIONS = REGION_STACK + 1, RECENT_SITES = 2048, RECENT_PAGES = 256, PAGE_BITS = 12 };

struct tally {
    uint64_t value[COUNT_VALUE_WORDS];
};

struct bucket {
    uint64_t address;
    struct tally tally;
};

struct site {
    struct location place; // The key.
    struct tally regions[REGIONS];
    GArray *buckets; // Of its own binary's static data, by address; or NULL.
    unsigned shift;  // Addresses that are equal but for so many low bits share a bucket.
};

// What the current sample has looked up. Mappings may change between samples.
struct recent_site {
    uint64_t sample, ip;
    struct site *site; // NULL outside all binaries.
};

struct recent_page {
    uint64_t sample, page;
    enum data_region region; // Never REGION_STATIC.
};

struct data_accesses {
    GHashTable *sites; // A set of struct site.
    uint64_t samples;
    struct recent_site recent_sites[RECENT_SITES];
    struct recent_page recent_pages[RECENT_PAGES];
};

static unsigned hash_place(const void *place) {
    return XXH3_64bits(place, sizeof(struct location));
}

static gboolean same_place(const void *a, const void *b) {
    return memcmp(a, b, sizeof(struct location)) == 0;
}

static void free_site(void *data) {
    struct site *site = data;
    g_clear_pointer(&site->buckets, g_array_unref);
    g_free(site);
}

data_accesses *data_accesses_new(void) {
    data_accesses *accesses = g_new0(data_accesses, 1);
    accesses->sites = g_hash_table_new_full(hash_place, same_place, free_site, NULL);
    return accesses;
}

void data_accesses_free(data_accesses *accesses) {
    if (accesses)
        g_hash_table_unref(accesses->sites);
    g_free(accesses);
}

static struct site *site_at(data_accesses *accesses, struct location place) {
    struct site *site = g_hash_table_lookup(accesses->sites, &place);
    if (!site) {
        site = g_new0(struct site, 1);
        site->place = place;
        g_hash_table_add(accesses->sites, site);
    }
    return site;
}

static void add_tally(struct tally *into, const struct tally *from) {
    for (size_t i = 0; i < COUNT_VALUE_WORDS; i++)
        into->value[i] += from->value[i];
}

// Each step at most halves the number of buckets.
static void widen_buckets(struct site *site) {
    struct bucket *buckets = (struct bucket *)site->buckets->data;
    size_t last = 0;
    site->shift++;
    for (size_t i = 1; i < site->buckets->len; i++) {
        if (buckets[i].address >> site->shift == buckets[last].address >> site->shift)
            add_tally(&buckets[last].tally, &buckets[i].tally);
        else
            buckets[++last] = buckets[i];
    }
    g_array_set_size(site->buckets, last + 1);
}

static void count_static(struct site *site, uint64_t address, const struct tally *tally) {
    if (!site->buckets)
        site->buckets = g_array_new(false, false, sizeof(struct bucket));
    struct bucket *buckets = (struct bucket *)site->buckets->data;
    uint64_t last_of_bucket = address | ((UINT64_C(1) << site->shift) - 1);
    size_t place = COUNT_UP_TO(buckets, site->buckets->len, .address, last_of_bucket);
    if (place > 0 && buckets[place - 1].address >> site->shift == address >> site->shift) {
        add_tally(&buckets[place - 1].tally, tally);
        return;
    }
    g_array_insert_vals(site->buckets, place, &(struct bucket){address, *tally}, 1);
    while (site->buckets->len > access_address_limit(site->place.offset))
        widen_buckets(site);
}

static struct site *find_site(data_accesses *accesses, process_table *spaces, uint32_t pid,
                              uint64_t ip) {
    struct recent_site *recent = &accesses->recent_sites[ip / 2 % RECENT_SITES];
    if (recent->sample != accesses->samples || recent->ip != ip) {
        struct location place;
        bool is_known = process_table_locate(spaces, pid, ip, &place);
        *recent =
            (struct recent_site){accesses->samples, ip, is_known ? site_at(accesses, place) : NULL};
    }
    return recent->site;
}

static enum data_region find_region(data_accesses *accesses, process_table *spaces, uint32_t pid,
                                    const struct data_access *access, struct location *ret) {
    if (access->region == REGION_STACK || access->region == REGION_HEAP)
        return access->region;
    uint64_t page = access->address >> PAGE_BITS;
    struct recent_page *recent = &accesses->recent_pages[page % RECENT_PAGES];
    if (recent->sample == accesses->samples && recent->page == page)
        return recent->region;
    enum data_region region = process_table_locate_data(spaces, pid, access->address, ret);
    if (region != REGION_STATIC)
        *recent = (struct recent_page){accesses->samples, page, region};
    return region;
}

void data_accesses_count(data_accesses *accesses, process_table *spaces, uint32_t pid,
                         const struct sample_event *sample) {
    accesses->samples++;
    for (size_t i = 0; i < sample->access_count; i++) {
        const struct data_access *access = &sample->accesses[i];
        struct tally one = {{[ACCESS_COUNT] = 1,
                             [ACCESS_STORES] = access->is_store,
                             [ACCESS_LATENCY] = access->latency}};
        struct site *site = find_site(accesses, spaces, pid, access->ip);
        struct location data;
        enum data_region region = find_region(accesses, spaces, pid, access, &data);
        if (region == REGION_STATIC && site && site->place.binary == data.binary) {
            count_static(site, data.offset, &one);
            continue;
        }
        if (region == REGION_STATIC) {
            struct location outside = {data.binary, ADDRESS_OUTSIDE};
            count_static(site_at(accesses, outside), data.offset, &one);
            region = REGION_OTHER_STATIC;
        }
        if (site)
            add_tally(&site->regions[region], &one);
    }
}

static void move_tally(const struct site *site, enum data_region region, uint64_t address,
                       struct tally *tally) {
    if (!tally->value[ACCESS_COUNT])
        return;
    struct count_row row = {
        {[ACCESS_SITE] = site->place.offset, [ACCESS_REGION] = region, [ACCESS_DATA] = address}};
    memcpy(row.value, tally->value, sizeof row.value);
    count_table_add(&site->place.binary->accesses, &row, 1);
    *tally = (struct tally){0};
}

static gboolean is_outside(void *site, void *unused, void *binaries) {
    return !g_hash_table_contains(binaries, ((struct site *)site)->place.binary);
}

void data_accesses_keep_only(data_accesses *accesses, GHashTable *binaries) {
    g_hash_table_foreach_remove(accesses->sites, is_outside, binaries);
}

// The buckets stay, so that a run's later parts name the same addresses as its earlier ones.
void data_accesses_flush(data_accesses *accesses) {
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, accesses->sites);
    for (void *key; g_hash_table_iter_next(&iter, &key, NULL);) {
        struct site *site = key;
        for (size_t region = 0; region < REGIONS; region++)
            move_tally(site, region, 0, &site->regions[region]);
        for (size_t i = 0; site->buckets && i < site->buckets->len; i++) {
            struct bucket *bucket = &g_array_index(site->buckets, struct bucket, i);
            move_tally(site, REGION_STATIC, bucket->address, &bucket->tally);
        }
    }
}
