#include "writer/bolt/readers.h"

#include "core/numbers.h"
#include "core/text.h"
#include "symbolizer/demangle.h"
#include "writer/bolt/fdata_parser.h"
#include "writer/bolt/preagg.h"
#include "writer/bolt/yaml_profile.h"
#include "writer/bolt/yaml_reader.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

static fdotap_error *add_fdata(void **sum, GBytes *contents, uint64_t weight) {
    return fdata_parse((fdata_sum **)sum, g_bytes_get_data(contents, NULL),
                       g_bytes_get_size(contents), weight);
}

static fdotap_error *read_fdata(GBytes *contents, void **ret) {
    *ret = NULL;
    return add_fdata(ret, contents, 1);
}

static bool absorb_fdata(void *sum, void *other) {
    return fdata_sum_absorb(sum, other);
}

static fdotap_error *write_fdata(void *sum, FILE *out) {
    fdata_write(fdata_sum_profile(sum), out);
    return NULL;
}

// The records of one function.
struct listing {
    const char *name;
    uint64_t total; // Of its branches or samples.
    GPtrArray *records;
};

static void listing_deinit(void *listing) {
    g_ptr_array_unref(((struct listing *)listing)->records);
}

static int compare_listings(const void *left, const void *right) {
    const struct listing *a = left, *b = right;
    return COMPARE(b->total, a->total) ?: strcmp(a->name, b->name);
}

// "f" also finds the static functions "f/1" and "f/2".
static bool is_called(const char *name, const char *wanted) {
    return !wanted || (g_str_has_prefix(name, wanted) && strchr("/", name[strlen(wanted)]));
}

// The functions (struct listing) that have the name, or all, hottest first.
static fdotap_error *list_functions(const fdata *profile, const GArray *records, const char *wanted,
                                    GArray **ret) {
    g_autoptr(GArray) listings = g_array_new(false, true, sizeof(struct listing));
    g_array_set_clear_func(listings, listing_deinit);
    g_autofree unsigned *numbers = g_new0(unsigned, profile->names->len); // From 1, by name.
    for (size_t i = 0; i < records->len; i++) {
        struct fdata_record *record = &g_array_index(records, struct fdata_record, i);
        uint32_t owner = fdata_owner(record);
        if (!is_called(profile->names->pdata[owner], wanted))
            continue;
        if (!numbers[owner]) {
            struct listing first = {profile->names->pdata[owner], .records = g_ptr_array_new()};
            numbers[owner] = g_array_append_val(listings, first)->len;
        }
        struct listing *listing = &g_array_index(listings, struct listing, numbers[owner] - 1);
        g_ptr_array_add(listing->records, record);
        if (record->kind != FDATA_MEMORY)
            listing->total = saturating_add(listing->total, record->count);
    }
    if (!listings->len)
        return error_with_hint(
            error_new(FDOTAP_ERR_UNKNOWN_FUNCTION, "no records for a function named %s", wanted),
            "names are mangled, as `fdotap show` lists them");
    g_array_sort(listings, compare_listings);
    *ret = g_steal_pointer(&listings);
    return NULL;
}

static void show_place(const fdata *profile, const struct fdata_record *record,
                       struct fdata_place place, FILE *out) {
    if (place.name != fdata_owner(record)) {
        g_autofree char *name = text_printable(profile->names->pdata[place.name]);
        fputs(name, out);
    }
    if (place.name != FDATA_UNKNOWN || place.offset)
        fprintf(out, "+0x%" PRIx64, place.offset);
}

static void show_record(const fdata *profile, const struct fdata_record *record, FILE *out) {
    fprintf(out, "%14" PRIu64 "  ", record->count);
    show_place(profile, record, record->from, out);
    if (record->kind != FDATA_SAMPLE) {
        fputs(record->kind == FDATA_MEMORY ? " loads " : " -> ", out);
        show_place(profile, record, record->to, out);
    }
    if (record->mispredicts)
        fprintf(out, "  (%" PRIu64 " mispredicted)", record->mispredicts);
    fputc('\n', out);
}

static gboolean show_event(void *name, void *unused, void *out) {
    g_autofree char *printable = text_printable(name);
    fprintf(out, " %s", printable);
    return false;
}

static fdotap_error *show_fdata(void *opaque, const char *function, FILE *out) {
    const fdata *profile = fdata_sum_profile(opaque);
    g_autoptr(GArray) records = fdata_records(profile);
    g_autoptr(GArray) listings = NULL;
    TRY(list_functions(profile, records, function, &listings));
    const char *unit = profile->is_sampled ? "samples" : "branches";
    fprintf(out, "fdata: %u records of %s", records->len, unit);
    g_tree_foreach(profile->events, show_event, out);
    fputs(profile->is_translated ? ", translated from an optimized binary\n" : "\n", out);
    for (size_t i = 0; i < listings->len; i++) {
        const struct listing *listing = &g_array_index(listings, struct listing, i);
        g_autofree char *name = text_printable(listing->name), *plain = demangle(name);
        fprintf(out, "\n%s: %" PRIu64 " %s\n", name, listing->total, unit);
        if (strcmp(plain, name) != 0)
            fprintf(out, "  %s\n", plain);
        for (size_t k = 0; k < listing->records->len; k++)
            show_record(profile, listing->records->pdata[k], out);
    }
    return NULL;
}

