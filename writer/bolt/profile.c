#include "writer/bolt/profile.h"

#include "core/log.h"
#include "core/numbers.h"
#include "symbolizer/symbols.h"
#include "writer/bolt/names.h"

#include <inttypes.h>
#include <string.h>

// Until names are made, a record's name is a subject: 1 + the index of a function or, after those,
// of a data object.
struct builder {
    bolt_program *program;
    GArray *records;    // struct fdata_record.
    GPtrArray *objects; // struct symbol.
    uint64_t entries, impossible, broken_traces;
};

static uint32_t subject_of(const struct builder *b, const struct bolt_function *function) {
    const struct bat_function *translation = bolt_program_translation(b->program, function);
    if (translation)
        function =
            bolt_function_at(b->program->functions, translation->parent, function) ?: function;
    return bolt_program_index(b->program, function) + 1;
}

static struct fdata_place place_of(const struct builder *b, const struct bolt_function *function,
                                   uint64_t address, bool is_source) {
    if (!function)
        return (struct fdata_place){.name = FDATA_UNKNOWN};
    const struct bat_function *translation = bolt_program_translation(b->program, function);
    uint64_t offset = address - function->address;
    return (struct fdata_place){translation ? bat_translate(translation, offset, is_source)
                                            : offset,
                                subject_of(b, function)};
}

static void add_fall_through(struct builder *b, uint32_t subject, uint64_t from, uint64_t to,
                             uint64_t count) {
    struct fdata_record record = {FDATA_BRANCH, {from, subject}, {to, subject}, count};
    g_array_append_val(b->records, record);
}

// In rewritten code, records go from the start of one original block to the start of the next.
static void add_translated_trace(struct builder *b, const struct bolt_function *function,
                                 const struct bat_function *translation, uint64_t start,
                                 uint64_t end, uint64_t count) {
    const struct bat_entry *entries = translation->entries;
    size_t next = bat_entries_up_to(translation, start);
    while (next && entries[next - 1].is_branch)
        next--;
    if (!next || start >= end)
        return;
    uint32_t subject = subject_of(b, function), from = entries[next - 1].input;
    for (; next < translation->entry_count && entries[next].output <= end; next++) {
        if (entries[next].is_branch)
            continue;
        add_fall_through(b, subject, from, entries[next].input, count);
        from = entries[next].input;
    }
}

// A return to the start of a block is also a fall out of the block that ends with the call. Returns
// from other binaries look like jumps, so there the target has to be no entry of any other kind.
static bool continues_call(const struct placed_branch *placed, const struct function_blocks *blocks,
                           const struct block *first) {
    return placed->source != SOURCE_UNSTATED && !bolt_function_holds(placed->to, placed->source) &&
           placed->target == placed->to->address + first->start && first != blocks->blocks &&
           first[-1].ends_in_call &&
           (placed->is_return || !(blocks->marks[first->start] & MARK_ENTRY));
}

// False if the code cannot run straight from the branch's target to the next source.
static bool add_trace(struct builder *b, const struct placed_branch *placed,
                      const struct branch_count *branch) {
    const struct bolt_function *function = placed->to;
    const struct function_blocks *blocks =
        &b->program->blocks[bolt_program_index(b->program, function)];
    if (!blocks->marks)
        return true;
    if (branch->next_source < branch->target ||
        !bolt_program_has_instruction(b->program, function, branch->next_source))
        return false;
    uint64_t start = branch->target - function->address;
    uint64_t end = branch->next_source - function->address;
    struct block *first = block_at(blocks, start), *last = block_at(blocks, end);
    if (first->run != last->run)
        return false;
    const struct bat_function *translation = bolt_program_translation(b->program, function);
    if (translation) {
        add_translated_trace(b, function, translation, start - placed->is_return, end,
                             branch->count);
        return true;
    }
    for (first -= continues_call(placed, blocks, first); first < last; first++)
        first->falls = saturating_add(first->falls, branch->count);
    return true;
}

static void add_taken(struct builder *b, const struct placed_branch *placed, uint64_t count,
                      uint64_t mispredicts) {
    if (placed->is_return || placed->source == SOURCE_UNSTATED ||
        placed->source == SOURCE_OTHER_FUNCTION || (!placed->from && !placed->to))
        return;
    struct fdata_record record = {FDATA_BRANCH, place_of(b, placed->from, placed->source, true),
                                  place_of(b, placed->to, placed->target, false), count,
                                  mispredicts};
    g_array_append_val(b->records, record);
}

