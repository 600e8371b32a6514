// The hardware paths, on a scripted kernel: which events are opened, and why some cannot be.
#include "collector/perf/features.h"
#include "tests/support/machines.h"
#include "tests/support/sources_rig.h"
#include "tests/support/test.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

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
            assert_in_range(size / sysconf(_SC_PAGESIZE), 16, 512);
            assert_non_null(scripted_sampler(cpu, true));
        }
    }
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
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    failed += RUN_ROWS(test_event_choice, choices);
    failed += RUN_ROWS(test_attr_equals_perfs, real_attrs);
    failed += RUN_ROWS(test_load_event, load_choices);
    return failed + RUN_ROWS(test_refusal, refusals);
}
