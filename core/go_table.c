#include "core/go_table.h"

#include "core/sorted.h"

#define GO_1_20_MAGIC 0xfffffff1

// Words of the runtime's `moduledata`.
enum { MODULE_TABLE = 0, MODULE_NAMES = 1, MODULE_TEXT = 22, MODULE_FUNCTION_DATA = 40 };

// Places in the two lists that end a function's record.
enum { PC_DATA_INLINED_CALL = 2, FUNCTION_DATA_INLINE_TREE = 3 };
#define NO_FUNCTION_DATA UINT32_MAX

enum { INLINED_CALL_SIZE = 16 };

struct function_slot {
    uint32_t entry, record;
} __attribute__((packed));

static struct cursor bytes_from(const elf_file *binary, uint64_t address) {
    size_t size = 0;
    const uint8_t *start = elf_file_bytes_at(binary, address, &size);
    return cursor_over(start, size);
}

static struct cursor at_offset(struct cursor part, uint64_t offset) {
    cursor_seek(&part, offset);
    return part;
}

static struct cursor rest_from(struct cursor whole, uint64_t offset) {
    cursor_seek(&whole, offset);
    return cursor_slice(&whole, cursor_left(&whole));
}

// Ends a part at its last NUL, so that any offset into it is a string.
static struct cursor strings_between(struct cursor whole, uint64_t start, uint64_t end) {
    cursor_seek(&whole, start);
    struct cursor part = cursor_slice(&whole, end - start);
    const uint8_t *last = memrchr(part.data, 0, part.size);
    part.size = last ? (size_t)(last + 1 - part.data) : 0;
    return part;
}

static const char *string_at(const struct cursor *strings, uint32_t offset) {
    return offset < strings->size ? (const char *)strings->data + offset : NULL;
}

static uint64_t module_word(struct cursor module, size_t index, size_t word_size) {
    cursor_array(&module, index, word_size);
    return cursor_le(&module, word_size);
}

// Succeeds only if `module` is the runtime's description of the program.
static bool read_module(const elf_file *binary, struct cursor module, size_t word_size,
                        struct go_table *ret) {
    uint64_t address = module_word(module, MODULE_TABLE, word_size);
    struct cursor whole = bytes_from(binary, address);
    struct cursor header = whole;
    if (cursor_le32(&header) != GO_1_20_MAGIC || cursor_le16(&header) != 0)
        return false;
    uint8_t pc_unit = cursor_u8(&header);
    if (!pc_unit || cursor_u8(&header) != word_size)
        return false;
    uint64_t function_count = cursor_le(&header, word_size);
    cursor_array(&header, 2, word_size); // The number of files, and a word that 1.26 left empty.
    uint64_t names = cursor_le(&header, word_size);
    uint64_t units = cursor_le(&header, word_size);
    uint64_t files = cursor_le(&header, word_size);
    uint64_t runs = cursor_le(&header, word_size);
    uint64_t functions = cursor_le(&header, word_size);
    if (module_word(module, MODULE_NAMES, word_size) != address + names ||
        function_count >= UINT32_MAX)
        return false;
    *ret = (struct go_table){
        .names = strings_between(whole, names, units),
        .units = rest_from(whole, units),
        .files = strings_between(whole, files, runs),
        .runs = rest_from(whole, runs),
        .functions = rest_from(whole, functions),
        .function_data = bytes_from(binary, module_word(module, MODULE_FUNCTION_DATA, word_size)),
        .text_start = module_word(module, MODULE_TEXT, word_size),
        .function_count = function_count,
        .pc_unit = pc_unit,
    };
    return cursor_expect(&ret->functions, function_count + 1, sizeof(struct function_slot));
}

// lld leaves the pointers of a position-independent program as zeros, for the loader to fill in.
static void relocate(const elf_file *binary, uint64_t address, uint8_t *copy, size_t size) {
    struct cursor relocations = elf_file_contents(binary, ".rela.dyn");
    while (cursor_left(&relocations) >= sizeof(Elf64_Rela)) {
        uint64_t offset = cursor_le64(&relocations) - address;
        uint64_t symbol = ELF64_R_SYM(cursor_le64(&relocations));
        const void *addend = cursor_bytes(&relocations, sizeof(uint64_t));
        if (!symbol && offset < size && size - offset >= sizeof(uint64_t))
            memcpy(copy + offset, addend, sizeof(uint64_t));
    }
}

// The search starts from the module, because external linkers merge the table's own section into
// another. Before Go 1.26, the module lies among other variables.
bool go_table_open(const elf_file *binary, struct go_table *ret) {
    const char *name = elf_file_section(binary, ".go.module", NULL) ? ".go.module" : ".noptrdata";
    struct cursor contents = elf_file_contents(binary, name);
    GElf_Shdr section;
    if (!cursor_left(&contents) || !elf_file_section(binary, name, &section))
        return false;
    size_t word_size = binary->header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
    g_autofree uint8_t *copy = g_memdup2(contents.data, contents.size);
    if (word_size == 8)
        relocate(binary, section.sh_addr, copy, contents.size);
    for (struct cursor words = cursor_over(copy, contents.size); cursor_left(&words);
         cursor_bytes(&words, word_size))
        if (read_module(binary, words, word_size, ret))
            return true;
    return false;
}

