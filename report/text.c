// The report for a terminal. Numbers come first in each row, so that long names spoil no column.

#include "core/text.h"
#include "report/report.h"

static json_int_t count_of(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static double number_of(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static const char *text_of(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key)) ?: "";
}

static double percent(json_int_t part, json_int_t whole) {
    return whole ? 100 * (double)part / (double)whole : 0;
}

static void print_text(FILE *out, const char *before, const char *text, const char *after) {
    g_autofree char *printable = text_printable(text);
    fprintf(out, "%s%s%s", before, printable, after);
}

static const char *last_part(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

// "a 12, b 3", of the first `limit` members.
static void print_counts(FILE *out, const char *label, json_t *counts, size_t limit) {
    const char *name;
    json_t *count;
    size_t printed = 0;
    json_object_foreach(counts, name, count) {
        if (printed == limit)
            break;
        fprintf(out, "%s%s %lld", printed++ ? ", " : label, name, json_integer_value(count));
    }
    if (printed)
        fputs(printed < json_object_size(counts) ? ", ...\n" : "\n", out);
}

static void print_totals(FILE *out, const json_t *findings) {
    fprintf(out, "Mode        %s", text_of(findings, "mode"));
    if (number_of(findings, "seconds") > 0)
        fprintf(out, ", for %.1f s", number_of(findings, "seconds"));
    fprintf(
        out,
        "\nSamples     %lld (%lld in the kernel, %lld in no binary); %lld lost, %lld throttles\n",
        count_of(findings, COUNTER_SAMPLES), count_of(findings, COUNTER_KERNEL_SAMPLES),
        count_of(findings, COUNTER_UNATTRIBUTED), count_of(findings, COUNTER_LOST),
        count_of(findings, COUNTER_THROTTLES));
    print_counts(out, "Events      ", json_object_get(findings, "events"), 6);
    if (count_of(findings, COUNTER_BRANCH_ENTRIES))
        fprintf(out, "Branches    %lld\n", count_of(findings, COUNTER_BRANCH_ENTRIES));
    if (count_of(findings, COUNTER_DATA_SAMPLES))
        fprintf(out, "Data        %lld samples with an address\n",
                count_of(findings, COUNTER_DATA_SAMPLES));
    const json_t *lookahead = json_object_get(findings, "lookahead");
    if (lookahead) {
        json_int_t traces = count_of(lookahead, "traces");
        fprintf(out, "Look-ahead  %lld traces, %.1f%% complete; threads were paused for %.3f s\n",
                traces, percent(count_of(lookahead, "complete"), traces),
                number_of(lookahead, "paused_seconds"));
        print_counts(out, "Stopped by  ", json_object_get(lookahead, "stop_reasons"), 6);
    }
    const json_t *binaries = json_object_get(findings, "binaries");
    double contexts = 0;
    for (size_t i = 0; i < json_array_size(binaries); i++)
        contexts += number_of(json_array_get(binaries, i), "heap_contexts");
    if (contexts > 0)
        fprintf(out, "Heap        %.0f allocation contexts\n", contexts);
}

static void print_verdict(FILE *out, const json_t *verdict) {
    const char *binary = text_of(verdict, "binary");
    print_text(out, *binary ? "\nVerdict for " : "\nVerdict", binary, ": ");
    fprintf(out, "%s\n  %s\n", text_of(verdict, "level"), text_of(verdict, "summary"));
    fprintf(out, "  %s\n", text_of(verdict, "reason"));
    if (count_of(verdict, "functions"))
        fprintf(out, "  %lld of the %lld functions that ran have %lld %s or more, %.1f%% of all.\n",
                count_of(verdict, "functions_with_enough"), count_of(verdict, "functions"),
                count_of(verdict, "enough"), text_of(verdict, "unit"),
                100 * number_of(verdict, "share_with_enough"));
    const json_t *notes = json_object_get(verdict, "notes");
    for (size_t i = 0; i < json_array_size(notes); i++)
        print_text(out, "  ", json_string_value(json_array_get(notes, i)), "\n");
}

typedef void print_row_fn(FILE *out, const json_t *row, const json_t *findings);

static void print_samples(FILE *out, const json_t *row, const json_t *findings) {
    json_int_t samples = count_of(row, "samples");
    fprintf(out, "%6.1f%% %10lld", percent(samples, count_of(findings, COUNTER_SAMPLES)), samples);
}

static void print_binary(FILE *out, const json_t *row, const json_t *findings) {
    print_samples(out, row, findings);
    print_text(out, "  ", text_of(row, "path"), "");
    if (*text_of(row, "build_id"))
        fprintf(out, "  %s", text_of(row, "build_id"));
    if (json_is_false(json_object_get(row, "found")))
        fputs("  (not here)", out);
}

static void print_service(FILE *out, const json_t *row, const json_t *findings) {
    enum { MOST_BUILDS = 8 };
    print_samples(out, row, findings);
    print_text(out, "  ", text_of(row, "name"), "");
    const json_t *builds = json_object_get(row, "builds");
    size_t count = json_array_size(builds);
    for (size_t i = 0; i < MIN(count, MOST_BUILDS); i++) {
        const json_t *build = json_array_get(builds, i);
        fprintf(out, "\n%18lld", count_of(build, "samples"));
        print_text(out, "    ", text_of(build, "path"), "");
        if (*text_of(build, "build_id"))
            fprintf(out, "  %s", text_of(build, "build_id"));
    }
    if (count > MOST_BUILDS)
        fprintf(out, "\n%22sand %zu more", "", count - MOST_BUILDS);
}

static void print_function(FILE *out, const json_t *row, const json_t *findings) {
    print_samples(out, row, findings);
    fprintf(out, " %10lld", count_of(row, "branches"));
    print_text(out, "  ", text_of(row, "name"), "");
    if (*text_of(row, "symbol"))
        print_text(out, "  (", last_part(text_of(row, "binary")), ")");
}

static void print_source(FILE *out, const json_t *row) {
    if (!count_of(row, "line"))
        return;
    print_text(out, "  (", last_part(text_of(row, "file")), ":");
    fprintf(out, "%lld)", count_of(row, "line"));
}

static void print_branch(FILE *out, const json_t *row, const json_t *findings) {
    fprintf(out, "%10lld ", count_of(row, "count"));
    if (json_is_real(json_object_get(row, "taken_share")))
        fprintf(out, "%6.1f%%", 100 * number_of(row, "taken_share"));
    else
        fprintf(out, "%7s", "-");
    if (count_of(row, "mispredicts"))
        fprintf(out, " %11lld", count_of(row, "mispredicts"));
    else
        fprintf(out, " %11s", "-");
    fprintf(out, "  %-11s", text_of(row, "kind"));
    print_text(out, "  ", text_of(row, "place"), "");
    print_text(out, " -> ", text_of(row, "target"), "");
    print_source(out, row);
}

static void print_accesses(FILE *out, const json_t *row, const json_t *findings) {
    fprintf(out, "%10lld %10lld ", count_of(row, "count"), count_of(row, "stores"));
    if (number_of(row, "mean_latency") > 0)
        fprintf(out, "%8.0f", number_of(row, "mean_latency"));
    else
        fprintf(out, "%8s", "-");
    fprintf(out, "  %s", text_of(row, "region"));
}

static void print_load(FILE *out, const json_t *row, const json_t *findings) {
    print_accesses(out, row, findings);
    fprintf(out, "%*s", 8 - (int)strlen(text_of(row, "region")), "");
    print_text(out, "", text_of(row, "place"), "");
    print_source(out, row);
}

static void print_data_object(FILE *out, const json_t *row, const json_t *findings) {
    print_accesses(out, row, findings);
    print_text(out, "  ", text_of(row, "name"), "");
    print_text(out, "  (", last_part(text_of(row, "binary")), ")");
}

#define ACCESS_COLUMNS "  accesses     stores  latency  region"

static const struct table {
    const char *key, *title, *columns;
    print_row_fn *print_row;
} tables[] = {
    {"services", "Services", "  share    samples  name, and its builds", print_service},
    {"binaries", "Binaries", "  share    samples  path and build id", print_binary},
    {"functions", "Functions", "  share    samples   branches  name", print_function},
    {"branches", "Branches", "     count   taken mispredicts  kind         source -> target",
     print_branch},
    {"loads", "Loads and stores", ACCESS_COLUMNS "  instruction", print_load},
    {"data_regions", "Memory regions", ACCESS_COLUMNS, print_accesses},
    {"data_objects", "Data objects", ACCESS_COLUMNS "  name", print_data_object},
};

void report_write_text(const report *self, size_t rows, FILE *out) {
    print_totals(out, self->findings);
    print_verdict(out, json_object_get(self->findings, "verdict"));
    for (const struct table *table = tables; table < tables + G_N_ELEMENTS(tables); table++) {
        const json_t *list = json_object_get(self->findings, table->key);
        size_t count = MIN(json_array_size(list), rows);
        if (count)
            fprintf(out, "\n%s\n%s\n", table->title, table->columns);
        for (size_t i = 0; i < count; i++) {
            table->print_row(out, json_array_get(list, i), self->findings);
            fputc('\n', out);
        }
    }
}
