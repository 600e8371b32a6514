#include "collector/record/sources.h"

#include "collector/system/refusal.h"
#include "core/log.h"

// In the order in which they are drained.
enum role { ROLE_PROCESSES, ROLE_MODE, ROLE_LOADS, ROLE_HEAP, ROLE_COUNT };

// In the order in which auto mode tries them.
static const struct mode {
    enum fdotap_mode mode;
    enum recording_mode recorded;
    const struct source_type *type;
    bool has_branches, takes_event, sees_loads;
} modes[] = {
    {FDOTAP_MODE_HARDWARE, RECORDED_HARDWARE, &hardware_source, .has_branches = true,
     .takes_event = true},
    {FDOTAP_MODE_LOOKAHEAD, RECORDED_LOOKAHEAD, &lookahead_source, .has_branches = true,
     .sees_loads = true},
    {FDOTAP_MODE_TIMER, RECORDED_TIMER, &timer_source, .takes_event = true},
};

struct candidate {
    const struct mode *mode;
    struct source *source; // NULL if it could not be created, and once it has been tried.
    fdotap_error *err;     // Why it could not be created.
};

struct sources {
    const struct fdotap_record_options *options;
    const struct target *watched;
    struct source *active[ROLE_COUNT];
    struct candidate candidates[G_N_ELEMENTS(modes)];
    size_t candidate_count, tried;
    enum recording_mode opened;
    GString *reasons; // Why the modes before this one are not in use.
};

static fdotap_error *source_create(const struct source_type *type,
                                   const struct fdotap_record_options *options,
                                   struct launch *start, struct source **ret) {
    TRY(type->create(options, start, ret));
    (*ret)->type = type;
    (*ret)->descriptors = g_array_new(false, false, sizeof(int));
    return NULL;
}

static void source_clear(struct source **slot) {
    struct source *source = g_steal_pointer(slot);
    if (!source)
        return;
    g_autoptr(GArray) descriptors = source->descriptors;
    g_autofree char *summary = source->summary;
    g_autoptr(fdotap_error) failure = source->failure;
    source->type->destroy(source);
}

static fdotap_error *source_open(struct source **slot, const struct target *watched) {
    fdotap_error *err = (*slot)->type->open(*slot, watched);
    if (err)
        source_clear(slot);
    return err;
}

static bool is_candidate(const struct mode *mode, const struct fdotap_record_options *options) {
    if (options->mode != FDOTAP_MODE_AUTO)
        return mode->mode == options->mode;
    return (mode->has_branches || !options->branch_filter) &&
           (mode->takes_event || !options->event);
}

fdotap_error *sources_create(const struct fdotap_record_options *options, struct launch *start,
                             sources **ret) {
    g_autoptr(sources) all = g_new(sources, 1);
    *all = (sources){.options = options, .reasons = g_string_new(NULL)};
    bool wants_heap = options->flags & FDOTAP_RECORD_HEAP;
    for (size_t i = 0; i < G_N_ELEMENTS(modes); i++) {
        if (!is_candidate(&modes[i], options))
            continue;
        struct candidate candidate = {&modes[i]};
        candidate.err = source_create(modes[i].type, options, start, &candidate.source);
        if (candidate.err && candidate.err->code == FDOTAP_ERR_USAGE)
            return candidate.err;
        // Only a mode that sees every access on its way can show that a block is cold.
        size_t place = wants_heap && modes[i].sees_loads ? 0 : all->candidate_count;
        memmove(&all->candidates[place + 1], &all->candidates[place],
                (all->candidate_count++ - place) * sizeof candidate);
        all->candidates[place] = candidate;
    }
    if (wants_heap)
        TRY(source_create(&heap_source, options, start, &all->active[ROLE_HEAP]));
    *ret = g_steal_pointer(&all);
    return NULL;
}

void sources_free(sources *all) {
    if (!all)
        return;
    for (size_t role = 0; role < ROLE_COUNT; role++)
        source_clear(&all->active[role]);
    for (size_t i = 0; i < all->candidate_count; i++) {
        source_clear(&all->candidates[i].source);
        fdotap_error_free(all->candidates[i].err);
    }
    g_string_free(all->reasons, true);
    g_free(all);
}

static fdotap_error *open_loads(sources *all) {
    uint32_t flags = all->options->flags;
    if (!(flags & (FDOTAP_RECORD_LOADS | FDOTAP_RECORD_HEAP)))
        return NULL;
    TRY(source_create(&loads_source, all->options, NULL, &all->active[ROLE_LOADS]));
    g_autoptr(fdotap_error) err = source_open(&all->active[ROLE_LOADS], all->watched);
    if (!err || flags & FDOTAP_RECORD_LOADS)
        return g_steal_pointer(&err);
    log_warning("no allocation will be called cold, because %s", err->message);
    return NULL;
}

static fdotap_error *open_sideband(sources *all) {
    if (all->active[ROLE_PROCESSES])
        return NULL;
    TRY(source_create(&sideband_source, all->options, NULL, &all->active[ROLE_PROCESSES]));
    return source_open(&all->active[ROLE_PROCESSES], all->watched);
}

static fdotap_error *open_companions(sources *all, const struct candidate *candidate) {
    if (candidate->source->reports_processes)
        source_clear(&all->active[ROLE_PROCESSES]);
    else
        TRY(open_sideband(all));
    return candidate->mode->sees_loads ? NULL : open_loads(all);
}

