#include "cli/optimize/substitution.h"

#include "cli/optimize/cleanup.h"
#include "cli/optimize/mounts.h"
#include "core/log.h"
#include "core/output.h"

#include <errno.h>
#include <unistd.h>

static const char *const search_variables[] = {"PATH", "LD_LIBRARY_PATH"};

struct substitution {
    const GPtrArray *subjects;
    mount_array *mounts[SIDES];
    char **commands[SIDES];
    int refusal;       // The errno for which there is no namespace, or 0.
    const char *links; // Without one: a folder of links to the new files, under the old names.
    char *search_paths[G_N_ELEMENTS(search_variables)];
};

static const struct subject *subject_named(const GPtrArray *subjects, const char *path) {
    for (size_t i = 0; i < subjects->len; i++) {
        const struct subject *subject = subjects->pdata[i];
        if (!subject->is_copied && paths_collide(path, subject->real_path))
            return subject;
    }
    return NULL;
}

// Finds the paths inside a word, as in APP=./app or in the script of sh -c.
static GRegex *path_pattern(void) {
    return g_regex_new("[^\\s=;|&<>()'\"`]*/[^\\s;|&<>()'\"`]+", G_REGEX_RAW, 0, NULL);
}

static bool word_names(const char *word, const char *binary) {
    g_autoptr(GRegex) pattern = path_pattern();
    g_autoptr(GMatchInfo) match = NULL;
    bool is_named = paths_collide(word, binary);
    for (g_regex_match(pattern, word, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_autofree char *path = g_match_info_fetch(match, 0);
        is_named |= paths_collide(path, binary);
    }
    return is_named;
}

static bool can_be_redirected(const struct subject *subject, const char *program, char **command) {
    bool is_library =
        subject->original->header.e_type == ET_DYN && !subject->original->has_interpreter;
    g_autofree char *name = g_path_get_basename(subject->original->path);
    g_autofree char *found = g_find_program_in_path(name);
    bool can = is_library || paths_collide(program, subject->real_path) ||
               (found && paths_collide(found, subject->real_path));
    for (char **word = command + 1; *word; word++)
        can |= word_names(*word, subject->real_path);
    return can;
}

static fdotap_error *cannot_replace(const struct subject *subject, int refusal) {
    return error_with_hint(
        error_new(FDOTAP_ERR_UNSUPPORTED,
                  "the command cannot be made to run the new %s: this system allows no mount "
                  "namespace (%s), and the command takes it neither from its arguments nor from a "
                  "search path",
                  subject->original->path, g_strerror(refusal)),
        "pass its path as an argument, allow user namespaces, or give --no-compare");
}

static mount_array *mounts_of(const GPtrArray *subjects, enum side side) {
    mount_array *mounts = mount_array_new();
    for (size_t i = 0; i < subjects->len; i++) {
        const struct subject *subject = subjects->pdata[i];
        const char *source = side == OPTIMIZED ? subject->staged : subject->real_path;
        if (!subject->is_copied)
            mount_array_append(mounts, file_mount_of(source, subject->real_path));
    }
    return mounts;
}

fdotap_error *substitution_check(const GPtrArray *subjects, const char *program, char **command) {
    for (size_t i = 0; i < subjects->len; i++) {
        const struct subject *subject = subjects->pdata[i];
        if (subject->is_copied || can_be_redirected(subject, program, command))
            continue;
        g_autoptr(mount_array) mounts = mounts_of(subjects, ORIGINAL);
        int refusal = mounts_try(mounts);
        return refusal ? cannot_replace(subject, refusal) : NULL;
    }
    return NULL;
}

// The link keeps the old name, since programs choose their behaviour by it.
static char *link_to(const substitution *self, const struct subject *subject, const char *path) {
    g_autofree char *name = g_path_get_basename(path);
    char *link = g_build_filename(self->links, name, NULL);
    if (symlink(subject->staged, link) == 0 || paths_collide(link, subject->staged))
        return link;
    g_free(link);
    return g_strdup(subject->staged);
}

static char *redirect_path(const substitution *self, const char *path) {
    const struct subject *subject = subject_named(self->subjects, path);
    return subject ? link_to(self, subject, path) : g_strdup(path);
}

static gboolean redirect_match(const GMatchInfo *match, GString *result, void *self) {
    g_autofree char *path = g_match_info_fetch(match, 0);
    g_autofree char *redirected = redirect_path(self, path);
    g_string_append(result, redirected);
    return false;
}

static char *redirect_word(substitution *self, const char *word) {
    if (subject_named(self->subjects, word))
        return redirect_path(self, word);
    g_autoptr(GRegex) pattern = path_pattern();
    return g_regex_replace_eval(pattern, word, -1, 0, 0, redirect_match, self, NULL);
}

static fdotap_error *redirect(substitution *self) {
    TRY(scratch_directory(g_get_tmp_dir(), &self->links));
    for (size_t i = 0; i < self->subjects->len; i++) {
        const struct subject *subject = self->subjects->pdata[i];
        if (subject->is_copied)
            continue;
        g_autoptr(GPtrArray) names = subject_links(subject);
        g_ptr_array_add(names, g_strdup(subject->real_path));
        g_ptr_array_add(names, g_strdup(subject->original->path));
        for (size_t k = 0; k < names->len; k++)
            g_free(link_to(self, subject, names->pdata[k]));
    }
    for (size_t i = 0; i < G_N_ELEMENTS(search_variables); i++)
        self->search_paths[i] = g_strdup(g_getenv(search_variables[i]));

    // Where the command is the binary itself, an argument that names it is only data.
    char **old = self->commands[ORIGINAL], **new = self->commands[OPTIMIZED];
    bool is_direct = subject_named(self->subjects, old[0]);
    for (size_t i = 0; old[i]; i++) {
        if (is_direct ? i == 0 : i >= 2) {
            g_free(new[i]);
            new[i] = redirect_word(self, old[i]);
        }
    }
    return NULL;
}

fdotap_error *substitution_new(const GPtrArray *subjects, const char *program, char **command,
                               substitution **ret) {
    g_autoptr(substitution) self = g_new0(substitution, 1);
    self->subjects = subjects;
    for (enum side side = 0; side < SIDES; side++) {
        g_autoptr(GStrvBuilder) words = g_strv_builder_new();
        g_strv_builder_add(words, program);
        g_strv_builder_addv(words, (const char **)command);
        self->commands[side] = g_strv_builder_end(words);
        self->mounts[side] = mounts_of(subjects, side);
    }
    self->refusal = mounts_try(self->mounts[OPTIMIZED]);
    if (self->refusal)
        TRY(redirect(self));
    *ret = g_steal_pointer(&self);
    return NULL;
}

void substitution_free(substitution *self) {
    for (enum side side = 0; side < SIDES; side++) {
        mount_array_free(self->mounts[side]);
        g_strfreev(self->commands[side]);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(search_variables); i++)
        g_free(self->search_paths[i]);
    g_free(self);
}

char **substitution_command(const substitution *self, enum side side) {
    return self->commands[side];
}

void substitution_set_environment(const substitution *self, enum side side) {
    for (size_t i = 0; self->links && i < G_N_ELEMENTS(search_variables); i++) {
        const char *given = self->search_paths[i];
        g_autofree char *value =
            side == OPTIMIZED ? g_strjoin(":", self->links, given && *given ? given : NULL, NULL)
                              : g_strdup(given);
        if (value)
            g_setenv(search_variables[i], value, true);
        else
            g_unsetenv(search_variables[i]);
    }
}

bool substitution_enter(const substitution *self, enum side side) {
    return self->refusal || mounts_enter(self->mounts[side]);
}

static fdotap_error *ran_the_original(const substitution *self, const struct subject *subject) {
    if (self->refusal)
        return cannot_replace(subject, self->refusal);
    return error_with_hint(error_new(FDOTAP_ERR_UNSUPPORTED,
                                     "the command runs a copy of %s, which cannot be replaced",
                                     subject->original->path),
                           "name that copy with --binary, or give --no-compare");
}

void substitution_identify(const substitution *self, fdotap_recording *recording) {
    for (size_t i = 0; !self->refusal && i < self->subjects->len; i++) {
        const struct subject *subject = self->subjects->pdata[i];
        if (subject->is_copied)
            continue;
        struct binary_id id = elf_file_id(subject->optimized);
        recording_identify(recording, subject->real_path, &id);
    }
}

fdotap_error *substitution_verify(const substitution *self, const fdotap_recording *recording) {
    bool any_ran = false;
    for (size_t i = 0; i < self->subjects->len; i++) {
        const struct subject *subject = self->subjects->pdata[i];
        if (subject->is_copied)
            continue;
        bool new_ran = samples_in(recording, subject->optimized);
        bool old_ran = samples_in(recording, subject->original);
        if (old_ran && !new_ran)
            return ran_the_original(self, subject);
        if (old_ran)
            log_warning("a part of the command still ran the old %s, so the figures understate the "
                        "change",
                        subject->original->path);
        any_ran |= new_ran;
    }
    if (any_ran)
        return NULL;
    return error_with_hint(
        error_new(FDOTAP_ERR_NO_SAMPLES,
                  "the later runs of the command did no work in the new binary, so nothing was "
                  "compared"),
        "if the first run left its work done, as make does, undo that with --prepare COMMAND");
}
