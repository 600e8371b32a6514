#include "collector/perf/event_plan.h"

#include "collector/perf/event_names.h"

// Primes, so that sampling does not lock on to a loop. What runs already is likely in production,
// and is sampled a quarter as often as a command.
enum {
    COMMAND_BRANCH_PERIOD = 500009,
    ATTACHED_BRANCH_PERIOD = 2000003,
    COMMAND_FREQUENCY = 3989,
    ATTACHED_FREQUENCY = 997,
};

// At the two default rates, each holds half a second of samples with their stacks. fdotap can wait
// that long for a CPU when the program has thousands of processes.
enum { RING_SIZE = 512 << 10, LARGE_RING_SIZE = 2 << 20 };

// The kernel follows frame pointers, which miss the callers of functions without a frame. So the
// innermost frames are unwound from a copy of the stack.
enum { STACK_COPY_BYTES = 512 };

// Intel's event for all taken branches, from its published event lists. A code means something else
// on other models, so one that is not here samples cycles.
static const struct intel_family {
    unsigned family;
    const char *models; // Two hex digits each; NULL for all.
    uint16_t config, small_core_config;
    bool is_precise;
} intel_families[] = {
    {6, "1A 1E 1F 2E 25 2C 2F", 0x4088},                            // Nehalem, Westmere
    {6, "2A 2D 3A 3E 3C 3F 45 46 3D 47 4F 56", 0x20c4, 0, true},    // Sandy Bridge to Broadwell
    {6, "4E 5E 55 8E 9E A5 A6 7D 7E 6A 6C 8C 8D", 0x20c4, 0, true}, // Skylake to Tiger Lake
    {6, "A7 8F CF AD AE", 0x20c4, 0, true},                         // Rocket Lake to Granite Rapids
    {6, "97 9A B7 BA BF AA AC B5 BD C5 C6", 0x20c4, 0xc0c4, true},  // Alder Lake to Arrow Lake
    {6, "BE AF B6", 0xc0c4, 0xc0c4, true},                          // Gracemont, Crestmont
    {6, "CC D5 E5 DD", 0xfbc4, 0xfbc4, true},        // Panther Lake, Clearwater Forest
    {6, "37 4A 4C 4D 5A 5C 5F 7A", 0x80c4, 0, true}, // Silvermont, Goldmont
    {0x12, NULL, 0xfbc4, 0, true},                   // Nova Lake
};

enum { AMD_ZEN3_FAMILY = 0x19, AMD_TAKEN_BRANCHES = 0xc4, AMD_BRS_DEPTH = 16 };

// Arm's raw codes below this mean the same on every core.
enum { ARM_COMMON_EVENTS = 0xc0, ARM_PC_WRITE_RETIRED = 0x0c };

struct event_plan event_plan_start(void) {
    return (struct event_plan){.cores = pmu_cores(), .requests = request_array_new()};
}

void event_plan_clear(struct event_plan *plan) {
    g_ptr_array_unref(plan->cores);
    request_array_free(plan->requests);
}

static struct event_request user_space_request(const char *name, const pmu *core) {
    return (struct event_request){
        .name = name,
        .attr = {.exclude_kernel = true, .exclude_hv = true, .exclude_guest = true},
        .unit_name = core ? g_intern_string(core->name) : NULL,
        .ring_size = RING_SIZE,
    };
}

static unsigned best_precision(const pmu *core, const struct cpu_identity *cpu) {
    // On AMD a precise event turns into IBS, which has no branch stacks and needs privileges.
    return cpu->vendor == CPU_INTEL ? MIN(pmu_capability(core, "max_precise"), 3) : 0;
}

static struct event_request cycles_request(const pmu *core, const struct cpu_identity *cpu) {
    struct event_request request = user_space_request("cycles", core);
    event_make_generic(&request.attr, PERF_COUNT_HW_CPU_CYCLES, core);
    request.attr.precise_ip = best_precision(core, cpu);
    request.is_common = true;
    return request;
}

