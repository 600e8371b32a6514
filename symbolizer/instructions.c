#include "symbolizer/instructions.h"

#include "core/cursor.h"

#include <Zydis/Zydis.h>

struct decoder {
    const elf_file *binary;
    // Fills in `ret`, whose address is set and whose other fields are zero.
    bool (*decode)(const decoder *code, const uint8_t *bytes, size_t size, struct instruction *ret);
    ZydisDecoder zydis;
};

static enum instruction_kind x86_kind(const ZydisDecodedInstruction *raw) {
    if (raw->mnemonic == ZYDIS_MNEMONIC_NOP)
        return INSTRUCTION_NOP;
    if (raw->mnemonic == ZYDIS_MNEMONIC_UD2 || raw->mnemonic == ZYDIS_MNEMONIC_HLT)
        return INSTRUCTION_TRAP;
    if (raw->mnemonic == ZYDIS_MNEMONIC_XBEGIN) // Its target is where an abort resumes.
        return INSTRUCTION_CONDITIONAL;
    // xend, xabort and iret are in the branch categories, but have no branch type.
    if (raw->meta.branch_type == ZYDIS_BRANCH_TYPE_NONE)
        return INSTRUCTION_OTHER;
    switch (raw->meta.category) {
    case ZYDIS_CATEGORY_COND_BR:
        return INSTRUCTION_CONDITIONAL;
    case ZYDIS_CATEGORY_UNCOND_BR:
        return INSTRUCTION_JUMP;
    case ZYDIS_CATEGORY_CALL:
        return INSTRUCTION_CALL;
    case ZYDIS_CATEGORY_RET:
        return INSTRUCTION_RETURN;
    default:
        return INSTRUCTION_OTHER;
    }
}

static void x86_operand(const ZydisDecodedInstruction *raw, struct instruction *ret) {
    enum { RM_SIB = 4, RM_DISPLACEMENT = 5, SCALE_8 = 3 };
    uint64_t next = ret->address + raw->length;
    if (instruction_is_branch(ret) && raw->raw.imm[0].is_relative) {
        ret->operand = OPERAND_DIRECT;
        ret->target = next + raw->raw.imm[0].value.s;
    } else if (!(raw->attributes & ZYDIS_ATTRIB_HAS_MODRM) || raw->raw.modrm.mod != 0) {
        return;
    } else if (raw->raw.modrm.rm == RM_DISPLACEMENT) {
        ret->operand = raw->mnemonic == ZYDIS_MNEMONIC_LEA ? OPERAND_ADDRESS : OPERAND_MEMORY;
        ret->target = raw->machine_mode == ZYDIS_MACHINE_MODE_LONG_64
                          ? next + raw->raw.disp.value
                          : (uint32_t)raw->raw.disp.value;
    } else if (raw->raw.modrm.rm == RM_SIB && raw->raw.sib.base == RM_DISPLACEMENT &&
               raw->raw.sib.scale == SCALE_8) {
        ret->operand = OPERAND_TABLE;
        ret->target = raw->raw.disp.value;
    }
}

static bool decode_x86(const decoder *code, const uint8_t *bytes, size_t size,
                       struct instruction *ret) {
    enum { LOCK_PREFIX = 0xf0 };
    ZydisDecodedInstruction raw;
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&code->zydis, NULL, bytes, size, &raw)))
        return false;
    ret->length = raw.length;
    ret->kind = x86_kind(&raw);
    ret->is_locked = bytes[0] == LOCK_PREFIX;
    x86_operand(&raw, ret);
    return true;
}

