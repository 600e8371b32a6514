#include "report/difference.h"

#include "core/log.h"
#include "core/numbers.h"
#include "writer/binary_choice.h"
#include "writer/binary_view.h"

#include <errno.h>
#include <math.h>
#include <xxhash.h>

#define NEGLIGIBLE 1e-12 // What rounding leaves between equal shares.

// The words of the table. Its first value may not be zero, so that is the sum of both sides.
enum { KEY_FUNCTION, KEY_PLACE };
enum { VALUE_BOTH, VALUE_FIRST_SIDE };

struct tally {
    struct count_table table;
    GHashTable *numbers; // A function's name to its index in `functions`.
    GArray *functions;
    bool by_function;
    size_t side;
    double totals[2];
};

static void add_count(const char *function, uint64_t place, uint64_t count, void *context) {
    struct tally *tally = context;
    if (!count)
        return;
    // Each kind of profile spells a function's parts and copies its own way: f/1, f.cold, f.part.0.
    g_autofree char *stem = NULL;
    if (tally->by_function && *function && *function != '[')
        function = stem = g_strndup(function, 1 + strcspn(function + 1, "./"));
    void *number;
    if (!g_hash_table_lookup_extended(tally->numbers, function, NULL, &number)) {
        struct moved_function added = {g_strdup(function)};
        number = GSIZE_TO_POINTER(tally->functions->len);
        g_hash_table_insert(tally->numbers, added.name, number);
        g_array_append_val(tally->functions, added);
    }
    struct count_row row = {{GPOINTER_TO_SIZE(number), tally->by_function ? 0 : place}, {count}};
    row.value[VALUE_FIRST_SIDE + tally->side] = count;
    count_table_add(&tally->table, &row, 1);
    tally->totals[tally->side] += (double)count;
}

// A place goes by its function's name and its offset there, so that it survives a relink.
static uint64_t hash_place(const struct binary_view *view, uint64_t address, uint64_t seed) {
    const struct symbol *function = binary_view_function_at(view, address);
    uint64_t offset = address - (function ? function->address : 0);
    if (function)
        seed = XXH3_64bits_withSeed(function->name, strlen(function->name), seed);
    return XXH3_64bits_withSeed(&offset, sizeof offset, seed);
}

static void add_view(struct tally *tally, const struct binary_view *view, bool of_branches) {
    g_autofree char *nameless = g_strdup_printf("[%s]", view->name);
    g_autoptr(GArray) counts = binary_view_counts(view, of_branches);
    for (size_t i = 0; i < counts->len; i++) {
        const struct view_count *row = &g_array_index(counts, struct view_count, i);
        const struct symbol *function = binary_view_function_at(view, row->address);
        add_count(function ? function->name : nameless,
                  hash_place(view, row->target, hash_place(view, row->address, 0)), row->count,
                  tally);
    }
}

// With timer recordings among its inputs, only a recording's samples cover all of it.
static bool has_branches(const fdotap_recording *recording) {
    g_autoptr(GPtrArray) binaries = recording_binaries_by_samples(recording);
    bool found = false;
    for (size_t i = 0; i < binaries->len; i++) {
        const struct recorded_binary *binary = binaries->pdata[i];
        if (binary->timer_samples)
            return false;
        found |= binary->branches.size > 0;
    }
    return found;
}

static fdotap_error *add_recording(struct tally *tally, const struct difference_side *side,
                                   GHashTable *options, bool of_branches) {
    g_autoptr(GPtrArray) views = NULL;
    TRY(binary_views_open(side->recording, options, &views));
    const struct binary_view *main = binary_views_main(views);
    if (main && !main->job)
        log_warning("%s: %s; its code is compared by file offset", side->name, main->absence);
    bool is_main_only = g_hash_table_contains(options, OPTION_BINARY);
    for (size_t i = 0; i < views->len; i++)
        if (views->pdata[i] == main || !is_main_only)
            add_view(tally, views->pdata[i], of_branches);
    return NULL;
}

static const struct profile_family *family_of(const struct profile_reader *wanted) {
    for (const struct profile_family *const *family = profile_families; *family; family++)
        for (const struct profile_reader *r = (*family)->readers; r && r->name; r++)
            if (r == wanted)
                return *family;
    g_assert_not_reached();
}

static fdotap_error *write_to_memory(const struct output_format *format, writer_job *job,
                                     GBytes **ret) {
    char *data = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&data, &size);
    if (!out)
        return error_from_errno(errno, "cannot convert to %s", format->name);
    fdotap_error *err = format->write(job, out);
    fclose(out);
    *ret = g_bytes_new_with_free_func(data, size, free, data);
    return err;
}

