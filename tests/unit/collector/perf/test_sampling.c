// The hardware paths, on a scripted kernel: which events are opened, and why some cannot be.
#include "collector/aggregate/aggregator.h"
#include "collector/aggregate/ordering.h"
#include "collector/perf/features.h"
#include "collector/record/options.h"
#include "collector/record/sources.h"
#include "core/kernel_image.h"
#include "tests/support/scripted_kernel.h"
#include "tests/support/test.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define INTEL(number, ...) {"GenuineIntel", .family = 6, .model = (number), __VA_ARGS__}
#define AMD(number, ...) {"AuthenticAMD", .family = 0x19, .model = (number), __VA_ARGS__}
#define CORE(depth, precision) {"cpu", 4, NULL, (depth), (precision), intel_files}
#define HYBRID                                                                                     \
    .pmus = {{"cpu_core", 4, "0", 32, 3, intel_aux_files}, {"cpu_atom", 7, "1", 32, 3, intel_files}}
#define FILES(...)                                                                                 \
    (const char *const[]) {                                                                        \
        __VA_ARGS__, NULL                                                                          \
    }
#define AMD_CORE(depth) {"cpu", 4, NULL, (depth), 0, FILES("format/event", "config:0-7,32-35")}
#define ARM_FILES(...) FILES("format/event", "config:0-15", "events/br_retired", __VA_ARGS__)
#define ARM_CORE(name, type, cpus)                                                                 \
    {(name), (type), (cpus),                                                                       \
     32,     0,      ARM_FILES("event=0x0021", "events/pc_write_retired", "event=0x000c")}
#define GUEST(...) INTEL(85, .flags = "hypervisor", .pmus = {CORE(32, 0)}, __VA_ARGS__)

static const struct machine
    westmere = INTEL(44, .pmus = {CORE(16, 2)}),
    haswell = INTEL(63, .pmus = {CORE(16, 3)}), skylake = INTEL(85, .pmus = {CORE(32, 3)}),
    old_skylake = INTEL(85, .pmus = {CORE(32, 3)}, .is_old = true, .real_precision = 1),
    skylake_guest = INTEL(85, .flags = "hypervisor", .pmus = {CORE(0, 0)}),
    filtered_guest = GUEST(.hypervisor = FILTERS_RAW_EVENTS),
    silent_guest = GUEST(.hypervisor = FILTERS_ALL_EVENTS),
    guest_without_stacks = GUEST(.has_lost_branch_stacks = true),
    sapphire_rapids = INTEL(0x8f, .pmus = {{"cpu", 4, NULL, 32, 3, intel_aux_files}}),
    raptor_lake = INTEL(186, HYBRID), panther_lake = INTEL(0xcc, HYBRID),
    alder_lake_n = INTEL(0xbe, .pmus = {CORE(32, 3)}),
    goldmont = INTEL(0x5c, .pmus = {CORE(32, 3)}), future_intel = INTEL(0xfe, HYBRID),
    zen3 =
        AMD(1, .flags = "brs",
            .pmus = {AMD_CORE(16), {"ibs_op", 11, .files = FILES("format/cnt_ctl", "config:19")}}),
    zen4 = AMD(17, .pmus = {AMD_CORE(16),
                            {"ibs_op", 11,
                             .files = FILES("format/cnt_ctl", "config:19", "format/swfilt",
                                            "config2:0")}}),
    neoverse = {.pmus = {ARM_CORE("armv8_pmuv3_0", 9, "0-1"), {"arm_spe_0", 10}}},
    lesser_arm = {.pmus = {{"armv8_pmuv3_0", 9, "0-1", 32, 0, ARM_FILES("event=0x0021")}}},
    big_little = {.pmus = {ARM_CORE("armv9_big", 9, "0"), ARM_CORE("armv9_little", 10, "1")}},
    cloud = AMD(17, .flags = "hypervisor"), debian_user = {.is_unprivileged = true, .paranoid = 3},
    ordinary_user = INTEL(85, .pmus = {CORE(32, 3)}, .is_unprivileged = true, .paranoid = 2),
    debian_container = {.errnum = EPERM, .has_seccomp = true, .paranoid = 3},
    container = {.errnum = EPERM, .has_seccomp = true}, confined = {.errnum = EACCES},
    sandbox = {.errnum = ENOSYS}, locked_out = {.locked_pages = 1};

