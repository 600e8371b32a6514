#include "writer/bolt/basic_blocks.h"

#include "core/cursor.h"
#include "core/numbers.h"
#include "core/parallel.h"
#include "core/sorted.h"
#include "symbolizer/arm_tables.h"
#include "symbolizer/code_pointers.h"
#include "symbolizer/frames.h"

// A function and its .cold parts jump into each other, so they are decoded together, as a family.
struct member {
    const struct bolt_function *function;
    struct function_blocks *result;
    size_t first, end; // Its share of the family's instructions.
};

struct finder {
    const bolt_functions *functions;
    const decoder *code;
    struct function_blocks *result;
    // Of the family in hand.
    GArray *members;      // struct member, by address.
    GArray *instructions; // struct instruction.
    GArray *references;   // The addresses (uint64_t) that its instructions name, sorted.
    // The same for the last other family that a jump table was checked against.
    const struct bolt_function *neighbour;
    GArray *neighbour_references;
};

static bool lists(const GArray *addresses, uint64_t address) {
    return FIND_SORTED((const uint64_t *)addresses->data, addresses->len, , address);
}

static const struct bolt_function *next_relative(const struct finder *f,
                                                 const struct bolt_function *function) {
    return &f->functions->all[function->next_relative];
}

static const struct member *member_holding(const struct finder *f, uint64_t address) {
    const struct member *all = (struct member *)f->members->data;
    size_t below = COUNT_UP_TO(all, f->members->len, .function->address, address);
    return below && bolt_function_holds(all[below - 1].function, address) ? &all[below - 1] : NULL;
}

// False if no instruction of the family starts there.
static bool mark(const struct finder *f, const struct member *from, uint64_t address,
                 uint8_t marks) {
    const struct member *to =
        bolt_function_holds(from->function, address) ? from : member_holding(f, address);
    uint8_t *known =
        to && to->result->marks ? &to->result->marks[address - to->function->address] : NULL;
    if (!known || !(*known & MARK_INSTRUCTION))
        return false;
    *known |= MARK_LABEL | marks | (to == from ? 0 : MARK_ENTRY);
    to->result->has_tables |= marks & MARK_INDIRECT;
    return true;
}

static bool is_zero_padding(const elf_file *binary, uint64_t start, uint64_t end) {
    size_t size;
    const uint8_t *bytes = elf_file_bytes_at(binary, start, &size);
    if (!bytes || size < end - start)
        return false;
    return !bytes[0] && memcmp(bytes, bytes + 1, end - start - 1) == 0;
}

static void decode_member(struct finder *f, const struct bolt_function *function) {
    struct member member = {function, &f->result[function - f->functions->all],
                            f->instructions->len};
    uint64_t end = function->address + function->size;
    uint64_t stop = decoder_sweep(f->code, function->address, end, f->instructions);
    if (stop == function->address || function->size > UINT32_MAX ||
        (stop < end && !is_zero_padding(f->functions->binary, stop, end)))
        g_array_set_size(f->instructions, member.first);
    member.end = f->instructions->len;
    if (member.first < member.end)
        member.result->marks = g_malloc0(function->size);
    for (size_t i = member.first; i < member.end; i++) {
        const struct instruction *at = &g_array_index(f->instructions, struct instruction, i);
        uint8_t *marks = &member.result->marks[at->address - function->address];
        marks[0] = MARK_INSTRUCTION;
        if (at->is_locked) // LLVM takes the prefix for an instruction, and glibc jumps over it.
            marks[1] = MARK_INSTRUCTION;
    }
    g_array_append_val(f->members, member);
}

static void list_references(const GArray *instructions, GArray *references) {
    g_array_set_size(references, 0);
    for (size_t i = 0; i < instructions->len; i++) {
        const struct instruction *at = &g_array_index(instructions, struct instruction, i);
        if (at->operand != OPERAND_NONE && at->operand != OPERAND_DIRECT)
            g_array_append_val(references, at->target);
    }
    g_array_sort(references, compare_uint64);
}

