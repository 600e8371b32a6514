#include "cli/drop_in.h"

#include "cli/cli.h"

#include <stdio.h>
#include <stdlib.h>

static bool is_among(const char *name, const char *names) {
    g_auto(GStrv) list = g_strsplit(names, "|", -1);
    return g_strv_contains((const char *const *)list, name);
}

static const struct drop_in_flag *find_flag(const struct drop_in *tool, const char *name) {
    for (const struct drop_in_flag *flag = tool->flags; flag->names; flag++)
        if (is_among(name, flag->names))
            return flag;
    return NULL;
}

static char *spell(const struct drop_in_flag *flag) {
    static const char *const values[] = {[DROP_IN_SWITCH] = "", " VALUE", " N"};
    g_auto(GStrv) names = g_strsplit(flag->names, "|", -1);
    GString *text = g_string_new(NULL);
    for (char **name = names; *name; name++)
        g_string_append_printf(text, "%s%s%s", text->len ? ", " : "", (*name)[1] ? "--" : "-",
                               *name);
    return g_string_free(g_string_append(text, values[flag->type]), false);
}

static void print_other_flags(const struct drop_in *tool, const char *title, bool is_refused) {
    size_t column = 0;
    for (const struct drop_in_flag *flag = tool->flags; flag->names; flag++) {
        if (flag->value || (flag->refusal != NULL) != is_refused)
            continue;
        int length = (int)strcspn(flag->names, "|");
        if (!column)
            printf("\n%s:", title);
        if (!column || column + length > 76)
            column = printf("\n ");
        column += printf(" --%.*s", length, flag->names);
    }
    if (column)
        putchar('\n');
}

static void print_help(const struct drop_in *tool) {
    printf("Usage: fdotap %s %s\n%s\n\n", tool->name, tool->usage, tool->summary);
    for (const struct drop_in_flag *flag = tool->flags; flag->names; flag++) {
        g_autofree char *spelling = spell(flag);
        if (flag->value)
            printf("  %-28s %s\n", spelling, flag->help ?: "");
    }
    print_other_flags(tool, "Accepted, and without effect", false);
    print_other_flags(tool, "Refused where they would change the profile", true);
    printf("\nFlags take one dash or two, and \"=\" or a space.\n\nExample:\n  %s\n",
           tool->example);
}

static fdotap_error *with_help_hint(const struct drop_in *tool, fdotap_error *err) {
    return error_with_hint(err, "'fdotap %s --help' lists the flags", tool->name);
}

fdotap_error *drop_in_missing(const struct drop_in *tool, const char *what) {
    return error_with_hint(error_new(FDOTAP_ERR_USAGE, "%s is missing", what), "for example: %s",
                           tool->example);
}

// "true", "false", or NULL if the text is neither.
static const char *switch_value(const char *text) {
    g_autofree char *lower = g_ascii_strdown(text, -1);
    return is_among(lower, "true|t|yes|y|1")   ? "true"
           : is_among(lower, "false|f|no|n|0") ? "false"
                                               : NULL;
}

static bool parse_number(const char *text, uint64_t *ret) {
    bool is_hex = g_ascii_strncasecmp(text, "0x", 2) == 0;
    return g_ascii_string_to_unsigned(is_hex ? text + 2 : text, is_hex ? 16 : 10, 0, UINT64_MAX,
                                      ret, NULL);
}

// `word` is the flag as it was typed, without its value.
static fdotap_error *set_flag(const struct drop_in_flag *flag, const char *word, const char *text) {
    const char *value = flag->type == DROP_IN_SWITCH ? switch_value(text) : text;
    uint64_t number = 0;
    if (!value || (flag->type == DROP_IN_NUMBER && !parse_number(value, &number)))
        return error_new(FDOTAP_ERR_USAGE, "%s takes %s, not '%s'", word,
                         value ? "a whole number" : "true or false", text);
    if (flag->refusal && g_strcmp0(value, flag->harmless) != 0)
        return error_with_hint(
            error_new(FDOTAP_ERR_USAGE, "fdotap cannot honour %s=%s", word, text), "%s",
            flag->refusal);
    if (!flag->value)
        return NULL;
    if (flag->type == DROP_IN_SWITCH)
        *(bool *)flag->value = g_str_equal(value, "true");
    else if (flag->type == DROP_IN_NUMBER)
        *(uint64_t *)flag->value = number;
    else
        *(const char **)flag->value = value;
    return NULL;
}

static bool takes_common_flag(const struct drop_in *tool, const char *name) {
    if (is_among(name, "q|quiet")) {
        messages_set_quiet();
        return true;
    }
    if (is_among(name, "h|help|help-hidden|help-list|helpshort|helpfull"))
        print_help(tool);
    else if (is_among(name, "V|version"))
        printf("%s, standing in for %s\n", argp_program_version, tool->name);
    else
        return false;
    exit(fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}

// Steps `*next` over the flag's value, if that is a word of its own.
static fdotap_error *parse_flag(const struct drop_in *tool, const char *argument, char ***next) {
    const char *equals = strchr(argument, '='), *value = equals ? equals + 1 : NULL;
    g_autofree char *word = g_strndup(argument, strcspn(argument, "="));
    const char *name = word + (word[1] == '-' ? 2 : 1);
    const struct drop_in_flag *flag = find_flag(tool, name);
    if (!flag && !value && takes_common_flag(tool, name))
        return NULL;
    if (!flag && !value && g_str_has_prefix(name, "no")) {
        flag = find_flag(tool, name + strlen("no"));
        if (flag && flag->type == DROP_IN_SWITCH)
            return set_flag(flag, word, "false");
        flag = NULL;
    }
    if (!flag)
        return with_help_hint(
            tool,
            error_new(FDOTAP_ERR_USAGE, "fdotap does not know the %s flag %s", tool->name, word));
    if (!value && flag->type != DROP_IN_SWITCH && !**next)
        return with_help_hint(tool, error_new(FDOTAP_ERR_USAGE, "%s needs a value", word));
    return set_flag(flag, word, value ?: flag->type == DROP_IN_SWITCH ? "true" : *(*next)++);
}

fdotap_error *drop_in_parse(const struct drop_in *tool, int argc, char **argv) {
    bool flags_ended = false;
    for (char **next = argv + 1; next < argv + argc;) {
        const char *argument = *next++;
        if (!flags_ended && g_str_equal(argument, "--"))
            flags_ended = true;
        else if (!flags_ended && argument[0] == '-' && argument[1])
            TRY(parse_flag(tool, argument, &next));
        else if (tool->operand && !*tool->operand)
            *tool->operand = argument;
        else
            return with_help_hint(
                tool, error_new(FDOTAP_ERR_USAGE, "unexpected argument '%s'", argument));
    }
    return NULL;
}