// Formats count different things, so a recording meets a profile as the profile it would give.
static fdotap_error *add_converted(struct tally *tally, const fdotap_recording *recording,
                                   GHashTable *options, const struct profile_reader *reader) {
    g_autoptr(writer_job) job = NULL;
    TRY(conversion_choose(recording, options, &job));
    if (!family_of(reader)->takes_mixed_counts)
        TRY(writer_job_check_counts(job));
    g_autoptr(fdotap_error) failure = NULL;
    for (const struct output_format *format = family_of(reader)->outputs; format->name; format++) {
        g_autoptr(GBytes) written = NULL;
        g_autoptr(fdotap_error) err = write_to_memory(format, job, &written);
        if (err) {
            failure = failure ?: g_steal_pointer(&err);
        } else if (reader->recognizes(g_bytes_get_data(written, NULL),
                                      MIN(g_bytes_get_size(written), INPUT_HEAD_SIZE))) {
            void *profile;
            TRY(reader->read(written, &profile));
            err = reader->each_count(profile, add_count, tally);
            reader->free(profile);
            return g_steal_pointer(&err);
        }
    }
    return failure ? g_steal_pointer(&failure)
                   : error_new(FDOTAP_ERR_UNSUPPORTED, "a recording gives no %s", reader->name);
}

static fdotap_error *add_side(struct tally *tally, const struct difference_side *side,
                              const struct difference_side *other, GHashTable *options) {
    if (side->profile)
        return side->profile->reader->each_count(side->profile->profile, add_count, tally);
    if (other->profile)
        return add_converted(tally, side->recording, options, other->profile->reader);
    return add_recording(tally, side, options,
                         has_branches(side->recording) && has_branches(other->recording));
}

static fdotap_error *add_sides(struct tally *tally, const struct difference_side sides[2],
                               GHashTable *options) {
    for (; tally->side < 2; tally->side++) {
        const struct difference_side *side = &sides[tally->side];
        TRY(error_in(add_side(tally, side, &sides[1 - tally->side], options), "%s", side->name));
        if (tally->totals[tally->side] == 0)
            return error_with_hint(
                error_new(FDOTAP_ERR_NO_SAMPLES, "%s has no counts to compare", side->name),
                "record for longer, while the program is busy");
    }
    return NULL;
}

static int compare_movement(const void *left, const void *right) {
    const struct moved_function *a = left, *b = right;
    return COMPARE(b->lost, a->lost) ?: strcmp(a->name, b->name);
}

// The overlap is also 1 less half of all differences, which is exactly 1 for equal inputs.
static void measure(const struct tally *tally, difference *self) {
    g_autoptr(GArray) rows = count_table_sorted(&tally->table);
    for (size_t i = 0; i < rows->len; i++) {
        const struct count_row *row = &g_array_index(rows, struct count_row, i);
        struct moved_function *function =
            &g_array_index(self->functions, struct moved_function, row->key[KEY_FUNCTION]);
        double shares[2];
        for (size_t side = 0; side < 2; side++) {
            shares[side] = (double)row->value[VALUE_FIRST_SIDE + side] / tally->totals[side];
            function->shares[side] += shares[side];
        }
        function->lost += fabs(shares[0] - shares[1]) / 2;
    }
    g_array_sort(self->functions, compare_movement);
    double lost = 0, lost_by_function = 0;
    size_t moved = 0;
    for (; moved < self->functions->len; moved++) {
        const struct moved_function *function =
            &g_array_index(self->functions, struct moved_function, moved);
        if (function->lost < NEGLIGIBLE)
            break;
        lost += function->lost;
        lost_by_function += fabs(function->shares[0] - function->shares[1]) / 2;
    }
    g_array_set_size(self->functions, moved);
    self->overlap = 1 - lost < NEGLIGIBLE ? 0 : 1 - lost;
    self->function_overlap = 1 - lost_by_function < NEGLIGIBLE ? 0 : 1 - lost_by_function;
}

static void clear_function(void *function) {
    g_free(((struct moved_function *)function)->name);
}

// The readers of one family share a model, and so for the most part the meaning of a place.
static bool are_of_one_kind(const profile_file *a, const profile_file *b) {
    if (!a || !b)
        return true;
    if (a->reader->each_count != b->reader->each_count)
        return false;
    return !a->reader->places_agree || a->reader->places_agree(a->profile, b->profile);
}

fdotap_error *difference_new(const struct difference_side sides[2], GHashTable *options,
                             difference **ret) {
    g_autoptr(difference) self = g_new(difference, 1);
    *self = (difference){.by_function = !are_of_one_kind(sides[0].profile, sides[1].profile),
                         .functions = g_array_new(false, false, sizeof(struct moved_function))};
    g_array_set_clear_func(self->functions, clear_function);
    g_autoptr(GHashTable) numbers = g_hash_table_new(g_str_hash, g_str_equal);
    struct tally tally = {
        .numbers = numbers, .functions = self->functions, .by_function = self->by_function};
    fdotap_error *err = add_sides(&tally, sides, options);
    if (!err) {
        measure(&tally, self);
        *ret = g_steal_pointer(&self);
    }
    count_table_deinit(&tally.table);
    return err;
}

void difference_free(difference *self) {
    if (!self)
        return;
    g_array_unref(self->functions);
    g_free(self);
}
