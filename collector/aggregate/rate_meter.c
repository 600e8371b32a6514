#include "collector/aggregate/rate_meter.h"

// Events are told by name, since a raw number means something else on each CPU. The first row that
// matches counts. All other events are taken for cycles.
static const struct {
    const char *part;
    uint64_t cycles;
    bool is_clock;
} known_events[] = {
    {"clock", CYCLES_PER_NS, true},
    {"lookahead", CYCLES_PER_NS, true},
    {"mis", 1},
    {"taken", CYCLES_PER_TAKEN_BRANCH},
    {"ex_ret_brn_tkn", CYCLES_PER_TAKEN_BRANCH},
    {"c4", CYCLES_PER_TAKEN_BRANCH}, // Intel's and AMD's raw event.
    {"branch", CYCLES_PER_BRANCH},
    {"br_", CYCLES_PER_BRANCH},
};

static void look_up_event(struct rate_meter *meter, const char *event_name) {
    g_autofree char *name = g_ascii_strdown(event_name ?: "", -1);
    meter->event_name = event_name;
    meter->event_cycles = 1;
    meter->is_clock = false;
    for (size_t i = 0; i < G_N_ELEMENTS(known_events); i++) {
        if (strstr(name, known_events[i].part)) {
            meter->event_cycles = known_events[i].cycles;
            meter->is_clock = known_events[i].is_clock;
            return;
        }
    }
}

static void add_to(struct rate_sum *sum, uint128 cycles, uint64_t count) {
    sum->cycles += cycles;
    sum->count += count;
}

struct trace_weight rate_meter_add(struct rate_meter *meter, const struct sample_event *sample) {
    if (sample->event_name != meter->event_name || !meter->event_cycles)
        look_up_event(meter, sample->event_name);
    bool has_stack = sample->mode & (RECORDED_HARDWARE | RECORDED_LOOKAHEAD);
    uint128 cycles = (uint128)sample->period * meter->event_cycles;
    if (!cycles) {
        cycles = has_stack ? ASSUMED_STACK_CYCLES : ASSUMED_TIMER_CYCLES;
        meter->samples_without_period++;
    }
    if (sample->mode)
        add_to(&meter->samples, cycles, 1);
    meter->has_plain_samples |= sample->mode && !sample->access_count;
    if (sample->access_count)
        add_to(&meter->accesses, cycles, sample->access_count);
    if (has_stack) {
        add_to(&meter->stacks, cycles, 1);
        meter->entries += sample->branch_count;
        meter->deepest_stack = MAX(meter->deepest_stack, sample->branch_count);
        meter->has_imported_traces |= meter->is_clock; // No hardware takes stacks for a clock.
    }
    if (sample->mode != RECORDED_LOOKAHEAD)
        return (struct trace_weight){0};
    meter->has_own_weights = true;
    uint128 time = (uint128)sample->cpu_time * CYCLES_PER_NS;
    return (struct trace_weight){.sample = mean_cycles(time ?: cycles, 1),
                                 .branch = mean_cycles(cycles, MAX(sample->branch_count, 1))};
}

static uint64_t mean_of(uint128 cycles, uint128 count) {
    return count ? mean_cycles(cycles, count) : ASSUMED_TIMER_CYCLES;
}

void rate_meter_apply(struct rate_meter *meter, fdotap_recording *recording) {
    // A hardware stack that is not full only lacks entries, so the depth is the hardware's. That
    // gives two runs with the same settings the same weight.
    uint128 entries = meter->has_imported_traces
                          ? meter->entries
                          : (uint128)meter->stacks.count * meter->deepest_stack;
    struct sampling_rate rate = {
        .sample = mean_of(meter->samples.cycles, meter->samples.count),
        .branch = mean_of(meter->stacks.cycles, entries),
        .access = mean_of(meter->accesses.cycles, meter->accesses.count),
        .is_timer = meter->has_plain_samples && !meter->stacks.count,
    };
    if (meter->has_own_weights) {
        rate.sample = 0;
        rate.branch = 0;
    }
    recording_weigh(recording, &rate);
    recording_count(recording, COUNTER_ASSUMED_RATE, meter->samples_without_period);
    *meter = (struct rate_meter){0};
}