typedef struct rig {
    struct fdotap_record_options options;
    sources *all;
    target watched;
} rig;

// Opens the sources on a command that is only made up.
static fdotap_error *rig_open(rig *self, const struct machine *machine,
                              struct fdotap_record_options options) {
    static const char *const command[] = {"app", NULL};
    scripted_kernel_start(machine);
    self->watched = (target){.pids = g_array_new(false, false, sizeof(pid_t)), .cgroup_fd = -1};
    if (options.flags & FDOTAP_RECORD_ALL) {
        self->watched.kind = TARGET_MACHINE;
    } else {
        options.command = command;
        self->watched.is_waiting = true;
        g_array_append_vals(self->watched.pids, &(pid_t){1234}, 1);
    }
    options.size = sizeof options;
    TRY(record_options_resolve(&options, &self->options));
    TRY(sources_create(&self->options, NULL, &self->all));
    return sources_open(self->all, &self->watched);
}

static void rig_clear(rig *self) {
    sources_free(self->all);
    g_array_unref(self->watched.pids);
    scripted_kernel_end();
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(rig, rig_clear)

#define HARDWARE .mode = FDOTAP_MODE_HARDWARE
#define TIMER .mode = FDOTAP_MODE_TIMER
#define LOADS .flags = FDOTAP_RECORD_LOADS
#define ON_PMU(type) ((uint64_t)(type) << 32)

static const struct choice {
    const char *name;
    const struct machine *machine;
    struct fdotap_record_options options;
    struct {
        uint32_t type;
        uint64_t config;
    } on_cpu[2]; // The second only if it differs.
    unsigned precision;
    bool is_plain;
} choices[] = {
    {"Westmere", &westmere, {0}, {{4, 0x4088}}, 0},
    {"Haswell", &haswell, {0}, {{4, 0x20c4}}, 3},
    {"Skylake", &skylake, {0}, {{4, 0x20c4}}, 3},
    {"Skylake, unprivileged", &ordinary_user, {0}, {{4, 0x20c4}}, 3},
    {"Skylake, old kernel", &old_skylake, {0}, {{4, 0x20c4}}, 1},
    {"Sapphire Rapids", &sapphire_rapids, {0}, {{4, 0x20c4}}, 3},
    {"Raptor Lake", &raptor_lake, {0}, {{4, 0x20c4}, {7, 0xc0c4}}, 3},
    {"Panther Lake", &panther_lake, {0}, {{4, 0xfbc4}, {7, 0xfbc4}}, 3},
    {"Alder Lake N", &alder_lake_n, {0}, {{4, 0xc0c4}}, 3},
    {"Goldmont", &goldmont, {0}, {{4, 0x80c4}}, 3},
    {"unknown model", &future_intel, {0}, {{0, ON_PMU(4)}, {0, ON_PMU(7)}}, 3},
    {"guest without raw events", &filtered_guest, {0}, {{0, 0}}, 0},
    {"Zen 3", &zen3, {0}, {{4, 0xc4}}, 0},
    {"Zen 4", &zen4, {0}, {{4, 0xc4}}, 0},
    {"BRBE", &neoverse, {0}, {{9, 0x0c}}, 0},
    {"BRBE without an event for taken branches", &lesser_arm, {0}, {{0, 0}}, 0},
    {"precise on AMD", &zen4, {.event = "rc4:upp"}, {{4, 0xc4}}, 0},
    {"precise cycles on AMD", &zen4, {.event = "cycles:ppp"}, {{0, 0}}, 0},
    {"raw", &skylake, {.event = "r20c4:upp"}, {{4, 0x20c4}}, 2},
    {"taken branches on hybrid", &raptor_lake, {.event = "r20c4"}, {{4, 0x20c4}, {7, 0xc0c4}}, 0},
    {"their terms",
     &raptor_lake,
     {.event = "cpu/event=0xc4,umask=0x20/"},
     {{4, 0x20c4}, {7, 0xc0c4}},
     0},
    {"a name on hybrid", &raptor_lake, {.event = "cpu/mem-loads/"}, {{4, 0x1cd}, {7, 0x1cd}}, 0},
    {"common code on big.LITTLE", &big_little, {.event = "r21"}, {{9, 0x21}, {10, 0x21}}, 0},
    {"timer where cycles never count", &silent_guest, {TIMER}, {{1, 0}}, 0, true},
    {"an event without its stacks", &guest_without_stacks, {.event = "cycles"}, {{0, 0}}, 0, true},
    {"terms", &skylake, {.event = "cpu/event=0xc4, umask=32,inv,name=x/pu"}, {{4, 0x8020c4}}, 1},
    {"split term", &zen4, {.event = "cpu/event=0x1c4/"}, {{4, 0x1000000c4}}, 0},
    {"sysfs name", &neoverse, {.event = "BR_RETIRED:u"}, {{9, 0x21}}, 0},
    {"generic", &skylake, {.event = " Branches:uP "}, {{0, 4}}, 3},
    {"timer on cycles", &zen4, {TIMER}, {{0, 0}}, 0, true},
    {"timer without a PMU", &cloud, {TIMER}, {{1, 0}}, 0, true},
    {"auto with an event, in a guest",
     &skylake_guest,
     {.event = "instructions"},
     {{0, 1}},
     0,
     true},
};

static void test_event_choice(void **state) {
    const struct choice *row = *state;
    g_auto(rig) self = {0};
    assert_ok(rig_open(&self, row->machine, row->options));
    for (int cpu = 0; cpu < 2; cpu++) {
        const struct opened_event *event = scripted_sampler(cpu, false);
        const struct perf_event_attr *attr = &event->attr;
        size_t which = cpu && row->on_cpu[1].config;
        assert_int_equal(attr->type, row->on_cpu[which].type);
        assert_int_equal(attr->config, row->on_cpu[which].config);
        assert_int_equal(attr->precise_ip, row->precision);
        assert_int_equal(attr->branch_sample_type,
                         row->is_plain ? 0 : PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_USER);
        assert_true(attr->exclude_kernel && attr->inherit && attr->disabled &&
                    attr->enable_on_exec);
        assert_true(attr->use_clockid && attr->clockid == CLOCK_MONOTONIC);
        assert_int_equal(event->pid, 1234);
        assert_true(attr->exclude_guest || attr->type == PERF_TYPE_SOFTWARE);
        assert_int_equal(attr->read_format, row->machine->is_old ? 0 : READ_FORMAT_LOST);
        assert_false(scripted_tracker(cpu)->attr.build_id);
    }
}

#ifdef __x86_64__
static void test_libpfm_name(void **state) {
    setenv("LIBPFM_FORCE_PMU", "skx", true);
    g_auto(rig) self = {0};
    assert_ok(rig_open(&self, &skylake,
                       (struct fdotap_record_options){.event = "BR_INST_RETIRED.NEAR_TAKEN:uppp"}));
    const struct perf_event_attr *attr = &scripted_sampler(0, false)->attr;
    assert_int_equal(attr->type, 4);
    assert_int_equal(attr->config & 0xffff, 0x20c4);
    assert_int_equal(attr->precise_ip, 3);
    assert_true(attr->exclude_kernel && !attr->exclude_user);
}
#endif

// perf's command lines for real recordings, and the words of its attr that ours must equal.
static const struct real_attr {
    const char *name;
    const struct machine *machine;
    struct fdotap_record_options options;
    int cpu; // Also which of the recording's attrs.
    uint64_t config_mask;
} real_attrs[] = {
    {"lbr-westmere", &westmere, {.period = 500000}, .config_mask = 0xffff},
    {"lbr-skylake-pie", &skylake, {.event = "cycles:u", .frequency = 4000, .branch_filter = "any"}},
    {"lbr-haswell-attr136", &haswell, {.event = "cycles:P", .frequency = 4000}},
    {"lbr-skylake-client", &skylake, {.event = "cycles:ppp", .frequency = 4000}},
    {"lbr-amd-zen4", &zen4, {.period = 50}},
    {"hybrid-raptorlake", &raptor_lake, {TIMER, .frequency = 4000}, 0},
    {"hybrid-raptorlake", &raptor_lake, {TIMER, .frequency = 4000}, 1},
    {"mem-pebs-skylake", &skylake, {LOADS}},
};

static uint64_t word_after(const char *line, const char *label) {
    return strtoull(strstr(line, label) + strlen(label), NULL, 16);
}

static void test_attr_equals_perfs(void **state) {
    const struct real_attr *row = *state;
    g_autofree char *path = source_path("../shared/corpus/ATTRS.txt"), *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL)) {
        g_clear_pointer(&path, g_free);
        skip();
    }
    g_autofree char *heading = g_strdup_printf("== %s.data", row->name);
    const char *line = strstr(text, heading);
    for (int i = 0; i <= row->cpu; i++)
        line = strstr(line + 1, "exact:");

    g_auto(rig) self = {0};
    assert_ok(rig_open(&self, row->machine, row->options));
    bool of_loads = row->options.flags & FDOTAP_RECORD_LOADS;
    const struct perf_event_attr *attr = &scripted_sampler(row->cpu, of_loads)->attr;
    assert_int_equal(attr->type, word_after(line, " type="));
    assert_int_equal(attr->config, word_after(line, " config=") & (row->config_mask ?: UINT64_MAX));
    // With one event to a ring we need no ids, and our load event has a rate of its own.
    uint64_t ignored = PERF_SAMPLE_ID | PERF_SAMPLE_CPU | (of_loads ? PERF_SAMPLE_PERIOD : 0);
    ignored |= PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER; // Stacks.
    assert_int_equal(attr->sample_type & ~ignored, word_after(line, " sample_type=") & ~ignored);
    assert_int_equal(attr->branch_sample_type & ~(uint64_t)PERF_SAMPLE_BRANCH_USER,
                     word_after(line, " branch_sample_type="));
    uint64_t flags = word_after(line, " flags=");
    assert_int_equal(attr->precise_ip, flags >> 15 & 3);
    assert_true(of_loads || attr->freq == (flags >> 10 & 1));
}