static json_t *hex_to_json(uint64_t value) {
    return json_sprintf("0x%" PRIx64, value);
}

static json_t *place_to_json(const fdata *profile, struct fdata_place place) {
    json_t *name =
        place.name == FDATA_UNKNOWN ? json_null() : text_to_json(profile->names->pdata[place.name]);
    return json_pack("{so so}", "name", name, "offset", hex_to_json(place.offset));
}

static json_t *listing_to_json(const fdata *profile, const struct listing *listing) {
    json_t *lists[] = {[FDATA_BRANCH] = json_array(), json_array(), json_array()};
    for (size_t i = 0; i < listing->records->len; i++) {
        const struct fdata_record *record = listing->records->pdata[i];
        json_t *item =
            json_pack("{so so}", record->kind == FDATA_BRANCH ? "from" : "at",
                      place_to_json(profile, record->from), "count", count_to_json(record->count));
        if (record->kind != FDATA_SAMPLE)
            json_object_set_new(item, record->kind == FDATA_BRANCH ? "to" : "data",
                                place_to_json(profile, record->to));
        if (record->kind == FDATA_BRANCH)
            json_object_set_new(item, "mispredicts", count_to_json(record->mispredicts));
        json_array_append_new(lists[record->kind], item);
    }
    return json_pack("{so so so so so}", "name", text_to_json(listing->name), "total",
                     count_to_json(listing->total), "branches", lists[FDATA_BRANCH], "samples",
                     lists[FDATA_SAMPLE], "loads", lists[FDATA_MEMORY]);
}

static gboolean list_event(void *name, void *unused, void *events) {
    json_array_append_new(events, text_to_json(name));
    return false;
}

static fdotap_error *fdata_to_json(void *opaque, const char *function, json_t **ret) {
    const fdata *profile = fdata_sum_profile(opaque);
    g_autoptr(GArray) records = fdata_records(profile);
    g_autoptr(GArray) listings = NULL;
    TRY(list_functions(profile, records, function, &listings));
    json_t *functions = json_array(), *events = json_array();
    for (size_t i = 0; i < listings->len; i++)
        json_array_append_new(
            functions, listing_to_json(profile, &g_array_index(listings, struct listing, i)));
    g_tree_foreach(profile->events, list_event, events);
    *ret = json_pack("{ss ss so sb so}", "format", "fdata", "kind",
                     profile->is_sampled ? "samples" : "branches", "events", events, "translated",
                     profile->is_translated, "functions", functions);
    return NULL;
}

// Loads are counted on another scale, so they stay out of comparisons.
static fdotap_error *visit_fdata(void *opaque, profile_count_fn *visit, void *context) {
    const fdata *profile = fdata_sum_profile(opaque);
    g_autoptr(GArray) records = fdata_records(profile);
    for (size_t i = 0; i < records->len; i++) {
        const struct fdata_record *record = &g_array_index(records, struct fdata_record, i);
        const char *target = profile->names->pdata[record->to.name];
        uint64_t place[] = {record->from.name == FDATA_UNKNOWN, record->from.offset,
                            XXH3_64bits(target, strlen(target)), record->to.offset};
        if (record->kind != FDATA_MEMORY)
            visit(profile->names->pdata[fdata_owner(record)], XXH3_64bits(place, sizeof place),
                  record->count, context);
    }
    return NULL;
}

// A profile that was translated by BAT has other names for static functions.
static bool fdata_places_agree(const void *a, const void *b) {
    return fdata_sum_profile((fdata_sum *)a)->is_translated ==
           fdata_sum_profile((fdata_sum *)b)->is_translated;
}

static fdotap_error *add_preagg(void **sum, GBytes *contents, uint64_t weight) {
    return preagg_parse((preagg **)sum, g_bytes_get_data(contents, NULL),
                        g_bytes_get_size(contents), weight);
}

static fdotap_error *read_preagg(GBytes *contents, void **ret) {
    *ret = NULL;
    return add_preagg(ret, contents, 1);
}

static fdotap_error *write_preagg(void *opaque, FILE *out) {
    const preagg *profile = opaque;
    g_autoptr(GArray) branches = preagg_branches(profile);
    g_autoptr(GArray) samples = preagg_samples(profile);
    preagg_write(&(struct bolt_counts){branches, samples, .event = profile->event}, out);
    return NULL;
}

static fdotap_error *refuse_function(const char *function) {
    if (!function)
        return NULL;
    return error_with_hint(error_new(FDOTAP_ERR_UNKNOWN_FUNCTION,
                                     "a pre-aggregated profile has addresses, but no names"),
                           "turn it into fdata with `fdotap perf2bolt --pa`, and show that");
}

