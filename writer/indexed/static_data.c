#include "writer/indexed/static_data.h"

#include "core/access_limits.h"
#include "core/log.h"
#include "core/numbers.h"
#include "core/sorted.h"
#include "symbolizer/symbols.h"
#include "writer/evidence.h"

// A variable that so many traces missed is used in under 1% of the time, with 99% confidence.
enum { COLD_NEEDS_TRACES = 500, COLD_NEEDS_ACCESSES = 100 * 1000 };

struct variables {
    const struct symbol *all; // By address.
    size_t count;
    uint64_t *accesses;
    bool *is_doubtful; // Its accesses may have been merged into a neighbour's.
};

// Hardware events report only slow loads, and miss a hot variable that stays in the cache.
static bool can_prove_cold(const writer_job *job) {
    uint64_t accesses = 0;
    for (size_t i = 0; i < job->accesses->len; i++)
        add_weighted(&accesses, g_array_index(job->accesses, struct access_count, i).count, 1);
    uint64_t traces = recording_counter(job->recording, COUNTER_TRACES);
    struct evidence evidence = evidence_of(job->recording, job->recorded);
    return MIN((double)traces, evidence.samples) >= COLD_NEEDS_TRACES &&
           (double)accesses * evidence.share_of_counts >= COLD_NEEDS_ACCESSES;
}

static void doubt_between(struct variables *variables, uint64_t start, uint64_t end) {
    size_t low = COUNT_UP_TO(variables->all, variables->count, .address, start);
    if (low && start - variables->all[low - 1].address < variables->all[low - 1].size)
        low--;
    for (; low < variables->count && variables->all[low].address <= end; low++)
        variables->is_doubtful[low] = true;
}

// Takes the static rows of one site, which are in order of address.
static void count_site(struct variables *variables, symbols *index, const struct access_count *rows,
                       size_t count) {
    for (size_t i = 0; i < count; i++) {
        const struct symbol *variable = symbols_data_at(index, rows[i].data);
        if (variable)
            add_weighted(&variables->accesses[variable - variables->all], rows[i].count, 1);
    }
    if (count <= access_address_limit(rows->site) / 2)
        return;
    // So many buckets fit between the first row and the last, and the outer two reach beyond them.
    uint64_t first = rows[0].data, last = rows[count - 1].data;
    uint64_t widest = (last - first) / (count - 2);
    doubt_between(variables, first - MIN(first, widest), saturating_add(last, widest));
}

// Others' names are not the compiler's to place: copies of a library's variables have a version.
static bool is_own_name(const char *name) {
    return *name && !strchr(name, '@');
}

size_t memprof_add_static_data(const writer_job *job, debug_info *info, memprof *profile) {
    g_autoptr(symbols) index = symbols_load(job->binary, debug_info_symbol_file(info)->elf);
    struct variables variables = {0};
    variables.all = symbols_data(index, &variables.count);
    g_autofree uint64_t *accesses = variables.accesses = g_new0(uint64_t, variables.count);
    g_autofree bool *is_doubtful = variables.is_doubtful = g_new0(bool, variables.count);

    const struct access_count *rows = (const struct access_count *)job->accesses->data;
    for (size_t first = 0, end = 0; first < job->accesses->len; first = end) {
        while (end < job->accesses->len && rows[end].site == rows[first].site &&
               rows[end].region == rows[first].region)
            end++;
        if (rows[first].region == REGION_STATIC)
            count_site(&variables, index, &rows[first], end - first);
    }

    bool has_evidence = can_prove_cold(job);
    size_t touched = 0;
    for (size_t i = 0; i < variables.count; i++) {
        for (size_t alias = 0; alias < variables.all[i].alias_count; alias++) {
            const char *name = variables.all[i].aliases[alias].name;
            if (is_own_name(name) && accesses[i])
                memprof_add_data_accesses(profile, name, accesses[i]);
            else if (is_own_name(name) && has_evidence && !is_doubtful[i])
                memprof_add_cold_data(profile, name);
        }
        touched += accesses[i] && is_own_name(variables.all[i].name);
    }
    if (job->accesses->len && !has_evidence)
        log_info("no static data is called cold: that takes %d look-ahead traces in %s",
                 COLD_NEEDS_TRACES, job->binary->path);
    return touched;
}
