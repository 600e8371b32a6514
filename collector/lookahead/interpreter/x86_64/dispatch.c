// The inner loop: threaded code with one handler for each kind of micro-operation.
//
// A handler changes nothing until it is sure to succeed. When its memory is not in the translation
// tables it is tried again after they are filled, and for anything else that is unusual it hands
// the instruction over to the general model. Handlers do not look for unknown registers or report
// accesses: while either is needed, a second table sends every micro-operation through a check.
#include "collector/lookahead/interpreter/x86_64/machine.h"

#include <string.h>

#define INLINE static inline __attribute__((always_inline))

INLINE uint64_t address_of(const machine *m, const struct micro_op *op) {
    return m->registers[op->base] + (m->registers[op->index] << (op->scale & SCALE_MASK)) +
           op->displacement;
}

INLINE uint64_t get(const void *copy, unsigned size) {
    uint64_t value = 0;
    memcpy(&value, copy, size);
    return value;
}

// `value` is zero-extended.
INLINE void set_register(machine *m, unsigned number, unsigned size, uint64_t value) {
    uint64_t *reg = &m->registers[number];
    *reg = size >= 4 ? value : (*reg & ~low_bits(8 * size)) | value;
}

INLINE bool writes_result(unsigned kind) {
    return !(kind >= OP_cmp_rr_1 && kind <= OP_test_mr_8) &&
           !(kind >= OP_bt_rr_1 && kind <= OP_bt_ri_8);
}

INLINE bool needs_carry(unsigned kind) {
    return kind >= OP_adc_rr_1 && kind <= OP_sbb_mr_8;
}

static void note_accesses(machine *m, const struct micro_op *op) {
    uint64_t ip = m->registers[CODE_PAGE] + op->offset;
    if (op->scale & OP_LOADS)
        machine_note_access(m, ip, address_of(m, op), false);
    if (op->scale & OP_STORES)
        machine_note_access(m, ip, address_of(m, op), true);
    if (op->kind >= OP_push && op->kind <= OP_ret)
        machine_note_access(m, ip, m->registers[RSP] - (op->kind < OP_pop ? 8 : 0),
                            op->kind < OP_pop);
}

// The hottest state lives in local variables, and is written back before whatever may stop.
#define SAVE_STATE()                                                                               \
    (m->flags = flags, m->run.newest_branch = newest, m->run.instructions = instructions)

#define REG (m->registers[op->reg])
#define BASE (m->registers[op->base])
#define PAGE (m->registers[CODE_PAGE])
#define STACK (m->registers[RSP])
#define VECTOR (m->vectors[op->reg])
#define IMMEDIATE ((int64_t)op->immediate)

// On cold code most of these jumps are mispredicted. Looking up the handler one step early lets the
// CPU find that out sooner.
#define RUN_WITH(handler)                                                                          \
    running = (handler);                                                                           \
    upcoming = table[op[1].kind];                                                                  \
    goto *running
#define RUN() RUN_WITH(table[op->kind])
#define NEXT()                                                                                     \
    op++;                                                                                          \
    instructions++;                                                                                \
    RUN_WITH(upcoming)
#define REQUIRE(condition)                                                                         \
    if (__builtin_expect(!(condition), false))                                                     \
    goto hand_over

// Sets `copy`.
#define ACCESS(is_store, where, size)                                                              \
    address = (where);                                                                             \
    if (!translate((is_store) ? m->run.pages.stores : m->run.pages.loads, address, size, &copy)) { \
        miss = (is_store) ? -(int)(size) : (int)(size);                                            \
        goto missed;                                                                               \
    }
#define LOAD(size) ACCESS(false, address_of(m, op), size)
#define STORE(size) ACCESS(true, address_of(m, op), size)

#define PUSH(value)                                                                                \
    ACCESS(true, STACK - 8, 8)                                                                     \
    memcpy(copy, &(uint64_t){value}, 8);                                                           \
    STACK = address;

#define RECORD_BRANCH(marks)                                                                       \
    newest--;                                                                                      \
    newest->from = PAGE + op->offset;                                                              \
    newest->flags = (marks);                                                                       \
    newest->to = target;                                                                           \
    instructions++;                                                                                \
    if (__builtin_expect(newest == m->run.checkpoint, false))                                      \
    goto checkpoint

