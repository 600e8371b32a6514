#include "writer/bolt/preagg.h"

#include "core/numbers.h"
#include "core/text.h"
#include "writer/bolt/fields.h"

#include <inttypes.h>
#include <string.h>

enum { VALUE_PRESENT, VALUE_COUNT, VALUE_MISPREDICTS };

// The lines that hold a trace alone, and the source that stands for each.
static const struct trace_form {
    char letter;
    uint64_t source;
} trace_forms[] = {{'F', SOURCE_UNSTATED}, {'f', SOURCE_OTHER_FUNCTION}, {'r', SOURCE_RETURN}};

struct parser {
    GArray *branches, *samples; // struct count_row.
    GString *event;
    uint64_t weight;
};

void preagg_free(preagg *profile) {
    if (!profile)
        return;
    count_table_deinit(&profile->branches);
    count_table_deinit(&profile->samples);
    g_free(profile->event);
    g_free(profile);
}

// A build id may come first, which BOLT 22 ignores too.
static uint64_t parse_address(struct fields *f) {
    struct fields after = *f;
    size_t length;
    const char *word = fields_word(&after, &length), *colon = memrchr(word, ':', length);
    if (colon)
        f->next = colon + 1;
    uint64_t address = fields_number(f, 16);
    return address && address < SOURCE_RETURN ? address : ADDRESS_OUTSIDE;
}

static uint64_t parse_count(const struct parser *p, struct fields *f) {
    return saturating_mul(fields_number(f, 10), p->weight);
}

static uint64_t parse_source(struct fields *f, char letter) {
    for (size_t i = 0; i < G_N_ELEMENTS(trace_forms); i++)
        if (letter == trace_forms[i].letter)
            return trace_forms[i].source;
    f->failed |= letter != 'B' && letter != 'T' && letter != 'R';
    uint64_t source = parse_address(f);
    // A return inside the binary is known by its instruction.
    return letter == 'R' && source == ADDRESS_OUTSIDE ? SOURCE_RETURN : source;
}

static bool parse_line(struct parser *p, struct fields f) {
    size_t length;
    const char *word = fields_word(&f, &length);
    if (length != 1)
        return false;
    struct count_row row = {.value[VALUE_PRESENT] = 1};
    if (*word == 'E') {
        const char *event = fields_word(&f, &length);
        g_string_append_len(g_string_truncate(p->event, 0), event, length);
    } else if (*word == 'S') {
        row.key[IP_ADDRESS] = parse_address(&f);
        row.value[VALUE_COUNT] = parse_count(p, &f);
        g_array_append_val(p->samples, row);
    } else {
        row.key[BRANCH_SOURCE] = parse_source(&f, *word);
        row.key[BRANCH_TARGET] = parse_address(&f);
        row.key[BRANCH_NEXT_SOURCE] = *word == 'B' ? ADDRESS_NONE : parse_address(&f);
        row.value[VALUE_COUNT] = parse_count(p, &f);
        row.value[VALUE_MISPREDICTS] = *word == 'B' ? parse_count(p, &f) : 0;
        g_array_append_val(p->branches, row);
    }
    return fields_done(&f);
}

bool preagg_recognizes(const uint8_t *head, size_t size) {
    struct lines lines = lines_over(head, size);
    const char *line;
    size_t length;
    if (!lines_next(&lines, &line, &length))
        return false;
    struct fields f = fields_over(line, length);
    char letter = *fields_word(&f, &length);
    if (length != 1 || !letter || !strchr("BTRFfrSE", letter))
        return false;
    if (letter == 'E')
        fields_word(&f, &length);
    else
        parse_address(&f);
    return !f.failed;
}

