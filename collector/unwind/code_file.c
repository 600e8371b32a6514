#include "collector/unwind/code_file.h"

#include "core/go_table.h"

#include <Zydis/Zydis.h>
#include <dwarf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_CACHED = 1 << 14, MAX_OPERATIONS = 256, MAX_TABLE_BYTES = 256 << 20 };

struct code_file {
    int fd;
    Elf *elf; // NULL if it is damaged.
    GElf_Half machine;
    bool has_probes, has_read_tables;
    Dwarf_CFI *cfi;
    struct go_table go; // It points into `go_bytes`, which are NULL in other languages.
    uint8_t *go_bytes;
    GHashTable *rules, *branches; // By offset.
};

static Elf_Scn *find_section(Elf *elf, const char *name, GElf_Shdr *ret_header) {
    size_t names;
    if (elf_getshdrstrndx(elf, &names) != 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, ret_header) &&
            g_strcmp0(elf_strptr(elf, names, ret_header->sh_name), name) == 0)
            return section;
    return NULL;
}

code_file *code_file_new(int fd) {
    code_file *file = g_new(code_file, 1);
    *file = (code_file){.fd = fd,
                        .elf = elf_begin(fd, ELF_C_READ, NULL),
                        .rules = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                        .branches = g_hash_table_new(NULL, NULL)};
    GElf_Ehdr header;
    GElf_Shdr section;
    if (gelf_getehdr(file->elf, &header)) {
        file->machine = header.e_machine;
        file->has_probes = find_section(file->elf, ".pseudo_probe", &section);
    }
    return file;
}

void code_file_free(code_file *file) {
    if (!file)
        return;
    g_hash_table_unref(file->rules);
    g_hash_table_unref(file->branches);
    if (file->cfi)
        dwarf_cfi_end(file->cfi);
    g_free(file->go_bytes);
    elf_end(file->elf);
    g_free(file);
}

bool code_file_has_probes(code_file *file) {
    return file->has_probes;
}

static void move_part(struct cursor *part, const uint8_t *from, const uint8_t *to) {
    *part = cursor_over(to + (part->data - from), part->size);
}

// Keeps the parts that give frame sizes, and unmaps the file again.
static void copy_go_table(code_file *file) {
    g_autoptr(elf_file) mapped = NULL;
    fdotap_error_free(elf_file_adopt(fcntl(file->fd, F_DUPFD_CLOEXEC, 3), "", &mapped));
    struct go_table table;
    if (!mapped || !go_table_open(mapped, &table) || table.names.failed || table.runs.failed)
        return;
    const uint8_t *start = MIN(table.names.data, MIN(table.runs.data, table.functions.data));
    size_t size = table.functions.data + table.functions.size - start;
    if (size > MAX_TABLE_BYTES)
        return;
    file->go_bytes = g_memdup2(start, size);
    move_part(&table.names, start, file->go_bytes);
    move_part(&table.runs, start, file->go_bytes);
    move_part(&table.functions, start, file->go_bytes);
    table.units = table.files = table.function_data = cursor_over(NULL, 0);
    file->go = table;
}

// libdw uses the index only if its section comes first, and else parses every entry up to the one
// that it needs. lld may put it later. This changes only libelf's copy of the headers.
static void put_index_first(Elf *elf) {
    GElf_Shdr frames_header, index_header;
    Elf_Scn *frames = find_section(elf, ".eh_frame", &frames_header);
    Elf_Scn *index = find_section(elf, ".eh_frame_hdr", &index_header);
    if (frames && index && elf_ndxscn(frames) < elf_ndxscn(index)) {
        gelf_update_shdr(frames, &index_header);
        gelf_update_shdr(index, &frames_header);
    }
}

static void read_tables(code_file *file) {
    file->has_read_tables = true;
    GElf_Shdr header;
    struct stat info;
    if (file->machine != UNWIND_MACHINE || fstat(file->fd, &info) != 0)
        return;
    put_index_first(file->elf);
    // Without section headers, libdw reads on to the end of the file.
    bool has_section = find_section(file->elf, ".eh_frame", &header);
    if ((has_section ? header.sh_size : (uint64_t)info.st_size) <= MAX_TABLE_BYTES)
        file->cfi = dwarf_getcfi_elf(file->elf);
    if (find_section(file->elf, ".noptrdata", &header))
        copy_go_table(file);
}

