#include "tests/support/sources_rig.h"

#include "collector/record/options.h"

fdotap_error *rig_open(rig *self, const struct machine *machine,
                       struct fdotap_record_options options) {
    static const char *const command[] = {"app", NULL};
    scripted_kernel_start(machine);
    self->watched = (target){.pids = g_array_new(false, false, sizeof(pid_t)), .cgroup_fd = -1};
    if (options.flags & FDOTAP_RECORD_ALL) {
        self->watched.kind = TARGET_MACHINE;
    } else {
        options.command = command;
        self->watched.is_waiting = true;
        g_array_append_vals(self->watched.pids, &(pid_t){1234}, 1);
    }
    options.size = sizeof options;
    TRY(record_options_resolve(&options, &self->options));
    TRY(sources_create(&self->options, NULL, &self->all));
    return sources_open(self->all, &self->watched);
}

void rig_clear(rig *self) {
    sources_free(self->all);
    g_array_unref(self->watched.pids);
    scripted_kernel_end();
}
