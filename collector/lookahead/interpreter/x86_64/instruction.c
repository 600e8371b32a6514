#include "collector/lookahead/interpreter/x86_64/instruction.h"

#include "collector/lookahead/interpreter/x86_64/models.h"

static ZydisDecoder new_decoder(void) {
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return decoder;
}

// Without a displacement of its own, r13d stands for "no base". Zydis 4.0 takes it for a base.
static void correct_missing_base(const ZydisDecodedInstruction *decoded,
                                 ZydisDecodedOperand *operand) {
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == ZYDIS_REGISTER_R13D &&
        decoded->raw.modrm.mod == 0) {
        operand->mem.base = ZYDIS_REGISTER_NONE;
        operand->mem.disp.value = decoded->raw.disp.value;
    }
}

bool decode_with_zydis(const uint8_t *bytes, size_t size, ZydisDecodedInstruction *ret,
                       ZydisDecodedOperand ret_operands[ZYDIS_MAX_OPERAND_COUNT]) {
    ZydisDecoder decoder = new_decoder();
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, ret, ret_operands)))
        return false;
    for (size_t i = 0; i < ret->operand_count; i++)
        correct_missing_base(ret, &ret_operands[i]);
    return true;
}

bool instruction_is_cut_short(const uint8_t *bytes, size_t size) {
    ZydisDecoder decoder = new_decoder();
    ZydisDecodedInstruction decoded;
    return ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, size, &decoded) ==
           ZYDIS_STATUS_NO_MORE_DATA;
}

struct operand register_operand(ZydisRegister reg) {
    uint8_t number = ZydisRegisterGetId(reg);
    uint8_t size = ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, reg) / 8;
    switch (ZydisRegisterGetClass(reg)) {
    case ZYDIS_REGCLASS_GPR8: // Zydis counts the four high bytes between bl and spl.
        return (struct operand){number >= 4 && number < 8 ? OPERAND_HIGH_BYTE : OPERAND_REGISTER,
                                number >= 4 ? number - 4 : number, size};
    case ZYDIS_REGCLASS_GPR16:
    case ZYDIS_REGCLASS_GPR32:
    case ZYDIS_REGCLASS_GPR64:
        return (struct operand){OPERAND_REGISTER, number, size};
    case ZYDIS_REGCLASS_XMM:
    case ZYDIS_REGCLASS_YMM:
    case ZYDIS_REGCLASS_ZMM:
        return (struct operand){OPERAND_VECTOR, number, size};
    case ZYDIS_REGCLASS_MASK:
        return (struct operand){OPERAND_MASK, number, 8};
    default:
        return (struct operand){OPERAND_NONE};
    }
}

static void set_address(struct instruction *in, const ZydisDecodedOperandMem *memory,
                        size_t offset) {
    in->displacement = memory->disp.value;
    if (memory->base == ZYDIS_REGISTER_RIP || memory->base == ZYDIS_REGISTER_EIP) {
        in->base = CODE_PAGE;
        in->displacement += offset + in->length;
    } else if (memory->base) {
        in->base = register_operand(memory->base).number;
    }
    if (memory->index) {
        struct operand index = register_operand(memory->index);
        in->index = index.number;
        in->index_size = index.kind == OPERAND_VECTOR ? index.size : 0;
        in->scale = __builtin_ctz(memory->scale | 8);
    }
    if (memory->segment == ZYDIS_REGISTER_FS || memory->segment == ZYDIS_REGISTER_GS)
        in->segment = memory->segment == ZYDIS_REGISTER_FS ? FS_BASE : GS_BASE;
}

// False if it is of a kind that no model takes.
static bool add_operand(struct instruction *in, const ZydisDecodedOperand *source, size_t offset) {
    struct operand operand = {.size = MIN(source->size / 8, UINT8_MAX)};
    if (source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        if (in->operands[MIN(in->count, 3)].kind == OPERAND_IMMEDIATE)
            return false;
        in->immediate = source->imm.value.s;
        if (in->count < G_N_ELEMENTS(in->operands))
            in->operands[in->count] = (struct operand){OPERAND_IMMEDIATE, .size = 8};
        return true;
    }
    if (source->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        operand = register_operand(source->reg.value);
    } else if (source->type == ZYDIS_OPERAND_TYPE_MEMORY) {
        operand.kind = OPERAND_MEMORY;
        set_address(in, &source->mem, offset);
    }
    operand.element = MIN(source->element_size / 8, 64);
    in->operands[in->count++] = operand;
    return operand.kind != OPERAND_NONE;
}

