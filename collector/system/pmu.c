#include "collector/system/pmu.h"

#include "core/scan.h"

#define DEVICES "/sys/bus/event_source/devices"

pmu *pmu_find(const char *name) {
    int64_t type = kernel_number(-1, DEVICES "/%s/type", name);
    if (type < 0)
        return NULL;
    g_autofree char *cpus = kernel_text(DEVICES "/%s/cpus", name);
    pmu *unit = g_new(pmu, 1);
    *unit = (pmu){.name = g_strdup(name), .type = type, .cpus = kernel_parse_list(cpus)};
    return unit;
}

void pmu_free(pmu *unit) {
    if (!unit)
        return;
    g_free(unit->name);
    g_clear_pointer(&unit->cpus, g_array_unref);
    g_free(unit);
}

bool pmu_is_on_cpu(const pmu *unit, int cpu) {
    for (size_t i = 0; unit->cpus && i < unit->cpus->len; i++)
        if (g_array_index(unit->cpus, int, i) == cpu)
            return true;
    return !unit->cpus;
}

static int compare_names(const void *a, const void *b) {
    return strcmp((*(pmu *const *)a)->name, (*(pmu *const *)b)->name);
}

GPtrArray *pmu_cores(void) {
    GPtrArray *cores = g_ptr_array_new_with_free_func((GDestroyNotify)pmu_free);
    g_auto(GStrv) names = kernel->list_directory(DEVICES);
    for (char **name = names; *name; name++) {
        // Only core units have a "cpus" file; the others call theirs "cpumask".
        g_autoptr(pmu) unit = pmu_find(*name);
        if (unit && (unit->cpus || g_str_equal(*name, "cpu")))
            g_ptr_array_add(cores, g_steal_pointer(&unit));
    }
    g_ptr_array_sort(cores, compare_names);
    return cores;
}

fdotap_error *pmu_missing(void) {
    return error_with_hint(error_new(FDOTAP_ERR_UNSUPPORTED,
                                     "this %smachine has no performance counters (no PMU)",
                                     kernel_cpu_identity().is_virtual ? "virtual " : ""),
                           "--mode lookahead needs none, nor does --mode timer without -e");
}

bool pmu_exists_with_prefix(const char *prefix) {
    g_auto(GStrv) names = kernel->list_directory(DEVICES);
    for (char **name = names; *name; name++)
        if (g_str_has_prefix(*name, prefix))
            return true;
    return false;
}

unsigned pmu_capability(const pmu *unit, const char *name) {
    return kernel_number(0, DEVICES "/%s/caps/%s", unit->name, name);
}

static char *read_entry(const pmu *unit, const char *folder, const char *name) {
    return strchr(name, '/') ? NULL : kernel_text(DEVICES "/%s/%s/%s", unit->name, folder, name);
}

bool pmu_has(const pmu *unit, const char *folder, const char *name) {
    g_autofree char *text = read_entry(unit, folder, name);
    return text != NULL;
}

static __u64 *config_word(struct perf_event_attr *attr, const char *name) {
    return g_str_equal(name, "config")    ? &attr->config
           : g_str_equal(name, "config1") ? &attr->config1
           : g_str_equal(name, "config2") ? &attr->config2
                                          : NULL;
}

// A format such as "config:0-7,32-35" says which bits take the value, lowest first.
static bool place_value(const char *format, uint64_t value, struct perf_event_attr *attr) {
    g_auto(GStrv) parts = g_strsplit(format, ":", 2);
    __u64 *word = parts[0] && parts[1] ? config_word(attr, parts[0]) : NULL;
    if (!word)
        return false;
    g_autoptr(GArray) bits = kernel_parse_list(parts[1]);
    for (size_t i = 0; i < bits->len; i++, value >>= 1) {
        unsigned bit = g_array_index(bits, int, i) % 64;
        *word = (*word & ~(UINT64_C(1) << bit)) | (value & 1) << bit;
    }
    return value == 0;
}

static fdotap_error *apply_term(const pmu *unit, const char *term, struct perf_event_attr *attr) {
    g_auto(GStrv) parts = g_strsplit(term, "=", 2);
    if (!parts[0] || g_str_equal(g_strstrip(parts[0]), "name"))
        return NULL;
    const char *key = parts[0], *text = parts[1] ? g_strstrip(parts[1]) : "1";
    bool is_hex = g_ascii_strncasecmp(text, "0x", 2) == 0;
    text += is_hex ? 2 : 0;
    uint64_t value;
    if (!scan_digits(&text, NULL, is_hex ? 16 : 10, &value) || *text)
        return error_new(FDOTAP_ERR_USAGE, "'%s' needs a number", term);
    g_autofree char *format = read_entry(unit, "format", key);
    __u64 *word = config_word(attr, key);
    if (word) {
        *word = value;
    } else if (g_str_equal(key, "period") || g_str_equal(key, "freq")) {
        attr->freq = *key == 'f';
        attr->sample_period = value;
    } else if (!format) {
        return error_with_hint(
            error_new(FDOTAP_ERR_USAGE, "%s has no event or term '%s'", unit->name, key),
            "they are listed in " DEVICES "/%s/events and format", unit->name);
    } else if (!place_value(format, value, attr)) {
        return error_new(FDOTAP_ERR_USAGE, "'%s' does not fit in %s", term, format);
    }
    return NULL;
}

fdotap_error *pmu_encode(const pmu *unit, const char *terms, struct perf_event_attr *attr) {
    attr->type = unit->type;
    g_auto(GStrv) list = g_strsplit(terms, ",", -1);
    for (char **term = list; *term; term++) {
        g_autofree char *meaning = read_entry(unit, "events", g_strstrip(*term));
        g_auto(GStrv) expanded = g_strsplit(meaning ?: *term, ",", -1);
        for (char **part = expanded; *part; part++)
            TRY(apply_term(unit, *part, attr));
    }
    return NULL;
}