static const struct load_choice {
    const char *name;
    const struct machine *machine;
    uint64_t type, config, config1, config2, leader, weight;
} load_choices[] = {
    {"PEBS", &skylake, 4, 0x1cd, 30, 0, 0, PERF_SAMPLE_WEIGHT_STRUCT},
    {"PEBS, old kernel", &old_skylake, 4, 0x1cd, 30, 0, 0, PERF_SAMPLE_WEIGHT},
    {"PEBS with a leader", &sapphire_rapids, 4, 0x1cd, 30, 0, 0x8203, PERF_SAMPLE_WEIGHT_STRUCT},
    {"PEBS on hybrid", &raptor_lake, 4, 0x1cd, 30, 0, 0x8203, PERF_SAMPLE_WEIGHT_STRUCT},
    {"IBS", &zen3, 11, 1 << 19, 0, 0, 0, PERF_SAMPLE_WEIGHT_STRUCT},
    {"IBS with a filter", &zen4, 11, 1 << 19, 0, 1, 0, PERF_SAMPLE_WEIGHT_STRUCT},
};

static void test_load_event(void **state) {
    const struct load_choice *row = *state;
    g_auto(rig) self = {0};
    assert_ok(rig_open(&self, row->machine, (struct fdotap_record_options){HARDWARE, LOADS}));
    const struct opened_event *event = scripted_sampler(0, true);
    assert_int_equal(event->attr.type, row->type);
    assert_int_equal(event->attr.config, row->config);
    assert_int_equal(event->attr.config1, row->config1);
    assert_int_equal(event->attr.config2, row->config2);
    assert_int_equal(event->attr.sample_type & PERF_SAMPLE_WEIGHT_TYPE, row->weight);
    const struct opened_event *leader = row->leader ? scripted_event(event->group) : event;
    assert_int_equal(leader->attr.config, row->leader ?: row->config);
    assert_true(leader->attr.disabled && leader->attr.enable_on_exec);
    assert_true(leader == event || !event->attr.disabled);
    assert_non_null(scripted_sampler(1, true));
    assert_true(scripted_sampler(0, false)->attr.sample_type & PERF_SAMPLE_BRANCH_STACK);
    assert_true(scripted_tracker(0)->attr.mmap_data);
}

