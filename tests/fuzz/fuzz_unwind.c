// An ELF file's unwind tables and branches, with the same bytes for a stack.
#include "tests/fuzz/target.h"

#include "collector/unwind/unwind.h"
#include "core/fd.h"

#include <sys/mman.h>

enum { CODE_START = 0x10000, STACK_START = 0x7000000, STACK_BYTES = 4096, PLACES = 512 };

static code_file *file;

static bool find_code(struct code_map *map, uint64_t address, struct code_span *ret) {
    *ret = (struct code_span){.start = CODE_START, .size = UINT32_MAX, .file = file};
    return address - ret->start < ret->size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    auto_fd int fd = memfd_create("binary", 0);
    if (write(fd, data, size) != (ssize_t)size)
        abort();
    elf_version(EV_CURRENT);
    file = code_file_new(fd);
    g_autofree struct stack_copy *copy = g_malloc0(sizeof *copy + STACK_BYTES);
    copy->address = STACK_START;
    copy->size = MIN(size, STACK_BYTES) / 8 * 8;
    memcpy(copy->bytes, data + size - copy->size, copy->size);
    for (unsigned number = 0; number < UNWIND_REGISTERS; number++)
        frame_registers_set(&copy->registers, number, STACK_START + 64);
    for (uint64_t offset = 0; offset < size; offset += size / PLACES + 1) {
        struct code_map code = {.find = find_code};
        struct chain_entry chain[] = {{CODE_START + offset}, {CODE_START + offset / 2}};
        struct callers callers;
        frame_registers_set(&copy->registers, UNWIND_IP, CODE_START + offset);
        unwind_copy(&code, copy, (struct call_chain){chain, G_N_ELEMENTS(chain)}, &callers);
        code_file_branch(file, offset);
    }
    code_file_free(file);
    return 0;
}