#define ENTER_TARGET()                                                                             \
    if (__builtin_expect(jump_cache_entry(m, target)->address != target, false))                   \
        goto enter_unlinked;                                                                       \
    op = jump_cache_entry(m, target)->op;                                                          \
    PAGE = page_start(target);                                                                     \
    RUN()

#define FOLLOW_LINK()                                                                              \
    if (__builtin_expect(!op->immediate, false))                                                   \
        goto link;                                                                                 \
    op = (struct micro_op *)((char *)op + op->immediate);                                          \
    RUN()

#define BRANCH_TO_TARGET(kind)                                                                     \
    RECORD_BRANCH(branch_flags(kind, 0, STACK));                                                   \
    ENTER_TARGET()

// The block goes on after a call, and the return will find its way there.
#define CALL_TARGET()                                                                              \
    value = PAGE + op->offset + op->length;                                                        \
    PUSH(value)                                                                                    \
    if (page_offset(value))                                                                        \
        *jump_cache_entry(m, value) = (struct jump_cache_entry){value, op + 1};                    \
    RECORD_BRANCH(branch_flags(BRANCH_CALL, op->length, address + 8));                             \
    ENTER_TARGET()

#define JUMP_DIRECTLY()                                                                            \
    target = PAGE + op->displacement;                                                              \
    RECORD_BRANCH(0);                                                                              \
    FOLLOW_LINK()

#define INTO_REGISTER(kind, compute, size, source)                                                 \
    value = compute(size, REG, source, &flags);                                                    \
    if (writes_result(kind))                                                                       \
        set_register(m, op->reg, size, value);
#define INTO_MEMORY(kind, compute, size, source)                                                   \
    ACCESS(writes_result(kind), address_of(m, op), size)                                           \
    value = compute(size, get(copy, size), source, &flags);                                        \
    if (writes_result(kind))                                                                       \
        memcpy(copy, &value, size);
#define FORM_rr(kind, compute, size) INTO_REGISTER(kind, compute, size, BASE)
#define FORM_ri(kind, compute, size) INTO_REGISTER(kind, compute, size, IMMEDIATE)
#define FORM_rm(kind, compute, size) LOAD(size) INTO_REGISTER(kind, compute, size, get(copy, size))
#define FORM_mr(kind, compute, size) INTO_MEMORY(kind, compute, size, REG)
#define FORM_mi(kind, compute, size) INTO_MEMORY(kind, compute, size, IMMEDIATE)