// For a memory operand of a vector's size.
static bool needs_alignment(const ZydisDecodedInstruction *decoded) {
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_MOVUPS:
    case ZYDIS_MNEMONIC_MOVUPD:
    case ZYDIS_MNEMONIC_MOVDQU:
    case ZYDIS_MNEMONIC_LDDQU:
    case ZYDIS_MNEMONIC_PCMPESTRI:
    case ZYDIS_MNEMONIC_PCMPESTRM:
    case ZYDIS_MNEMONIC_PCMPISTRI:
    case ZYDIS_MNEMONIC_PCMPISTRM:
        return false;
    default:
        return (decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY &&
                decoded->meta.category != ZYDIS_CATEGORY_SHA) || // Vendors differ.
               decoded->meta.exception_class == ZYDIS_EXCEPTION_CLASS_AVX1 ||
               decoded->meta.exception_class == ZYDIS_EXCEPTION_CLASS_E1 ||
               decoded->meta.exception_class == ZYDIS_EXCEPTION_CLASS_E1NF;
    }
}

static bool spares_masked_memory(const ZydisDecodedInstruction *decoded) {
    switch (decoded->meta.exception_class) {
    case ZYDIS_EXCEPTION_CLASS_E1NF:
    case ZYDIS_EXCEPTION_CLASS_E2NF:
    case ZYDIS_EXCEPTION_CLASS_E3NF:
    case ZYDIS_EXCEPTION_CLASS_E4NF:
    case ZYDIS_EXCEPTION_CLASS_E5NF:
    case ZYDIS_EXCEPTION_CLASS_E6NF:
    case ZYDIS_EXCEPTION_CLASS_E9NF:
    case ZYDIS_EXCEPTION_CLASS_E10NF:
    case ZYDIS_EXCEPTION_CLASS_E11NF:
        return false;
    default:
        return decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX && decoded->raw.evex.aaa;
    }
}

static bool is_branch(const ZydisDecodedInstruction *decoded) {
    ZydisInstructionCategory category = decoded->meta.category;
    return category == ZYDIS_CATEGORY_COND_BR || category == ZYDIS_CATEGORY_UNCOND_BR ||
           category == ZYDIS_CATEGORY_CALL || category == ZYDIS_CATEGORY_RET;
}

bool instruction_decode(const uint8_t *bytes, size_t size, size_t offset, struct instruction *ret) {
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    if (!decode_with_zydis(bytes, size, &decoded, operands))
        return false;
    const ZydisDecodedInstructionAvx *avx = &decoded.avx;
    bool is_evex = decoded.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX;
    *ret = (struct instruction){
        .mnemonic = decoded.mnemonic,
        .length = decoded.length,
        .size = decoded.operand_width / 8,
        .vector_size = MAX(avx->vector_length / 8, 16),
        .opcode = decoded.opcode,
        .modrm = decoded.raw.modrm.mod << 6 | decoded.raw.modrm.reg << 3 | decoded.raw.modrm.rm,
        .base = NO_REGISTER,
        .index = NO_REGISTER,
        .segment = NO_REGISTER,
        .mask = is_evex ? decoded.raw.evex.aaa : 0,
        .is_legacy = decoded.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY,
        .zeroes = is_evex && decoded.raw.evex.z,
        .broadcasts = avx->broadcast.mode && !avx->broadcast.is_static,
        .needs_alignment = needs_alignment(&decoded),
        .spares_masked_memory = spares_masked_memory(&decoded),
        .has_short_address = decoded.address_width == 32,
        .repeats = decoded.attributes &
                   (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE),
        .repeats_while_unequal = decoded.attributes & ZYDIS_ATTRIB_HAS_REPNE,
        // REX.W overrides it, as in the padded calls for thread-local data.
        .has_size_prefix = decoded.attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE && !decoded.raw.rex.W,
        .ends_block = is_branch(&decoded) || decoded.meta.category == ZYDIS_CATEGORY_SYSCALL,
    };
    bool is_plain = !avx->rounding.mode && !avx->has_sae;
    for (size_t i = 0; i < decoded.operand_count_visible; i++)
        if (operands[i].encoding != ZYDIS_OPERAND_ENCODING_MASK)
            is_plain &= ret->count < 4 || operands[i].type == ZYDIS_OPERAND_TYPE_IMMEDIATE
                            ? add_operand(ret, &operands[i], offset)
                            : false;
    ret->model = model_for(&decoded, is_plain);
    return true;
}
