// Fills the MemProf model from a recording: return addresses become source frames, the evidence on
// contexts that read alike in the source is pooled, and only then is it judged.
#include "writer/indexed/memprof.h"

#include "core/log.h"
#include "core/numbers.h"
#include "core/sorted.h"
#include "symbolizer/inline_stacks.h"
#include "symbolizer/language.h"
#include "symbolizer/symbols.h"
#include "writer/binary_choice.h"
#include "writer/indexed/heap_estimate.h"
#include "writer/indexed/static_data.h"
#include "writer/llvm_common.h"
#include "writer/sample/names.h"

struct source_context {
    GBytes *frames; // struct memprof_frame.
    struct heap_figures figures;
};

// The calls that the recorded return addresses follow.
struct calls {
    GArray *addresses; // In order, each once.
    inline_stacks *stacks;
    symbols *symbols;
    uint64_t *function_ids; // By the index of a scope; 0 until needed.
};

static void calls_deinit(struct calls *calls) {
    g_clear_pointer(&calls->addresses, g_array_unref);
    g_clear_pointer(&calls->stacks, inline_stacks_free);
    g_clear_pointer(&calls->symbols, symbols_free);
    g_free(calls->function_ids);
}

static uint64_t call_address(const writer_job *job, uint64_t return_offset) {
    return writer_job_address(job, return_offset - 1);
}

static fdotap_error *find_calls(const writer_job *job, debug_info *info, const GPtrArray *contexts,
                                struct calls *ret) {
    g_autoptr(GHashTable) seen = g_hash_table_new(g_int64_hash, g_int64_equal);
    ret->addresses = g_array_new(false, false, sizeof(uint64_t));
    for (size_t i = 0; i < contexts->len; i++) {
        const struct heap_context *context = contexts->pdata[i];
        for (size_t frame = 0; frame < context->depth; frame++) {
            if (!g_hash_table_add(seen, (void *)&context->stack[frame]))
                continue;
            uint64_t address = call_address(job, context->stack[frame]);
            if (address != ADDRESS_OUTSIDE)
                g_array_append_val(ret->addresses, address);
        }
    }
    g_array_sort(ret->addresses, compare_uint64);
    TRY(inline_stacks_find(info, (uint64_t *)ret->addresses->data, ret->addresses->len,
                           INLINE_STACKS_CLANG_NAMES, &ret->stacks));
    ret->symbols = symbols_load(job->binary, debug_info_symbol_file(info)->elf);
    ret->function_ids = g_new0(uint64_t, ret->stacks->scope_count);
    return inline_stacks_require_decl_lines(ret->stacks, job->binary);
}

// The replaceable forms, and not a program's own overloads, which may call those in turn.
static bool is_operator_new(const char *name) {
    if (!g_str_has_prefix(name, "_Znwm") && !g_str_has_prefix(name, "_Znam"))
        return false;
    name += strlen("_Znwm");
    static const char *const parameters[] = {"St11align_val_t", "RKSt9nothrow_t", "12__hot_cold_t"};
    for (size_t i = 0; i < G_N_ELEMENTS(parameters); i++)
        if (g_str_has_prefix(name, parameters[i]))
            name += strlen(parameters[i]);
    return !*name;
}

// Clang matches a frame by its function's linkage name, before it splits coroutines. Where g++
// wrote none and DWARF does not tell it, as for a template, the symbol of an out-of-line copy does.
static uint64_t function_id(const struct calls *calls, const struct inline_scope *scope) {
    if (!scope->linkage_name && !scope->caller) {
        const struct symbol *symbol = symbols_function_at(calls->symbols, scope->function->entry);
        if (symbol && g_str_has_prefix(symbol->name, "_Z"))
            return llvm_name_hash(symbol->name, name_stem_length(symbol->name));
    }
    const char *name = inline_scope_name(scope);
    return llvm_name_hash(name, name_llvm_unsplit_length(name));
}

static void append_frames(struct calls *calls, uint64_t address, GArray *frames) {
    const uint64_t *addresses = (const uint64_t *)calls->addresses->data;
    const uint64_t *found = FIND_SORTED(addresses, calls->addresses->len, , address);
    if (!found)
        return;
    const struct source_location *location = &calls->stacks->locations[found - addresses];
    struct source_position position = location->position;
    for (const struct inline_scope *s = location->scope; s; position = s->call, s = s->caller) {
        // Where the binary has its own operator new, the context starts at the caller of that.
        if (is_operator_new(inline_scope_name(s))) {
            g_array_set_size(frames, 0);
            continue;
        }
        if (!calls->function_ids[s->index])
            calls->function_ids[s->index] = function_id(calls, s);
        g_array_set_size(frames, frames->len + 1); // Clears the padding, which is compared too.
        struct memprof_frame *frame = &g_array_index(frames, struct memprof_frame, frames->len - 1);
        frame->function = calls->function_ids[s->index];
        frame->line_offset = (position.line - s->decl_line) & 0xffff;
        // GCC's columns are not Clang's.
        frame->column = g_str_has_prefix(s->function->producer, "GNU ") ? 0 : position.column;
        frame->is_inline = s->caller != NULL;
    }
}

static void free_source_context(void *data) {
    g_bytes_unref(((struct source_context *)data)->frames);
    g_free(data);
}

