// The exact oracle: single-steps a command's first thread and logs every taken branch.
//
//     step_trace LOG MAX_STEPS COMMAND [ARG...]
//
// The trace starts at the program's entry point, after the dynamic loader. After MAX_STEPS the
// program runs on freely. LOG gets a line "SOURCE TARGET" in hex for each branch, and at the end
// the process's mappings, each as "map " and its line of /proc/PID/maps.
#include "core/error.h"

#include <elf.h>
#include <err.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/personality.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __x86_64__
#include <Zydis/Zydis.h>

#define PC_OFFSET offsetof(struct user, regs.rip)

static uint64_t program_counter(pid_t child) {
    return ptrace(PTRACE_PEEKUSER, child, PC_OFFSET, 0);
}

static int resume(pid_t child, int request, long signal) {
    int status;
    if (ptrace(request, child, 0, signal) != 0 || waitpid(child, &status, 0) != child)
        err(1, "cannot trace the command");
    return status;
}

static char *read_proc(pid_t child, const char *name) {
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", child, name);
    char *contents;
    if (!g_file_get_contents(path, &contents, NULL, NULL))
        errx(1, "cannot read %s", path);
    return contents;
}

static void run_to_entry(pid_t child) {
    g_autofree Elf64_auxv_t *vector = (Elf64_auxv_t *)read_proc(child, "auxv");
    const Elf64_auxv_t *item = vector;
    while (item->a_type != AT_ENTRY)
        item++;
    uint64_t entry = item->a_un.a_val;
    long original = ptrace(PTRACE_PEEKTEXT, child, entry, 0);
    ptrace(PTRACE_POKETEXT, child, entry, (original & ~0xffL) | 0xcc);
    if (!WIFSTOPPED(resume(child, PTRACE_CONT, 0)))
        errx(1, "the command ended before its entry point");
    ptrace(PTRACE_POKETEXT, child, entry, original);
    ptrace(PTRACE_POKEUSER, child, PC_OFFSET, entry);
}

// Decodes on its own, so that the oracle shares no code with what it judges.
static bool is_taken_branch(pid_t child, uint64_t from, uint64_t to) {
    long bytes[2] = {ptrace(PTRACE_PEEKTEXT, child, from, 0),
                     ptrace(PTRACE_PEEKTEXT, child, from + 8, 0)};
    ZydisDecoder zydis;
    ZydisDecodedInstruction raw;
    ZydisDecoderInit(&zydis, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&zydis, NULL, bytes, sizeof bytes, &raw)))
        errx(1, "cannot decode the instruction at %" PRIx64, from);
    return raw.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE &&
           (raw.meta.category != ZYDIS_CATEGORY_COND_BR || to != from + raw.length);
}

// Each look at the child's memory is a system call, so a step's verdict is remembered.
static void trace(pid_t child, uint64_t steps, FILE *log) {
    static struct step {
        uint64_t from, to;
        bool is_taken;
    } known[1 << 16];
    long signal = 0;
    for (uint64_t from = program_counter(child), to; steps--; from = to) {
        bool enters_handler = signal != 0;
        int status = resume(child, PTRACE_SINGLESTEP, signal);
        if (!WIFSTOPPED(status) || status >> 16) // It is about to exit.
            return;
        signal = WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status);
        to = program_counter(child);
        if (signal || enters_handler)
            continue;
        struct step *step = &known[(from * 3 + to) % G_N_ELEMENTS(known)];
        if (step->from != from || step->to != to)
            *step = (struct step){from, to, is_taken_branch(child, from, to)};
        if (step->is_taken)
            fprintf(log, "%" PRIx64 " %" PRIx64 "\n", from, to);
    }
}

// A step costs several times as much when it has to wake another CPU.
static void stay_on_this_cpu(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
}

int main(int argc, char **argv) {
    if (argc < 4)
        errx(2, "usage: step_trace LOG MAX_STEPS COMMAND [ARG...]");
    FILE *log = fopen(argv[1], "we");
    if (!log)
        err(1, "%s", argv[1]);
    stay_on_this_cpu();
    pid_t child = fork();
    if (child == 0) {
        personality(ADDR_NO_RANDOMIZE);
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execvp(argv[3], argv + 3);
        err(127, "%s", argv[3]);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) != child || !WIFSTOPPED(status))
        errx(1, "cannot start %s", argv[3]);
    ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_EXITKILL | PTRACE_O_TRACEEXIT);
    run_to_entry(child);
    trace(child, strtoull(argv[2], NULL, 10), log);

    g_autofree char *maps = read_proc(child, "maps");
    g_auto(GStrv) lines = g_strsplit(g_strchomp(maps), "\n", -1);
    for (char **line = lines; *line; line++)
        fprintf(log, "map %s\n", *line);
    if (fclose(log) != 0)
        err(1, "%s", argv[1]);
    ptrace(PTRACE_DETACH, child, 0, 0);
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
#else
int main(void) {
    errx(1, "only x86-64 programs can be traced");
}
#endif