// Whether the family that owns `code` names the address `data`.
static bool is_named_near(struct finder *f, uint64_t code, uint64_t data) {
    const struct bolt_function *owner = bolt_function_at(f->functions, code, f->neighbour);
    if (!owner || member_holding(f, owner->address))
        return false;
    if (owner != f->neighbour) {
        g_autoptr(GArray) instructions = g_array_new(false, false, sizeof(struct instruction));
        const struct bolt_function *part = f->neighbour = owner;
        do
            decoder_sweep(f->code, part->address, part->address + part->size, instructions);
        while ((part = next_relative(f, part)) != owner);
        list_references(instructions, f->neighbour_references);
    }
    return lists(f->neighbour_references, data);
}

// Offsets in the table of the next function, read as ours, may well hit our instructions. If a
// table starts at `slot`, its first entry leads into its owner, or just past it.
static bool starts_other_table(struct finder *f, uint64_t slot, int32_t offset) {
    return is_named_near(f, slot + offset, slot) || is_named_near(f, slot + offset - 1, slot);
}

// Compilers send the impossible cases of a switch to the end of the function.
static bool is_unreachable(const struct finder *f, uint64_t target) {
    return member_holding(f, target - 1) && !member_holding(f, target);
}

// Tables do not state their length. Entries are 32-bit offsets from the table, or else addresses.
static void mark_table(struct finder *f, const struct member *from, uint64_t table,
                       bool is_relative) {
    size_t size = 0;
    const uint8_t *bytes = elf_file_bytes_at(f->functions->binary, table, &size);
    struct cursor c = cursor_over(bytes, size);
    for (uint64_t slot = table;; slot = table + c.pos) {
        int32_t offset = is_relative ? (int32_t)cursor_le32(&c) : 0;
        uint64_t target = is_relative ? table + offset : cursor_le64(&c);
        if (c.failed || !(member_holding(f, target) || is_unreachable(f, target)))
            return;
        if (slot != table &&
            (lists(f->references, slot) || (is_relative && starts_other_table(f, slot, offset))))
            return;
        if (!is_unreachable(f, target) && !mark(f, from, target, MARK_INDIRECT))
            return;
    }
}

static void mark_tables(struct finder *f, const struct member *from) {
    for (size_t i = from->first; i < from->end; i++) {
        const struct instruction *at = &g_array_index(f->instructions, struct instruction, i);
        if (at->operand == OPERAND_TABLE ||
            (at->operand == OPERAND_ADDRESS && !member_holding(f, at->target)))
            mark_table(f, from, at->target, at->operand == OPERAND_ADDRESS);
    }
}

// On AArch64 llvm-bolt reads no tables, so their targets start no blocks.
static bool allow_jump_to(const struct member *member, uint64_t target) {
    if (!bolt_function_holds(member->function, target))
        return false;
    member->result->marks[target - member->function->address] |= MARK_INDIRECT;
    return true;
}

// An indirect jump whose table is not found may go anywhere.
static void mark_arm_tables(struct finder *f, const struct member *from) {
    g_autoptr(GArray) targets = g_array_new(false, false, sizeof(uint64_t));
    bool knows_all = true;
    for (size_t i = from->first; i < from->end; i++) {
        const struct instruction *at = &g_array_index(f->instructions, struct instruction, i);
        if (at->kind != INSTRUCTION_JUMP || instruction_is_direct(at))
            continue;
        g_array_set_size(targets, 0);
        knows_all &=
            arm_table_targets(f->functions->binary, from->function->address, at->address, targets);
        for (size_t j = 0; j < targets->len; j++) {
            uint64_t target = g_array_index(targets, uint64_t, j);
            knows_all &= is_unreachable(f, target) || allow_jump_to(from, target);
        }
    }
    from->result->has_tables = knows_all && (from->result->has_tables || targets->len);
}