#define DENIED FDOTAP_ERR_PERMISSION
#define UNSUPPORTED FDOTAP_ERR_UNSUPPORTED

static const struct refusal {
    const char *name;
    const struct machine *machine;
    struct fdotap_record_options options;
    enum fdotap_errc code;
    const char *cause, *fix;
} refusals[] = {
    {"no PMU", &cloud, {HARDWARE}, UNSUPPORTED, "virtual machine has no performance", "lookahead"},
    {"no PMU for an event", &cloud, {.event = "cycles"}, UNSUPPORTED, "no PMU", "without -e"},
    {"no LBR", &skylake_guest, {HARDWARE}, UNSUPPORTED, "records no branch stacks", "lookahead"},
    {"-b on a clock",
     &skylake,
     {.event = "cpu-clock", .branch_filter = "any"},
     UNSUPPORTED,
     "software event",
     "-e"},
    {"filtered events", &silent_guest, {HARDWARE}, UNSUPPORTED, "never counts", "lookahead"},
    {"filtered -e",
     &filtered_guest,
     {.event = "r20c4"},
     UNSUPPORTED,
     "r20c4 opens, but never",
     "lookahead"},
    {"empty stacks",
     &guest_without_stacks,
     {HARDWARE},
     UNSUPPORTED,
     "stacks are empty",
     "lookahead"},
    {"own code on big.LITTLE",
     &big_little,
     {.event = "r1c0"},
     FDOTAP_ERR_USAGE,
     "each kind",
     "armv9_big/"},
    {"paranoid 3",
     &debian_user,
     {0},
     DENIED,
     "paranoid is 3",
     "paranoid=2', or run with CAP_SYS_ADMIN"},
    {"seccomp at paranoid 3", &debian_container, {TIMER}, DENIED, "seccomp", "--cap-add SYS_ADMIN"},
    {"kernel samples",
     &ordinary_user,
     {.event = "cycles:k"},
     DENIED,
     "paranoid is 2",
     "paranoid=1"},
    {"whole machine",
     &ordinary_user,
     {.flags = FDOTAP_RECORD_ALL},
     DENIED,
     "whole machine",
     "CAP_PERFMON"},
    {"seccomp", &container, {TIMER}, DENIED, "seccomp", "--cap-add PERFMON"},
    {"seccomp, blind stop", &container, {0}, DENIED, "seccomp", "--blind-stop"},
    {"security module", &confined, {TIMER}, DENIED, "security module", "SELinux"},
    {"no perf events", &sandbox, {TIMER}, UNSUPPORTED, "no perf events", "CONFIG_PERF_EVENTS"},
    {"locked memory", &locked_out, {TIMER}, DENIED, "mlock_kb is 516", "CAP_IPC_LOCK"},
    {"BRS by frequency", &zen3, {HARDWARE, .frequency = 1000}, UNSUPPORTED, "fixed period", "-c"},
    {"SPE", &neoverse, {HARDWARE, LOADS}, UNSUPPORTED, "SPE is not supported", "--loads"},
    {"no load sampling", &cloud, {TIMER, LOADS}, UNSUPPORTED, "no PEBS or IBS", "lookahead"},
    {"unknown term", &skylake, {.event = "cpu/evnt=1/"}, FDOTAP_ERR_USAGE, "'evnt'", "format"},
    {"two events", &skylake, {.event = "cycles,branches"}, FDOTAP_ERR_USAGE, "single", "--loads"},
    {"unknown filter", &skylake, {.branch_filter = "any,x"}, FDOTAP_ERR_USAGE, "'x'", "any,u"},
};