// struct source_context, in the order of `recorded`.
static GPtrArray *pool_by_source(const writer_job *job, struct calls *calls,
                                 const GPtrArray *recorded) {
    GPtrArray *pooled = g_ptr_array_new_with_free_func(free_source_context);
    g_autoptr(GHashTable) by_frames = g_hash_table_new(g_bytes_hash, g_bytes_equal);
    g_autoptr(GArray) frames = g_array_new(false, true, sizeof(struct memprof_frame));
    for (size_t i = 0; i < recorded->len; i++) {
        const struct heap_context *context = recorded->pdata[i];
        g_array_set_size(frames, 0);
        for (size_t frame = 0; frame < context->depth; frame++)
            append_frames(calls, call_address(job, context->stack[frame]), frames);
        if (!frames->len)
            continue;
        g_autoptr(GBytes) key =
            g_bytes_new(frames->data, frames->len * sizeof(struct memprof_frame));
        struct source_context *source = g_hash_table_lookup(by_frames, key);
        if (!source) {
            source = g_new0(struct source_context, 1);
            source->frames = g_bytes_ref(key);
            g_hash_table_insert(by_frames, key, source);
            g_ptr_array_add(pooled, source);
        }
        heap_figures_merge(&source->figures, &context->figures, 1);
    }
    return pooled;
}

static struct memprof_thresholds chosen_thresholds(const writer_job *job) {
    struct memprof_thresholds thresholds = MEMPROF_CLANG_THRESHOLDS;
    const char *lifetime = writer_job_option(job, OPTION_MEMPROF_COLD_LIFETIME);
    const char *density = writer_job_option(job, OPTION_MEMPROF_COLD_DENSITY);
    if (lifetime)
        thresholds.cold_lifetime = g_ascii_strtod(lifetime, NULL);
    if (density)
        thresholds.cold_density = g_ascii_strtod(density, NULL);
    return thresholds;
}

struct verdicts {
    size_t watched, cold;
    uint64_t cold_bytes;
    uint64_t longest_idle_ms; // The greatest mean lifetime of a context that is idle enough.
};

static void judge(struct verdicts *verdicts, const struct memprof_block *block,
                  struct memprof_thresholds thresholds) {
    if (memprof_classify(block, &thresholds) == MEMPROF_COLD) {
        verdicts->cold++;
        add_weighted(&verdicts->cold_bytes, block->field[MEMPROF_TOTAL_SIZE], 1);
    }
    thresholds.cold_lifetime = 0;
    uint64_t lifetime = block->field[MEMPROF_TOTAL_LIFETIME] / block->field[MEMPROF_ALLOC_COUNT];
    if (memprof_classify(block, &thresholds) == MEMPROF_COLD)
        verdicts->longest_idle_ms = MAX(verdicts->longest_idle_ms, lifetime);
}

static void explain(const struct verdicts *verdicts, size_t contexts, double cold_lifetime) {
    g_autofree char *size = g_format_size_full(verdicts->cold_bytes, G_FORMAT_SIZE_IEC_UNITS);
    if (verdicts->cold)
        log_info("%zu of %zu allocation contexts are cold, with %s", verdicts->cold, contexts,
                 size);
    else if (!verdicts->watched)
        log_warning("no allocation context is cold, because no memory accesses were sampled; "
                    "record with --heap --mode lookahead");
    else if (verdicts->longest_idle_ms)
        log_warning("no allocation context is cold: idle blocks lived for up to %.1f s, and cold "
                    "ones must live for %g s; record for longer, or give Clang -mllvm "
                    "-memprof-ave-lifetime-cold-threshold=SECONDS",
                    verdicts->longest_idle_ms / 1e3, cold_lifetime);
    else
        log_warning("no allocation context is cold: none was shown to be idle; a longer recording "
                    "proves more, and Clang by default wants lifetimes of 200 s "
                    "(-mllvm -memprof-ave-lifetime-cold-threshold)");
}

static fdotap_error *add_contexts(const writer_job *job, debug_info *info, memprof *profile) {
    g_autoptr(GPtrArray) recorded = heap_contexts_sorted(&job->recorded->heap);
    __attribute__((cleanup(calls_deinit))) struct calls found = {0};
    TRY(find_calls(job, info, recorded, &found));
    g_autoptr(GPtrArray) pooled = pool_by_source(job, &found, recorded);
    if (!pooled->len)
        return error_with_hint(
            error_new(FDOTAP_ERR_NO_SAMPLES,
                      "%s: no sampled allocation comes from code with debug information",
                      job->binary->path),
            "%s, or record for longer",
            build_hint(language_of(job->binary), NEED_DEBUG_INFORMATION));

    struct memprof_thresholds thresholds = chosen_thresholds(job);
    memprof_set_thresholds(profile, &thresholds);
    struct verdicts verdicts = {0};
    for (size_t i = 0; i < pooled->len; i++) {
        const struct source_context *context = pooled->pdata[i];
        struct memprof_block block = heap_estimate(&context->figures);
        size_t size;
        const struct memprof_frame *frames = g_bytes_get_data(context->frames, &size);
        memprof_add_context(profile, frames, size / sizeof *frames, &block);
        verdicts.watched += context->figures.of[HEAP_WATCHED] != 0;
        judge(&verdicts, &block, thresholds);
    }
    explain(&verdicts, pooled->len, thresholds.cold_lifetime);
    return NULL;
}

fdotap_error *memprof_from_recording(writer_job *job, bool with_static_data, memprof *profile) {
    g_autoptr(debug_info) info = NULL;
    TRY(conversion_debug_info(job, &info));
    size_t variables = with_static_data ? memprof_add_static_data(job, info, profile) : 0;
    if (heap_contexts_size(&job->recorded->heap))
        return add_contexts(job, info, profile);
    if (variables)
        return NULL;
    return error_with_hint(error_new(FDOTAP_ERR_NO_SAMPLES,
                                     "the recording has no allocations made by %s",
                                     job->binary->path),
                           "record with --heap; for static data alone, record with --loads and "
                           "convert with --" OPTION_MEMPROF_VERSION " 4");
}
