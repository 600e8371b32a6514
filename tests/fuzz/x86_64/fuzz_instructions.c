// A program's code is untrusted. What the interpreter's own decoder accepts, Zydis must accept too,
// with the same length and the same view of whether it branches.
#include "collector/lookahead/interpreter/x86_64/models.h"
#include "tests/fuzz/target.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    models_init();
    uint8_t bytes[TRANSLATION_BYTES] = {0};
    if (size)
        memcpy(bytes, data, MIN(size, sizeof bytes));
    struct instruction instruction;
    struct micro_op op;
    bool is_valid = instruction_decode(bytes, sizeof bytes, 0, &instruction);
    if (!translate_instruction(bytes, 0, &op))
        return 0;
    bool branches = op_is_conditional_jump(&op) ||
                    (op.kind >= OP_call && op.kind <= OP_jump_memory && op.kind != OP_pop);
    if (!is_valid || op.length != instruction.length || branches != instruction.ends_block)
        abort();
    return 0;
}
