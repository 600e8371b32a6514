#include "collector/aggregate/calling_contexts.h"

#include "core/numbers.h"
#include "core/stack_contexts.h"

enum { SHADOW_DEPTH = 2 * STACK_MAX_DEPTH, PENDING_BITS = 12, LONGEST_CALL = 15 };

// A frame that lies further from the stack pointer than this is on another stack.
enum { LARGEST_FRAME = 8 << 20 };

struct shadow_frame {
    uint64_t return_address;
    uint64_t stack_pointer; // After the return. Only the bits of branch_stack_pointer count.
    struct recorded_binary *binary; // That of the return address, if it counts contexts.
    uint32_t context;               // Of code in that binary which runs on top of this frame.
};

// A row at its runtime addresses. Loops repeat a few of them many times within a trace.
struct pending_row {
    uint64_t start, source, target;
    struct recorded_binary *binary;
    uint32_t context, count;
};

struct calling_contexts {
    struct code_map *code; // Of the current sample, as is the weight.
    uint64_t weight;
    size_t limit, depth;
    struct shadow_frame frames[SHADOW_DEPTH];
    struct count_batch batch;
    GPtrArray *grown; // The binaries that the sample has added to.
    size_t used_count;
    uint16_t used[1 << PENDING_BITS];
    struct pending_row pending[1 << PENDING_BITS];
};

calling_contexts *calling_contexts_new(size_t limit) {
    calling_contexts *contexts = g_new0(calling_contexts, 1);
    contexts->limit = limit;
    contexts->grown = g_ptr_array_new();
    return contexts;
}

void calling_contexts_free(calling_contexts *contexts) {
    if (contexts)
        g_ptr_array_unref(contexts->grown);
    g_free(contexts);
}

static uint64_t offset_in(calling_contexts *self, const struct recorded_binary *binary,
                          uint64_t address) {
    const struct code_span *span = code_map_find(self->code, address);
    if (!span || span->binary != binary || code_span_offset(span, address) >> STACK_OFFSET_BITS)
        return ADDRESS_OUTSIDE;
    return code_span_offset(span, address);
}

static void push(calling_contexts *self, uint64_t return_address, uint64_t stack_pointer) {
    if (self->depth == SHADOW_DEPTH) {
        self->depth /= 2;
        memcpy(self->frames, self->frames + self->depth, self->depth * sizeof *self->frames);
    }
    struct shadow_frame frame = {.return_address = return_address, .stack_pointer = stack_pointer};
    const struct code_span *span = code_map_find(self->code, return_address - 1);
    if (span && span->binary && span->file && code_file_has_probes(span->file) &&
        !(code_span_offset(span, return_address) >> STACK_OFFSET_BITS)) {
        const struct shadow_frame *top = self->depth ? &self->frames[self->depth - 1] : NULL;
        uint32_t caller = top && top->binary == span->binary ? top->context : STACK_ROOT;
        frame.binary = span->binary;
        frame.context = stack_contexts_enter(&span->binary->contexts, caller,
                                             code_span_offset(span, return_address));
    }
    self->frames[self->depth++] = frame;
}

static void start_from(calling_contexts *self, const struct callers *callers) {
    self->depth = 0;
    for (size_t i = callers->count; i-- > 0;)
        push(self, callers->items[i].return_address, callers->items[i].stack_pointer);
}

static void place(calling_contexts *self, const struct pending_row *row) {
    uint64_t source = offset_in(self, row->binary, row->source);
    if (source == ADDRESS_OUTSIDE)
        return;
    uint64_t start = row->start ? offset_in(self, row->binary, row->start) : ADDRESS_OUTSIDE;
    if (self->batch.table != &row->binary->contexts.rows &&
        !g_ptr_array_find(self->grown, row->binary, NULL))
        g_ptr_array_add(self->grown, row->binary);
    *count_batch_next(&self->batch, &row->binary->contexts.rows) = (struct count_row){
        .key = {stack_word(row->context, source), offset_in(self, row->binary, row->target),
                start == ADDRESS_OUTSIDE ? ADDRESS_NONE : start},
        .value = {saturating_mul(row->count, self->weight)}};
}

// Counts a branch, and the range from `start` to it unless that is 0, on top of the shadow stack.
static inline void count_branch(calling_contexts *self, uint64_t start,
                                const struct branch_entry *entry) {
    const struct shadow_frame *top = self->depth ? &self->frames[self->depth - 1] : NULL;
    if (!top || !top->context)
        return;
    uint64_t mixed =
        start + (entry->from << 11) + (entry->to << 22) + ((uint64_t)top->context << 33);
    size_t slot = mixed * UINT64_C(0x9e3779b97f4a7c15) >> (64 - PENDING_BITS);
    struct pending_row *row = &self->pending[slot];
    if (!row->count) {
        self->used[self->used_count++] = slot;
    } else if (row->start == start && row->source == entry->from && row->target == entry->to &&
               row->context == top->context && row->binary == top->binary) {
        row->count++;
        return;
    } else {
        place(self, row);
    }
    *row = (struct pending_row){.start = start,
                                .source = entry->from,
                                .target = entry->to,
                                .binary = top->binary,
                                .context = top->context,
                                .count = 1};
}