// The address in hex, "outside", or for a trace alone what is known of its source.
static const char *describe_address(uint64_t address, char text[static 20]) {
    g_snprintf(text, 20, "0x%" PRIx64, address);
    return address == ADDRESS_OUTSIDE || address == SOURCE_OTHER_FUNCTION ? "outside"
           : address == SOURCE_RETURN                                     ? "return"
           : address == SOURCE_UNSTATED || address == ADDRESS_NONE        ? "unknown"
                                                                          : text;
}

static fdotap_error *show_preagg(void *profile, const char *function, FILE *out) {
    TRY(refuse_function(function));
    g_autoptr(GArray) branches = preagg_branches(profile);
    g_autoptr(GArray) samples = preagg_samples(profile);
    fprintf(out, "pre-aggregated BOLT profile: %u records of branches, %u of samples\n\n",
            branches->len, samples->len);
    char text[2][20];
    for (size_t i = 0; i < branches->len; i++) {
        const struct branch_count *b = &g_array_index(branches, struct branch_count, i);
        fprintf(out, "%14" PRIu64 "  %s -> %s", b->count, describe_address(b->source, text[0]),
                describe_address(b->target, text[1]));
        if (b->next_source != ADDRESS_NONE)
            fprintf(out, " ... %s", describe_address(b->next_source, text[0]));
        if (b->mispredicts)
            fprintf(out, "  (%" PRIu64 " mispredicted)", b->mispredicts);
        fputc('\n', out);
    }
    for (size_t i = 0; i < samples->len; i++) {
        const struct ip_count *ip = &g_array_index(samples, struct ip_count, i);
        fprintf(out, "%14" PRIu64 "  %s\n", ip->count, describe_address(ip->address, text[0]));
    }
    return NULL;
}

static json_t *address_to_json(uint64_t address) {
    char text[20];
    return json_string(describe_address(address, text));
}

static fdotap_error *preagg_to_json(void *profile, const char *function, json_t **ret) {
    TRY(refuse_function(function));
    g_autoptr(GArray) branches = preagg_branches(profile);
    g_autoptr(GArray) samples = preagg_samples(profile);
    json_t *branch_list = json_array(), *sample_list = json_array();
    for (size_t i = 0; i < branches->len; i++) {
        const struct branch_count *b = &g_array_index(branches, struct branch_count, i);
        json_array_append_new(
            branch_list,
            json_pack("{so so so so so}", "from", address_to_json(b->source), "to",
                      address_to_json(b->target), "next", address_to_json(b->next_source), "count",
                      count_to_json(b->count), "mispredicts", count_to_json(b->mispredicts)));
    }
    for (size_t i = 0; i < samples->len; i++) {
        const struct ip_count *ip = &g_array_index(samples, struct ip_count, i);
        json_array_append_new(sample_list, json_pack("{so so}", "at", address_to_json(ip->address),
                                                     "count", count_to_json(ip->count)));
    }
    *ret = json_pack("{ss so so}", "format", "bolt-preagg", "branches", branch_list, "samples",
                     sample_list);
    return NULL;
}

static fdotap_error *visit_preagg(void *profile, profile_count_fn *visit, void *context) {
    g_autoptr(GArray) branches = preagg_branches(profile);
    g_autoptr(GArray) samples = preagg_samples(profile);
    for (size_t i = 0; i < branches->len; i++) {
        const struct branch_count *b = &g_array_index(branches, struct branch_count, i);
        uint64_t place[] = {b->source, b->target, b->next_source};
        visit(FDATA_UNKNOWN_TEXT, XXH3_64bits(place, sizeof place), b->count, context);
    }
    for (size_t i = 0; i < samples->len; i++) {
        const struct ip_count *ip = &g_array_index(samples, struct ip_count, i);
        visit(FDATA_UNKNOWN_TEXT, ip->address, ip->count, context);
    }
    return NULL;
}

static void free_fdata(void *pointer) {
    fdata_sum_free(pointer);
}

static void free_preagg(void *pointer) {
    preagg_free(pointer);
}

const struct profile_reader bolt_readers[] = {
    {"fdata", fdata_recognizes, read_fdata, add_fdata, write_fdata, show_fdata, fdata_to_json,
     visit_fdata, free_fdata, free_fdata, absorb_fdata, fdata_places_agree},
    {"pre-aggregated BOLT profile", preagg_recognizes, read_preagg, add_preagg, write_preagg,
     show_preagg, preagg_to_json, visit_preagg, free_preagg, free_preagg},
    {"BOLT YAML", yaml_profile_recognizes, bolt_yaml_read, bolt_yaml_add, bolt_yaml_write,
     bolt_yaml_show, bolt_yaml_to_json, bolt_yaml_each_count, bolt_yaml_free, bolt_yaml_free},
    {0},
};