static const struct intel_family *find_intel_family(const struct cpu_identity *cpu) {
    g_autofree char *model = g_strdup_printf("%02X", cpu->model);
    for (size_t i = 0; cpu->vendor == CPU_INTEL && i < G_N_ELEMENTS(intel_families); i++) {
        const struct intel_family *row = &intel_families[i];
        if (row->family == cpu->family && (!row->models || strstr(row->models, model)))
            return row;
    }
    return NULL;
}

static uint64_t branch_period(const struct fdotap_record_options *options) {
    return options->command ? COMMAND_BRANCH_PERIOD : ATTACHED_BRANCH_PERIOD;
}

// The raw code of the event that counts taken branches and no others, or 0 if we know of none.
static uint64_t taken_branches_code(const pmu *core, const struct cpu_identity *cpu) {
    const struct intel_family *intel = find_intel_family(cpu);
    if (intel)
        return core->type == PERF_TYPE_RAW ? intel->config : intel->small_core_config;
    if (cpu->vendor == CPU_AMD && cpu->family >= AMD_ZEN3_FAMILY)
        return AMD_TAKEN_BRANCHES;
    // Arm's br_retired would count the branches that are not taken too.
    return pmu_has(core, "events", "pc_write_retired") ? ARM_PC_WRITE_RETIRED : 0;
}

static struct event_request taken_branches_request(const struct fdotap_record_options *options,
                                                   const pmu *core,
                                                   const struct cpu_identity *cpu) {
    uint64_t code = taken_branches_code(core, cpu);
    if (!code)
        return cycles_request(core, cpu);
    struct event_request request = user_space_request("taken-branches", core);
    request.is_common = true;
    request.attr.type = core->type;
    request.attr.config = code;
    request.attr.sample_period = branch_period(options);
    const struct intel_family *intel = find_intel_family(cpu);
    if (intel && intel->is_precise)
        request.attr.precise_ip = best_precision(core, cpu);
    return request;
}

static void add_request(struct event_plan *plan, struct event_request request,
                        const struct fdotap_record_options *options) {
    struct perf_event_attr *attr = &request.attr;
    if (!request.is_load_event && (options->period || options->frequency)) {
        attr->freq = !options->period;
        attr->sample_period = options->period ?: options->frequency;
    } else if (!attr->sample_period) {
        attr->freq = true;
        attr->sample_freq = options->command ? COMMAND_FREQUENCY : ATTACHED_FREQUENCY;
    }
    attr->sample_type |= PERF_SAMPLE_IP | (attr->freq ? PERF_SAMPLE_PERIOD : 0);
    if (!request.is_load_event) {
        attr->sample_type |= PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
        attr->exclude_callchain_kernel = true;
        attr->sample_regs_user = UNWIND_PERF_MASK;
        attr->sample_stack_user = STACK_COPY_BYTES;
        bool is_frequent = attr->freq ? attr->sample_freq > ATTACHED_FREQUENCY
                                      : attr->sample_period < ATTACHED_BRANCH_PERIOD;
        request.ring_size = is_frequent ? LARGE_RING_SIZE : RING_SIZE;
    }
    request_array_append(plan->requests, request);
}

// The kernel gives the type PERF_TYPE_RAW to the only core of an x86 CPU, or to its big one.
static const pmu *core_of_type(const struct event_plan *plan, uint32_t type) {
    for (size_t i = 0; i < plan->cores->len; i++) {
        const pmu *core = plan->cores->pdata[i];
        if (core->type == type)
            return core;
    }
    return NULL;
}

static bool is_common_event(const struct perf_event_attr *attr, const pmu *core,
                            const struct cpu_identity *cpu) {
    if (attr->type != PERF_TYPE_HARDWARE)
        return attr->config && attr->config == taken_branches_code(core, cpu);
    uint32_t generic = (uint32_t)attr->config;
    return generic == PERF_COUNT_HW_CPU_CYCLES || generic == PERF_COUNT_HW_INSTRUCTIONS ||
           generic == PERF_COUNT_HW_BRANCH_INSTRUCTIONS;
}

