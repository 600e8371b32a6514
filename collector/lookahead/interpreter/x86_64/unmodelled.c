// What happens for an instruction without a model. If it is of a kind that only computes, all that
// Zydis lists as its outputs becomes unknown and the link goes on. Otherwise the link ends.
#include "collector/lookahead/interpreter/x86_64/models.h"

static bool only_computes(const ZydisDecodedInstruction *decoded,
                          const ZydisDecodedOperand *operands) {
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_CPUID:
    case ZYDIS_MNEMONIC_RDTSC:
    case ZYDIS_MNEMONIC_RDTSCP:
    case ZYDIS_MNEMONIC_RDPID:
    case ZYDIS_MNEMONIC_RDPMC:
    case ZYDIS_MNEMONIC_RDPKRU:
    case ZYDIS_MNEMONIC_RDRAND:
    case ZYDIS_MNEMONIC_RDSEED:
    case ZYDIS_MNEMONIC_XGETBV:
    case ZYDIS_MNEMONIC_LSL:
    case ZYDIS_MNEMONIC_TZCNT:
    case ZYDIS_MNEMONIC_LZCNT:
    case ZYDIS_MNEMONIC_CRC32:
        return true;
    default:
        break;
    }
    // Every instruction on vectors or masks does, apart from those that store to hidden addresses.
    bool has_vector = false;
    for (size_t i = 0; i < decoded->operand_count; i++) {
        const ZydisDecodedOperand *operand = &operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
            unsigned kind = register_operand(operand->reg.value).kind;
            has_vector |= kind == OPERAND_VECTOR || kind == OPERAND_MASK;
            if (ZydisRegisterGetClass(operand->reg.value) == ZYDIS_REGCLASS_MMX)
                return false; // These live in the x87 unit.
        } else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
                   (operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN ||
                    operand->mem.type != ZYDIS_MEMOP_TYPE_MEM || operand->size > 512)) {
            return false;
        }
    }
    return has_vector && !decoded->meta.branch_type;
}

// These write an even mask register and the next, of which Zydis lists one.
static bool writes_mask_pair(const struct instruction *in) {
    return in->mnemonic == ZYDIS_MNEMONIC_VP2INTERSECTD ||
           in->mnemonic == ZYDIS_MNEMONIC_VP2INTERSECTQ;
}

static void forget_register(machine *m, const struct instruction *in, ZydisRegister reg) {
    struct operand operand = register_operand(reg);
    if (operand.kind == OPERAND_VECTOR)
        m->vectors[operand.number].unknown |= in->is_legacy ? low_bits(16) : UINT64_MAX;
    else if (operand.kind == OPERAND_MASK)
        m->unknown_masks |= 1U << operand.number | 1U << (operand.number ^ writes_mask_pair(in));
    else if (operand.kind != OPERAND_NONE)
        write_register(m, operand.number, 8, derived(0, true));
    else if (ZydisRegisterGetClass(reg) == ZYDIS_REGCLASS_FLAGS)
        set_flags(m, 0, true);
    else
        stop_unsupported(m, in);
}

MODEL(forget_outputs) {
    uint8_t bytes[MAX_INSTRUCTION_BYTES], contents[64] = {0};
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    if (!decode_with_zydis(bytes, blocks_fetch(m, m->ip, bytes), &decoded, operands) ||
        !only_computes(&decoded, operands))
        stop_unsupported(m, in);
    m->suspect = ZydisMnemonicGetString(in->mnemonic);
    if (in->mnemonic == ZYDIS_MNEMONIC_CPUID)
        m->run.slow_work += cpuid_work();
    struct value address = operand_address(m, in);
    for (size_t i = 0; i < decoded.operand_count; i++) {
        const ZydisDecodedOperand *operand = &operands[i];
        bool is_written = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && is_written)
            store_bytes(m, address, operand->size / 8, contents, UINT64_MAX);
        else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && !in->mask)
            load_bytes(m, address, operand->size / 8, contents); // It may fault.
        else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && is_written)
            forget_register(m, in, operand->reg.value);
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
            register_operand(operand->reg.value).kind == OPERAND_VECTOR) {
            require_masked_exceptions(m);
            m->mxcsr_status_is_unknown = true;
        }
    }
}

const struct model no_model = {.run = forget_outputs};