static const struct function_slot *slots_of(const struct go_table *table) {
    return (const struct function_slot *)table->functions.data;
}

static uint32_t list_item(struct cursor *record, uint32_t count, size_t index, uint32_t absent) {
    struct cursor list = cursor_slice(record, count * (uint64_t)sizeof(uint32_t));
    cursor_array(&list, index, sizeof(uint32_t));
    uint32_t item = cursor_le32(&list);
    return list.failed ? absent : item;
}

bool go_table_function(const struct go_table *table, size_t index, struct go_function *ret) {
    g_assert(index < table->function_count);
    const struct function_slot *slot = &slots_of(table)[index];
    *ret = (struct go_function){.entry = table->text_start + slot[0].entry,
                                .end = table->text_start + slot[1].entry};
    struct cursor record = at_offset(table->functions, slot->record);
    uint32_t entry = cursor_le32(&record);
    ret->name = string_at(&table->names, cursor_le32(&record));
    cursor_array(&record, 2, sizeof(uint32_t)); // The size of arguments, and where defers return.
    ret->runs[GO_FRAME_SIZE] = cursor_le32(&record);
    ret->runs[GO_FILE] = cursor_le32(&record);
    ret->runs[GO_LINE] = cursor_le32(&record);
    uint32_t pc_data_count = cursor_le32(&record);
    ret->unit = cursor_le32(&record);
    ret->start_line = cursor_le32(&record);
    ret->kind = cursor_u8(&record);
    ret->flags = cursor_u8(&record);
    cursor_u8(&record);
    uint8_t data_count = cursor_u8(&record);
    ret->runs[GO_INLINED_CALL] = list_item(&record, pc_data_count, PC_DATA_INLINED_CALL, 0);
    ret->inline_tree = list_item(&record, data_count, FUNCTION_DATA_INLINE_TREE, NO_FUNCTION_DATA);
    return !record.failed && ret->name && entry == slot->entry && ret->entry <= ret->end;
}

bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *ret) {
    size_t started =
        COUNT_UP_TO(slots_of(table), table->function_count, .entry, address - table->text_start);
    return started && go_table_function(table, started - 1, ret) && address >= ret->entry &&
           address < ret->end;
}

struct go_runs go_function_runs(const struct go_table *table, const struct go_function *function,
                                enum go_property property) {
    uint32_t offset = function->runs[property];
    return (struct go_runs){.end = function->entry,
                            .value = -1,
                            .bytes = offset ? at_offset(table->runs, offset) : cursor_over(NULL, 0),
                            .limit = function->end,
                            .steps_left = 2 * (function->end - function->entry),
                            .pc_unit = table->pc_unit};
}

// A run is a zigzag-coded change of the value, then a length. Only the first may change nothing.
bool go_runs_next(struct go_runs *runs) {
    uint32_t change = cursor_uleb(&runs->bytes);
    if (!change && runs->has_started)
        return false;
    uint32_t length = cursor_uleb(&runs->bytes);
    if (runs->bytes.failed || runs->end >= runs->limit || runs->steps_left == 0)
        return false;
    runs->steps_left--;
    runs->has_started = true;
    runs->value = (int32_t)((uint32_t)runs->value + (-(change & 1) ^ (change >> 1)));
    runs->end += MIN((uint64_t)length * runs->pc_unit, runs->limit - runs->end);
    return true;
}

bool go_function_frame_size(const struct go_table *table, const struct go_function *function,
                            uint64_t address, uint32_t *ret) {
    struct go_runs runs = go_function_runs(table, function, GO_FRAME_SIZE);
    while (go_runs_next(&runs)) {
        if (address < runs.end) {
            *ret = runs.value;
            return runs.value >= 0;
        }
    }
    return false;
}

const char *go_function_file(const struct go_table *table, const struct go_function *function,
                             int32_t file) {
    struct cursor unit = table->units;
    cursor_array(&unit, (uint64_t)function->unit + (uint32_t)file, sizeof(uint32_t));
    uint32_t offset = cursor_le32(&unit);
    return file < 0 || unit.failed ? NULL : string_at(&table->files, offset);
}

bool go_function_inlined_call(const struct go_table *table, const struct go_function *function,
                              int32_t index, struct go_inlined_call *ret) {
    struct cursor call = at_offset(table->function_data, function->inline_tree);
    cursor_array(&call, (uint32_t)index, INLINED_CALL_SIZE);
    uint32_t padded_kind = cursor_le32(&call);
    ret->kind = padded_kind;
    ret->name = string_at(&table->names, cursor_le32(&call));
    uint32_t call_offset = cursor_le32(&call);
    ret->call_address = function->entry + call_offset;
    ret->start_line = cursor_le32(&call);
    return !call.failed && index >= 0 && padded_kind <= UINT8_MAX && ret->name &&
           call_offset < function->end - function->entry;
}