static void end_sample(calling_contexts *self) {
    for (size_t i = 0; i < self->used_count; i++) {
        place(self, &self->pending[self->used[i]]);
        self->pending[self->used[i]].count = 0;
    }
    self->used_count = 0;
    count_batch_flush(&self->batch);
    self->batch.table = NULL;
    for (size_t i = 0; i < self->grown->len; i++) {
        struct recorded_binary *binary = self->grown->pdata[i];
        stack_table_limit(&binary->contexts, self->limit);
    }
    g_ptr_array_set_size(self->grown, 0);
}

// Drops the frames that the stack pointer has risen past, as after longjmp or an exception. Says
// whether it is just where the last of them returns to.
static bool leave_frames(calling_contexts *self, uint64_t flags) {
    bool is_exact = false;
    for (; self->depth; self->depth--) {
        int64_t height = branch_height_above(flags, self->frames[self->depth - 1].stack_pointer);
        if (height < 0 && height > -LARGEST_FRAME)
            break;
        is_exact = height == 0;
    }
    return is_exact;
}

static void follow(calling_contexts *self, const struct branch_entry *entry) {
    switch (branch_kind_of(entry->flags)) {
    case BRANCH_CALL:
        leave_frames(self, entry->flags);
        push(self, entry->from + branch_length(entry->flags), branch_stack_pointer(entry->flags));
        break;
    case BRANCH_INDIRECT_JUMP:
        leave_frames(self, entry->flags);
        break;
    case BRANCH_RETURN:
        if (!leave_frames(self, entry->flags)) // Stacks were switched, and the new one is unknown.
            self->depth = 0;
        break;
    default:
        break;
    }
}

void calling_contexts_count_trace(calling_contexts *contexts, struct code_map *code,
                                  const struct sample_event *trace, const struct callers *first,
                                  uint64_t weight) {
    contexts->code = code;
    contexts->weight = weight;
    contexts->depth = 0;
    const struct stack_copy *copy = sample_next_stack_copy(trace, NULL);
    uint64_t start = 0;
    for (size_t position = 0; position < trace->branch_count; position++) {
        for (; copy && copy->position <= position; copy = sample_next_stack_copy(trace, copy)) {
            struct callers later;
            if (copy != trace->stack_copies)
                unwind_copy(code, copy, (struct call_chain){0}, &later);
            start_from(contexts, copy == trace->stack_copies ? first : &later);
        }
        const struct branch_entry *entry = &trace->branches[trace->branch_count - 1 - position];
        if (entry->from) {
            count_branch(contexts, start, entry);
            follow(contexts, entry);
        } else if (entry->to && contexts->depth) { // The vDSO returns.
            contexts->depth--;
        } else {
            contexts->depth = 0;
        }
        start = entry->to;
    }
    end_sample(contexts);
}

// Without the file, only the hardware can tell. BRANCH_UNKNOWN if it has not.
static struct branch_instruction identify(calling_contexts *self,
                                          const struct branch_entry *entry) {
    const struct code_span *span = code_map_find(self->code, entry->from);
    if (span && span->file)
        return code_file_branch(span->file, code_span_offset(span, entry->from));
    return (struct branch_instruction){branch_kind_of(entry->flags)};
}

static bool is_call_of_top(const calling_contexts *self, const struct branch_entry *entry) {
    return self->depth &&
           self->frames[self->depth - 1].return_address - entry->from - 1 < LONGEST_CALL;
}

// Frame pointers miss the caller of a function that has no frame yet, or no more. Its call is then
// among the branches.
static void add_missing_caller(calling_contexts *self, const struct branch_entry *entries,
                               size_t count) {
    size_t returns = 0;
    for (const struct branch_entry *entry = entries; entry < entries + count; entry++) {
        if (branch_is_passed_over(entry))
            continue;
        struct branch_instruction branch = identify(self, entry);
        if (branch.kind == BRANCH_UNKNOWN)
            return;
        returns += branch.kind == BRANCH_RETURN;
        if (branch.kind != BRANCH_CALL || returns--)
            continue;
        if (branch.length && !is_call_of_top(self, entry))
            push(self, entry->from + branch.length, 0);
        return;
    }
}

// Takes the shadow stack back to before a branch.
static void undo(calling_contexts *self, const struct branch_entry *entry) {
    enum branch_kind kind = identify(self, entry).kind;
    if (kind == BRANCH_UNKNOWN) {
        // Unknown code is taken to return when it comes to known code, and to keep its stack even.
        const struct code_span *target = code_map_find(self->code, entry->to);
        kind = target && target->file ? BRANCH_RETURN : BRANCH_JUMP;
    }
    if (kind == BRANCH_RETURN)
        push(self, entry->to, 0);
    else if (kind == BRANCH_CALL)
        self->depth = is_call_of_top(self, entry) ? self->depth - 1 : 0;
}

void calling_contexts_count_sample(calling_contexts *contexts, struct code_map *code,
                                   const struct branch_entry *entries, size_t count,
                                   const struct callers *callers, uint64_t weight) {
    contexts->code = code;
    contexts->weight = weight;
    start_from(contexts, callers);
    add_missing_caller(contexts, entries, count);
    const struct branch_entry *newer = NULL; // It is counted once the range before it is known.
    for (const struct branch_entry *entry = entries; entry < entries + count; entry++) {
        if (!(entry->from | entry->to))
            break;
        if (branch_is_passed_over(entry))
            continue;
        if (newer)
            count_branch(contexts, entry->to, newer);
        undo(contexts, entry);
        newer = entry;
    }
    if (newer)
        count_branch(contexts, 0, newer);
    end_sample(contexts);
}