static bool find_address(const code_file *file, uint64_t offset, uint64_t *ret) {
    size_t count = 0;
    elf_getphdrnum(file->elf, &count);
    GElf_Phdr header;
    for (size_t i = 0; i < count && gelf_getphdr(file->elf, (int)i, &header); i++) {
        if (header.p_type == PT_LOAD && header.p_flags & PF_X &&
            offset - header.p_offset < header.p_filesz) {
            *ret = offset - header.p_offset + header.p_vaddr;
            return true;
        }
    }
    return false;
}

// A rule in the making.
struct draft {
    struct frame_rule rule;
    struct frame_step steps[UNWIND_REGISTERS + 1];
    Dwarf_Op operations[MAX_OPERATIONS];
    size_t operation_count;
};

static bool add_step(struct draft *draft, unsigned number, const Dwarf_Op *operations,
                     size_t length) {
    if (!length || length > MAX_OPERATIONS - draft->operation_count)
        return false;
    memcpy(draft->operations + draft->operation_count, operations, length * sizeof *operations);
    draft->operation_count += length;
    draft->steps[draft->rule.step_count++] =
        (struct frame_step){.number = number, .length = length};
    return true;
}

// The rule, its steps and their operations are one block.
static struct frame_rule *finish(const struct draft *draft) {
    size_t step_bytes = draft->rule.step_count * sizeof *draft->steps;
    size_t operation_bytes = draft->operation_count * sizeof *draft->operations;
    struct frame_rule *rule = g_malloc(sizeof *rule + step_bytes + operation_bytes);
    *rule = draft->rule;
    rule->steps = memcpy(rule + 1, draft->steps, step_bytes);
    const Dwarf_Op *next =
        memcpy(rule->steps + rule->step_count, draft->operations, operation_bytes);
    for (size_t i = 0; i < rule->step_count; i++) {
        rule->steps[i].operations = next;
        next += rule->steps[i].length;
    }
    return rule;
}

static bool draft_from_dwarf(Dwarf_Frame *frame, struct draft *draft) {
    Dwarf_Op *operations, scratch[3];
    size_t length;
    if (dwarf_frame_info(frame, NULL, NULL, &draft->rule.is_signal_frame) !=
            UNWIND_RETURN_ADDRESS ||
        dwarf_frame_cfa(frame, &operations, &length) != 0 ||
        !add_step(draft, UNWIND_STACK_POINTER, operations, length))
        return false;
    bool is_based_on_frame_pointer = length == 1 && operations->atom == DW_OP_bregx &&
                                     operations->number == UNWIND_FRAME_POINTER;
    for (unsigned number = 0; number < UNWIND_REGISTERS; number++) {
        if (number == UNWIND_STACK_POINTER)
            continue;
        if (dwarf_frame_register(frame, (int)number, scratch, &operations, &length) != 0)
            return false;
        if (length && !add_step(draft, number, operations, length))
            return false;
        bool is_undefined = !length && operations;
        draft->rule.is_outermost |= number == UNWIND_RETURN_ADDRESS && is_undefined;
        // AArch64's compilers go by the stack pointer even where they keep a frame record.
        if (number == UNWIND_FRAME_POINTER && length)
            draft->rule.has_frame_pointer =
                is_based_on_frame_pointer || UNWIND_MACHINE == (int)EM_AARCH64;
    }
    return true;
}

static void add_stack_step(struct draft *draft, unsigned number, uint64_t distance) {
    Dwarf_Op place = {.atom = DW_OP_bregx, .number = UNWIND_STACK_POINTER, .number2 = distance};
    add_step(draft, number, &place, 1);
}

