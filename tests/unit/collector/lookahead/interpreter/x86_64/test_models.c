// Every instruction model against the CPU. Encodings are drawn at random for each opcode of each
// map, so nothing depends on a list of what the interpreter knows. About half of the cases hide
// some inputs from the interpreter, and whatever it still claims to know must be right.
#include "tests/support/test.h"
#include "tests/support/x86_64/native.h"

#include <string.h>

enum encoding { LEGACY, VEX, EVEX };

struct trial {
    GRand *random;
    struct bench_case test;
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    GString *difference;
    size_t compared, failed;
    uint16_t cases_per_form, case_counts[1 << 20];
    bool is_tried[ZYDIS_MNEMONIC_MAX_VALUE + 1], has_failed[ZYDIS_MNEMONIC_MAX_VALUE + 1];
    bool kind_is_compared[OP_KIND_COUNT];
};

static bool one_in(struct trial *t, unsigned count) {
    return g_rand_int(t->random) % count == 0;
}

static uint8_t *write_prefixes(struct trial *t, enum encoding encoding, unsigned map,
                               unsigned prefix, uint8_t *code) {
    uint32_t bits = g_rand_int(t->random);
    if (one_in(t, 12))
        *code++ = (const uint8_t[]){0x64, 0x67, 0xf0, 0x66, 0x2e}[g_rand_int(t->random) % 5];
    bool has_extra_source = bits >> 31;
    uint8_t second = (bits & 0xf8) | (has_extra_source ? 0 : 0x78) | prefix;
    if (encoding == LEGACY) {
        if (prefix)
            *code++ = (const uint8_t[]){0, 0x66, 0xf3, 0xf2}[prefix];
        if (bits & 0x30)
            *code++ = 0x40 | (bits & 15);
        if (map)
            *code++ = 0x0f;
        if (map > 1)
            *code++ = map == 2 ? 0x38 : 0x3a;
    } else if (encoding == VEX) {
        *code++ = 0xc4;
        *code++ = (bits >> 8 & 0xe0) | (one_in(t, 2) ? 0xe0 : 0) | map;
        *code++ = second | (bits & 4);
    } else {
        *code++ = 0x62;
        *code++ = (bits >> 8 & 0xf0) | (one_in(t, 2) ? 0xf0 : 0) | map;
        *code++ = second | 4;
        *code++ = (one_in(t, 4) << 7) | (bits >> 16) % 3 << 5 | one_in(t, 5) << 4 |
                  (has_extra_source ? bits >> 24 & 8 : 8) | (one_in(t, 2) ? bits >> 24 & 7 : 0);
    }
    return code;
}

static bool draw_instruction(struct trial *t, enum encoding encoding, unsigned map, unsigned prefix,
                             unsigned opcode) {
    uint8_t *code = write_prefixes(t, encoding, map, prefix, t->test.code);
    *code++ = opcode;
    uint32_t bits = g_rand_int(t->random);
    *code = bits & 0x100 ? bits | 0xc0 : bits;
    if (bits >> 9 & bits >> 10 & bits >> 11 & 1) // The same register twice.
        *code = 0xc0 | (bits & 7) * 9;
    else if (*code < 0xc0 && bits >> 12 & bits >> 13 & 1) // With an index, as gathers need.
        *code = (*code & ~7) | 4;
    memcpy(code + 1, (uint64_t[]){scramble(bits), scramble(~bits)}, 16);
    if (!decode_with_zydis(t->test.code, MAX_INSTRUCTION_BYTES, &t->decoded, t->operands))
        return false;
    t->test.code_size = t->decoded.length;
    if (t->decoded.raw.imm[0].size && one_in(t, 2))
        memcpy(t->test.code + t->decoded.raw.imm[0].offset, &(uint64_t){random_integer(t->random)},
               t->decoded.raw.imm[0].size / 8);
    return true;
}

// Mostly aligned, sometimes across pages or at the edge of what may be written or read.
static uint64_t draw_address(struct trial *t) {
    uint32_t bits = g_rand_int(t->random);
    if (bits % 4)
        return BENCH_DATA + PAGE_BYTES / 2 + (bits >> 8 & 0x3c0);
    return BENCH_DATA + (1 + (bits >> 2) % 3) * PAGE_BYTES - (bits >> 8) % 40;
}

static uint64_t *register_of(struct trial *t, ZydisRegister reg) {
    return &t->test.state.registers[register_operand(reg).number];
}

