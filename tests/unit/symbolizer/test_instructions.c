#include "tests/support/test.h"

#include "symbolizer/instructions.h"

#define AT 0x400000
#define X86(text) EM_X86_64, text, sizeof(text) - 1
#define ARM(text) EM_AARCH64, text, 4

static const struct decode_case {
    const char *name;
    uint16_t machine;
    const char *bytes;
    size_t length;
    enum instruction_kind kind;
    enum instruction_operand operand;
    uint64_t target;
} cases[] = {
    {"jne back", X86("\x75\xfc"), INSTRUCTION_CONDITIONAL, OPERAND_DIRECT, AT - 2},
    {"call", X86("\xe8\x10\0\0\0"), INSTRUCTION_CALL, OPERAND_DIRECT, AT + 0x15},
    {"call *x(%rip)", X86("\xff\x15\x10\0\0\0"), INSTRUCTION_CALL, OPERAND_MEMORY, AT + 0x16},
    {"notrack jmp *%rax", X86("\x3e\xff\xe0"), INSTRUCTION_JUMP},
    {"jmp *x(,%rax,8)", X86("\xff\x24\xc5\0\x20\0\0"), INSTRUCTION_JUMP, OPERAND_TABLE, 0x2000},
    {"lea x(%rip)", X86("\x48\x8d\x05\x01\0\0\0"), INSTRUCTION_OTHER, OPERAND_ADDRESS, AT + 8},
    {"rep ret", X86("\xf3\xc3"), INSTRUCTION_RETURN},
    {"xbegin", X86("\xc7\xf8\x02\0\0\0"), INSTRUCTION_CONDITIONAL, OPERAND_DIRECT, AT + 8},
    {"xabort", X86("\xc6\xf8\x01"), INSTRUCTION_OTHER},
    {"ud2", X86("\x0f\x0b"), INSTRUCTION_TRAP},
    {"nopl", X86("\x0f\x1f\x40\0"), INSTRUCTION_NOP},
    {"b back", ARM("\xff\xff\xff\x17"), INSTRUCTION_JUMP, OPERAND_DIRECT, AT - 4},
    {"bl", ARM("\x04\0\0\x94"), INSTRUCTION_CALL, OPERAND_DIRECT, AT + 16},
    {"b.ne", ARM("\x41\0\0\x54"), INSTRUCTION_CONDITIONAL, OPERAND_DIRECT, AT + 8},
    {"cbz back", ARM("\xe0\xff\xff\xb4"), INSTRUCTION_CONDITIONAL, OPERAND_DIRECT, AT - 4},
    {"tbnz", ARM("\x60\0\x08\x37"), INSTRUCTION_CONDITIONAL, OPERAND_DIRECT, AT + 12},
    {"br", ARM("\x20\x02\x1f\xd6"), INSTRUCTION_JUMP},
    {"blr", ARM("\0\x01\x3f\xd6"), INSTRUCTION_CALL},
    {"retaa", ARM("\xff\x0b\x5f\xd6"), INSTRUCTION_RETURN},
    {"adrp x16", ARM("\x10\0\0\xb0"), INSTRUCTION_OTHER, OPERAND_PAGE, AT + 0x1000},
    {"ldr x17", ARM("\x11\x0a\x40\xf9"), INSTRUCTION_OTHER, OPERAND_PAGE_OFFSET, 16},
};

static void test_decode(void **state) {
    const struct decode_case *t = *state;
    g_autoptr(GArray) segments = g_array_new(false, false, sizeof(struct segment));
    struct segment segment = {0, AT, t->length, t->length, PF_X};
    g_array_append_val(segments, segment);
    elf_file binary = {.header.e_machine = t->machine,
                       .image = (const uint8_t *)t->bytes,
                       .size = t->length,
                       .segments = segments};
    g_autoptr(decoder) code = NULL;
    assert_ok(decoder_open(&binary, &code));
    struct instruction found;
    assert_true(decoder_at(code, AT, &found));
    assert_int_equal(found.length, t->length);
    assert_int_equal(found.kind, t->kind);
    assert_int_equal(found.operand, t->operand);
    assert_int_equal(found.target, t->target);

    binary.size--;
    assert_false(decoder_at(code, AT, &found));
}

int main(void) {
    return RUN_ROWS(test_decode, cases);
}
