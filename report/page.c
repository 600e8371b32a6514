// The report as one page: page.html, with its style, its script and the data put in. The script
// makes elements from the data and sets names only as text, so nothing here needs HTML's escapes.

#include "core/fd.h"
#include "core/numbers.h"
#include "core/text.h"
#include "report/hot_spots.h"
#include "report/page_calls.h"
#include "report/report.h"
#include "symbolizer/demangle.h"
#include "symbolizer/instructions.h"

#include "report_page_assets.h"

#include <fcntl.h>
#include <inttypes.h>

enum {
    MAX_SITES = 100, // For each function.
    MAX_MAPS = 4,
    MAP_CELLS = 2048,
    MIN_CELL_SIZE = 16,
    MAX_QUOTE_LENGTH = 240,
    MAX_SOURCE_SIZE = 64 << 20,
};

// Only "<" can end the script element that holds the data, and JSON has it only inside strings.
static int write_escaped(const char *text, size_t size, void *out) {
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '<')
            fputs("\\u003c", out);
        else
            fputc(text[i], out);
    }
    return 0;
}

// Releases the value.
static void write_json(FILE *out, const char *before, json_t *value) {
    fputs(before, out);
    json_dump_callback(value, write_escaped, out,
                       JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(6));
    json_decref(value);
}

static json_t *heat_map(const struct binary_view *view, size_t number) {
    bool of_branches = view->branches->len > 0;
    g_autoptr(GArray) counts = binary_view_counts(view, of_branches);
    if (!counts->len)
        return NULL;
    const struct view_count *rows = (const void *)counts->data;
    struct code_range span = binary_view_code_span(view);
    span.start = MIN(span.end ? span.start : UINT64_MAX, rows[0].address);
    span.end = MAX(span.end, saturating_add(rows[counts->len - 1].address, 1));
    uint64_t last = span.end - span.start - 1, cell_size = MIN_CELL_SIZE;
    while (last / cell_size >= MAP_CELLS)
        cell_size *= 2;
    uint64_t cells[MAP_CELLS] = {0};
    for (size_t i = 0; i < counts->len; i++)
        add_weighted(&cells[MIN(rows[i].address - span.start, last) / cell_size], rows[i].count, 1);
    json_t *list = json_array();
    for (size_t i = 0; i <= last / cell_size; i++)
        json_array_append_new(list, count_to_json(cells[i]));
    return json_pack("{sI ss so so so}", "binary", (json_int_t)number, "unit",
                     of_branches ? "branches" : "samples", "start", address_to_json(span.start),
                     "cell_size", count_to_json(cell_size), "cells", list);
}

// The main binary's, then those of the others that have a twentieth of the samples.
static json_t *heat_maps(const report *self) {
    double samples = json_number_value(json_object_get(self->findings, COUNTER_SAMPLES));
    json_t *maps = json_array();
    for (size_t i = 0; i < self->views->len; i++) {
        const struct binary_view *view = self->views->pdata[i];
        if (view->is_main)
            json_array_insert_new(maps, 0, heat_map(view, i));
        else if (json_array_size(maps) < MAX_MAPS && (double)view->samples >= samples / 20)
            json_array_append_new(maps, heat_map(view, i));
    }
    return maps;
}

// A conditional branch or, in a recording without branches, a sampled instruction.
struct site {
    uint64_t address;
    struct branch_bias counts;
    const struct symbol *function;
};

static int compare_site_addresses(const void *left, const void *right) {
    const struct site *a = left, *b = right;
    return COMPARE(a->address, b->address);
}

static int compare_sites_by_function(const void *left, const void *right) {
    const struct site *a = left, *b = right;
    return COMPARE(a->function->address, b->function->address)
               ?: COMPARE(b->counts.executed, a->counts.executed);
}

