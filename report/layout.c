#include "report/layout.h"

#include "core/array.h"
#include "core/numbers.h"
#include "symbolizer/instructions.h"
#include "writer/binary_choice.h"

#include <math.h>

enum { LINE_BYTES = 64, PAGE_BYTES = 4096, MAX_STRETCH_BYTES = 1 << 16 };

struct measured_binary {
    struct binary_id id;
    struct footprint footprint;
};
DEFINE_ARRAY(measured_array, struct measured_binary);

struct layout {
    double instructions, taken;
    measured_array *binaries;
};

DEFINE_ARRAY(instruction_array, struct instruction);
DEFINE_ARRAY(row_array, struct count_row);

static int compare_counts(const void *left, const void *right) {
    const struct count_row *a = left, *b = right;
    return COMPARE(b->value[0], a->value[0]);
}

static uint64_t count_hottest(const struct count_table *table) {
    g_autoptr(row_array) rows = (row_array *)count_table_rows(table);
    g_array_sort(&rows->raw, compare_counts);
    double all = 0;
    for (size_t i = 0; i < rows->count; i++)
        all += (double)rows->items[i].value[0];
    uint64_t needed = 0;
    for (double covered = 0; needed < rows->count && covered < HOT_SHARE * all; needed++)
        covered += (double)rows->items[needed].value[0];
    return needed;
}

// Instructions that ran, by line and by page.
struct usage {
    struct count_table lines, pages;
};

static void add_usage(struct usage *usage, const instruction_array *stretch, uint64_t runs) {
    for (size_t first = 0, end = 0; first < stretch->count; first = end) {
        uint64_t address = stretch->items[first].address;
        while (end < stretch->count &&
               stretch->items[end].address / LINE_BYTES == address / LINE_BYTES)
            end++;
        uint64_t count = saturating_mul(runs, end - first);
        struct count_row line = {.key = {address / LINE_BYTES}, .value = {count}};
        struct count_row page = {.key = {address / PAGE_BYTES}, .value = {count}};
        count_table_add(&usage->lines, &line, 1);
        count_table_add(&usage->pages, &page, 1);
    }
}

// From a branch's target up to and including the next taken branch. False if the code cannot have
// run so, as happens where hardware dropped an entry.
static bool decode_stretch(const decoder *code, const struct branch_count *branch,
                           instruction_array *stretch) {
    g_array_set_size(&stretch->raw, 0);
    struct instruction last;
    if (branch->next_source >= ADDRESS_OUTSIDE ||
        branch->next_source - branch->target > MAX_STRETCH_BYTES ||
        !decoder_at(code, branch->next_source, &last) || !instruction_is_branch(&last) ||
        decoder_sweep(code, branch->target, last.address, &stretch->raw) != last.address)
        return false;
    for (size_t i = 0; i < stretch->count; i++)
        if (instruction_is_branch(&stretch->items[i]) &&
            stretch->items[i].kind != INSTRUCTION_CONDITIONAL)
            return false;
    instruction_array_append(stretch, last);
    return true;
}

static fdotap_error *measure_binary(layout *self, const writer_job *job) {
    g_autoptr(decoder) code = NULL;
    TRY(decoder_open(job->binary, &code));
    g_autoptr(instruction_array) stretch = instruction_array_new();
    struct usage usage = {0};
    struct recording_weights pool = recording_weights(job->recording);
    struct job_counts counts = job_counts_on_scale(job->recorded, job, &pool);
    g_autoptr(GArray) branches = counts.branches;
    g_array_unref(counts.ips);
    g_array_unref(counts.accesses);
    for (size_t i = 0; i < branches->len; i++) {
        const struct branch_count *branch = &g_array_index(branches, struct branch_count, i);
        if (!branch->count || !decode_stretch(code, branch, stretch))
            continue;
        self->instructions += (double)branch->count * stretch->count;
        if (stretch->items[stretch->count - 1].kind != INSTRUCTION_RETURN)
            self->taken += (double)branch->count;
        add_usage(&usage, stretch, branch->count);
    }
    struct measured_binary measured = {
        .id = job->recorded->id,
        .footprint = {.lines = count_hottest(&usage.lines), .pages = count_hottest(&usage.pages)},
    };
    if (measured.footprint.lines)
        measured_array_append(self->binaries, measured);
    count_table_deinit(&usage.lines);
    count_table_deinit(&usage.pages);
    return NULL;
}

static fdotap_error *open_job(const fdotap_recording *recording,
                              const struct recorded_binary *recorded, const GPtrArray *files,
                              writer_job **ret) {
    for (size_t i = 0; i < files->len; i++) {
        const elf_file *file = files->pdata[i];
        struct binary_id id = elf_file_id(file);
        if (binary_id_compare(&id, &recorded->id) != 0)
            continue;
        elf_file *own = NULL;
        TRY(elf_file_open(file->path, &own));
        *ret = writer_job_new(recording, recorded, own, NULL);
        return NULL;
    }
    return conversion_find(recording, recorded, NULL, ret);
}

fdotap_error *layout_measure(const fdotap_recording *recording, const GPtrArray *files,
                             layout **ret) {
    g_autoptr(layout) self = g_new0(layout, 1);
    self->binaries = measured_array_new();
    g_autoptr(GPtrArray) binaries = recording_binaries_by_samples(recording);
    for (size_t i = 0; i < binaries->len; i++) {
        g_autoptr(writer_job) job = NULL;
        g_autoptr(fdotap_error) missing = open_job(recording, binaries->pdata[i], files, &job);
        if (!missing)
            TRY(measure_binary(self, job));
    }
    *ret = g_steal_pointer(&self);
    return NULL;
}

void layout_free(layout *self) {
    measured_array_free(self->binaries);
    g_free(self);
}

double layout_taken_branches(const layout *self) {
    return self->instructions > 0 ? 1000 * self->taken / self->instructions : NAN;
}

const struct footprint *layout_footprint(const layout *self, const elf_file *file) {
    struct binary_id id = elf_file_id(file);
    for (size_t i = 0; i < self->binaries->count; i++)
        if (binary_id_compare(&id, &self->binaries->items[i].id) == 0)
            return &self->binaries->items[i].footprint;
    return NULL;
}