fdotap_error *preagg_parse(preagg **sum, const void *text, size_t size, uint64_t weight) {
    g_autoptr(GArray) branches = g_array_new(false, false, sizeof(struct count_row));
    g_autoptr(GArray) samples = g_array_new(false, false, sizeof(struct count_row));
    g_autoptr(GString) event = g_string_new(NULL);
    struct parser p = {branches, samples, event, weight};
    struct lines lines = lines_over(text, size);
    const char *line;
    size_t length;
    while (lines_next(&lines, &line, &length))
        if (!parse_line(&p, fields_over(line, length)))
            return error_with_hint(
                error_new(FDOTAP_ERR_MALFORMED, "line %zu is not a pre-aggregated record",
                          lines.number),
                "a record is B, T, R, F, f, r or S, then addresses in hex without 0x, then counts");
    if (!branches->len && !samples->len)
        return error_with_hint(error_new(FDOTAP_ERR_NO_SAMPLES, "the profile has no records"),
                               "record for longer, and convert again");
    preagg *profile = *sum = *sum ?: g_new0(preagg, 1);
    count_table_add(&profile->branches, (struct count_row *)branches->data, branches->len);
    count_table_add(&profile->samples, (struct count_row *)samples->data, samples->len);
    // The first in byte order, so that the order of merging does not matter.
    if (event->len && (!profile->event || strcmp(event->str, profile->event) < 0)) {
        g_free(profile->event);
        profile->event = g_strdup(event->str);
    }
    return NULL;
}

GArray *preagg_branches(const preagg *profile) {
    g_autoptr(GArray) rows = count_table_sorted(&profile->branches);
    GArray *branches = g_array_sized_new(false, false, sizeof(struct branch_count), rows->len);
    for (size_t i = 0; i < rows->len; i++) {
        const struct count_row *row = &g_array_index(rows, struct count_row, i);
        struct branch_count branch = {row->key[BRANCH_SOURCE], row->key[BRANCH_TARGET],
                                      row->key[BRANCH_NEXT_SOURCE], row->value[VALUE_COUNT],
                                      .mispredicts = row->value[VALUE_MISPREDICTS]};
        g_array_append_val(branches, branch);
    }
    return branches;
}

GArray *preagg_samples(const preagg *profile) {
    g_autoptr(GArray) rows = count_table_sorted(&profile->samples);
    GArray *samples = g_array_sized_new(false, false, sizeof(struct ip_count), rows->len);
    for (size_t i = 0; i < rows->len; i++) {
        const struct count_row *row = &g_array_index(rows, struct count_row, i);
        struct ip_count sample = {row->key[IP_ADDRESS], row->value[VALUE_COUNT]};
        g_array_append_val(samples, sample);
    }
    return samples;
}

static uint64_t address_field(uint64_t address) {
    return address == ADDRESS_OUTSIDE ? 0 : address;
}

static int64_t count_field(uint64_t count) {
    return MIN(count, (uint64_t)INT64_MAX);
}

static void write_trace(const struct branch_count *branch, FILE *out) {
    char letter = 'T';
    for (size_t i = 0; i < G_N_ELEMENTS(trace_forms); i++)
        if (branch->source == trace_forms[i].source)
            letter = trace_forms[i].letter;
    fputc(letter, out);
    if (letter == 'T')
        fprintf(out, " %" PRIx64, address_field(branch->source));
    fprintf(out, " %" PRIx64 " %" PRIx64 " %" PRId64 "\n", address_field(branch->target),
            address_field(branch->next_source), count_field(branch->count));
}

// T lines have no field for mispredicts, so each branch's sum goes on its B line.
static void write_branches(const GArray *branches, FILE *out) {
    const struct branch_count *all = (struct branch_count *)branches->data;
    for (size_t i = 0; i < branches->len;) {
        uint64_t source = all[i].source, target = all[i].target, alone = 0, mispredicts = 0;
        for (; i < branches->len && all[i].source == source && all[i].target == target; i++) {
            mispredicts = saturating_add(mispredicts, all[i].mispredicts);
            if (all[i].next_source == ADDRESS_NONE)
                alone = saturating_add(alone, all[i].count);
            else
                write_trace(&all[i], out);
        }
        if (alone || mispredicts)
            fprintf(out, "B %" PRIx64 " %" PRIx64 " %" PRId64 " %" PRId64 "\n",
                    address_field(source), address_field(target), count_field(alone),
                    count_field(mispredicts));
    }
}

void preagg_write(const struct bolt_counts *counts, FILE *out) {
    if (counts->branches)
        write_branches(counts->branches, out);
    if (counts->ips && counts->ips->len && counts->event) {
        g_autofree char *event = g_strdelimit(g_strdup(counts->event), " \t\r\n\\", '_');
        fprintf(out, "E %s\n", event);
    }
    for (size_t i = 0; counts->ips && i < counts->ips->len; i++) {
        const struct ip_count *ip = &g_array_index(counts->ips, struct ip_count, i);
        fprintf(out, "S %" PRIx64 " %" PRId64 "\n", address_field(ip->address),
                count_field(ip->count));
    }
}
