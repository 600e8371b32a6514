#include "tests/support/x86_64/native.h"

#include <asm/prctl.h>
#include <cpuid.h>
#include <errno.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PROLOGUE_BYTES = 16, MAPPED_BYTES = BENCH_DATA - BENCH_CODE + 4 * PAGE_BYTES };
static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};

static machine *interpreted, *expected;
static struct link last_link;
static uint64_t fs_base;
static sigjmp_buf recovery;
static size_t component_offsets[8];

// Shared with the assembly below.
struct cpu_state native_state;
uint64_t native_stack, native_start = BENCH_CODE + PROLOGUE_BYTES;
bool native_has_branched;
void native_enter(void), native_leave(void), native_leave_after_branch(void);

#define EACH_REGISTER(text)                                                                        \
    ".set slot, 0\n"                                                                               \
    ".irp name, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, "         \
    "r15\n" text "\n.set slot, slot + 8\n.endr\n"
_Static_assert(offsetof(struct cpu_state, legacy) == 192, "the assembly says so");

__asm__(".pushsection .text\n"
        "native_enter: push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, native_stack(%rip); movb $0, native_has_branched(%rip)\n"
        "mov $0xe7, %eax; xor %edx, %edx; xrstor64 native_state+192(%rip)\n"
        "push native_state+128(%rip); popfq\n"                //
        EACH_REGISTER("mov native_state+slot(%rip), %\\name") //
        "jmp *native_start(%rip)\n"
        "native_leave_after_branch: movb $1, native_has_branched(%rip)\n"
        "native_leave:\n"                                     //
        EACH_REGISTER("mov %\\name, native_state+slot(%rip)") //
        "mov native_stack(%rip), %rsp; pushfq; pop native_state+128(%rip); push $2; popfq\n"
        "mov $0xe7, %eax; xor %edx, %edx; xsave64 native_state+192(%rip)\n"
        "fninit; push $0x1f80; ldmxcsr (%rsp); pop %rax\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret\n"
        ".popsection");

static void *at(uint64_t address) {
    return (void *)(uintptr_t)address;
}

static void recover(int signal) {
    siglongjmp(recovery, signal);
}

