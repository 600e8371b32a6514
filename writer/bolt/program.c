#include "writer/bolt/program.h"

static fdotap_error *read_translation(const elf_file *binary, bat **ret) {
    Elf_Data *note = elf_rawdata(elf_file_section(binary, BAT_SECTION, NULL), NULL);
    if (note)
        return error_in(bat_parse(note->d_buf, note->d_buf ? note->d_size : 0, ret), "%s",
                        binary->path);
    if (elf_file_section(binary, ".bolt.org.text", NULL) ||
        elf_file_section(binary, ".bolt.org.eh_frame", NULL))
        return error_with_hint(
            error_new(FDOTAP_ERR_UNSUPPORTED,
                      "%s was optimized by llvm-bolt without address translation", binary->path),
            "record the original binary, or give llvm-bolt --enable-bat and record its output");
    return NULL;
}

fdotap_error *bolt_program_open(const elf_file *binary, bolt_program **ret) {
    g_autoptr(bolt_program) program = g_new0(bolt_program, 1);
    TRY(bolt_functions_load(binary, &program->functions));
    TRY(read_translation(binary, &program->translation));
    *ret = g_steal_pointer(&program);
    return NULL;
}

void bolt_program_free(bolt_program *program) {
    if (!program)
        return;
    for (size_t i = 0; program->blocks && i < program->functions->count; i++)
        function_blocks_deinit(&program->blocks[i]);
    g_free(program->blocks);
    decoder_free(program->code);
    bat_free(program->translation);
    bolt_functions_free(program->functions);
    g_free(program);
}

// False if it is the branch that is placed already.
static bool find_ends(const bolt_program *program, const struct branch_count *branch,
                      struct placed_branch *placed) {
    if (branch->source == placed->source && branch->target == placed->target)
        return false;
    const struct bolt_function *from =
        bolt_function_at(program->functions, branch->source, placed->from);
    *placed = (struct placed_branch){branch->source, branch->target, from,
                                     bolt_function_at(program->functions, branch->target, from)};
    return true;
}

// Assembly may branch from anywhere into the middle of a function. Decoding the whole binary would
// find all such entries; the profile points out those that matter.
static bool is_side_entry(const bolt_program *program, const struct placed_branch *placed) {
    struct instruction at;
    return placed->from && placed->to && placed->from != placed->to &&
           placed->target != placed->to->address &&
           decoder_at(program->code, placed->source, &at) && instruction_is_direct(&at) &&
           at.target == placed->target;
}

fdotap_error *bolt_program_find_blocks(bolt_program *program, const GArray *branches) {
    TRY(decoder_open(program->functions->binary, &program->code));
    g_autofree bool *is_wanted = g_new0(bool, program->functions->count);
    g_autoptr(GArray) entries = g_array_new(false, false, sizeof(uint64_t));
    struct placed_branch placed = {0};
    for (size_t i = 0; i < branches->len; i++) {
        if (!find_ends(program, &g_array_index(branches, struct branch_count, i), &placed))
            continue;
        if (placed.from)
            is_wanted[bolt_program_index(program, placed.from)] = true;
        if (placed.to)
            is_wanted[bolt_program_index(program, placed.to)] = true;
        if (is_side_entry(program, &placed))
            g_array_append_val(entries, placed.target);
    }
    program->blocks = g_new0(struct function_blocks, program->functions->count);
    blocks_find(program->functions, program->code, is_wanted, entries, program->blocks);
    return NULL;
}

const struct bat_function *bolt_program_translation(const bolt_program *program,
                                                    const struct bolt_function *function) {
    return program->translation ? bat_function_at(program->translation, function->address) : NULL;
}

bool bolt_program_has_instruction(const bolt_program *program, const struct bolt_function *function,
                                  uint64_t address) {
    const uint8_t *marks =
        function ? program->blocks[bolt_program_index(program, function)].marks : NULL;
    return !marks || (bolt_function_holds(function, address) &&
                      marks[address - function->address] & MARK_INSTRUCTION);
}

static bool starts_original_block(const struct bat_function *translation, uint64_t offset) {
    const struct bat_entry *entries = translation->entries;
    for (size_t i = bat_entries_up_to(translation, offset); i && entries[i - 1].output == offset;
         i--)
        if (!entries[i - 1].is_branch)
            return true;
    return false;
}

// Between functions, llvm-bolt checks nothing. Within one, it needs the edge to exist.
static bool may_reach_indirectly(const bolt_program *program, const struct placed_branch *placed,
                                 const struct instruction *at) {
    const struct bolt_function *function = placed->from;
    const struct function_blocks *blocks = &program->blocks[bolt_program_index(program, function)];
    uint64_t offset = placed->target - function->address;
    if (placed->to != function || !offset || !blocks->marks)
        return true;
    if (at->kind == INSTRUCTION_CALL)
        return blocks->marks[offset] & MARK_ENTRY;
    const struct bat_function *translation = bolt_program_translation(program, function);
    if (translation)
        return starts_original_block(translation, offset);
    return !blocks->has_tables || blocks->marks[offset] & (MARK_INDIRECT | MARK_ENTRY);
}

void bolt_program_place(const bolt_program *program, const struct branch_count *branch,
                        struct placed_branch *placed) {
    if (!find_ends(program, branch, placed))
        return;
    placed->is_return = placed->source == SOURCE_RETURN;
    placed->is_impossible = !bolt_program_has_instruction(program, placed->from, placed->source) ||
                            !bolt_program_has_instruction(program, placed->to, placed->target);
    struct instruction at;
    if (!placed->from || placed->is_impossible || !decoder_at(program->code, placed->source, &at))
        return;
    if (at.kind == INSTRUCTION_RETURN)
        placed->is_return = true;
    else if (instruction_is_direct(&at))
        placed->is_impossible = at.target != placed->target;
    else
        placed->is_impossible =
            !instruction_is_branch(&at) || !may_reach_indirectly(program, placed, &at);
}