static fdotap_error *open_candidate(sources *all, struct candidate *candidate) {
    TRY(g_steal_pointer(&candidate->err));
    TRY(source_open(&candidate->source, all->watched));
    fdotap_error *err = open_companions(all, candidate);
    if (err)
        source_clear(&candidate->source);
    all->active[ROLE_MODE] = g_steal_pointer(&candidate->source);
    return err;
}

static void announce(const sources *all, const struct mode *mode) {
    const struct fdotap_record_options *options = all->options;
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "recording in %s mode (%s", mode->type->name,
                    all->active[ROLE_MODE]->summary ?: "default settings");
    if (all->active[ROLE_LOADS])
        g_string_append_printf(line, "; %s", all->active[ROLE_LOADS]->summary);
    g_string_append_c(line, ')');
    if (all->reasons->len)
        g_string_append_printf(line, ", because %s", all->reasons->str);
    else if (options->mode == FDOTAP_MODE_AUTO)
        g_string_append(line, mode->sees_loads ? ", which best shows cold allocations"
                                               : ", because this CPU records branch stacks");
    log_info("%s", line->str);
    if (!mode->takes_event && (options->period || options->frequency))
        log_warning("-c and -F do not apply in %s mode: --overhead sets its rate, and "
                    "--mode timer takes them",
                    mode->type->name);
}

static void add_reason(sources *all, const fdotap_error *err) {
    if (!strstr(all->reasons->str, err->message))
        g_string_append_printf(all->reasons, "%s%s", all->reasons->len ? ", and " : "",
                               err->message);
}

// Takes `failure`, which is why the last mode is given up, or NULL at the start.
static fdotap_error *open_next_mode(sources *all, fdotap_error *failure) {
    g_autoptr(fdotap_error) err = failure;
    while (all->tried < all->candidate_count) {
        if (err)
            add_reason(all, err);
        struct candidate *candidate = &all->candidates[all->tried++];
        g_clear_pointer(&err, fdotap_error_free);
        err = open_candidate(all, candidate);
        if (!err) {
            all->opened |= candidate->mode->recorded;
            announce(all, candidate->mode);
            return NULL;
        }
    }
    if (err && all->reasons->len) {
        add_reason(all, err);
        g_free(err->message);
        err->message = g_strdup_printf("no mode works here: %s", all->reasons->str);
    }
    return g_steal_pointer(&err);
}

static fdotap_error *offer_blind_stop(fdotap_error *err,
                                      const struct fdotap_record_options *options) {
    if (!err || (options->mode != FDOTAP_MODE_AUTO && options->mode != FDOTAP_MODE_LOOKAHEAD))
        return err;
    g_autofree char *hint = g_steal_pointer(&err->hint);
    return error_with_hint(err,
                           "%s. For a batch program, --blind-stop records without perf events, at "
                           "the risk that a stop interrupts a system call (EINTR, short writes)",
                           hint);
}

fdotap_error *sources_open(sources *all, const struct target *watched) {
    all->watched = watched;
    if (!(all->options->flags & FDOTAP_RECORD_BLIND_STOP))
        TRY(offer_blind_stop(refusal_of_everything(), all->options));
    TRY(open_next_mode(all, NULL));
    return all->active[ROLE_HEAP] ? source_open(&all->active[ROLE_HEAP], watched) : NULL;
}

enum recording_mode sources_modes(const sources *all) {
    return all->opened;
}

void sources_descriptors(const sources *all, GArray *descriptors) {
    for (size_t role = 0; role < ROLE_COUNT; role++) {
        const struct source *source = all->active[role];
        if (source)
            g_array_append_vals(descriptors, source->descriptors->data, source->descriptors->len);
    }
}

bool sources_are_patient(const sources *all) {
    for (size_t role = 0; role < ROLE_COUNT; role++)
        if (all->active[role] && !all->active[role]->is_patient)
            return false;
    return true;
}

bool sources_keep_order(const sources *all) {
    return all->active[ROLE_MODE] && !all->active[ROLE_PROCESSES] && !all->active[ROLE_HEAP];
}

static void stop_role(sources *all, enum role role, struct event_sink *sink) {
    if (all->active[role])
        all->active[role]->type->stop(all->active[role], sink);
    source_clear(&all->active[role]);
}

fdotap_error *sources_drain(sources *all, struct event_sink *sink) {
    for (size_t role = 0; role < ROLE_COUNT; role++) {
        struct source *source = all->active[role];
        if (!source)
            continue;
        source->type->drain(source, sink);
        fdotap_error *failure = g_steal_pointer(&source->failure);
        if (!failure)
            continue;
        stop_role(all, role, sink);
        if (role == ROLE_MODE) {
            stop_role(all, ROLE_LOADS, sink);
            return open_next_mode(all, failure);
        }
        log_survived(failure);
    }
    return NULL;
}

void sources_charge(sources *all, uint64_t nanoseconds) {
    struct source *mode = all->active[ROLE_MODE];
    if (mode && mode->type->charge)
        mode->type->charge(mode, nanoseconds);
}

void sources_stop(sources *all, struct event_sink *sink) {
    for (size_t role = ROLE_COUNT; role-- > 0;)
        stop_role(all, role, sink);
}
