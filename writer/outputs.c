#include "writer/outputs.h"

#include "core/log.h"
#include "core/output.h"

static void clear_wanted(void *data) {
    g_free(((struct wanted_output *)data)->path);
}

GArray *wanted_outputs_new(void) {
    GArray *wanted = g_array_new(false, false, sizeof(struct wanted_output));
    g_array_set_clear_func(wanted, clear_wanted);
    return wanted;
}

// One family's share of the outputs.
struct task {
    const struct profile_family *family;
    conversion *job;
    const GArray *wanted;
    const GPtrArray *files;
    GThread *thread;
};

static const struct wanted_output *wanted_at(const GArray *wanted, size_t index) {
    return &g_array_index(wanted, struct wanted_output, index);
}

// Returns the first error.
static void *write_family(void *data) {
    const struct task *task = data;
    for (size_t i = 0; i < task->wanted->len; i++) {
        const struct wanted_output *wanted = wanted_at(task->wanted, i);
        if (wanted->family != task->family)
            continue;
        log_progress("writing %s", wanted->path);
        TRY(wanted->format->write(task->job, output_stream(task->files->pdata[i])));
        TRY(output_flush(task->files->pdata[i]));
    }
    return NULL;
}

static bool is_first_of_family(const GArray *wanted, size_t index) {
    for (size_t i = 0; i < index; i++)
        if (wanted_at(wanted, i)->family == wanted_at(wanted, index)->family)
            return false;
    return true;
}

static fdotap_error *write_families(conversion *job, const GArray *wanted, const GPtrArray *files) {
    g_autofree struct task *tasks = g_new0(struct task, wanted->len);
    fdotap_error *err = NULL;
    for (size_t i = 0; i < wanted->len; i++)
        tasks[i] = (struct task){wanted_at(wanted, i)->family, i ? NULL : job, wanted, files};
    for (size_t i = 1; i < wanted->len && !err; i++)
        if (is_first_of_family(wanted, i) && !(err = conversion_clone(job, &tasks[i].job)))
            tasks[i].thread = g_thread_new("writer", write_family, &tasks[i]);
    err = err ?: write_family(&tasks[0]);
    for (size_t i = 1; i < wanted->len; i++) {
        fdotap_error *other = tasks[i].thread ? g_thread_join(tasks[i].thread) : NULL;
        conversion_free(tasks[i].job);
        if (err)
            fdotap_error_free(other);
        else
            err = other;
    }
    return err;
}

fdotap_error *outputs_write(conversion *job, const GArray *wanted) {
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func((GDestroyNotify)output_free);
    for (size_t i = 0; i < wanted->len; i++) {
        const char *path = wanted_at(wanted, i)->path;
        if (paths_collide(path, job->binary->path))
            return error_with_hint(
                error_new(FDOTAP_ERR_USAGE, "%s is the binary itself, and would be lost", path),
                "give the profile another name");
        output *file = NULL;
        TRY(output_open(path, OUTPUT_SHARED, &file));
        g_ptr_array_add(files, file);
    }
    TRY(write_families(job, wanted, files));
    for (size_t i = 0; i < wanted->len; i++) {
        TRY(output_commit(files->pdata[i]));
        if (!g_str_equal(wanted_at(wanted, i)->path, "-"))
            log_info("wrote %s", wanted_at(wanted, i)->path);
    }
    return NULL;
}