static void test_refusal(void **state) {
    const struct refusal *row = *state;
    g_auto(rig) self = {0};
    fdotap_error *err = rig_open(&self, row->machine, row->options);
    assert_non_null(err);
    assert_non_null(strstr(err->hint, row->fix));
    assert_error(err, row->code, row->cause);
}

static void test_frequency_is_capped(void **state) {
    g_auto(rig) self = {0};
    assert_ok(rig_open(&self, &cloud, (struct fdotap_record_options){TIMER, .frequency = 99999}));
    assert_int_equal(scripted_sampler(0, false)->attr.sample_freq, 25000);
}

static fdotap_recording *play(rig *self) {
    g_autoptr(aggregator) counts = aggregator_new(&(struct aggregator_options){0});
    g_autoptr(ordering) order = ordering_new(aggregator_sink(counts), SIZE_MAX);
    for (bool has_more = true; has_more; ordering_end_round(order)) {
        has_more = scripted_kernel_play();
        assert_ok(sources_drain(self->all, ordering_sink(order)));
    }
    sources_stop(self->all, ordering_sink(order));
    ordering_flush(order);
    return aggregator_take(counts, true);
}

static void test_raw_code_stays_on_its_kind_of_core(void **state) {
    g_auto(rig) self = {0};
    assert_ok(rig_open(&self, &raptor_lake, (struct fdotap_record_options){.event = "r1c4"}));
    assert_int_equal(scripted_sampler(0, false)->attr.config, 0x1c4);
    assert_null(scripted_sampler(1, false));
}