// Encodings from the Arm Architecture Reference Manual. The first row that matches counts.
static const struct aarch64_form {
    uint32_t mask, bits;
    enum instruction_kind kind;
    uint8_t offset_shift, offset_width; // The signed count of words to a direct target.
} aarch64_forms[] = {
    {0xfc000000, 0x14000000, INSTRUCTION_JUMP, 0, 26},        // b
    {0xfc000000, 0x94000000, INSTRUCTION_CALL, 0, 26},        // bl
    {0xff000000, 0x54000000, INSTRUCTION_CONDITIONAL, 5, 19}, // b.cond, bc.cond
    {0x7e000000, 0x34000000, INSTRUCTION_CONDITIONAL, 5, 19}, // cbz, cbnz
    {0x7e000000, 0x36000000, INSTRUCTION_CONDITIONAL, 5, 14}, // tbz, tbnz
    {0xfefff000, 0xd61f0000, INSTRUCTION_JUMP},               // br, braa, brab
    {0xfefff000, 0xd63f0000, INSTRUCTION_CALL},               // blr, blraa, blrab
    {0xfffff000, 0xd65f0000, INSTRUCTION_RETURN},             // ret, retaa, retab
    {0xffffffff, 0xd503201f, INSTRUCTION_NOP},
};

static uint64_t sign_extend(uint64_t value, unsigned width) {
    uint64_t sign = (uint64_t)1 << (width - 1);
    return ((value & (2 * sign - 1)) ^ sign) - sign;
}

static bool decode_aarch64(const decoder *code, const uint8_t *bytes, size_t size,
                           struct instruction *ret) {
    struct cursor c = cursor_over(bytes, size);
    uint32_t word = cursor_le32(&c);
    if (c.failed || ret->address % 4)
        return false;
    ret->length = 4;
    if ((word & 0x9f00001f) == 0x90000010) {
        uint64_t pages = sign_extend((word >> 5) << 2 | (word >> 29 & 3), 21);
        ret->operand = OPERAND_PAGE;
        ret->target = (ret->address & ~(uint64_t)0xfff) + (pages << 12);
    } else if ((word & 0xffc003ff) == 0xf9400211) {
        ret->operand = OPERAND_PAGE_OFFSET;
        ret->target = (word >> 10 & 0xfff) * 8;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(aarch64_forms); i++) {
        const struct aarch64_form *form = &aarch64_forms[i];
        if ((word & form->mask) != form->bits)
            continue;
        ret->kind = form->kind;
        if (form->offset_width) {
            ret->operand = OPERAND_DIRECT;
            ret->target =
                ret->address + 4 * sign_extend(word >> form->offset_shift, form->offset_width);
        }
        break;
    }
    return true;
}

fdotap_error *decoder_open(const elf_file *binary, decoder **ret) {
    decoder code = {.binary = binary, .decode = decode_x86};
    switch (binary->header.e_machine) {
    case EM_X86_64:
        ZydisDecoderInit(&code.zydis, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
        break;
    case EM_386:
        ZydisDecoderInit(&code.zydis, ZYDIS_MACHINE_MODE_LEGACY_32, ZYDIS_STACK_WIDTH_32);
        break;
    case EM_AARCH64:
        code.decode = decode_aarch64;
        break;
    default:
        return error_with_hint(error_new(FDOTAP_ERR_UNSUPPORTED,
                                         "%s: cannot decode the instructions of ELF machine %u",
                                         binary->path, binary->header.e_machine),
                               "branch profiles need an x86 or AArch64 binary");
    }
    *ret = g_memdup2(&code, sizeof code);
    return NULL;
}

void decoder_free(decoder *code) {
    g_free(code);
}

bool decoder_at(const decoder *code, uint64_t address, struct instruction *ret) {
    size_t size;
    const uint8_t *bytes = elf_file_bytes_at(code->binary, address, &size);
    *ret = (struct instruction){.address = address};
    return bytes && code->decode(code, bytes, size, ret);
}

uint64_t decoder_sweep(const decoder *code, uint64_t start, uint64_t end, GArray *instructions) {
    size_t size = 0, done = 0;
    const uint8_t *bytes = elf_file_bytes_at(code->binary, start, &size);
    size = start < end ? MIN(size, end - start) : 0;
    while (done < size) {
        struct instruction instruction = {.address = start + done};
        if (!code->decode(code, bytes + done, size - done, &instruction))
            break;
        g_array_append_val(instructions, instruction);
        done += instruction.length;
    }
    return start + done;
}