// A function that switches stacks hides its caller, as does one at the top of a goroutine.
static void draft_from_go(const struct go_table *table, const struct go_function *function,
                          uint64_t address, struct draft *draft) {
    uint32_t size = 0;
    draft->rule.is_outermost = function->flags & (GO_FUNCTION_TOP_FRAME | GO_FUNCTION_WRITES_SP) ||
                               !go_function_frame_size(table, function, address, &size);
    draft->rule.has_frame_pointer = size > 0;
    bool call_pushes = UNWIND_RETURN_ADDRESS == (int)UNWIND_IP;
    add_stack_step(draft, UNWIND_STACK_POINTER, size + (call_pushes ? 8 : 0));
    if (call_pushes || size)
        add_stack_step(draft, UNWIND_RETURN_ADDRESS, call_pushes ? size : 0);
    if (size)
        add_stack_step(draft, UNWIND_FRAME_POINTER, (uint64_t)(call_pushes ? size : 0) - 8);
}

static struct frame_rule *read_rule(code_file *file, uint64_t offset) {
    uint64_t address;
    if (!find_address(file, offset, &address))
        return NULL;
    struct draft draft;
    draft.rule = (struct frame_rule){0};
    draft.operation_count = 0;
    struct go_function function;
    if (file->go_bytes && go_table_find(&file->go, address, &function)) {
        draft_from_go(&file->go, &function, address, &draft);
        return finish(&draft);
    }
    Dwarf_Frame *frame;
    if (!file->cfi || dwarf_cfi_addrframe(file->cfi, address, &frame) != 0)
        return NULL;
    bool is_read = draft_from_dwarf(frame, &draft);
    free(frame);
    draft.rule.is_outermost |= !is_read;
    return finish(&draft);
}

static void remember(GHashTable *cache, uint64_t offset, void *value) {
    if (g_hash_table_size(cache) >= MOST_CACHED)
        g_hash_table_remove_all(cache);
    g_hash_table_insert(cache, GSIZE_TO_POINTER(offset), value);
}

const struct frame_rule *code_file_rule(code_file *file, uint64_t offset) {
    void *rule;
    if (g_hash_table_lookup_extended(file->rules, GSIZE_TO_POINTER(offset), NULL, &rule))
        return rule;
    if (!file->has_read_tables)
        read_tables(file);
    rule = read_rule(file, offset);
    remember(file->rules, offset, rule);
    return rule;
}

static struct branch_instruction decode_x86_64(const uint8_t *bytes, size_t size) {
    ZydisDecoder decoder;
    ZydisDecodedInstruction decoded;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, size, &decoded))) {
        if (decoded.mnemonic == ZYDIS_MNEMONIC_CALL)
            return (struct branch_instruction){BRANCH_CALL, decoded.length};
        if (decoded.mnemonic == ZYDIS_MNEMONIC_RET)
            return (struct branch_instruction){BRANCH_RETURN};
    }
    return (struct branch_instruction){BRANCH_JUMP};
}

static struct branch_instruction decode_aarch64(uint32_t word) {
    // The second and third mask take in the forms with pointer authentication.
    if ((word & 0xfc000000) == 0x94000000 || (word & 0xfefff000) == 0xd63f0000)
        return (struct branch_instruction){BRANCH_CALL, sizeof word};
    return (struct branch_instruction){(word & 0xfffff000) == 0xd65f0000 ? BRANCH_RETURN
                                                                         : BRANCH_JUMP};
}

struct branch_instruction code_file_branch(code_file *file, uint64_t offset) {
    size_t packed = GPOINTER_TO_SIZE(g_hash_table_lookup(file->branches, GSIZE_TO_POINTER(offset)));
    if (packed)
        return (struct branch_instruction){packed & 0xff, packed >> 8};
    uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH] = {0};
    ssize_t size = pread(file->fd, bytes, sizeof bytes, (off_t)offset);
    struct cursor c = cursor_over(bytes, sizeof bytes);
    struct branch_instruction branch = file->machine == EM_AARCH64
                                           ? decode_aarch64(cursor_le32(&c))
                                           : decode_x86_64(bytes, MAX(size, 0));
    remember(file->branches, offset, GSIZE_TO_POINTER(branch.kind | branch.length << 8));
    return branch;
}