// The scripted kernel runs our own thread on the big core, where a trial of this event is silent.
static void test_event_of_the_other_kind_of_core(void **state) {
    g_auto(rig) self = {0};
    const struct fdotap_record_options options = {.event = "cpu_atom/event=0xc4,umask=0xc0/"};
    assert_ok(rig_open(&self, &raptor_lake, options));
    assert_null(scripted_sampler(0, false));
    assert_int_equal(scripted_sampler(1, false)->attr.config, 0xc0c4);
}

// Linux allows 129 pages for each CPU, and RLIMIT_MEMLOCK, which is 16 or 2048 pages by default.
static void test_all_rings_fit_on_any_number_of_cpus(void **state) {
    struct rlimit files;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &files), 0);
    files.rlim_cur = files.rlim_max;
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &files), 0);
    static const unsigned cpu_counts[] = {2, 6, 7, 8, 16, 24, 31, 32, 33, 64, 96};
    for (size_t i = 0; i < G_N_ELEMENTS(cpu_counts) * 4; i++) {
        unsigned count = cpu_counts[i / 4];
        struct machine machine = i % 2 ? raptor_lake : skylake;
        g_autofree char *big = g_strdup_printf("0-%u", count / 3);
        g_autofree char *small = g_strdup_printf("%u-%u", count / 3 + 1, count - 1);
        machine.pmus[0].cpus = i % 2 ? big : NULL;
        machine.pmus[1].cpus = small;
        machine.cpu_count = count;
        machine.locked_pages = 129 * count + (i % 4 < 2 ? 16 : 2048);
        g_auto(rig) self = {0};
        assert_ok(rig_open(&self, &machine, (struct fdotap_record_options){HARDWARE, LOADS}));
        for (int cpu = 0; cpu < (int)count; cpu++) {
            size_t size = scripted_event(scripted_sampler(cpu, false)->output)->size;
            assert_in_range(size / sysconf(_SC_PAGESIZE), 16, 128);
            assert_non_null(scripted_sampler(cpu, true));
        }
    }
}

static void ignore_event(struct event_sink *sink, const struct event *event) {
}

static fdotap_error *drain(rig *self) {
    return sources_drain(self->all, &(struct event_sink){ignore_event});
}

static void pause_but_not_for_ever(unsigned *turns) {
    assert_in_range(++*turns, 0, 3000);
    g_usleep(10000);
}

static void test_a_cpu_that_comes_back_or_appears_is_recorded(void **state) {
    struct machine machine = raptor_lake;
    machine.cpu_count = 3;
    machine.pmus[1].cpus = "1-2";
    machine.offline_cpus = 1 << 2;
    g_auto(rig) self = {0};
    assert_ok(
        rig_open(&self, &machine, (struct fdotap_record_options){.flags = FDOTAP_RECORD_ALL}));
    assert_null(scripted_sampler(2, false));
    const struct opened_event *undisturbed = scripted_sampler(1, false);
    scripted_sampler(0, false)->lost = 3;
    scripted_kernel_set_online(0, false);
    scripted_kernel_set_online(0, true);
    scripted_kernel_set_online(2, true);
    assert_null(scripted_sampler(0, false));
    for (unsigned turns = 0; !scripted_sampler(0, false); pause_but_not_for_ever(&turns))
        assert_ok(drain(&self));
    assert_int_equal(scripted_sampler(0, false)->attr.config, 0x20c4);
    assert_int_equal(scripted_sampler(2, false)->attr.config, 0xc0c4);
    assert_ptr_equal(scripted_sampler(1, false), undisturbed);
    g_autoptr(GArray) polled = g_array_new(false, false, sizeof(int));
    sources_descriptors(self.all, polled);
    assert_int_equal(g_array_index(polled, int, polled->len - 1),
                     scripted_sampler(2, false)->output);
    g_autoptr(fdotap_recording) recording = play(&self);
    assert_int_equal(recording_counter(recording, COUNTER_LOST), 3);
}

