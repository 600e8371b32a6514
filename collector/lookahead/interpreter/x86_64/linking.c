// Finding, building and linking blocks of micro-operations, and the way out to the general models.
// Only code that runs is decoded: a block stops at a conditional jump, and grows in place if the
// jump falls through while the block is still the newest.
#include "collector/lookahead/interpreter/x86_64/machine.h"

#include <string.h>

enum { MAX_BLOCK_OPS = 64, GENERAL_STEPS_PER_CLOCK = 128 };

void blocks_begin(machine *m) {
    // Address 0 is the one that a cleared entry would match, and address 1 belongs elsewhere.
    memset(m->jump_cache, 0, sizeof m->jump_cache);
    jump_cache_entry(m, 0)->address = 1;
    memset(m->recent_addresses, 0xff, sizeof m->recent_addresses);
}

static struct code_visit *visit_page(machine *m, uint64_t address) {
    struct progress progress = run_progress(&m->run);
    struct code_visit *visit;
    machine_check(m, code_cache_visit(&m->run.code, address, &progress, &visit));
    return visit;
}

static const uint8_t *page_bytes(machine *m, uint64_t address) {
    struct code_visit *visit = visit_page(m, address);
    machine_check(m, code_cache_read(&m->run.code, visit));
    return visit->bytes;
}

size_t blocks_fetch(machine *m, uint64_t address, uint8_t ret[MAX_INSTRUCTION_BYTES]) {
    size_t size = MIN(MAX_INSTRUCTION_BYTES, PAGE_BYTES - page_offset(address));
    memcpy(ret, page_bytes(m, address) + page_offset(address), size);
    if (size < MAX_INSTRUCTION_BYTES && instruction_is_cut_short(ret, size)) {
        memcpy(ret + size, page_bytes(m, address + size), MAX_INSTRUCTION_BYTES - size);
        return MAX_INSTRUCTION_BYTES;
    }
    return size;
}

static void *allocate(machine *m, struct arena *arena, size_t size) {
    void *memory = arena_allocate(arena, size);
    if (!memory)
        machine_stop(m, STOP_MEMORY_BUDGET, NULL);
    return memory;
}

static struct micro_op plain_op(enum op_kind kind, size_t offset) {
    return (struct micro_op){kind, NO_REGISTER, NO_REGISTER, NO_REGISTER, .offset = offset};
}

// An instruction that is invalid or reaches into the next page gets length 0, and is decoded when
// it runs.
static struct micro_op make_op(machine *m, const uint8_t *page, size_t offset, bool *ret_branches) {
    const uint8_t *bytes = page + offset;
    size_t size = PAGE_BYTES - offset;
    uint8_t padded[TRANSLATION_BYTES] = {0};
    if (size < sizeof padded)
        bytes = memcpy(padded, bytes, size);
    struct micro_op op;
    if (translate_instruction(bytes, offset, &op) && op.length <= size) {
        *ret_branches = op_is_conditional_jump(&op) || op_never_falls_through(&op);
        return op;
    }
    op = plain_op(OP_general, offset);
    struct instruction decoded;
    *ret_branches = true;
    if (instruction_decode(bytes, size, offset, &decoded)) {
        uint8_t *record = allocate(m, &m->run.code.records, sizeof decoded);
        memcpy(record, &decoded, sizeof decoded);
        op.immediate = record - m->run.code.records.start;
        op.length = decoded.length;
        *ret_branches = decoded.ends_block;
    }
    return op;
}

static bool is_newest(const machine *m, const struct micro_op *op) {
    return (const uint8_t *)(op + 1) == m->run.code.blocks.start + m->run.code.blocks.used;
}