static void add_conditional_branches(const report *self, const struct binary_view *view,
                                     GArray *sites) {
    g_autoptr(decoder) code = NULL;
    fdotap_error_free(decoder_open(view->job->binary, &code));
    g_autoptr(coverage) ran = coverage_new(view);
    g_autoptr(GArray) instructions = g_array_new(false, false, sizeof(struct instruction));
    for (size_t f = 0; code && f < self->functions->len; f++) {
        const struct hot_function *function =
            &g_array_index(self->functions, struct hot_function, f);
        const struct symbol *symbol = function->symbol;
        if (function->view != view || !symbol)
            continue;
        decoder_sweep(code, symbol->address, saturating_add(symbol->address, symbol->size),
                      g_array_set_size(instructions, 0));
        for (size_t i = 0; i < instructions->len; i++) {
            const struct instruction *at = &g_array_index(instructions, struct instruction, i);
            if (at->kind != INSTRUCTION_CONDITIONAL)
                continue;
            struct site site = {at->address, coverage_at(ran, at->address), symbol};
            if (site.counts.executed)
                g_array_append_val(sites, site);
        }
    }
}

// The hottest sites of each function, by address.
static GArray *sites_of(const report *self, const struct binary_view *view) {
    GArray *sites = g_array_new(false, false, sizeof(struct site));
    if (view->branches->len)
        add_conditional_branches(self, view, sites);
    for (size_t i = 0; !view->branches->len && i < view->ips->len; i++) {
        const struct ip_count *ip = &g_array_index(view->ips, struct ip_count, i);
        struct site site = {ip->address, {ip->count}, binary_view_function_at(view, ip->address)};
        if (site.function)
            g_array_append_val(sites, site);
    }
    g_array_sort(sites, compare_sites_by_function);
    struct site *rows = (void *)sites->data;
    size_t kept = 0;
    for (size_t i = 0; i < sites->len; i++)
        if (kept < MAX_SITES || rows[kept - MAX_SITES].function != rows[i].function)
            rows[kept++] = rows[i];
    g_array_sort(g_array_set_size(sites, kept), compare_site_addresses);
    return sites;
}

// Texts that many sites share are written once, and go by their number.
struct texts {
    json_t *list;
    GHashTable *numbers;
    GHashTable *sources; // A path to its lines. NULL if nothing is to be quoted.
};

static size_t text_number(struct texts *texts, const char *text) {
    void *number;
    if (!g_hash_table_lookup_extended(texts->numbers, text, NULL, &number)) {
        number = GSIZE_TO_POINTER(json_array_size(texts->list));
        g_hash_table_insert(texts->numbers, g_strdup(text), number);
        json_array_append_new(texts->list, text_to_json(text));
    }
    return GPOINTER_TO_SIZE(number);
}

// By line number, trimmed, and NULL where blank. A file that cannot be read has no lines.
static GPtrArray *read_source(const char *path) {
    GPtrArray *source = g_ptr_array_new_with_free_func(g_free);
    auto_fd int path_fd = open(path, O_PATH | O_CLOEXEC);
    auto_fd int fd = reopen_regular_file(path_fd);
    g_autoptr(GMappedFile) file = fd < 0 ? NULL : g_mapped_file_new_from_fd(fd, false, NULL);
    size_t size = file ? g_mapped_file_get_length(file) : 0;
    if (!size || size > MAX_SOURCE_SIZE)
        return source;
    struct lines lines = lines_over(g_mapped_file_get_contents(file), size);
    const char *line;
    for (size_t length; lines_next(&lines, &line, &length);) {
        for (; length && g_ascii_isspace(*line); length--)
            line++;
        g_ptr_array_set_size(source, (int)lines.number);
        g_ptr_array_add(source, g_utf8_make_valid(line, (gssize)MIN(length, MAX_QUOTE_LENGTH)));
    }
    return source;
}

static const char *quote(struct texts *texts, const struct source_position *at) {
    if (!texts->sources || !at->file)
        return "";
    GPtrArray *source = g_hash_table_lookup(texts->sources, at->file);
    if (!source) {
        source = read_source(at->file);
        g_hash_table_insert(texts->sources, g_strdup(at->file), source);
    }
    return at->line < source->len && source->pdata[at->line] ? source->pdata[at->line] : "";
}