static void add_counted_falls(struct builder *b) {
    for (size_t i = 0; i < b->program->functions->count; i++) {
        const struct function_blocks *blocks = &b->program->blocks[i];
        for (size_t k = 0; k < blocks->count; k++)
            if (blocks->blocks[k].falls)
                add_fall_through(b, i + 1, blocks->blocks[k].last, blocks->blocks[k + 1].start,
                                 blocks->blocks[k].falls);
    }
}

static fdotap_error *add_branches(struct builder *b, const GArray *branches) {
    TRY(bolt_program_find_blocks(b->program, branches));
    struct placed_branch placed = {0};
    const struct branch_count *all = (struct branch_count *)branches->data;
    for (size_t i = 0; i < branches->len;) {
        bolt_program_place(b->program, &all[i], &placed);
        uint64_t count = 0, mispredicts = 0;
        for (;
             i < branches->len && all[i].source == placed.source && all[i].target == placed.target;
             i++) {
            count = saturating_add(count, all[i].count);
            mispredicts = saturating_add(mispredicts, all[i].mispredicts);
            if (!placed.is_impossible && placed.to && all[i].next_source != ADDRESS_NONE &&
                !add_trace(b, &placed, &all[i]))
                b->broken_traces = saturating_add(b->broken_traces, all[i].count);
        }
        b->entries = saturating_add(b->entries, count);
        if (placed.is_impossible)
            b->impossible = saturating_add(b->impossible, count);
        else
            add_taken(b, &placed, count, mispredicts);
    }
    add_counted_falls(b);
    return NULL;
}

// A little noise is normal in hardware. Much of it means that other code ran.
static fdotap_error *judge_noise(const struct builder *b, const elf_file *binary) {
    if (b->impossible > b->entries / 2)
        return error_with_hint(error_new(FDOTAP_ERR_MISMATCH,
                                         "%s: %" PRIu64 " of %" PRIu64
                                         " recorded branches do not exist in its code",
                                         binary->path, b->impossible, b->entries),
                               "name the very build that was recorded");
    if (b->impossible || b->broken_traces)
        log_message(saturating_add(b->impossible, b->broken_traces) > b->entries / 20
                        ? FDOTAP_LOG_WARNING
                        : FDOTAP_LOG_INFO,
                    "%s: of %" PRIu64 " branch entries, left out %" PRIu64
                    " that the code cannot take, and the fall-throughs of %" PRIu64
                    " that do not lead to the next entry",
                    binary->path, b->entries, b->impossible, b->broken_traces);
    return NULL;
}

static void add_samples(struct builder *b, const GArray *ips) {
    const struct bolt_function *function = NULL;
    for (size_t i = 0; i < ips->len; i++) {
        const struct ip_count *ip = &g_array_index(ips, struct ip_count, i);
        if (!(function = bolt_function_at(b->program->functions, ip->address, function)))
            continue;
        struct fdata_record record = {FDATA_SAMPLE, place_of(b, function, ip->address, false),
                                      .count = ip->count};
        g_array_append_val(b->records, record);
    }
}

// Data without a symbol, such as a jump table, goes by its address.
static struct fdata_place place_of_data(struct builder *b, symbols *index, uint64_t address) {
    const struct symbol *object = symbols_data_at(index, address);
    if (!object)
        return (struct fdata_place){address, FDATA_UNKNOWN};
    if (!b->objects->len || b->objects->pdata[b->objects->len - 1] != object)
        g_ptr_array_add(b->objects, (void *)object);
    return (struct fdata_place){address - object->address,
                                b->program->functions->count + b->objects->len};
}

static void add_loads(struct builder *b, symbols *index, const GArray *accesses) {
    size_t before = b->records->len;
    const struct bolt_function *function = NULL;
    for (size_t i = 0; i < accesses->len; i++) {
        const struct access_count *access = &g_array_index(accesses, struct access_count, i);
        function = bolt_function_at(b->program->functions, access->site, function);
        if (!function || access->region != REGION_STATIC || access->count <= access->stores)
            continue;
        struct fdata_record record = {FDATA_MEMORY, place_of(b, function, access->site, false),
                                      place_of_data(b, index, access->data),
                                      access->count - access->stores};
        g_array_append_val(b->records, record);
    }
    if (b->records->len == before)
        log_warning("%s: no memory records, as no load of its static data was sampled%s",
                    b->program->functions->binary->path,
                    accesses->len ? "" : "; record with --loads");
}

