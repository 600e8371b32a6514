#include "writer/sample/executed_code.h"

#include "core/log.h"
#include "core/numbers.h"
#include "core/sorted.h"
#include "symbolizer/language.h"
#include "symbolizer/pseudo_probes.h"
#include "symbolizer/symbol_table.h"
#include "writer/binary_choice.h"
#include "writer/sample/sampled_functions.h"

#include <string.h>

// What one plain sample adds to a block of one instruction. Longer blocks need the precision.
enum { SAMPLE_WEIGHT = 16 };

static void executed_code_free(executed_code *code) {
    g_clear_pointer(&code->stacks, inline_stacks_free);
    g_clear_pointer(&code->symbols, symbols_free);
    g_clear_pointer(&code->debug, debug_info_free);
    g_array_unref(code->addresses);
    g_array_unref(code->instructions);
    g_array_unref(code->branches);
    g_clear_pointer(&code->contexts, context_profile_free);
    g_free(code->stretches);
    g_free(code);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(executed_code, executed_code_free)

// llvm-bolt leaves its command line in a note.
static fdotap_error *refuse_stale_bolt_output(const elf_file *binary) {
    static const char flag[] = "-update-debug-sections";
    Elf_Scn *section = elf_file_section(binary, ".note.bolt_info", NULL);
    Elf_Data *note = section ? elf_rawdata(section, NULL) : NULL;
    if (!note || !note->d_buf || memmem(note->d_buf, note->d_size, flag, strlen(flag)))
        return NULL;
    return error_with_hint(error_new(FDOTAP_ERR_NO_SYMBOLS,
                                     "%s: llvm-bolt moved its code without its debug information",
                                     binary->path),
                           "profile the binary from before llvm-bolt, or give llvm-bolt -%s", flag);
}

static bool has_symbol(const elf_file *file, const char *name) {
    g_auto(symbol_table) table = symbol_table_open(file->elf, SHT_SYMTAB);
    for (size_t i = 0; i < table.count; i++) {
        struct table_symbol symbol = symbol_table_get(&table, i);
        if (symbol.type != STT_FUNC && strcmp(symbol.name, name) == 0)
            return true;
    }
    return false;
}

static fdotap_error *open_binary(const writer_job *job, executed_code *code) {
    TRY(conversion_debug_info(job, &code->debug));
    const elf_file *symbol_file = debug_info_symbol_file(code->debug);
    code->has_probes = pseudo_probes_are_in(job->binary) || pseudo_probes_are_in(symbol_file);
    TRY(refuse_stale_bolt_output(job->binary));
    TRY(debug_info_require(code->debug));
    code->symbols = symbols_load(job->binary, symbol_file->elf);
    code->is_flow_sensitive = has_symbol(symbol_file, "__llvm_fs_discriminator__");
    return NULL;
}

static void relocate_counts(const writer_job *job, context_count_array *counts) {
    const struct table_weight *weight = &job->recorded->branch_weight;
    double scale = table_weight_scale(weight, weight);
    for (guint i = 0; i < counts->count; i++) {
        struct context_count *row = &counts->items[i];
        row->from = writer_job_address(job, row->from);
        row->to = writer_job_address(job, row->to);
        row->count = scale == 1 ? row->count : scale_count(row->count, scale);
    }
}

static context_profile *load_contexts(const writer_job *job) {
    context_profile *recorded = context_profile_new(job->recorded);
    for (guint i = 1; i < recorded->contexts->count; i++) {
        // The call may be the last instruction of its segment.
        uint64_t *after_call = &recorded->contexts->items[i].return_offset;
        *after_call = writer_job_address(job, *after_call - 1) + 1;
    }
    relocate_counts(job, recorded->ranges);
    relocate_counts(job, recorded->branches);
    return recorded;
}

// NO_INSTRUCTION if there is none.
static uint32_t last_at_or_before(const executed_code *code, uint64_t address) {
    const uint64_t *all = (const uint64_t *)code->addresses->data;
    return COUNT_UP_TO(all, code->addresses->len, , address) - 1;
}

uint32_t executed_code_find(const executed_code *code, uint64_t address) {
    uint32_t index = last_at_or_before(code, address);
    return index != NO_INSTRUCTION && address_at(code, index) == address ? index : NO_INSTRUCTION;
}

uint32_t executed_code_call_before(const executed_code *code, uint64_t address) {
    uint32_t index = last_at_or_before(code, address - 1);
    if (index == NO_INSTRUCTION)
        return NO_INSTRUCTION;
    const struct counted_instruction *call = instruction_at(code, index);
    bool returns_there = address_at(code, index) + call->length == address;
    return call->kind == INSTRUCTION_CALL && returns_there ? index : NO_INSTRUCTION;
}

struct direct_jump {
    uint32_t index;
    uint64_t target;
};

// Steps over bytes that are no instruction, as a disassembler does.
static void decode_range(executed_code *code, const decoder *decode, struct code_range range,
                         GArray *jumps) {
    bool starts_block = true;
    for (uint64_t address = range.start; address < range.end;) {
        struct instruction found;
        if (!decoder_at(decode, address, &found)) {
            address++;
            continue;
        }
        uint32_t index = code->addresses->len;
        struct counted_instruction instruction = {
            .jump_target = NO_INSTRUCTION,
            .length = found.length,
            .kind = found.kind,
            .is_direct = instruction_is_direct(&found),
            .starts_block = starts_block,
        };
        g_array_append_val(code->addresses, address);
        g_array_append_val(code->instructions, instruction);
        if (is_jump(&instruction) && instruction.is_direct)
            g_array_append_vals(jumps, &(struct direct_jump){index, found.target}, 1);
        starts_block = is_jump(&instruction) || found.kind >= INSTRUCTION_RETURN;
        address += found.length;
    }
}

static fdotap_error *decode_ranges(const writer_job *job, executed_code *code,
                                   const GArray *ranges) {
    g_autoptr(decoder) decode = NULL;
    TRY(decoder_open(job->binary, &decode));
    g_array_set_size(code->addresses, 0);
    g_array_set_size(code->instructions, 0);
    g_clear_pointer(&code->stacks, inline_stacks_free);
    g_autoptr(GArray) jumps = g_array_new(false, false, sizeof(struct direct_jump));
    for (guint i = 0; i < ranges->len; i++) {
        struct code_range range = g_array_index(ranges, struct code_range, i);
        size_t available;
        if (!elf_file_bytes_at(job->binary, range.start, &available) || range.end < range.start)
            continue;
        range.end = range.start + MIN(range.end - range.start, available);
        decode_range(code, decode, range, jumps);
    }
    for (guint i = 0; i < jumps->len; i++) {
        const struct direct_jump *jump = &g_array_index(jumps, struct direct_jump, i);
        uint32_t target = executed_code_find(code, jump->target);
        instruction_at(code, jump->index)->jump_target = target;
        if (target != NO_INSTRUCTION)
            instruction_at(code, target)->starts_block = true;
    }
    return inline_stacks_find(code->debug, (uint64_t *)code->addresses->data, code->addresses->len,
                              INLINE_STACKS_STATEMENTS, &code->stacks);
}

static fdotap_error *decode_functions(const writer_job *job, executed_code *code) {
    g_autoptr(GArray) ranges = NULL;
    TRY(sampled_functions_find(job, code->contexts, code->debug, code->symbols, &ranges));
    TRY(decode_ranges(job, code, ranges));
    return sampled_functions_complete(ranges, code->stacks) ? decode_ranges(job, code, ranges)
                                                            : NULL;
}

// Numbers the stretches that control can run through without a taken branch. A range across two
// comes from a stack with a missing entry. Like llvm-profgen, this lets an indirect jump pass.
static uint32_t *number_stretches(const executed_code *code) {
    uint32_t *stretches = g_new0(uint32_t, code->instructions->len + 1);
    for (guint i = 1; i < code->instructions->len; i++) {
        const struct counted_instruction *before = instruction_at(code, i - 1);
        bool leaves = before->kind == INSTRUCTION_CALL || before->kind == INSTRUCTION_RETURN ||
                      (before->kind == INSTRUCTION_JUMP && before->is_direct);
        bool has_gap = address_at(code, i - 1) + before->length != address_at(code, i);
        stretches[i] = stretches[i - 1] + (leaves || has_gap);
    }
    return stretches;
}

bool executed_code_runs_straight(const executed_code *code, uint32_t first, uint32_t last) {
    return last != NO_INSTRUCTION && first <= last &&
           code->stretches[first] == code->stretches[last];
}

static void add_branch(executed_code *code, struct counted_branch branch) {
    if (branch.source != NO_INSTRUCTION && is_jump(instruction_at(code, branch.source)))
        instruction_at(code, branch.target)->starts_block = true;
    GArray *all = code->branches;
    struct counted_branch *last =
        all->len ? &g_array_index(all, struct counted_branch, all->len - 1) : NULL;
    if (last && last->source == branch.source && last->target == branch.target)
        last->count = saturating_add(last->count, branch.count);
    else
        g_array_append_val(all, branch);
}

static void count_branches(const writer_job *job, executed_code *code) {
    size_t count = code->instructions->len;
    code->stretches = number_stretches(code);
    g_autofree __int128 *changes = g_new0(__int128, count + 1);
    double all_ranges = 0, bad_ranges = 0;
    for (guint i = 0; i < job->branches->len; i++) {
        const struct branch_count *row = &g_array_index(job->branches, struct branch_count, i);
        uint32_t target = executed_code_find(code, row->target);
        if (target == NO_INSTRUCTION)
            continue;
        if (row->source != ADDRESS_NONE)
            add_branch(code, (struct counted_branch){executed_code_find(code, row->source), target,
                                                     row->count});
        if (row->next_source >= ADDRESS_OUTSIDE)
            continue;
        uint32_t last = executed_code_find(code, row->next_source);
        all_ranges += (double)row->count;
        bool is_given = row->source == ADDRESS_NONE; // By a file of counts, to be taken as it is.
        if (is_given)
            last = last_at_or_before(code, row->next_source);
        if (last == NO_INSTRUCTION || last < target ||
            (!is_given && !executed_code_runs_straight(code, target, last))) {
            bad_ranges += (double)row->count;
            continue;
        }
        instruction_at(code, target)->starts_range = true;
        changes[target] += row->count;
        changes[last + 1] -= row->count;
    }
    __int128 running = 0;
    for (size_t i = 0; i < count; i++) {
        running += changes[i];
        instruction_at(code, i)->count = MIN(running, UINT64_MAX);
    }
    if (bad_ranges > all_ranges / 10)
        log_warning("%s: %.0f%% of the recorded paths do not fit its code and are left out; this "
                    "happens with another build, and with a branch filter other than \"any\"",
                    code->path, 100 * bad_ranges / all_ranges);
}

// Samples pile up behind slow instructions, but all of a block's instructions run equally often.
static void estimate_from_samples(const writer_job *job, executed_code *code) {
    for (guint i = 0; i < job->ips->len; i++) {
        const struct ip_count *sample = &g_array_index(job->ips, struct ip_count, i);
        uint32_t index = executed_code_find(code, sample->address);
        if (index == NO_INSTRUCTION)
            continue;
        add_weighted(&instruction_at(code, index)->count, sample->count, SAMPLE_WEIGHT);
        instruction_at(code, index)->starts_range = true;
    }
    for (guint start = 0, end; start < code->instructions->len; start = end) {
        uint64_t sum = instruction_at(code, start)->count;
        for (end = start + 1;
             end < code->instructions->len && !instruction_at(code, end)->starts_block; end++)
            sum = saturating_add(sum, instruction_at(code, end)->count);
        for (guint i = start; i < end; i++)
            instruction_at(code, i)->count = sum ? MAX(sum / (end - start), 1) : 0;
    }
    code->is_estimated = true;
}

uint64_t executed_code_estimate_calls(const executed_code *code, uint32_t entry) {
    const struct inline_scope *function = function_at(code, entry);
    for (guint i = entry; i < code->instructions->len && function_at(code, i) == function; i++)
        if (instruction_at(code, i)->count)
            return instruction_at(code, i)->count;
    return 0;
}

static fdotap_error *check_coverage(const executed_code *code, const elf_file *binary) {
    double all = 0, located = 0;
    for (guint i = 0; i < code->instructions->len; i++) {
        all += (double)instruction_at(code, i)->count;
        located += code->stacks->locations[i].scope ? (double)instruction_at(code, i)->count : 0;
    }
    if (all == 0)
        return error_with_hint(
            error_new(FDOTAP_ERR_NO_SAMPLES, "%s: no samples fall in its functions", code->path),
            "record for longer, and check with `fdotap report` that this binary ran");
    if (code->has_probes)
        return NULL;
    if (located == 0)
        return error_with_hint(error_new(FDOTAP_ERR_NO_SYMBOLS,
                                         "%s: the code that ran has no debug information",
                                         code->path),
                               "%s", build_hint(language_of(binary), NEED_DEBUG_INFORMATION));
    if (located < all * 0.9)
        log_warning("%s: %.0f%% of the code that ran has no debug information and is left out; %s",
                    code->path, 100 * (1 - located / all),
                    build_hint(language_of(binary), NEED_DEBUG_INFORMATION));
    return inline_stacks_require_decl_lines(code->stacks, binary);
}

static fdotap_error *analyze(writer_job *job, void **ret) {
    g_autoptr(executed_code) code = g_new(executed_code, 1);
    *code = (executed_code){
        .path = job->binary->path,
        .binary = job->binary,
        .addresses = g_array_new(false, false, sizeof(uint64_t)),
        .instructions = g_array_new(false, false, sizeof(struct counted_instruction)),
        .branches = g_array_new(false, false, sizeof(struct counted_branch)),
    };
    TRY(open_binary(job, code));
    if (code->has_probes && job->branches->len && stack_contexts_size(&job->recorded->contexts))
        code->contexts = load_contexts(job);
    TRY(decode_functions(job, code));
    if (job->branches->len)
        count_branches(job, code);
    else
        estimate_from_samples(job, code);
    TRY(check_coverage(code, job->binary));
    if (code->is_estimated)
        log_warning("%s: the samples have no branch stacks, so counts are estimates and indirect "
                    "calls are unknown; expect half the gain at best with Clang, and possibly a "
                    "loss with GCC. `fdotap record --mode lookahead` gives exact counts",
                    code->path);
    *ret = g_steal_pointer(&code);
    return NULL;
}

static void free_analysis(void *pointer) {
    executed_code_free(pointer);
}

fdotap_error *executed_code_of(writer_job *job, const executed_code **ret) {
    static const struct analysis analysis = {analyze, free_analysis};
    return writer_job_analysis(job, &analysis, (void **)ret);
}