// Gives each function (struct symbol) its sites as a GString of numbers, seven for each site: the
// offset, executed, taken, the line, and the texts of the file, the quote and the inlined function.
static void encode_sites(const report *self, const struct binary_view *view, struct texts *texts,
                         GHashTable *encoded) {
    g_autoptr(GArray) sites = sites_of(self, view);
    g_autoptr(GArray) addresses = g_array_sized_new(false, false, sizeof(uint64_t), sites->len);
    for (size_t i = 0; i < sites->len; i++)
        g_array_append_val(addresses, g_array_index(sites, struct site, i).address);
    g_autoptr(inline_stacks) stacks = binary_view_stacks(view, addresses);
    for (size_t i = 0; i < sites->len; i++) {
        const struct site *site = &g_array_index(sites, struct site, i);
        struct source_location at = stacks ? stacks->locations[i] : (struct source_location){0};
        g_autofree char *inlined =
            at.scope && at.scope->caller ? demangle(inline_scope_name(at.scope)) : NULL;
        size_t file = text_number(texts, at.position.file ?: "");
        size_t line = text_number(texts, quote(texts, &at.position));
        size_t callee = text_number(texts, inlined ?: "");
        GString *numbers = g_hash_table_lookup(encoded, site->function);
        if (!numbers) {
            numbers = g_string_new(NULL);
            g_hash_table_insert(encoded, (void *)site->function, numbers);
        }
        g_string_append_printf(numbers, ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%u,%zu,%zu,%zu",
                               site->address - site->function->address, site->counts.executed,
                               site->counts.taken, at.position.line, file, line, callee);
    }
}

static void free_string(void *string) {
    g_string_free(string, true);
}

// Each is a list: name, binary, address, size, samples, branches, and then its sites.
static void write_functions(const report *self, struct texts *texts, FILE *out) {
    g_autoptr(GHashTable) encoded = g_hash_table_new_full(NULL, NULL, NULL, free_string);
    g_autoptr(GHashTable) view_numbers = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < self->views->len; i++) {
        const struct binary_view *view = self->views->pdata[i];
        g_hash_table_insert(view_numbers, (void *)view, GSIZE_TO_POINTER(i));
        if (view->job)
            encode_sites(self, view, texts, encoded);
    }
    for (size_t i = 0; i < self->functions->len; i++) {
        const struct hot_function *function =
            &g_array_index(self->functions, struct hot_function, i);
        const struct symbol *symbol = function->symbol;
        const GString *sites = g_hash_table_lookup(encoded, symbol);
        g_autofree char *name = hot_function_name(function);
        write_json(out, i ? ",\n[" : "[", text_to_json(name));
        fprintf(out, ",%zu,%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 "%s]",
                GPOINTER_TO_SIZE(g_hash_table_lookup(view_numbers, function->view)),
                symbol ? symbol->address : 0, symbol ? symbol->size : 0, function->samples,
                function->branches, sites ? sites->str : "");
    }
}

static void write_data(const report *self, const char *title, bool quotes_source, FILE *out) {
    g_autoptr(GHashTable) numbers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) sources =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    struct texts texts = {json_array(), numbers, quotes_source ? sources : NULL};
    write_json(out, "{\"title\":", text_to_json(title));
    write_json(out, ",\"findings\":", json_incref(self->findings));
    write_json(out, ",\"maps\":", heat_maps(self));
    write_json(out, ",\"tree\":", page_call_tree(self));
    write_json(out, ",\"calls\":", page_call_counts(self));
    fputs(",\"functions\":[", out);
    write_functions(self, &texts, out);
    write_json(out, "],\"texts\":", texts.list);
    fputs("}", out);
}

// Writes the template up to the marker, and returns what follows it.
static const char *write_until(const char *template, const char *marker, FILE *out) {
    const char *found = strstr(template, marker);
    fwrite(template, 1, found - template, out);
    return found + strlen(marker);
}

void report_write_page(const report *self, const char *title, bool quotes_source, FILE *out) {
    const char *rest = write_until(page_html, "/* page.css */", out);
    fputs(page_css, out);
    rest = write_until(rest, "/* data */", out);
    write_data(self, title, quotes_source, out);
    rest = write_until(rest, "/* page.js */", out);
    fputs(page_js, out);
    fputs(rest, out);
}
