#include "collector/perf/event_names.h"

#include <perfmon/pfmlib.h>

static const struct generic_event {
    const char *name;
    uint32_t type;
    uint64_t config;
} generic_events[] = {
    {"cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
    {"cpu-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
    {"ref-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_REF_CPU_CYCLES},
    {"instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
    {"branches", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS},
    {"branch-instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS},
    {"branch-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES},
    {"cache-references", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES},
    {"cache-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES},
    {"cpu-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK},
    {"task-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK},
    {"page-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
    {"faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
};

void event_make_generic(struct perf_event_attr *attr, uint64_t config, const pmu *core) {
    bool is_hybrid = core && g_str_has_prefix(core->name, "cpu_");
    attr->type = PERF_TYPE_HARDWARE;
    attr->config = config | (is_hybrid ? (uint64_t)core->type << 32 : 0);
}

static bool are_modifiers(const char *text) {
    return text[strspn(text, "ukhpPHGID")] == '\0';
}

static void apply_modifiers(const char *modifiers, const pmu *core, struct perf_event_attr *attr) {
    if (strpbrk(modifiers, "ukh")) {
        attr->exclude_user = !strchr(modifiers, 'u');
        attr->exclude_kernel = !strchr(modifiers, 'k');
        attr->exclude_hv = !strchr(modifiers, 'h');
    }
    if (strpbrk(modifiers, "HG")) {
        attr->exclude_host = !strchr(modifiers, 'H');
        attr->exclude_guest = !strchr(modifiers, 'G');
    }
    attr->exclude_idle |= strchr(modifiers, 'I') != NULL;
    attr->pinned |= strchr(modifiers, 'D') != NULL;
    if (strchr(modifiers, 'P') && core)
        attr->precise_ip = MIN(pmu_capability(core, "max_precise"), 3);
    for (const char *letter = modifiers; *letter; letter++)
        attr->precise_ip += *letter == 'p' && attr->precise_ip < 3;
}

static void *start_libpfm(void *unused) {
    return GINT_TO_POINTER(pfm_initialize() == PFM_SUCCESS);
}

// pfm_perf_encode_arg_t. Its header brings a perf_event_attr of its own, which clashes with ours.
struct libpfm_request {
    struct perf_event_attr *attr;
    char **canonical_name;
    size_t size;
    int index, cpu, flags, padding;
};

static fdotap_error *ask_libpfm(const char *name, const pmu *core, struct perf_event_attr *attr) {
    static GOnce once = G_ONCE_INIT;
    g_once(&once, start_libpfm, NULL);
    struct perf_event_attr encoded = {.size = sizeof encoded};
    struct libpfm_request request = {.attr = &encoded, .size = sizeof request};
    int status = pfm_get_os_event_encoding(name, PFM_PLM3, PFM_OS_PERF_EVENT_EXT, &request);
    if (status != PFM_SUCCESS)
        return error_with_hint(
            error_new(FDOTAP_ERR_USAGE, "'%s' is not an event of this machine (%s)", name,
                      pfm_strerror(status)),
            core ? "leave out -e, or give one event: cycles:u, r20c4, cpu/event=0xc4,umask=0x20/ "
                   "or a libpfm4 name"
                 : "without performance counters there are only software events, such as "
                   "cpu-clock; leave out -e");
    *attr = encoded;
    if (attr->type == PERF_TYPE_HARDWARE)
        event_make_generic(attr, attr->config, core);
    return NULL;
}

static fdotap_error *parse_name(const char *name, const pmu *core, struct perf_event_attr *attr) {
    for (size_t i = 0; i < G_N_ELEMENTS(generic_events); i++) {
        const struct generic_event *event = &generic_events[i];
        if (g_ascii_strcasecmp(name, event->name) != 0)
            continue;
        attr->type = event->type;
        attr->config = event->config;
        if (event->type == PERF_TYPE_HARDWARE)
            event_make_generic(attr, event->config, core);
        return NULL;
    }
    guint64 code;
    if (*name == 'r' && g_ascii_string_to_unsigned(name + (g_str_has_prefix(name, "r0x") ? 3 : 1),
                                                   16, 0, UINT64_MAX, &code, NULL)) {
        attr->type = PERF_TYPE_RAW;
        attr->config = code;
        return NULL;
    }
    g_autofree char *lower = g_ascii_strdown(name, -1);
    if (core && pmu_has(core, "events", lower))
        return pmu_encode(core, lower, attr);
    return ask_libpfm(name, core, attr);
}

static fdotap_error *parse_terms(const char *unit_name, const char *terms, const pmu *core,
                                 struct perf_event_attr *attr) {
    if (g_str_equal(unit_name, "cpu")) {
        if (!core)
            return pmu_missing();
        TRY(pmu_encode(core, terms, attr));
        // Each kind of core has its own code for a name, but numbers are as raw as "r20c4".
        g_autofree char *first = g_strstrip(g_strndup(terms, strcspn(terms, ",")));
        if (!pmu_has(core, "events", first))
            attr->type = PERF_TYPE_RAW;
        return NULL;
    }
    g_autoptr(pmu) unit = pmu_find(unit_name);
    if (!unit)
        return error_with_hint(
            error_new(FDOTAP_ERR_UNSUPPORTED, "this machine has no PMU named '%s'", unit_name),
            "they are listed in /sys/bus/event_source/devices");
    return pmu_encode(unit, terms, attr);
}

bool event_names_a_unit(const char *text) {
    g_autofree char *name = g_strstrip(g_strdup(text));
    return strchr(name, '/') && !g_str_has_prefix(name, "cpu/");
}

fdotap_error *event_parse(const char *text, const pmu *core, struct perf_event_attr *attr) {
    *attr =
        (struct perf_event_attr){.exclude_kernel = true, .exclude_hv = true, .exclude_guest = true};
    g_autofree char *name = g_strstrip(g_strdup(text));
    g_auto(GStrv) parts = g_strsplit(name, "/", 3);
    const char *modifiers = "";
    if (g_strv_length(parts) == 3 && are_modifiers(parts[2] + (*parts[2] == ':'))) {
        modifiers = parts[2];
        TRY(parse_terms(parts[0], parts[1], core, attr));
    } else if (!*name || strpbrk(name, ",/{")) {
        return error_with_hint(error_new(FDOTAP_ERR_USAGE, "'%s' is not a single event", text),
                               "a profile is made from one event; --loads adds memory loads");
    } else {
        char *colon = strrchr(name, ':');
        if (colon && are_modifiers(colon + 1)) {
            *colon = '\0';
            modifiers = colon + 1;
        }
        TRY(parse_name(name, core, attr));
    }
    apply_modifiers(modifiers, core, attr);
    return NULL;
}

fdotap_error *branch_filter_parse(const char *text, uint64_t *ret) {
    // In the order of their bits.
    static const char *const names[] = {
        "u",        "k",         "hv",        "any",      "any_call", "any_ret", "ind_call",
        "abort_tx", "in_tx",     "no_tx",     "cond",     "stack",    "ind_jmp", "call",
        "no_flags", "no_cycles", "save_type", "hw_index", "priv",
    };
    *ret = 0;
    g_auto(GStrv) words = g_strsplit(text, ",", -1);
    for (char **word = words; *word; word++) {
        size_t bit = 0;
        while (bit < G_N_ELEMENTS(names) && g_ascii_strcasecmp(g_strstrip(*word), names[bit]) != 0)
            bit++;
        if (bit == G_N_ELEMENTS(names))
            return error_with_hint(
                error_new(FDOTAP_ERR_USAGE, "'%s' is not a branch filter", *word),
                "profiles need every taken branch: -j any,u");
        *ret |= UINT64_C(1) << bit;
    }
    if (!(*ret & ~(uint64_t)PERF_SAMPLE_BRANCH_PLM_ALL))
        *ret |= PERF_SAMPLE_BRANCH_ANY;
    return NULL;
}
