// The model of the x87 unit. Nothing else in a collector thread uses the host's, so the program's
// x87 state stays in it during a link, and each instruction is done by its counterpart in a table
// of ours, on a copy of its memory operand. Once an unknown value has entered the unit, all that
// comes out of it is unknown, apart from the control word. After a sample, that is unknown too.
#include "collector/lookahead/interpreter/x86_64/models.h"
#include "collector/lookahead/interpreter/x86_64/stubs.h"

enum { EXCEPTION_MASKS = 0x3f, ENVIRONMENT_BYTES = 28, KNOWN_ENVIRONMENT_BYTES = 12 };

static void run_with_memory(uint64_t stub, uint8_t *operand) {
    __asm__ volatile(ONE_OF(64, ".byte 0xd8 + variant / 8, (variant & 7) * 8 + 7") // (%rdi)
                     : [stub] "+r"(stub)
                     : "D"(operand)
                     : STUB_CLOBBER, "memory");
}

static uint32_t run_with_registers(uint64_t stub, uint32_t flags) {
    flags = (uint16_t)flags;
    __asm__ volatile("sahf\n" ONE_OF(512, ".byte 0xd8 + variant / 64, 0xc0 + (variant & 63)")
                         READ_FLAGS
                     : [stub] "+r"(stub), "+a"(flags)
                     :
                     : STUB_CLOBBER, "cc");
    return flags;
}

static void require_masked_x87_exceptions(machine *m) {
    uint16_t control;
    __asm__ volatile("fnstcw %0" : "=m"(control));
    if (~control & EXCEPTION_MASKS)
        machine_stop(m, STOP_UNSUPPORTED, "floating-point traps");
}

static void memory_form(machine *m, const struct instruction *in) {
    size_t size = in->operands[in->operands[0].kind != OPERAND_MEMORY].size;
    unsigned group = in->modrm >> 3 & 7, stub = (in->opcode & 7) * 8 + group;
    bool is_environment =
        in->mnemonic == ZYDIS_MNEMONIC_FNSTENV || in->mnemonic == ZYDIS_MNEMONIC_FLDENV;
    bool has_control = is_environment || in->mnemonic == ZYDIS_MNEMONIC_FNSTCW ||
                       in->mnemonic == ZYDIS_MNEMONIC_FLDCW;
    if (size > ENVIRONMENT_BYTES || (is_environment && size != ENVIRONMENT_BYTES))
        stop_unsupported(m, in);
    uint8_t operand[ENVIRONMENT_BYTES] = {0};
    uint64_t control = has_control && !m->x87_control_is_unknown ? 3 : 0;
    uint64_t pointers = is_environment ? ~low_bits(KNOWN_ENVIRONMENT_BYTES) : 0; // Ours.
    bool is_store = in->opcode & 1 && group != 0 && group != 4 && group != 5;
    if (is_store) {
        run_with_memory(stub, operand);
        store_bytes(m, operand_address(m, in), size, operand,
                    m->x87_is_unknown ? ~control : pointers);
        return;
    }
    uint64_t unknown = load_bytes(m, operand_address(m, in), size, operand) & ~pointers;
    if (unknown & control)
        stop_unsupported(m, in);
    m->x87_is_unknown |= unknown != 0;
    if (!(has_control && unknown & 3))
        run_with_memory(stub, operand);
}

static void register_form(machine *m, const struct instruction *in) {
    if (in->mnemonic == ZYDIS_MNEMONIC_FNSTSW) {
        uint16_t status;
        __asm__ volatile("fnstsw %0" : "=m"(status));
        write_register(m, RAX, 2, derived(status, m->x87_is_unknown));
        return;
    }
    bool is_conditional = (in->opcode == 0xda || in->opcode == 0xdb) && in->modrm < 0xe0;
    bool compares = (in->opcode == 0xdb || in->opcode == 0xdf) && in->modrm >= 0xe8;
    if (is_conditional && m->flags & UNKNOWN_FLAGS(FLAG_CARRY | FLAG_ZERO | FLAG_PARITY))
        m->x87_is_unknown = true;
    uint32_t flags = run_with_registers((in->opcode & 7) * 64 + (in->modrm & 63), m->flags);
    if (compares)
        set_flags(m, flags, m->x87_is_unknown);
}

MODEL(run_x87) {
    x87_load(m);
    require_masked_x87_exceptions(m);
    if (in->modrm >= 0xc0)
        register_form(m, in);
    else
        memory_form(m, in);
}

const struct model x87_model = {.run = run_x87};