// Returns whether the member has an indirect jump.
static bool mark_targets(struct finder *f, const struct member *from) {
    bool jumps_indirectly = false;
    for (size_t i = from->first; i < from->end; i++) {
        const struct instruction *at = &g_array_index(f->instructions, struct instruction, i);
        if (instruction_is_direct(at))
            mark(f, from, at->target, 0);
        else if (at->operand == OPERAND_ADDRESS && at->target != from->function->address)
            mark(f, from, at->target, MARK_ENTRY | MARK_INDIRECT);
        else if (at->kind == INSTRUCTION_JUMP)
            jumps_indirectly = true;
    }
    g_autoptr(GArray) pads = g_array_new(false, false, sizeof(uint64_t));
    frames_landing_pads(f->functions->binary, from->function->address, from->function->lsda, pads);
    for (size_t i = 0; i < pads->len; i++)
        mark(f, from, g_array_index(pads, uint64_t, i), MARK_ENTRY);
    return jumps_indirectly;
}

static void mark_listed(struct finder *f, const struct member *member, const GArray *addresses,
                        uint8_t marks) {
    const uint64_t *all = (uint64_t *)addresses->data;
    size_t i = COUNT_UP_TO(all, addresses->len, , member->function->address);
    for (; i < addresses->len && bolt_function_holds(member->function, all[i]); i++)
        mark(f, member, all[i], marks);
}

// llvm-bolt turns a jump to the padding after its function, where __builtin_unreachable leads,
// into a no-op.
static enum instruction_kind kind_for_bolt(const struct bolt_function *function,
                                           const struct instruction *at) {
    bool is_unreachable = instruction_is_direct(at) && at->target < function->end &&
                          at->target == function->address + function->size;
    return is_unreachable ? INSTRUCTION_NOP : at->kind;
}

static bool jumps_within(const struct bolt_function *function, const struct instruction *at) {
    return instruction_is_direct(at) && bolt_function_holds(function, at->target);
}

static void cut_blocks(const struct finder *f, const struct member *member) {
    const struct bolt_function *function = member->function;
    struct function_blocks *result = member->result;
    struct block *blocks = g_new(struct block, 2 * (member->end - member->first));
    size_t count = 0;
    uint32_t run = 0;
    bool has_ended = true, takes_jump = false;
    for (size_t i = member->first; i < member->end; i++) {
        const struct instruction *at = &g_array_index(f->instructions, struct instruction, i);
        enum instruction_kind kind = kind_for_bolt(function, at);
        uint32_t offset = at->address - function->address;
        // A conditional jump and a jump right after it are the two exits of one block.
        if (takes_jump && kind == INSTRUCTION_JUMP && jumps_within(function, at))
            has_ended = false;
        for (uint32_t start = offset; start <= offset + at->is_locked; start++) {
            if (has_ended || result->marks[start] & MARK_LABEL)
                blocks[count++] = (struct block){.start = start, .run = run};
            blocks[count - 1].last = start;
            has_ended = false;
        }
        blocks[count - 1].ends_in_call = kind == INSTRUCTION_CALL;
        bool leaves =
            kind == INSTRUCTION_JUMP || kind == INSTRUCTION_RETURN || kind == INSTRUCTION_TRAP;
        run += leaves;
        has_ended = leaves || kind == INSTRUCTION_CONDITIONAL;
        takes_jump = kind == INSTRUCTION_CONDITIONAL && jumps_within(function, at);
    }
    result->blocks = g_renew(struct block, blocks, count);
    result->count = count;
}

static int compare_members(const void *left, const void *right) {
    return COMPARE(((const struct member *)left)->function,
                   ((const struct member *)right)->function);
}

static void find_in_family(struct finder *f, const struct bolt_function *first,
                           const GArray *entries, const GArray *pointers) {
    g_array_set_size(f->members, 0);
    g_array_set_size(f->instructions, 0);
    const struct bolt_function *part = first;
    do
        decode_member(f, part);
    while ((part = next_relative(f, part)) != first);
    g_array_sort(f->members, compare_members);
    const struct member *members = (struct member *)f->members->data;
    bool may_have_tables = false;
    for (size_t i = 0; i < f->members->len; i++) {
        may_have_tables |= mark_targets(f, &members[i]);
        mark_listed(f, &members[i], entries, MARK_ENTRY);
        mark_listed(f, &members[i], pointers, MARK_INDIRECT);
    }
    if (may_have_tables)
        list_references(f->instructions, f->references);
    bool is_arm = f->functions->binary->header.e_machine == EM_AARCH64;
    for (size_t i = 0; may_have_tables && i < f->members->len; i++)
        (is_arm ? mark_arm_tables : mark_tables)(f, &members[i]);
    for (size_t i = 0; i < f->members->len; i++)
        cut_blocks(f, &members[i]);
}