// Makes a visible memory operand refer to `address`, if its form allows.
static bool aim(struct trial *t, const ZydisDecodedOperandMem *memory, uint64_t address) {
    uint64_t rest = address - (memory->segment == ZYDIS_REGISTER_FS ? bench_fs_base() : 0);
    if (memory->segment == ZYDIS_REGISTER_GS || (t->decoded.address_width == 32 && rest != address))
        return false;
    if (memory->type == ZYDIS_MEMOP_TYPE_VSIB)
        make_indexes(&t->test.state, register_operand(memory->index).number,
                     t->decoded.opcode & 1 ? 8 : 4, t->random);
    else if (memory->index)
        rest -= (*register_of(t, memory->index) %= 1000) * memory->scale;
    if (register_operand(memory->base).kind == OPERAND_REGISTER) {
        *register_of(t, memory->base) = rest - memory->disp.value;
        return memory->base != memory->index;
    }
    rest -= memory->base ? bench_code_address() + t->decoded.length : 0;
    memcpy(t->test.code + t->decoded.raw.disp.offset, &rest, t->decoded.raw.disp.size / 8);
    return t->decoded.raw.disp.size == 64 || (int64_t)rest == (int32_t)rest;
}

static bool is_bit_test(ZydisMnemonic mnemonic) {
    return mnemonic >= ZYDIS_MNEMONIC_BT && mnemonic <= ZYDIS_MNEMONIC_BTS;
}

// Keeps every access inside the bench, and returns the address of one in `ret`.
static bool place_memory(struct trial *t, uint64_t *ret) {
    *ret = 0;
    if (t->decoded.meta.category == ZYDIS_CATEGORY_STRINGOP) {
        t->test.state.registers[RCX] %= 70;
        t->test.state.rflags |= one_in(t, 4) ? RFLAGS_DIRECTION : 0;
    }
    for (size_t i = t->decoded.operand_count; i--;) { // The hidden ones first.
        const ZydisDecodedOperand *operand = &t->operands[i];
        if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
            continue;
        *ret = draw_address(t);
        randomize_data(t->random, *ret, 64);
        if (operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN)
            *register_of(t, operand->mem.base) = *ret;
        else if (!aim(t, &operand->mem, *ret))
            return false;
        if (is_bit_test(t->decoded.mnemonic) &&
            t->operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER) {
            uint64_t *number = register_of(t, t->operands[1].reg.value);
            if (number == register_of(t, operand->mem.base) ||
                number == register_of(t, operand->mem.index))
                return false;
            *number = *number % 2000 - 1000;
        }
    }
    return true;
}

static bool place_branch_target(struct trial *t, uint64_t address) {
    uint64_t target = bench_code_address() + t->decoded.length + BENCH_BRANCH_DISTANCE;
    if (t->decoded.raw.imm[0].is_relative) {
        memcpy(t->test.code + t->decoded.raw.imm[0].offset, &(uint64_t){BENCH_BRANCH_DISTANCE},
               t->decoded.raw.imm[0].size / 8);
    } else if (t->decoded.meta.branch_type && t->decoded.meta.category != ZYDIS_CATEGORY_RET &&
               t->operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER) {
        *register_of(t, t->operands[0].reg.value) = target;
    } else if (t->decoded.meta.branch_type) {
        if (address + sizeof target > BENCH_DATA + BENCH_DATA_BYTES)
            return false;
        memcpy((void *)(uintptr_t)address, &target, sizeof target);
    }
    return true;
}

static void draw_secrets(struct trial *t, uint64_t address) {
    struct secrets *secrets = &t->test.secrets;
    for (size_t i = 0; i < 16; i++)
        secrets->register_bytes[i] = one_in(t, 4) ? 1 << g_rand_int(t->random) % 8 : 0;
    secrets->flags = one_in(t, 2) ? g_rand_int(t->random) & STATUS_FLAGS : 0;
    secrets->vectors = g_rand_int(t->random);
    secrets->vector_bytes = UINT64_C(1) << g_rand_int(t->random) % (one_in(t, 2) ? 16 : 64);
    secrets->masks = one_in(t, 2) ? g_rand_int(t->random) & 0xff : 0;
    if (address && address < BENCH_DATA + BENCH_DATA_BYTES - 64 && one_in(t, 3))
        secrets->address = address - 15 + g_rand_int(t->random) % 32;
}

// These are tested in sequences, end the link like the bench itself, or fault only to be ignored.
static bool is_left_out(const ZydisDecodedInstruction *decoded) {
    const char *name = ZydisMnemonicGetString(decoded->mnemonic);
    return strstr(name, "xsave") || strstr(name, "xrstor") || g_str_has_prefix(name, "clflush") ||
           !strcmp(name, "clwb") || !strcmp(name, "pause");
}