bool bench_open(void) {
    unsigned eax, ebx, ecx = 0, edx;
    __get_cpuid(1, &eax, &ebx, &ecx, &edx);
    if (!(ecx & bit_OSXSAVE))
        return false;
    interpreted = interpreter_new();
    expected = interpreter_new();
    for (unsigned i = 2; i < 8; i++) {
        __cpuid_count(0xd, i, eax, ebx, ecx, edx);
        bool is_usable =
            i == 2 ? __builtin_cpu_supports("avx") : i > 4 && __builtin_cpu_supports("avx512f");
        component_offsets[i] = is_usable ? ebx : 0;
    }
    syscall(SYS_arch_prctl, ARCH_GET_FS, &fs_base);
    if (mmap(at(BENCH_CODE), MAPPED_BYTES, PROT_NONE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED ||
        mprotect(at(BENCH_CODE), PAGE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC) ||
        mprotect(at(BENCH_DATA), BENCH_DATA_BYTES, PROT_READ | PROT_WRITE) ||
        mprotect(at(BENCH_DATA + BENCH_DATA_BYTES), PAGE_BYTES, PROT_READ))
        g_error("cannot map the bench: %s", g_strerror(errno));
    static char signal_stack[1 << 16];
    sigaltstack(&(stack_t){signal_stack, .ss_size = sizeof signal_stack}, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(faults); i++)
        sigaction(faults[i],
                  &(struct sigaction){.sa_handler = recover, .sa_flags = SA_ONSTACK | SA_NODEFER},
                  NULL);
    return true;
}

void bench_close(void) {
    for (size_t i = 0; i < G_N_ELEMENTS(faults); i++)
        signal(faults[i], SIG_DFL);
    munmap(at(BENCH_CODE), MAPPED_BYTES);
    interpreter_free(interpreted);
    interpreter_free(expected);
}

uint64_t bench_code_address(void) {
    return native_start;
}

uint64_t bench_fs_base(void) {
    return fs_base;
}

const machine *bench_machine(void) {
    return interpreted;
}

const struct link *bench_trace(void) {
    return &last_link;
}

uint64_t random_integer(GRand *random) {
    uint32_t choice = g_rand_int(random);
    uint64_t any = scramble(scramble(choice) >> 13), near = (choice >> 3) % 3 - UINT64_C(1);
    switch (choice % 8) {
    case 0:
        return near;
    case 1:
        return any % 70;
    case 2:
        return (UINT64_C(1) << ((8 << any % 4) - 1)) + near;
    case 3:
        return any >> (choice >> 8) % 64;
    default:
        return any;
    }
}

static double random_real(GRand *random) {
    static const double special[] = {0,        -0.0, 1,      -1,    0.5,  2.5,
                                     INFINITY, NAN,  1e-310, 1e-40, 1e19, 3e9};
    uint32_t choice = g_rand_int(random);
    return choice % 4 ? (int32_t)choice / 77777.0 : special[choice / 4 % G_N_ELEMENTS(special)];
}

// `size` is a multiple of 8.
static void fill(GRand *random, uint8_t *bytes, size_t size) {
    for (unsigned offset = 0, kind = g_rand_int(random) % 5; offset < size; offset += 8) {
        union {
            uint64_t integer;
            double real;
            float singles[2];
        } value;
        if (kind == 0)
            value.real = random_real(random);
        else if (kind == 1)
            for (size_t i = 0; i < 2; i++)
                value.singles[i] = (float)random_real(random);
        else if (kind == 2) // Like text, with matches and terminators.
            value.integer = scramble(g_rand_int(random)) & 0x4303030303030303;
        else
            value.integer = random_integer(random);
        memcpy(bytes + offset, &value, sizeof value);
    }
}

void randomize_data(GRand *random, uint64_t address, size_t size) {
    address = CLAMP(address, BENCH_DATA, BENCH_DATA + BENCH_DATA_BYTES - size);
    fill(random, at(address), size);
}

static uint8_t *component(struct cpu_state *state, unsigned number) {
    return (uint8_t *)state + offsetof(struct cpu_state, legacy) + component_offsets[number];
}

static void set_vector(struct cpu_state *state, unsigned number, const uint8_t bytes[64]) {
    if (number >= 16) {
        if (component_offsets[7])
            memcpy(component(state, 7) + 64 * (number - 16), bytes, 64);
        return;
    }
    memcpy(&state->legacy.xmm[number], bytes, 16);
    if (component_offsets[2])
        memcpy(component(state, 2) + 16 * number, bytes + 16, 16);
    if (component_offsets[6])
        memcpy(component(state, 6) + 32 * number, bytes + 32, 32);
}

void make_indexes(struct cpu_state *state, unsigned number, unsigned element, GRand *random) {
    uint8_t bytes[64];
    for (size_t offset = 0; offset < sizeof bytes; offset += element)
        memcpy(bytes + offset, &(int64_t){g_rand_int_range(random, -8, 8)}, element);
    set_vector(state, number, bytes);
}

static void randomize_x87(GRand *random, struct legacy_state *legacy) {
    uint32_t choice = g_rand_int(random);
    uint16_t head[] = {0x27f | (choice & 0xd00), choice >> 16 & 0x7f00};
    memcpy(legacy->x87_head, head, sizeof head);
    // The stack is full, apart from the register that a push takes.
    legacy->x87_head[4] = ~(1 << ((head[1] >> 11) + 7) % 8);
    for (size_t i = 0; i < 8; i++)
        memcpy(legacy->x87_stack + 16 * i, &(long double){random_real(random) / 3.0L}, 10);
}

void random_state(GRand *random, struct cpu_state *ret) {
    // Making vectors takes longer than a comparison, so they are drawn from a pool.
    static uint8_t pool[256][64];
    static bool is_filled;
    for (size_t i = 0; !is_filled && i < G_N_ELEMENTS(pool); i++)
        fill(random, pool[i], 64);
    is_filled = true;
    fill(random, pool[g_rand_int(random) % 256], 64);

    *ret =
        (struct cpu_state){.rflags = 0x202 | (g_rand_int(random) & RFLAGS_STATUS), .header = {3}};
    for (size_t i = 0; i < 16; i++)
        ret->registers[i] = random_integer(random);
    for (unsigned i = 0; i < 32; i++)
        set_vector(ret, i, pool[g_rand_int(random) % 256]);
    for (size_t i = 0; component_offsets[5] && i < 8; i++)
        memcpy(component(ret, 5) + 8 * i, &(uint64_t){random_integer(random)}, 8);
    for (unsigned i = 2; i < 8; i++)
        ret->header[0] |= (component_offsets[i] != 0) << i;
    ret->legacy.mxcsr = 0x1f80 | (g_rand_int(random) % 4 ? 0 : g_rand_int(random) & 0xe07f);
    randomize_x87(random, &ret->legacy);
}

static void import_state(machine *m, const struct cpu_state *state) {
    machine_set_registers(m, getpid(),
                          &(struct user_regs_struct){.eflags = state->rflags, .fs_base = fs_base});
    memcpy(m->registers, state->registers, sizeof state->registers);
    machine_set_extended_state(m, (const uint8_t *)state + offsetof(struct cpu_state, legacy),
                               MAX_EXTENDED_STATE);
}

static void hide_vector(struct vector *vector, uint64_t bytes) {
    for (bytes &= ~vector->unknown; bytes; bytes &= bytes - 1) {
        vector->bytes[__builtin_ctzll(bytes)] ^= 0xa5;
        vector->unknown |= bytes & -bytes;
    }
}

static void hide(machine *m, const struct secrets *secrets) {
    for (unsigned i = 0; i < 16; i++) {
        struct value value = {m->registers[i], i == RSP ? 0 : secrets->register_bytes[i]};
        for (unsigned byte = 0; byte < 8; byte++)
            value.bits ^= value.unknown >> byte & 1 ? UINT64_C(0xa5) << 8 * byte : 0;
        write_register(m, i, 8, value);
    }
    m->flags = (m->flags ^ secrets->flags) | UNKNOWN_FLAGS(secrets->flags);
    for (unsigned i = 0; i < 32; i++)
        hide_vector(&m->vectors[i], secrets->vectors >> i & 1 ? secrets->vector_bytes : 0);
    for (unsigned i = 0; i < 8; i++)
        m->masks[i] ^= secrets->masks >> i & 1 ? 0xa5a5a5a5a5a5a5a5 : 0;
    m->unknown_masks = secrets->masks;
    if (secrets->address) {
        hide_vector(&m->vectors[15], 0xffff);
        m->ip = BENCH_CODE;
    }
}

static uint8_t *append(uint8_t *code, const void *bytes, size_t size) {
    return (uint8_t *)memcpy(code, bytes, size) + size;
}

// The interpreter stops at the pause, and the CPU goes on to `exit`.
static uint8_t *append_ending(uint8_t *code, void (*exit)(void)) {
    return append(append(code, "\xf3\x90\xff\x25\0\0\0\0", 8), (const void *)&exit, sizeof exit);
}

static void write_code(const struct bench_case *test) {
    // Only the interpreter starts here, to spoil some memory: movups %xmm15, address
    uint8_t *code = append(at(BENCH_CODE), "\x44\x0f\x11\x3c\x25", 5);
    code = append(append(code, &test->secrets.address, 4), "\x90\x90\x90\x90\x90\x90\x90", 7);
    append_ending(append_ending(append(code, test->code, test->code_size), native_leave),
                  native_leave_after_branch);
}

static void compare_bytes(GString *difference, const char *what, uint64_t number, const void *got,
                          const void *want, size_t size, uint64_t unknown) {
    if (difference->len || !memcmp(got, want, size))
        return;
    for (size_t i = 0; i < size && !difference->len; i++) {
        uint8_t a = ((const uint8_t *)got)[i], b = ((const uint8_t *)want)[i];
        if (a != b && !(unknown >> i & 1))
            g_string_printf(difference, "byte %zu of %s %#lx is %#x, not %#x", i, what, number, a,
                            b);
    }
}

static void compare_registers(const machine *m, const machine *real, GString *out) {
    for (unsigned i = 0; i < 16; i++)
        compare_bytes(out, "register", i, &m->registers[i], &real->registers[i], 8,
                      m->unknown_bytes[i]);
    uint32_t known_flags = STATUS_FLAGS & ~(m->flags >> 16);
    compare_bytes(out, "flags", 0, &(uint32_t){m->flags & known_flags},
                  &(uint32_t){real->flags & known_flags}, 2, 0);
    compare_bytes(out, "rflags", 0, &m->other_rflags, &real->other_rflags, 8, 0);
    for (unsigned i = 0; i < 32; i++)
        compare_bytes(out, "vector", i, m->vectors[i].bytes, real->vectors[i].bytes, 64,
                      m->vectors[i].unknown);
    for (unsigned i = 0; i < 8; i++)
        compare_bytes(out, "mask", i, &m->masks[i], &real->masks[i], 8,
                      -(m->unknown_masks >> i & 1));
    compare_bytes(out, "mxcsr", 0, &m->mxcsr, &real->mxcsr, 4, m->mxcsr_status_is_unknown);
    compare_bytes(out, "x87 head", 0, m->x87.x87_head, real->x87.x87_head,
                  m->x87_is_unknown ? 2 : 5, 0);
    for (unsigned i = 0; i < 8 && !m->x87_is_unknown; i++)
        compare_bytes(out, "x87 register", i, m->x87.x87_stack + 16 * i,
                      real->x87.x87_stack + 16 * i, 10, 0);
}

static void compare_memory(machine *m, const uint8_t *before, GString *difference) {
    for (uint64_t page = BENCH_DATA; page < BENCH_DATA + BENCH_DATA_BYTES; page += PAGE_BYTES) {
        // Now that the link is over, a page that it did not touch cannot be read.
        bool is_touched = pages_prepare(&m->run.pages, page, false) == STOP_NONE;
        for (uint64_t address = page; address < page + PAGE_BYTES; address += 64) {
            uint8_t bytes[64];
            uint64_t unknown = 0;
            if (is_touched)
                pages_load(&m->run.pages, address, sizeof bytes, bytes, &unknown);
            compare_bytes(difference, "memory at", address,
                          is_touched ? bytes : before + (address - BENCH_DATA), at(address), 64,
                          unknown);
        }
    }
}

// Returns the signal, or 0.
static int run_natively(void) {
    int signal = sigsetjmp(recovery, false);
    if (!signal)
        native_enter();
    return signal;
}

enum verdict bench_compare(const struct bench_case *test, GString *difference) {
    g_string_truncate(difference, 0);
    write_code(test);
    import_state(interpreted, &test->state);
    interpreted->ip = native_start;
    hide(interpreted, &test->secrets);
    interpreter_run(interpreted, &(struct link_request){getpid(), 100, 0, test->access_period},
                    &last_link);
    if (last_link.stop != STOP_SPIN && last_link.stop != STOP_FAULT)
        return VERDICT_NOT_FOLLOWED;

    static uint8_t before[BENCH_DATA_BYTES];
    memcpy(before, at(BENCH_DATA), sizeof before);
    native_state = test->state;
    int signal = run_natively();
    if (signal)
        return last_link.stop == STOP_FAULT ? VERDICT_BOTH_FAULT
               : signal == SIGILL           ? VERDICT_NOT_ON_THIS_CPU
                                            : VERDICT_MISSED_FAULT;
    uint64_t end = native_start + test->code_size + native_has_branched * BENCH_BRANCH_DISTANCE;
    if (last_link.stop == STOP_FAULT || interpreted->ip != end)
        g_string_printf(difference, "%s at %#lx", link_stop_name(last_link.stop), interpreted->ip);
    import_state(expected, &native_state);
    compare_registers(interpreted, expected, difference);
    compare_memory(interpreted, before, difference);
    return difference->len ? VERDICT_DIFFERENT : VERDICT_SAME;
}
