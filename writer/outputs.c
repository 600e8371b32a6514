#include "writer/outputs.h"

#include "core/log.h"
#include "core/output.h"
#include "core/thread.h"

static void clear_wanted(void *data) {
    g_free(((struct wanted_output *)data)->path);
}

GArray *wanted_outputs_new(void) {
    GArray *wanted = g_array_new(false, false, sizeof(struct wanted_output));
    g_array_set_clear_func(wanted, clear_wanted);
    return wanted;
}

// The outputs that one thread writes: those that go with the one at `first`.
struct task {
    size_t first;
    writer_job *job, *clone;
    const GArray *wanted;
    const GPtrArray *files;
    GThread *thread;
};

static const struct wanted_output *wanted_at(const GArray *wanted, size_t index) {
    return &g_array_index(wanted, struct wanted_output, index);
}

static size_t first_of_family(const GArray *wanted, size_t index) {
    size_t first = 0;
    while (wanted_at(wanted, first)->family != wanted_at(wanted, index)->family)
        first++;
    return first;
}

static size_t task_of(const GArray *wanted, size_t index) {
    return wanted_at(wanted, index)->family->is_concurrent ? index : first_of_family(wanted, index);
}

// Returns the first error.
static void *run_task(void *data) {
    const struct task *task = data;
    for (size_t i = task->first; i < task->wanted->len; i++) {
        const struct wanted_output *wanted = wanted_at(task->wanted, i);
        if (task_of(task->wanted, i) != task->first)
            continue;
        log_progress("writing %s", wanted->path);
        TRY(wanted->format->write(task->job, output_stream(task->files->pdata[i])));
        TRY(output_flush(task->files->pdata[i]));
    }
    return NULL;
}

// The first output of a family makes the job that the family's others share.
static fdotap_error *start_task(struct task *tasks, size_t index) {
    struct task *task = &tasks[index];
    size_t first = first_of_family(task->wanted, index);
    task->job = tasks[first].job;
    if (first == index) {
        TRY(writer_job_clone(tasks[0].job, &task->clone));
        task->job = task->clone;
    }
    if (task_of(task->wanted, index) != index)
        return NULL;
    return thread_start("writer", run_task, task, &task->thread);
}

static fdotap_error *write_all(writer_job *job, const GArray *wanted, const GPtrArray *files) {
    g_autofree struct task *tasks = g_new0(struct task, wanted->len);
    for (size_t i = 0; i < wanted->len; i++)
        tasks[i] = (struct task){.first = i, .job = job, .wanted = wanted, .files = files};
    fdotap_error *err = NULL;
    for (size_t i = 1; i < wanted->len && !err; i++)
        err = start_task(tasks, i);
    err = err ?: run_task(&tasks[0]);
    for (size_t i = 1; i < wanted->len; i++) {
        fdotap_error *other = tasks[i].thread ? g_thread_join(tasks[i].thread) : NULL;
        if (err)
            fdotap_error_free(other);
        else
            err = other;
    }
    for (size_t i = 1; i < wanted->len; i++)
        writer_job_free(tasks[i].clone);
    return err;
}

fdotap_error *output_check_spares(const char *path, const writer_job *job) {
    if (!paths_collide(path, job->binary->path))
        return NULL;
    return error_with_hint(
        error_new(FDOTAP_ERR_USAGE, "%s is the binary itself, and would be lost", path),
        "give the profile another name");
}

fdotap_error *outputs_write(writer_job *job, const GArray *wanted) {
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func((GDestroyNotify)output_free);
    for (size_t i = 0; i < wanted->len; i++) {
        const char *path = wanted_at(wanted, i)->path;
        TRY(output_check_spares(path, job));
        if (!wanted_at(wanted, i)->family->takes_mixed_counts)
            TRY(writer_job_check_counts(job));
        output *file = NULL;
        TRY(output_open(path, OUTPUT_SHARED, &file));
        g_ptr_array_add(files, file);
    }
    TRY(write_all(job, wanted, files));
    TRY(output_commit_all((output *const *)files->pdata, files->len));
    for (size_t i = 0; i < wanted->len; i++)
        if (!g_str_equal(wanted_at(wanted, i)->path, "-"))
            log_info("wrote %s", wanted_at(wanted, i)->path);
    return NULL;
}