// A raw code is for one kind of core, and would count something else on another. Sets the attr's
// type to that of `core` if the event can be had there.
static fdotap_error *place_raw_event(const struct event_plan *plan, const char *name,
                                     const pmu *core, const struct cpu_identity *cpu,
                                     struct perf_event_attr *attr) {
    const pmu *big_core = core_of_type(plan, PERF_TYPE_RAW);
    if (!big_core && (plan->cores->len == 1 || attr->config < ARM_COMMON_EVENTS)) {
        attr->type = core->type;
    } else if (!big_core) {
        return error_with_hint(
            error_new(FDOTAP_ERR_USAGE, "'%s' means something else on each kind of core", name),
            "name the kind, as in %s/event=0x%llx/", core->name, attr->config);
    } else if (attr->config && attr->config == taken_branches_code(big_core, cpu) &&
               taken_branches_code(core, cpu)) {
        attr->type = core->type;
        attr->config = taken_branches_code(core, cpu);
    }
    return NULL;
}

static fdotap_error *plan_users_event(const struct fdotap_record_options *options,
                                      struct event_plan *plan) {
    const char *name = g_intern_string(options->event);
    struct cpu_identity cpu = kernel_cpu_identity();
    for (size_t i = 0; i < MAX(plan->cores->len, 1); i++) {
        const pmu *core = plan->cores->len ? plan->cores->pdata[i] : NULL;
        struct event_request request = user_space_request(name, core);
        struct perf_event_attr *attr = &request.attr;
        TRY(event_parse(name, core, attr));
        if (core && attr->type == PERF_TYPE_RAW && !event_names_a_unit(name))
            TRY(place_raw_event(plan, name, core, &cpu, attr));
        bool is_generic = attr->type == PERF_TYPE_HARDWARE;
        if (!core || !(is_generic || core_of_type(plan, attr->type))) {
            request.unit_name = NULL;
            add_request(plan, request, options);
            break;
        }
        if (is_generic || attr->type == core->type) {
            request.is_common = is_common_event(attr, core, &cpu);
            add_request(plan, request, options);
        } else if (!core->cpus || core->cpus->len) {
            plan->left_out = request.unit_name;
        }
    }
    // Code that runs on the other kind of core does not make it count.
    for (size_t i = 0; plan->left_out && i < plan->requests->count; i++)
        plan->requests->items[i].is_common = false;
    return NULL;
}

static fdotap_error *add_branch_stacks(const struct fdotap_record_options *options,
                                       struct event_plan *plan) {
    uint64_t filter = PERF_SAMPLE_BRANCH_ANY;
    if (options->branch_filter)
        TRY(branch_filter_parse(options->branch_filter, &filter));
    bool has_brs = kernel_cpu_identity().has_brs;
    for (size_t i = 0; i < plan->requests->count; i++) {
        struct perf_event_attr *attr = &plan->requests->items[i].attr;
        attr->sample_type |= PERF_SAMPLE_BRANCH_STACK;
        attr->branch_sample_type = filter;
        if (!(filter & PERF_SAMPLE_BRANCH_PLM_ALL) && attr->exclude_kernel)
            attr->branch_sample_type |= PERF_SAMPLE_BRANCH_USER;
        if (has_brs && (attr->freq || attr->sample_period <= AMD_BRS_DEPTH))
            return error_with_hint(error_new(FDOTAP_ERR_UNSUPPORTED,
                                             "AMD's branch sampling needs a fixed period above %d",
                                             AMD_BRS_DEPTH),
                                   "use -c %d in place of -F", COMMAND_BRANCH_PERIOD);
    }
    return NULL;
}

fdotap_error *plan_taken_branches(const struct fdotap_record_options *options,
                                  struct event_plan *plan) {
    if (options->event) {
        TRY(plan_users_event(options, plan));
        return add_branch_stacks(options, plan);
    }
    struct cpu_identity cpu = kernel_cpu_identity();
    for (size_t i = 0; i < plan->cores->len; i++)
        add_request(plan, taken_branches_request(options, plan->cores->pdata[i], &cpu), options);
    return plan->cores->len ? add_branch_stacks(options, plan) : pmu_missing();
}