// The cache changes only once nothing can stop the link, which would leave half a block behind.
static struct micro_op *build_block(machine *m, struct code_visit *visit, size_t start,
                                    struct micro_op *from) {
    run_check_clock(&m->run);
    machine_check(m, code_cache_read(&m->run.code, visit));
    struct micro_op ops[MAX_BLOCK_OPS + 1];
    size_t count = 0, offset = start;
    for (bool branches = false; !branches && count < MAX_BLOCK_OPS && offset < PAGE_BYTES;) {
        ops[count] = make_op(m, visit->bytes, offset, &branches);
        offset += ops[count++].length;
    }
    if (!op_never_falls_through(&ops[count - 1])) {
        ops[count] = plain_op(OP_continue, 0);
        ops[count++].displacement = offset;
    }
    bool extends = from && from->kind == OP_continue && is_newest(m, from);
    struct micro_op *block = allocate(m, &m->run.code.blocks, (count - extends) * sizeof *block);
    block -= extends;
    memcpy(block, ops, count * sizeof *block);
    if (!code_cache_add_block(&m->run.code, visit->page, start, block))
        machine_stop(m, STOP_MEMORY_BUDGET, NULL);
    return block;
}

static _Noreturn void stop_at_vdso(machine *m) {
    uint64_t address, unknown;
    machine_check(m, pages_load(&m->run.pages, m->registers[RSP], 8, &address, &unknown));
    if (unknown)
        machine_stop(m, STOP_UNKNOWN_BRANCH, m->suspect);
    m->vdso_return = address;
    machine_stop(m, STOP_SYSTEM_CALL, NULL);
}

struct micro_op *blocks_enter(machine *m, uint64_t address, struct micro_op *from) {
    if (from && (uint32_t)from->displacement >= PAGE_BYTES)
        from = NULL;
    struct progress progress = run_progress(&m->run);
    struct code_visit *visit;
    enum link_stop stop = code_cache_visit(&m->run.code, address, &progress, &visit);
    if (stop == STOP_SYSTEM_CALL)
        stop_at_vdso(m);
    machine_check(m, stop);
    struct micro_op *block = code_cache_find_block(&m->run.code, visit->page, page_offset(address))
                                 ?: build_block(m, visit, page_offset(address), from);
    for (size_t i = 0; i < 3; i++)
        __builtin_prefetch((const char *)block + i * 64);
    if (from && from != block)
        from->immediate = (uint8_t *)block - (uint8_t *)from;
    *jump_cache_entry(m, address) = (struct jump_cache_entry){address, block};
    return block;
}

static const struct instruction *decode_now(machine *m) {
    size_t slot = (m->ip ^ m->ip >> 8) % RECENT_INSTRUCTIONS;
    if (m->recent_addresses[slot] != m->ip) {
        uint8_t bytes[MAX_INSTRUCTION_BYTES];
        size_t size = blocks_fetch(m, m->ip, bytes);
        if (!instruction_decode(bytes, size, page_offset(m->ip), &m->recent_instructions[slot]))
            machine_stop(m, STOP_UNSUPPORTED, "invalid instruction");
        m->recent_addresses[slot] = m->ip;
    }
    return &m->recent_instructions[slot];
}

bool blocks_run_general(machine *m, const struct micro_op *op) {
    if (++m->general_steps % GENERAL_STEPS_PER_CLOCK == 0)
        run_check_clock(&m->run);
    m->ip = m->registers[CODE_PAGE] + op->offset;
    const struct instruction *instruction =
        op->kind == OP_general && op->immediate
            ? (const struct instruction *)(m->run.code.records.start + op->immediate)
            : decode_now(m);
    m->next_ip = m->ip + instruction->length;
    const struct branch_entry *newest = m->run.newest_branch;
    m->running = instruction;
    instruction->model->run(m, instruction);
    m->accesses_are_noted = false;
    m->run.instructions++;
    if (m->unknown_bytes[RSP])
        machine_stop(m, STOP_UNKNOWN_ADDRESS, m->suspect);
    if (m->unknown_bytes[instruction->segment])
        thread_pointer_await(m, instruction);
    m->running = NULL;
    return op->length && m->run.newest_branch == newest;
}
