// Usage: without_calls CALL[,CALL...] COMMAND...
// Runs a command under a seccomp filter that fails those system calls with EPERM, as containers do.
#include <errno.h>
#include <glib.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static const struct {
    const char *name;
    unsigned number;
} calls[] = {
    {"perf_event_open", SYS_perf_event_open},
    {"process_vm_readv", SYS_process_vm_readv},
    {"ptrace", SYS_ptrace},
    {"unshare", SYS_unshare},
};

static int deny(unsigned number) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                 &(struct sock_fprog){G_N_ELEMENTS(filter), filter});
}

int main(int argc, char **argv) {
    if (argc < 3)
        return 2;
    g_auto(GStrv) names = g_strsplit(argv[1], ",", 0);
    int result = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    for (size_t i = 0; i < G_N_ELEMENTS(calls) && result == 0; i++)
        if (g_strv_contains((const char *const *)names, calls[i].name))
            result = deny(calls[i].number);
    if (result == 0)
        execvp(argv[2], argv + 2);
    perror("without_calls");
    return 127;
}