fdotap_error *plan_cycles(const struct fdotap_record_options *options, struct event_plan *plan) {
    if (options->event)
        return plan_users_event(options, plan);
    struct cpu_identity cpu = kernel_cpu_identity();
    for (size_t i = 0; i < plan->cores->len; i++)
        add_request(plan, cycles_request(plan->cores->pdata[i], &cpu), options);
    return plan->cores->len ? NULL : pmu_missing();
}

fdotap_error *plan_cycles_with_branches(const struct fdotap_record_options *options,
                                        struct event_plan *plan) {
    TRY(plan_cycles(options, plan));
    return add_branch_stacks(options, plan);
}

fdotap_error *plan_clock(const struct fdotap_record_options *options, struct event_plan *plan) {
    struct event_request request = user_space_request("cpu-clock", NULL);
    request.attr.type = PERF_TYPE_SOFTWARE;
    request.attr.config = PERF_COUNT_SW_CPU_CLOCK;
    add_request(plan, request, options);
    return NULL;
}

static struct event_request load_request(const char *name, const pmu *core) {
    struct event_request request = user_space_request(name, core);
    request.is_load_event = true;
    request.attr.sample_type = PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_WEIGHT_STRUCT;
    return request;
}

static fdotap_error *plan_pebs_loads(const struct fdotap_record_options *options, const pmu *core,
                                     struct event_plan *plan) {
    struct event_request request = load_request("mem-loads", core);
    // Loads that hit the first-level cache are faster than this, and need no optimizing.
    bool has_threshold = pmu_has(core, "format", "ldlat");
    TRY(pmu_encode(core, has_threshold ? "mem-loads,ldlat=30" : "mem-loads", &request.attr));
    request.attr.precise_ip = MIN(pmu_capability(core, "max_precise"), 2);
    // From Sapphire Rapids on, the data source is right only with this event counting beside it.
    if (pmu_has(core, "events", "mem-loads-aux")) {
        request.has_leader = true;
        request.leader = user_space_request(NULL, core).attr;
        TRY(pmu_encode(core, "mem-loads-aux", &request.leader));
    }
    add_request(plan, request, options);
    return NULL;
}

static fdotap_error *plan_ibs_loads(const struct fdotap_record_options *options, const pmu *ibs,
                                    struct event_plan *plan) {
    struct event_request request = load_request("ibs_op", NULL);
    request.attr.type = ibs->type;
    // In operations. The hardware drops the low four bits, so it is 16 times a prime.
    request.attr.sample_period = 16 * (options->command ? 65521 : 262139);
    if (pmu_has(ibs, "format", "cnt_ctl")) {
        TRY(pmu_encode(ibs, "cnt_ctl=1", &request.attr));
        request.access_weight = request.attr.sample_period;
    }
    // IBS cannot tell user from kernel. Newer kernels filter for it; older ones refuse the bits.
    bool can_filter = pmu_has(ibs, "format", "swfilt");
    if (can_filter)
        TRY(pmu_encode(ibs, "swfilt=1", &request.attr));
    request.attr.exclude_kernel = can_filter;
    request.attr.exclude_hv = request.attr.exclude_guest = false;
    add_request(plan, request, options);
    return NULL;
}

fdotap_error *plan_loads(const struct fdotap_record_options *options, struct event_plan *plan) {
    for (size_t i = 0; i < plan->cores->len; i++) {
        const pmu *core = plan->cores->pdata[i];
        if (pmu_has(core, "events", "mem-loads") && pmu_capability(core, "max_precise"))
            TRY(plan_pebs_loads(options, core, plan));
    }
    if (plan->requests->count)
        return NULL;
    g_autoptr(pmu) ibs = pmu_find("ibs_op");
    if (ibs)
        return plan_ibs_loads(options, ibs, plan);
    if (pmu_exists_with_prefix("arm_spe"))
        return error_with_hint(
            error_new(FDOTAP_ERR_UNSUPPORTED, "sampling loads with Arm SPE is not supported"),
            "leave out --loads");
    return error_with_hint(
        error_new(FDOTAP_ERR_UNSUPPORTED, "this machine cannot sample loads (no PEBS or IBS)"),
        "--mode lookahead sees loads without the hardware");
}