struct pointer_filter {
    const bolt_functions *functions;
    const bool *is_wanted;
    GArray *kept;
};

static void keep_inner_pointer(uint64_t value, void *context) {
    struct pointer_filter *filter = context;
    const struct bolt_function *function = bolt_function_at(filter->functions, value, NULL);
    if (function && value != function->address &&
        filter->is_wanted[function - filter->functions->all])
        g_array_append_val(filter->kept, value);
}

// Each family once, by its first wanted member.
static GPtrArray *list_families(const bolt_functions *functions, const bool *is_wanted) {
    GPtrArray *families = g_ptr_array_new();
    g_autofree bool *is_listed = g_new0(bool, functions->count);
    for (size_t i = 0; i < functions->count; i++) {
        enum function_kind kind = functions->all[i].kind;
        if (!is_wanted[i] || is_listed[i] || kind == FUNCTION_STUB || kind == FUNCTION_PLT_HEADER)
            continue;
        g_ptr_array_add(families, &functions->all[i]);
        for (size_t part = i; !is_listed[part]; part = functions->all[part].next_relative)
            is_listed[part] = true;
    }
    return families;
}

// Decoding takes most of the time for a large binary. Families share no results, so threads take
// them in any order.
enum { MIN_SHARE = 128 };

struct work {
    const GArray *entries, *pointers;
    const GPtrArray *families;
    struct finder finders[PARALLEL_MAX_WORKERS];
};

static void take_family(void *context, size_t worker, size_t item) {
    struct work *work = context;
    find_in_family(&work->finders[worker], work->families->pdata[item], work->entries,
                   work->pointers);
}

static struct finder finder_make(const bolt_functions *functions, const decoder *code,
                                 struct function_blocks *result) {
    return (struct finder){functions,
                           code,
                           result,
                           g_array_new(false, false, sizeof(struct member)),
                           g_array_new(false, false, sizeof(struct instruction)),
                           g_array_new(false, false, sizeof(uint64_t)),
                           .neighbour_references = g_array_new(false, false, sizeof(uint64_t))};
}

static void finder_deinit(struct finder *f) {
    g_array_unref(f->members);
    g_array_unref(f->instructions);
    g_array_unref(f->references);
    g_array_unref(f->neighbour_references);
}

void blocks_find(const bolt_functions *functions, const decoder *code, const bool *is_wanted,
                 const GArray *entries, struct function_blocks *result) {
    g_autoptr(GArray) all_entries = g_array_copy(functions->inner_symbols);
    g_array_append_vals(all_entries, entries->data, entries->len);
    g_array_sort(all_entries, compare_uint64);
    g_autoptr(GArray) pointers = g_array_new(false, false, sizeof(uint64_t));
    code_pointers_visit(functions->binary, keep_inner_pointer,
                        &(struct pointer_filter){functions, is_wanted, pointers});
    g_array_sort(pointers, compare_uint64);

    g_autoptr(GPtrArray) families = list_families(functions, is_wanted);
    struct work work = {all_entries, pointers, families};
    size_t workers = parallel_workers(families->len / MIN_SHARE);
    for (size_t i = 0; i < workers; i++)
        work.finders[i] = finder_make(functions, code, result);
    parallel_for(workers, families->len, take_family, &work);
    for (size_t i = 0; i < workers; i++)
        finder_deinit(&work.finders[i]);
}

void function_blocks_deinit(struct function_blocks *blocks) {
    g_free(blocks->marks);
    g_free(blocks->blocks);
}

struct block *block_at(const struct function_blocks *blocks, uint64_t offset) {
    return &blocks->blocks[COUNT_UP_TO(blocks->blocks, blocks->count, .start, offset) - 1];
}
