#include "report/report.h"

#include "core/text.h"
#include "report/hot_spots.h"
#include "report/services.h"
#include "report/verdict_details.h"

static json_t *counter_to_json(const fdotap_recording *recording, const char *name) {
    return count_to_json(recording_counter(recording, name));
}

static json_t *seconds_to_json(const fdotap_recording *recording, const char *name) {
    return json_real((double)recording_counter(recording, name) / 1e9);
}

static json_t *counters_to_json(const fdotap_recording *recording, const char *prefix) {
    g_autoptr(GArray) counters = recording_counters_under(recording, prefix);
    json_t *object = json_object();
    for (size_t i = 0; i < counters->len; i++) {
        const struct named_count *counter = &g_array_index(counters, struct named_count, i);
        g_autofree char *name = text_printable(counter->name);
        json_object_set_new(object, name, count_to_json(counter->count));
    }
    return object;
}

static json_t *lookahead_to_json(const fdotap_recording *recording) {
    return json_pack("{so so so so}", "traces", counter_to_json(recording, COUNTER_TRACES),
                     "complete", counter_to_json(recording, COUNTER_TRACES_COMPLETE),
                     "paused_seconds", seconds_to_json(recording, COUNTER_PAUSED), "stop_reasons",
                     counters_to_json(recording, COUNTER_STOP_PREFIX));
}

static json_t *binaries_to_json(const GPtrArray *views) {
    json_t *list = json_array();
    for (size_t i = 0; i < views->len; i++) {
        const struct binary_view *view = views->pdata[i];
        const struct recorded_binary *recorded = view->recorded;
        json_array_append_new(
            list, json_pack("{so so so sb so}", "path", text_to_json(recorded->path), "build_id",
                            build_id_to_json(&recorded->id), "samples",
                            count_to_json(view->samples), "found", view->job != NULL,
                            "heap_contexts", count_to_json(heap_contexts_size(&recorded->heap))));
    }
    return list;
}

static json_t *functions_to_json(const GArray *functions, size_t rows) {
    json_t *list = json_array();
    for (size_t i = 0; i < MIN(functions->len, rows); i++) {
        const struct hot_function *function = &g_array_index(functions, struct hot_function, i);
        const struct symbol *symbol = function->symbol;
        g_autofree char *name = hot_function_name(function);
        json_array_append_new(list,
                              json_pack("{so so so so so so}", "name", text_to_json(name), "symbol",
                                        symbol ? text_to_json(symbol->name) : json_null(), "binary",
                                        text_to_json(function->view->recorded->path), "address",
                                        symbol ? address_to_json(symbol->address) : json_null(),
                                        "samples", count_to_json(function->samples), "branches",
                                        count_to_json(function->branches)));
    }
    return list;
}

// Takes `views` over.
static report *report_of_views(const fdotap_recording *recording, GPtrArray *views, size_t rows) {
    GArray *functions = hot_functions(views);
    json_t *findings = json_pack("{ss}", "mode", recording_mode_name(recording));
    static const char *const totals[] = {
        COUNTER_SAMPLES,      COUNTER_LOST,           COUNTER_THROTTLES,   COUNTER_BRANCH_ENTRIES,
        COUNTER_DATA_SAMPLES, COUNTER_KERNEL_SAMPLES, COUNTER_UNATTRIBUTED};
    for (size_t i = 0; i < G_N_ELEMENTS(totals); i++)
        json_object_set_new(findings, totals[i], counter_to_json(recording, totals[i]));
    json_object_set_new(findings, "seconds", seconds_to_json(recording, COUNTER_DURATION));
    json_object_set_new(findings, "events", counters_to_json(recording, COUNTER_EVENT_PREFIX));
    // Look-ahead's counters are those of a whole host, so a selected service has none.
    bool is_share =
        fdotap_recording_samples(recording) && !recording_counter(recording, COUNTER_TRACES);
    if (recording->modes & RECORDED_LOOKAHEAD && !is_share)
        json_object_set_new(findings, "lookahead", lookahead_to_json(recording));
    const struct binary_view *main = binary_views_main(views);
    struct verdict verdict = verdict_of(recording, main ? main->recorded : NULL);
    json_object_set_new(findings, "verdict",
                        verdict_details_to_json(&verdict, recording, views, functions));
    json_object_set_new(findings, "binaries", binaries_to_json(views));
    json_object_set_new(findings, "functions", functions_to_json(functions, rows));
    json_object_set_new(findings, "branches", hot_branches_to_json(views, rows));
    json_object_set_new(findings, "loads", hot_loads_to_json(views, rows));
    json_object_set_new(findings, "data_regions", data_regions_to_json(views));
    json_object_set_new(findings, "data_objects", hot_data_to_json(views, rows));
    json_object_set_new(findings, "counters", counters_to_json(recording, ""));
    report *self = g_new(report, 1);
    *self = (report){.recording = recording,
                     .views = views,
                     .functions = functions,
                     .verdict = verdict,
                     .findings = findings};
    return self;
}

fdotap_error *report_new(const fdotap_recording *recording, GHashTable *options, size_t rows,
                         report **ret) {
    g_autoptr(fdotap_recording) copy = NULL;
    const fdotap_recording *plain = recording_plain(recording, &copy);
    GPtrArray *views;
    TRY(binary_views_open(plain, options, &views));
    report *self = report_of_views(plain, views, rows);
    self->options = options;
    self->flattened = g_steal_pointer(&copy);
    json_object_set_new(self->findings, "services", services_to_json(recording));
    json_object_set_new(self->findings, "labels", label_sets_to_json(recording));
    *ret = self;
    return NULL;
}

fdotap_error *report_around(const writer_job *chosen, size_t rows, report **ret) {
    GPtrArray *views;
    TRY(binary_views_around(chosen, &views));
    *ret = report_of_views(chosen->recording, views, rows);
    (*ret)->options = chosen->options;
    return NULL;
}

void report_free(report *self) {
    if (!self)
        return;
    json_decref(self->findings);
    g_array_unref(self->functions);
    g_ptr_array_unref(self->views);
    fdotap_recording_free(self->flattened);
    g_free(self);
}