// clang-format off
#define ARITHMETIC_HANDLER(name, form, size)                                                       \
    run_##name##_##form##_##size:                                                                  \
    REQUIRE(!needs_carry(OP_##name##_##form##_##size) || !(flags & UNKNOWN_FLAGS(FLAG_CARRY)));    \
    FORM_##form(OP_##name##_##form##_##size, compute_##name, size)                                 \
    NEXT();

#define EXTENSION_HANDLERS(name, from, to)                                                         \
    run_##name##_rr:                                                                               \
    REG = (to)(from)BASE;                                                                          \
    NEXT();                                                                                        \
    run_##name##_rm:                                                                               \
    LOAD(sizeof(from))                                                                             \
    REG = (to)(from)get(copy, sizeof(from));                                                       \
    NEXT();

#define JUMP_HANDLER(condition)                                                                    \
    run_jump_if_##condition:                                                                       \
    REQUIRE(condition_is_known(condition, flags));                                                 \
    if (condition_holds(condition, flags)) {                                                       \
        JUMP_DIRECTLY();                                                                           \
    }                                                                                              \
    NEXT();

#define SIZED_HANDLERS(size)                                                                       \
    run_lea_##size:                                                                                \
    REG = truncate_to(size, address_of(m, op));                                                    \
    NEXT();                                                                                        \
    run_cmov_##size:                                                                               \
    REQUIRE(condition_is_known(op->immediate, flags));                                             \
    REG = truncate_to(size, m->registers[condition_holds(op->immediate, flags) ? op->base : op->reg]); \
    NEXT();                                                                                        \
    run_cmov_memory_##size:                                                                        \
    REQUIRE(condition_is_known(op->immediate, flags));                                             \
    LOAD(size)                                                                                     \
    REG = truncate_to(size, condition_holds(op->immediate, flags) ? get(copy, size) : REG);        \
    NEXT();                                                                                        \
    run_spread_sign_##size:                                                                        \
    REG = truncate_to(size, sign_extend(size, BASE) >> 63);                                        \
    NEXT();                                                                                        \
    run_imul_constant_##size:                                                                      \
    REG = compute_imul(size, BASE, IMMEDIATE, &flags);                                             \
    NEXT();                                                                                        \
    run_swap_##size:                                                                               \
    REG = __builtin_bswap64(REG) >> (64 - 8 * (size));                                             \
    NEXT();

#define VECTOR_HANDLERS(size)                                                                      \
    run_vector_load_##size:                                                                        \
    LOAD(size)                                                                                     \
    REQUIRE(!(address & op->immediate));                                                           \
    {                                                                                              \
        lane loaded = {0};                                                                         \
        memcpy(&loaded, copy, size);                                                               \
        set_low_lane(&VECTOR, loaded);                                                             \
    }                                                                                              \
    NEXT();                                                                                        \
    run_vector_store_##size:                                                                       \
    STORE(size)                                                                                    \
    REQUIRE(!(address & op->immediate) && !(VECTOR.unknown & low_bits(size)));                     \
    memcpy(copy, VECTOR.bytes, size);                                                              \
    NEXT();

#define RUN_SCALAR(name, size, source)                                                             \
    REQUIRE(!(VECTOR.unknown & low_bits(size)) && exceptions_are_masked(m));                       \
    if (OP_##name##_rr >= OP_ucomiss_rr)                                                           \
        __asm__ volatile(CLEAR_FLAGS #name " %2, %1" READ_FLAGS                                    \
                         : [flags] "=&a"(flags) : "x"(VECTOR.lanes[0]), "x"(source) : "cc");       \
    else                                                                                           \
        __asm__ volatile(#name " %1, %0" : "+x"(VECTOR.lanes[0]) : "x"(source));                   \
    NEXT();
#define SCALAR_HANDLERS(name, size)                                                                \
    run_##name##_rr:                                                                               \
    REQUIRE(!(m->vectors[op->base].unknown & low_bits(size)));                                     \
    RUN_SCALAR(name, size, m->vectors[op->base].lanes[0])                                          \
    run_##name##_rm:                                                                               \
    LOAD(size)                                                                                     \
    RUN_SCALAR(name, size, (lane){get(copy, size)})
// clang-format on

INLINE void set_low_lane(struct vector *vector, lane value) {
    vector->lanes[0] = value;
    vector->unknown &= ~low_bits(sizeof value);
}

// NOLINTBEGIN(bugprone-macro-parentheses): these make labels.
#define OTHER_LABEL(name) &&run_##name,
#define JUMP_LABEL(condition) &&run_jump_if_##condition,
#define EXTENSION_LABELS(name, from, to) &&run_##name##_rr, &&run_##name##_rm,
#define SCALAR_LABELS(name, size) &&run_##name##_rr, &&run_##name##_rm,
#define ARITHMETIC_LABEL(name, form, size) &&run_##name##_##form##_##size,
// NOLINTEND(bugprone-macro-parentheses)

__attribute__((flatten)) void dispatch(machine *m) {
    static const void *const handlers[OP_KIND_COUNT] = {
        OTHER_OPS(OTHER_LABEL) CONDITIONS(JUMP_LABEL) EXTENSIONS(EXTENSION_LABELS)
            SCALAR_OPS(SCALAR_LABELS) ARITHMETIC_OPS(ARITHMETIC_LABEL)};
    static const void *const checks[OP_KIND_COUNT] = {[OP_general] = &&run_general,
                                                      [OP_continue] = &&run_continue,
                                                      [OP_continue + 1 ... OP_KIND_COUNT - 1] =
                                                          &&check};

    const void *const *table = m->unknown_registers || m->run.access_period ? checks : handlers;
    struct branch_entry *newest = m->run.newest_branch;
    uint64_t instructions = 0, target = m->ip, address, value;
    uint32_t flags = m->flags;
    struct micro_op *op = NULL;
    const void *running, *upcoming;
    void *copy;
    bool goes_on;
    int miss; // The size of the access, negated for a store.

enter_unlinked:
    op = NULL;
enter:
    SAVE_STATE();
    op = blocks_enter(m, target, op);
    PAGE = page_start(target);
    RUN();

link:
    if ((uint32_t)op->displacement < PAGE_BYTES)
        goto enter;
    ENTER_TARGET();

checkpoint:
    SAVE_STATE();
    rounding_watch(m);
    run_pass_checkpoint(&m->run);
    ENTER_TARGET();

check:
    if (m->unknown_registers & (1U << op->reg | 1U << op->base | 1U << op->index))
        goto run_general;
    if (m->run.access_period) {
        SAVE_STATE();
        note_accesses(m, op);
    }
    goto *handlers[op->kind];

missed:
    REQUIRE(!m->unknown_bytes[op->index]); // An unknown FS base is an address that always misses.
    SAVE_STATE();
    machine_check(m, pages_prepare(&m->run.pages, address, miss < 0));
    if (translate(miss < 0 ? m->run.pages.stores : m->run.pages.loads, address, ABS(miss), &copy))
        goto *handlers[op->kind];
hand_over:
    m->accesses_are_noted = true;
run_general:
    SAVE_STATE();
    goes_on = blocks_run_general(m, op);
    flags = m->flags;
    instructions = m->run.instructions;
    table = m->unknown_registers || m->run.access_period ? checks : handlers;
    if (goes_on) {
        op++;
        RUN();
    }
    newest = m->run.newest_branch;
    target = m->next_ip;
    if (newest == m->run.checkpoint)
        goto checkpoint;
    ENTER_TARGET();

run_continue:
    target = PAGE + op->displacement;
    FOLLOW_LINK();

run_jump:
    JUMP_DIRECTLY();
run_jump_register:
    target = BASE;
    BRANCH_TO_TARGET(BRANCH_INDIRECT_JUMP);
run_jump_memory:
    LOAD(8)
    target = get(copy, 8);
    BRANCH_TO_TARGET(BRANCH_INDIRECT_JUMP);
run_call:
    target = PAGE + op->displacement;
    CALL_TARGET();
run_call_register:
    target = BASE;
    CALL_TARGET();
run_call_memory:
    LOAD(8)
    target = get(copy, 8);
    CALL_TARGET();
run_ret:
    ACCESS(false, STACK, 8)
    target = get(copy, 8);
    STACK = address + 8;
    BRANCH_TO_TARGET(BRANCH_RETURN);

run_push:
    PUSH(REG + IMMEDIATE) // One of the two is zero.
    NEXT();
run_pop:
    ACCESS(false, STACK, 8)
    STACK = address + 8;
    REG = get(copy, 8);
    NEXT();

run_nop:
    NEXT();
run_load_constant:
    REG = (uint32_t)op->displacement | (uint64_t)op->immediate << 32;
    NEXT();
run_zero_extend_high:
    REG = BASE >> 8 & 0xff;
    NEXT();
run_test_high:
    compute_test(1, BASE >> 8, IMMEDIATE, &flags);
    NEXT();
run_set_register:
    REQUIRE(condition_is_known(op->immediate, flags));
    set_register(m, op->base, 1, condition_holds(op->immediate, flags));
    NEXT();
run_set_memory:
    REQUIRE(condition_is_known(op->immediate, flags));
    STORE(1)
    *(uint8_t *)copy = condition_holds(op->immediate, flags);
    NEXT();
run_multiply_wide: {
    unsigned __int128 product = (unsigned __int128)m->registers[RAX] * BASE;
    m->registers[RAX] = product;
    m->registers[RDX] = product >> 64;
    flags = multiplication_flags(product >> 64);
    NEXT();
}

run_vector_copy:
    REQUIRE(!(uint16_t)m->vectors[op->base].unknown);
    set_low_lane(&VECTOR, m->vectors[op->base].lanes[0]);
    NEXT();
run_vector_zero:
    set_low_lane(&VECTOR, (lane){0});
    NEXT();
run_vector_from_register:
    set_low_lane(&VECTOR, (lane){truncate_to(op->immediate, BASE)});
    NEXT();
run_vector_to_register:
    REQUIRE(!(uint8_t)m->vectors[op->base].unknown);
    REG = truncate_to(op->immediate, m->vectors[op->base].quads[0]);
    NEXT();

    SIZED_HANDLERS(4)
    SIZED_HANDLERS(8)
    VECTOR_HANDLERS(4)
    VECTOR_HANDLERS(8)
    VECTOR_HANDLERS(16)
    CONDITIONS(JUMP_HANDLER)
    EXTENSIONS(EXTENSION_HANDLERS)
    SCALAR_OPS(SCALAR_HANDLERS)
    ARITHMETIC_OPS(ARITHMETIC_HANDLER)
}
