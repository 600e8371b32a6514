// fdotap doctor: what this machine and this binary allow.
#include "cli/doctor.h"

#include "cli/cli.h"
#include "collector/record/machine_probe.h"
#include "core/text.h"

#include <stdlib.h>

static const char *const status_names[] = {"ok", "note", "problem"};

void add_finding(json_t *findings, const char *check, enum finding_status status, const char *fix,
                 const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *detail = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    json_array_append_new(findings, json_pack("{sssssoso}", "check", check, "status",
                                              status_names[status], "detail", text_to_json(detail),
                                              "fix", fix ? text_to_json(fix) : json_null()));
}

void add_outcome(json_t *findings, const char *check, const fdotap_error *err,
                 enum finding_status status, const char *success) {
    if (err)
        add_finding(findings, check, status, err->hint, "%s", err->message);
    else
        add_finding(findings, check, FINDING_OK, NULL, "%s", success);
}

static const char *member(const json_t *finding, const char *key) {
    return json_string_value(json_object_get(finding, key));
}

static void print_findings(const char *title, const json_t *findings) {
    g_autofree char *printable_title = text_printable(title);
    printf("%s\n", printable_title);
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        g_autofree char *detail = text_printable(member(finding, "detail"));
        printf("  %-8s %-19s %s\n", member(finding, "status"), member(finding, "check"), detail);
        if (member(finding, "fix")) {
            g_autofree char *fix = text_printable(member(finding, "fix"));
            printf("  %-8s %-19s fix: %s\n", "", "", fix);
        }
    }
    putchar('\n');
}

struct arguments {
    const char *binary;
    bool as_json, is_subject;
};

enum { KEY_JSON = 0x100, KEY_SUBJECT };

static error_t parse_option(int key, char *argument, struct argp_state *state) {
    struct arguments *arguments = state->input;
    if (key == KEY_JSON)
        arguments->as_json = true;
    else if (key == KEY_SUBJECT)
        arguments->is_subject = true;
    else if (key == ARGP_KEY_ARG && !arguments->binary)
        arguments->binary = argument;
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

fdotap_error *command_doctor(int argc, char **argv, int *ret_status) {
    static const struct argp_option options[] = {
        {"json", KEY_JSON, NULL, 0, "Print one JSON object"},
        {DOCTOR_SUBJECT_OPTION, KEY_SUBJECT, NULL, OPTION_HIDDEN},
        {0},
    };
    static const struct argp parser = {
        options, parse_option, "[BINARY]",
        "Finds out, by trying, what this machine and this binary allow, and how to fix the rest.\v"
        "Example:\n  fdotap doctor ./app"};
    struct arguments arguments = {0};
    parse_arguments(&parser, argc, argv, 0, &arguments);
    if (arguments.is_subject) {
        machine_probe_compute();
        return NULL;
    }

    json_auto_t *binary = arguments.binary ? json_array() : NULL;
    json_auto_t *machine = json_array();
    json_auto_t *optimizers = json_array();
    if (binary)
        TRY(doctor_check_binary(arguments.binary, binary));
    const char *mode = doctor_check_machine(machine);
    doctor_check_optimizers(optimizers);
    *ret_status = mode ? EXIT_SUCCESS : EXIT_FAILURE;
    if (arguments.as_json) {
        print_json(json_pack("{ss?sOsOsO*}", "mode", mode, "machine", machine, "optimizers",
                             optimizers, "binary", binary));
        return NULL;
    }
    print_findings("This machine", machine);
    print_findings("Optimizers", optimizers);
    if (binary)
        print_findings(arguments.binary, binary);
    if (mode)
        printf("'fdotap record' works here, in %s mode.\n", mode);
    else
        puts("'fdotap record' cannot sample here. Recordings from elsewhere still convert.");
    return NULL;
}