static void test_stacks_that_are_withdrawn_end_hardware_mode(void **state) {
    struct machine machine = GUEST();
    g_auto(rig) self = {0};
    assert_ok(rig_open(&self, &machine, (struct fdotap_record_options){.event = "branches"}));
    scripted_kernel_sample(0, 1000);
    assert_ok(drain(&self));
    assert_true(scripted_sampler(0, false)->attr.sample_type & PERF_SAMPLE_BRANCH_STACK);
    machine.has_lost_branch_stacks = true;
    scripted_kernel_sample(0, 1000);
    assert_ok(drain(&self));
    assert_false(scripted_sampler(0, false)->attr.sample_type & PERF_SAMPLE_BRANCH_STACK);
}

static void test_an_event_that_stops_counting_ends_hardware_mode(void **state) {
    struct machine machine = GUEST();
    g_auto(rig) self = {0};
    assert_ok(rig_open(&self, &machine, (struct fdotap_record_options){HARDWARE}));
    machine.hypervisor = FILTERS_ALL_EVENTS;
    fdotap_error *err;
    for (unsigned turns = 0; !(err = drain(&self));)
        pause_but_not_for_ever(&turns);
    assert_error(err, UNSUPPORTED, "never counts");
}

static void test_unreported_losses_are_counted(void **state) {
    g_auto(rig) self = {0};
    assert_ok(rig_open(&self, &cloud, (struct fdotap_record_options){TIMER}));
    scripted_sampler(0, false)->lost = 5;
    scripted_sampler(1, false)->lost = 2;
    scripted_tracker(1)->lost = 3;
    g_autoptr(fdotap_recording) recording = play(&self);
    assert_int_equal(recording_counter(recording, COUNTER_LOST), 7);
    assert_int_equal(recording_counter(recording, COUNTER_LOST_PROCESS_RECORDS), 3);
}

static const struct replay {
    const char *name;
    struct fdotap_record_options options;
    size_t least_wraps;
} replays[] = {
    {"lbr-westmere", {HARDWARE}, 100},
    {"lbr-skylake-pie", {HARDWARE, .frequency = 4000}, 100},
    {"lbr-haswell-attr136", {HARDWARE, .frequency = 4000}, 1},
    {"lbr-amd-zen4", {HARDWARE}, 1},
    {"remmap", {TIMER}, 0},
};

// The kernel has no table of build ids to give, so the file loses its own.
static void clear_features(const char *path) {
    enum { FEATURES_OFFSET = 72, FEATURES_SIZE = 32 };
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    assert_int_equal(pwrite(fd, (char[FEATURES_SIZE]){0}, FEATURES_SIZE, FEATURES_OFFSET),
                     FEATURES_SIZE);
    close(fd);
}

// Nor does it report its own mapping, which perf makes up.
static void hide_kernel_mapping(const char *path) {
    g_autofree char *bytes = NULL;
    size_t size;
    assert_true(g_file_get_contents(path, &bytes, &size, NULL));
    for (char *name; (name = memmem(bytes, size, KERNEL_PATH, strlen(KERNEL_PATH)));)
        name[1] = '_';
    assert_true(g_file_set_contents(path, bytes, (gssize)size, NULL));
}

static void remove_counters(fdotap_recording *recording, const char *prefix) {
    g_autoptr(GArray) counters = recording_counters_under(recording, prefix);
    for (size_t i = 0; i < counters->len; i++) {
        g_autofree char *name =
            g_strconcat(prefix, g_array_index(counters, struct named_count, i).name, NULL);
        g_tree_remove(recording->counters, name);
    }
}

// Its bytes, less the duration, the weights and the names of events, which no record tells.
static GBytes *saved(fdotap_recording *recording) {
    recording_weigh(recording, &(struct sampling_rate){.sample = 1, .branch = 1, .access = 1});
    g_tree_remove(recording->counters, COUNTER_ASSUMED_RATE);
    g_tree_remove(recording->counters, COUNTER_DURATION);
    remove_counters(recording, COUNTER_EVENT_PREFIX);
    g_autofree char *path = scratch_path("saved.rec");
    assert_ok(fdotap_recording_save(recording, path));
    char *bytes;
    size_t size;
    assert_true(g_file_get_contents(path, &bytes, &size, NULL));
    return g_bytes_new_take(bytes, size);
}

