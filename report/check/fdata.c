// fdata names places by their offsets in a function. llvm-bolt drops all of a function's counts as
// soon as one of its edges does not exist, and so does this check.
#include "report/check/formats.h"

#include "symbolizer/bolt_readiness.h"
#include "writer/bolt/names.h"
#include "writer/bolt/program.h"

DEFINE_ARRAY(record_array, struct fdata_record);

// What is known of one name of the profile.
struct named {
    const struct bolt_function *function; // NULL if the build lacks it.
    double counts, lost;
    bool is_stale;
};

struct checker {
    const fdata *profile;
    bolt_program *program;
    struct named *names; // By the profile's numbers.
};

// These suffixes end in a number that changes from build to build, and which llvm-bolt ignores.
static char *without_unstable_suffix(const char *name) {
    static const char *const suffixes[] = {".__uniq.", ".lto_priv.", ".constprop.", ".llvm."};
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        const char *found = strstr(name, suffixes[i]);
        if (found)
            return g_strndup(name, found - name + strlen(suffixes[i]));
    }
    return NULL;
}

static void index_functions(const bolt_functions *functions, bool with_files, GHashTable *index) {
    g_autoptr(bolt_names) names = bolt_names_new(functions, with_files);
    for (size_t i = 0; i < functions->count; i++)
        bolt_names_want_function(names, &functions->all[i]);
    bolt_names_number(names);
    for (size_t i = 0; i < functions->count; i++) {
        char *name = bolt_name_of_function(names, &functions->all[i]);
        char *stable = without_unstable_suffix(name);
        if (stable)
            g_hash_table_insert(index, stable, &functions->all[i]);
        g_hash_table_insert(index, name, &functions->all[i]);
    }
}

static void find_functions(struct checker *checker) {
    g_autoptr(GHashTable) index = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    index_functions(checker->program->functions, false, index);
    index_functions(checker->program->functions, true, index);
    for (size_t i = FDATA_UNKNOWN + 1; i < checker->profile->names->len; i++) {
        const char *name = checker->profile->names->pdata[i];
        g_autofree char *stable = without_unstable_suffix(name);
        checker->names[i].function =
            g_hash_table_lookup(index, name) ?: g_hash_table_lookup(index, stable ?: name);
    }
}

// ADDRESS_OUTSIDE if the build has no such place.
static uint64_t address_of(const struct checker *checker, struct fdata_place place) {
    const struct bolt_function *function = checker->names[place.name].function;
    return function && place.offset < function->end - function->address
               ? function->address + place.offset
               : ADDRESS_OUTSIDE;
}

static fdotap_error *find_blocks(const struct checker *checker, const record_array *records) {
    g_autoptr(GArray) branches = g_array_new(false, false, sizeof(struct branch_count));
    for (size_t i = 0; i < records->count; i++) {
        struct branch_count branch = {
            .source = address_of(checker, records->items[i].from),
            .target = address_of(checker, records->items[i].to),
        };
        g_array_append_val(branches, branch);
    }
    return bolt_program_find_blocks(checker->program, branches);
}

static bool has_instruction(const struct checker *checker, struct fdata_place place) {
    uint64_t address = address_of(checker, place);
    return address != ADDRESS_OUTSIDE &&
           bolt_program_has_instruction(checker->program, checker->names[place.name].function,
                                        address);
}

// Whether the block, from that address on, has a branch that can lead to the target.
static bool branches_to(const decoder *code, uint64_t address, uint64_t last, uint64_t target) {
    for (struct instruction at; address <= last && decoder_at(code, address, &at);
         address += at.length)
        if (instruction_is_branch(&at) &&
            (instruction_is_direct(&at) ? at.target == target : at.kind != INSTRUCTION_CALL))
            return true;
    return false;
}

static bool has_edge(const struct checker *checker, const struct fdata_record *record) {
    const bolt_program *program = checker->program;
    const struct bolt_function *function = checker->names[record->from.name].function;
    if (address_of(checker, record->from) == ADDRESS_OUTSIDE ||
        !has_instruction(checker, record->to))
        return false;
    const struct function_blocks *blocks = &program->blocks[bolt_program_index(program, function)];
    if (!blocks->marks || record->to.offset == 0) // llvm-bolt skips it, or this is a recursion.
        return true;
    const struct block *from = block_at(blocks, record->from.offset);
    const struct block *to = block_at(blocks, record->to.offset);
    if (record->from.offset != from->last && !has_instruction(checker, record->from))
        return false;
    if (to == from + 1 && to->run == from->run && to->start == record->to.offset)
        return true;
    return branches_to(program->code, function->address + record->from.offset,
                       function->address + from->last, function->address + record->to.offset);
}

// A call or jump to another function costs only its own count if it is gone.
static bool has_exit(const struct checker *checker, const struct fdata_record *record) {
    struct instruction at;
    if (!has_instruction(checker, record->from) ||
        !decoder_at(checker->program->code, address_of(checker, record->from), &at))
        return false;
    if (record->to.name != FDATA_UNKNOWN && !checker->names[record->to.name].function)
        return false;
    if (checker->profile->is_translated) // Its sources may be the starts of blocks.
        return true;
    return instruction_is_branch(&at) &&
           (!instruction_is_direct(&at) || record->to.name == FDATA_UNKNOWN ||
            bolt_function_at(checker->program->functions, at.target, NULL) ==
                checker->names[record->to.name].function);
}

static void check_record(const struct checker *checker, const struct fdata_record *record) {
    struct named *owner = &checker->names[fdata_owner(record)];
    owner->counts += (double)record->count;
    if (!owner->function)
        return;
    bool fits = true;
    if (record->kind == FDATA_SAMPLE)
        owner->is_stale |=
            !checker->profile->is_translated && !has_instruction(checker, record->from);
    else if (record->from.name == record->to.name)
        owner->is_stale |= !has_edge(checker, record);
    else if (record->from.name == FDATA_UNKNOWN)
        fits = checker->profile->is_translated || has_instruction(checker, record->to);
    else
        fits = has_exit(checker, record);
    if (!fits)
        owner->lost += (double)record->count;
}

fdotap_error *fit_fdata(const fdata *profile, const char *binary, profile_fit *fit) {
    g_autoptr(elf_file) file = NULL;
    g_autoptr(bolt_program) program = NULL;
    TRY(elf_file_open(binary, &file));
    fdotap_error *rewritten = bolt_check_original(file);
    if (rewritten)
        return error_with_hint(rewritten, "fdata describes the binary that the linker made");
    TRY(bolt_program_open(file, &program));
    g_autofree struct named *names = g_new0(struct named, profile->names->len);
    struct checker checker = {.profile = profile, .program = program, .names = names};
    find_functions(&checker);
    g_autoptr(record_array) records = (record_array *)fdata_records(profile);
    TRY(find_blocks(&checker, records));
    for (size_t i = 0; i < records->count; i++)
        if (records->items[i].kind != FDATA_MEMORY)
            check_record(&checker, &records->items[i]);

    for (size_t i = FDATA_UNKNOWN + 1; i < profile->names->len; i++) {
        const struct named *named = &names[i];
        struct function_loss loss = {
            .name = profile->names->pdata[i],
            .counts = named->function && !named->is_stale ? named->lost : named->counts,
            .cause = !named->function  ? LOSS_MISSING
                     : named->is_stale ? LOSS_CHANGED
                                       : LOSS_CALLS,
        };
        fit->counts += named->counts;
        fit->functions += named->counts > 0;
        if (loss.counts > 0)
            loss_array_append(fit->losses, loss);
    }
    return NULL;
}