static void report(struct trial *t) {
    t->failed++;
    if (t->has_failed[t->decoded.mnemonic])
        return;
    t->has_failed[t->decoded.mnemonic] = true;
    ZydisDisassembledInstruction text;
    ZydisDisassembleIntel(ZYDIS_MACHINE_MODE_LONG_64, 0, t->test.code, t->test.code_size, &text);
    print_error("%s%s: %s\n", text.text, t->test.secrets.vector_bytes ? " with secrets" : "",
                t->difference->len ? t->difference->str : "only the CPU faults");
}

static void try_instruction(struct trial *t) {
    ZydisMnemonic mnemonic = t->decoded.mnemonic;
    struct instruction instruction;
    assert_true(instruction_decode(t->test.code, t->test.code_size, 0, &instruction));
    bool is_modelled = instruction.model != &no_model,
         has_secrets = t->is_tried[mnemonic] && one_in(t, 2);
    if (is_left_out(&t->decoded)) {
        t->is_tried[mnemonic] = true;
        return;
    }
    random_state(t->random, &t->test.state);
    uint64_t address;
    if (!place_memory(t, &address) || !place_branch_target(t, address))
        return;
    t->test.secrets = (struct secrets){0};
    if (has_secrets)
        draw_secrets(t, address);
    t->test.access_period = one_in(t, 8);

    enum verdict verdict = bench_compare(&t->test, t->difference);
    t->compared += verdict == VERDICT_SAME;
    t->is_tried[mnemonic] |= is_modelled && !has_secrets;
    struct micro_op op;
    if (verdict == VERDICT_SAME && !has_secrets && translate_instruction(t->test.code, 0, &op))
        t->kind_is_compared[op.kind] = true;
    bool knows_faults =
        is_modelled && !has_secrets && t->decoded.meta.category != ZYDIS_CATEGORY_SHA;
    if (verdict == VERDICT_DIFFERENT || (verdict == VERDICT_MISSED_FAULT && knows_faults))
        report(t);
}

// Some forms are far rarer among random encodings than others, so each gets an equal share.
static bool needs_more_cases(struct trial *t) {
    const ZydisDecodedInstruction *d = &t->decoded;
    uint64_t form = d->mnemonic;
    form = form << 8 | d->opcode;
    form = form << 8 | d->operand_width;
    form = form << 8 | d->avx.vector_length / 8;
    form = form << 8 | d->encoding << 1 | (d->raw.modrm.mod == 3);
    uint16_t *count = &t->case_counts[scramble(form) >> 44];
    if (*count < t->cases_per_form) {
        ++*count;
        return true;
    }
    struct micro_op op;
    return translate_instruction(t->test.code, 0, &op) && !t->kind_is_compared[op.kind];
}

static void assert_all_tried(const struct trial *t) {
    size_t missing = 0;
    for (ZydisMnemonic mnemonic = 0; mnemonic <= ZYDIS_MNEMONIC_MAX_VALUE; mnemonic++) {
        if (model_for(&(ZydisDecodedInstruction){.mnemonic = mnemonic}, true) != &no_model &&
            !t->is_tried[mnemonic]) {
            print_error("%s was not tried\n", ZydisMnemonicGetString(mnemonic));
            missing++;
        }
    }
    for (unsigned kind = OP_nop; kind < OP_KIND_COUNT; kind++) {
        bool exists = kind != OP_bt_rr_1 && kind != OP_bt_ri_1 && kind != OP_imul_rr_1 &&
                      kind != OP_imul_rm_1 && !(kind >= OP_test_rm_1 && kind <= OP_test_rm_8);
        if (exists && !t->kind_is_compared[kind]) {
            print_error("micro-operation %u was not compared\n", kind);
            missing++;
        }
    }
    assert_int_equal(missing, 0);
}

static void test_random_instructions(void **state) {
    if (!bench_open())
        skip();
    static struct trial t;
    t.random = g_rand_new_with_seed(1);
    t.difference = g_string_new(NULL);
    t.cases_per_form = getenv("FDOTAP_THOROUGH") ? 200 : 12;
    for (enum encoding encoding = LEGACY; encoding <= EVEX; encoding++)
        for (unsigned map = encoding != LEGACY; map < 4; map++)
            for (unsigned opcode = 0; opcode < 256; opcode++)
                for (unsigned i = 0; i < 150U * t.cases_per_form; i++)
                    if (draw_instruction(&t, encoding, map, i % 4, opcode) && needs_more_cases(&t))
                        try_instruction(&t);
    bench_close();
    print_message("%zu cases agree with the CPU\n", t.compared);
    assert_int_equal(t.failed, 0);
    assert_all_tried(&t);
    g_rand_free(t.random);
    g_string_free(t.difference, true);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_random_instructions)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