static void test_ring_gives_what_the_file_gives(void **state) {
    const struct replay *row = *state;
    g_autofree char *path = corpus_unpack(row->name);
    clear_features(path);
    hide_kernel_mapping(path);
    g_autoptr(fdotap_recording) from_file = NULL;
    assert_ok(fdotap_recording_load(path, &from_file));

    static const struct machine cramped = INTEL(85, .pmus = {CORE(32, 3)}, .locked_pages = 12);
    g_auto(rig) self = {0};
    assert_ok(rig_open(&self, &cramped, row->options));
    scripted_kernel_load(path, 0);
    g_autoptr(fdotap_recording) from_ring = play(&self);
    assert_in_range(scripted_kernel_wraps(), row->least_wraps, SIZE_MAX);
    assert_int_not_equal(fdotap_recording_samples(from_file), 0);
    assert_int_equal(fdotap_recording_samples(from_ring), fdotap_recording_samples(from_file));
    g_autoptr(GBytes) expected = saved(from_file);
    g_autoptr(GBytes) actual = saved(from_ring);
    assert_true(g_bytes_equal(actual, expected));
}

static uint64_t sum_of_accesses(const fdotap_recording *recording, size_t word) {
    uint64_t sum = 0;
    g_autoptr(GPtrArray) binaries = recording_binaries_by_samples(recording);
    for (size_t i = 0; i < binaries->len; i++) {
        const struct recorded_binary *binary = binaries->pdata[i];
        g_autoptr(GArray) rows = count_table_rows(&binary->accesses);
        for (size_t row = 0; row < rows->len; row++)
            sum += g_array_index(rows, struct count_row, row).value[word];
    }
    return sum;
}

static void test_real_loads_through_a_ring(void **state) {
    g_autofree char *path = corpus_unpack("mem-pebs-skylake");
    g_autoptr(fdotap_recording) from_file = NULL;
    assert_ok(fdotap_recording_load(path, &from_file));
    g_auto(rig) self = {0};
    assert_ok(rig_open(&self, &skylake, (struct fdotap_record_options){HARDWARE, LOADS}));
    scripted_kernel_load(path, 0);
    g_autoptr(fdotap_recording) from_ring = play(&self);
    // Two of the file's 14 are the idle task's, which a live recording leaves out.
    assert_int_equal(recording_counter(from_ring, COUNTER_DATA_SAMPLES), 12);
    assert_int_equal(from_ring->modes, 0);
    assert_int_not_equal(sum_of_accesses(from_file, ACCESS_LATENCY), 0);
    for (size_t word = ACCESS_COUNT; word <= ACCESS_LATENCY; word++)
        assert_int_equal(sum_of_accesses(from_ring, word), sum_of_accesses(from_file, word));
}

int main(void) {
    const struct CMUnitTest tests[] = {
#ifdef __x86_64__
        cmocka_unit_test(test_libpfm_name),
#endif
        cmocka_unit_test(test_frequency_is_capped),
        cmocka_unit_test(test_event_of_the_other_kind_of_core),
        cmocka_unit_test(test_raw_code_stays_on_its_kind_of_core),
        cmocka_unit_test(test_all_rings_fit_on_any_number_of_cpus),
        cmocka_unit_test(test_a_cpu_that_comes_back_or_appears_is_recorded),
        cmocka_unit_test(test_stacks_that_are_withdrawn_end_hardware_mode),
        cmocka_unit_test(test_an_event_that_stops_counting_ends_hardware_mode),
        cmocka_unit_test(test_real_loads_through_a_ring),
        cmocka_unit_test(test_unreported_losses_are_counted),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    failed += RUN_ROWS(test_event_choice, choices);
    failed += RUN_ROWS(test_attr_equals_perfs, real_attrs);
    failed += RUN_ROWS(test_load_event, load_choices);
    failed += RUN_ROWS(test_refusal, refusals);
    return failed + RUN_ROWS(test_ring_gives_what_the_file_gives, replays);
}
