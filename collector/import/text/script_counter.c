#include "collector/import/text/script_counter.h"

#include "collector/aggregate/call_stacks.h"
#include "collector/import/text/common.h"
#include "core/numbers.h"

// Samples carry no process id, so an address is looked up in the latest mappings, newest first.
enum { MAPPINGS_KEPT = 256 };

struct mapping {
    uint64_t start, size, offset;
};

struct script_counter {
    struct code_map code;
    struct event_sink sink;
    const elf_file *binary;
    code_file *file;
    struct recorded_binary *recorded;
    struct call_stacks callers;
    struct count_batch batch;
    struct mapping mappings[MAPPINGS_KEPT];
    size_t mapping_count;
    bool saw_mapping, saw_branches;
    uint64_t plain_samples; // Those in the binary.
};

static void add_mapping(script_counter *self, const struct mapping_event *mapping) {
    self->saw_mapping = true;
    self->code.last.size = 0;
    if (mapping->is_code)
        self->mappings[self->mapping_count++ % MAPPINGS_KEPT] =
            (struct mapping){mapping->start, mapping->size, mapping->offset};
}

// Narrows the span, from `*first` to `*last`, so that it leaves out a mapping without the address.
static void leave_out(const struct mapping *m, uint64_t address, uint64_t *first, uint64_t *last) {
    if (m->start > address)
        *last = MIN(*last, m->start - 1);
    else
        *first = MAX(*first, m->start + m->size);
}

static struct code_span own_code(const script_counter *self, uint64_t start, uint64_t size,
                                 uint64_t offset) {
    return (struct code_span){start, size, offset, self->recorded, self->file};
}

// Addresses elsewhere are taken for the code of other binaries.
static bool find_code(struct code_map *map, uint64_t address, struct code_span *ret) {
    const script_counter *self = (script_counter *)map;
    if (!self->saw_mapping) {
        uint64_t offset = code_offset(self->binary, address);
        *ret = offset == ADDRESS_OUTSIDE ? (struct code_span){.start = address, .size = 1}
                                         : own_code(self, address, 1, offset);
        return true;
    }
    uint64_t first = 0, last = UINT64_MAX;
    for (size_t age = 1; age <= MIN(self->mapping_count, MAPPINGS_KEPT); age++) {
        const struct mapping *m = &self->mappings[(self->mapping_count - age) % MAPPINGS_KEPT];
        if (address - m->start < m->size) {
            first = MAX(first, m->start);
            last = MIN(last, m->start + m->size - 1);
            *ret = own_code(self, first, last - first + 1, first - m->start + m->offset);
            return true;
        }
        leave_out(m, address, &first, &last);
    }
    *ret = (struct code_span){.start = first, .size = last - first + 1};
    return true;
}

static inline uint64_t to_offset(script_counter *self, uint64_t address) {
    const struct code_span *span = code_map_find(&self->code, address);
    return span->binary ? MIN(code_span_offset(span, address), ADDRESS_OUTSIDE) : ADDRESS_OUTSIDE;
}

static void count_address(script_counter *self, const struct sample_event *sample) {
    struct count_row row = {.key = {to_offset(self, sample->ip)}, .value = {sample->period}};
    if (row.key[0] == ADDRESS_OUTSIDE)
        return;
    *count_batch_next(&self->batch, &self->recorded->ips) = row;
    self->plain_samples = saturating_add(self->plain_samples, sample->period);
}

static void count_branches(script_counter *self, const struct sample_event *sample) {
    struct recorded_binary *recorded = self->recorded;
    uint64_t next_source = ADDRESS_NONE;
    bool is_counted = false;
    for (size_t i = 0; i < sample->branch_count; i++) {
        uint64_t source = to_offset(self, sample->branches[i].from);
        uint64_t target = to_offset(self, sample->branches[i].to);
        if (MIN(source, target) != ADDRESS_OUTSIDE) {
            *count_batch_next(&self->batch, &recorded->branches) = (struct count_row){
                .key = {source, target, target == ADDRESS_OUTSIDE ? ADDRESS_NONE : next_source},
                .value = {sample->period}};
            is_counted = true;
        }
        next_source = source;
    }
    if (is_counted)
        recorded->samples = saturating_add(recorded->samples, sample->period);
}

static void add_sample(script_counter *self, const struct sample_event *sample) {
    self->saw_branches |= sample->branch_count > 0;
    if (!sample->period)
        return;
    if (sample->mode == RECORDED_TIMER) {
        count_address(self, sample);
        return;
    }
    count_branches(self, sample);
    if (sample->ip || sample->chain.length)
        call_stacks_count(&self->callers, &self->code, sample, 0, sample->period, sample->period);
}

static void take(struct event_sink *sink, const struct event *event) {
    script_counter *self = (void *)((char *)sink - offsetof(script_counter, sink));
    if (event->kind == EVENT_MAPPING)
        add_mapping(self, &event->mapping);
    else
        add_sample(self, &event->sample);
}

script_counter *script_counter_new(const elf_file *binary, struct recorded_binary *recorded) {
    script_counter *self = g_new(script_counter, 1);
    *self = (script_counter){.code = {.find = find_code},
                             .sink = {take},
                             .binary = binary,
                             .file = code_file_new(binary->fd),
                             .recorded = recorded};
    return self;
}

void script_counter_free(script_counter *self) {
    call_stacks_deinit(&self->callers);
    code_file_free(self->file);
    g_free(self);
}

struct event_sink *script_counter_sink(script_counter *self) {
    return &self->sink;
}

void script_counter_finish(script_counter *self) {
    count_batch_flush(&self->batch);
    if (self->saw_branches) {
        count_table_deinit(&self->recorded->ips);
        stack_table_deinit(&self->recorded->stacks);
    } else {
        self->recorded->samples = self->plain_samples;
    }
}
