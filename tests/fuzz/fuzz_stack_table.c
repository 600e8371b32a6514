// The recording's sections of calling contexts and call stacks.
#include "tests/fuzz/target.h"

#include "core/stack_contexts.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct recorded_binary binary = {0};
    struct cursor c = cursor_over(data, size);
    stack_table_decode(&binary.contexts, COUNT_KEY_WORDS, &c);
    if (!c.failed) {
        context_profile_free(context_profile_new(&binary));
        stack_table_merge(&binary.stacks, &binary.contexts, 3);
        stack_table_prune(&binary.stacks, size / 8);
        g_assert(stack_table_size(&binary.stacks) <= size / 8);
    }
    stack_table_deinit(&binary.contexts);
    stack_table_deinit(&binary.stacks);
    return 0;
}