// The format has no escape for the end of a line, so such a name stays unknown.
static uint32_t number_of(fdata *profile, char *name) {
    uint32_t number = !*name || strpbrk(name, "\n\r") ? FDATA_UNKNOWN : fdata_name(profile, name);
    g_free(name);
    return number;
}

// For each subject that is in use, the number of its name.
static uint32_t *name_subjects(const struct builder *b, fdata *profile) {
    const bolt_functions *functions = b->program->functions;
    uint32_t *numbers = g_new0(uint32_t, 1 + functions->count + b->objects->len);
    for (size_t i = 0; i < b->records->len; i++) {
        const struct fdata_record *record = &g_array_index(b->records, struct fdata_record, i);
        numbers[record->from.name] = numbers[record->to.name] = 1;
    }
    numbers[0] = FDATA_UNKNOWN;
    uint32_t *of_function = numbers + 1, *of_object = of_function + functions->count;
    const struct symbol *const *objects = (const struct symbol **)b->objects->pdata;
    g_autoptr(bolt_names) names = bolt_names_new(functions, profile->is_translated);
    for (size_t i = 0; i < functions->count; i++)
        if (of_function[i])
            bolt_names_want_function(names, &functions->all[i]);
    for (size_t i = 0; i < b->objects->len; i++)
        bolt_names_want_symbol(names, objects[i]->name);
    bolt_names_number(names);
    for (size_t i = 0; i < functions->count; i++)
        if (of_function[i])
            of_function[i] = number_of(profile, bolt_name_of_function(names, &functions->all[i]));
    for (size_t i = 0; i < b->objects->len; i++)
        of_object[i] =
            number_of(profile, bolt_name_of_data(names, objects[i]->name, objects[i]->address));
    return numbers;
}

static void name_records(const struct builder *b, fdata *profile) {
    g_autofree uint32_t *numbers = name_subjects(b, profile);
    for (size_t i = 0; i < b->records->len; i++) {
        struct fdata_record *record = &g_array_index(b->records, struct fdata_record, i);
        record->from.name = numbers[record->from.name];
        record->to.name = numbers[record->to.name];
    }
}

// With perf2bolt's trailing colon. llvm-bolt scales samples by what it finds in the name.
static void name_events(fdata *profile, const char *events) {
    g_auto(GStrv) list = g_strsplit(events, " ", -1);
    for (char **event = list; *event; event++) {
        char *name = g_strconcat(*event, g_str_has_suffix(*event, ":") ? "" : ":", NULL);
        g_tree_insert(profile->events, g_strdelimit(name, "\t\r\n\\", '_'), NULL);
    }
}

fdotap_error *bolt_no_samples(const elf_file *binary) {
    return error_with_hint(
        error_new(FDOTAP_ERR_NO_SAMPLES, "no samples fall into the functions of %s", binary->path),
        "record for longer, or name the binary that does the work with --binary");
}

fdotap_error *bolt_profile_build(const elf_file *binary, const struct bolt_counts *counts,
                                 fdata **ret) {
    g_autoptr(bolt_program) program = NULL;
    TRY(bolt_program_open(binary, &program));
    g_autoptr(fdata) profile = fdata_new();
    profile->is_sampled = !counts->branches->len;
    profile->is_translated = program->translation;
    g_autoptr(GArray) records = g_array_new(false, false, sizeof(struct fdata_record));
    g_autoptr(GPtrArray) objects = g_ptr_array_new();
    struct builder b = {program, records, objects};
    if (profile->is_sampled) {
        add_samples(&b, counts->ips);
        if (counts->event)
            name_events(profile, counts->event);
    } else {
        TRY(add_branches(&b, counts->branches));
        TRY(judge_noise(&b, binary));
    }
    g_autoptr(symbols) index = counts->accesses ? symbols_load(binary, NULL) : NULL;
    if (counts->accesses)
        add_loads(&b, index, counts->accesses);
    if (!records->len)
        return bolt_no_samples(binary);
    name_records(&b, profile);
    g_clear_pointer(&program, bolt_program_free); // So that its memory serves the table.
    fdata_add(profile, records);
    *ret = g_steal_pointer(&profile);
    return NULL;
}
