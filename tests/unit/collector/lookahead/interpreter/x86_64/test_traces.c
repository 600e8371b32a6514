// Whole traces of small routines in this process: why they end, what they report, which memory they
// leave alone, and code that changes between them. All run with both ways of finding mappings.
#include "collector/lookahead/interpreter/x86_64/machine.h"
#include "core/clock.h"
#include "core/fd.h"
#include "tests/support/test.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

// Only the interpreter runs these. Their arguments are in rdi and rsi.
#define ROUTINE(name, text)                                                                        \
    extern const uint8_t name[];                                                                   \
    __asm__(".pushsection .text\n" #name ": " text "\n.popsection");

ROUTINE(call_and_return, "call 1f; syscall; 1: jmp 2f; nop; 2: ret")
ROUTINE(endless, "1: jmp 1b")
ROUTINE(spin, "1: pause; jmp 1b")
ROUTINE(branch_on_clock, "rdtsc; test %eax, %eax; jz 1f; 1: syscall")
ROUTINE(branch_on_spilled_clock,
        "rdtsc; push %rax; xor %eax, %eax; cmpb $0, (%rsp); jz 1f; 1: syscall")
ROUTINE(carry_clock_along,
        "rdtsc; push %rax; push %rdi; movups (%rsp), %xmm0; movups %xmm0, -32(%rsp);"
        "cmp -32(%rsp), %rdi; jne 1f; xor %eax, %eax; jnz 1f; syscall; 1: ud2")
ROUTINE(store_at_random, "rdrand %rax; movb $0, (%rax); syscall")
ROUTINE(branch_on_undefined_flag, "imul %rdi, %rsi; jz 1f; 1: syscall")
ROUTINE(branch_on_gap, "vgetexppd %xmm1, %xmm0; ucomisd %xmm1, %xmm0; ja 1f; 1: syscall")
// lea 0x10(,%esi,2), %eax, with a REX.B that means nothing.
ROUTINE(address_without_base, ".byte 0x67, 0x41, 0x8d, 0x04, 0x75, 0x10, 0, 0, 0;"
                              "cmp $0x10, %eax; jne 1f; syscall; 1: ud2")
ROUTINE(change_segment, "wrfsbase %rdi; syscall")
ROUTINE(unmask_exceptions, "push $0; ldmxcsr (%rsp); divsd %xmm0, %xmm0; syscall")
ROUTINE(divide_by_zero, "div %rsi; syscall")
ROUTINE(branch_on_memory, "cmpb $0, (%rdi); jz 1f; 1: syscall")
ROUTINE(store_then_load, "movb $1, (%rdi); cmpb $1, (%rsi); jne 1f; syscall; 1: ud2")
ROUTINE(store_then_jump, "movb $0x90, (%rdi); jmp *%rsi")
ROUTINE(fill, "1: mov %rdi, %rdx; mov %rsi, %rcx; rep stosb; mov %rdx, %rdi; jmp 1b")
ROUTINE(touch,
        "1: mov (%rdi), %eax; push %rax; pop %rax; addl $1, 8(%rdi); movhps (%rdi), %xmm0; jmp 1b")
ROUTINE(call_with_arguments, "mov %rdi, %rax; mov $1, %edi; call *%rax; ud2")

static machine *m;
static bool lists_mappings;

static struct link run_with(const void *code, const void *first, uint64_t second,
                            struct link_request request) {
    // Far enough down that the interpreter's own frames do not change it.
    uint64_t stack = (uintptr_t)__builtin_frame_address(0) - 0x20000;
    machine_set_registers(m, getpid(),
                          &(struct user_regs_struct){.rip = (uintptr_t)code,
                                                     .rdi = (uintptr_t)first,
                                                     .rsi = second,
                                                     .rsp = stack & ~UINT64_C(15)});
    machine_set_extended_state(m, &(struct legacy_state){.mxcsr = MXCSR_MASKS},
                               sizeof(struct legacy_state));
    for (size_t i = 0; i < G_N_ELEMENTS(m->run.pages.remote.listings); i++)
        m->run.pages.remote.listings[i].expiry = 0;
    request.pid = getpid();
    struct link link;
    interpreter_run(m, &request, &link);
    return link;
}

static struct link run(const void *code, const void *first, const void *second) {
    return run_with(code, first, (uintptr_t)second, (struct link_request){.max_branches = 1000});
}

static void assert_stop(struct link link, enum link_stop stop, const char *detail) {
    assert_string_equal(link_stop_name(link.stop), link_stop_name(stop));
    assert_string_equal(link.stop_detail ?: "", detail);
}

static uint8_t *map(size_t pages, int protection, int flags, int fd) {
    void *start =
        mmap(NULL, pages * PAGE_BYTES, protection, fd < 0 ? flags | MAP_ANONYMOUS : flags, fd, 0);
    assert_ptr_not_equal(start, MAP_FAILED);
    return start;
}

enum { READ_WRITE = PROT_READ | PROT_WRITE, READ_RUN = PROT_READ | PROT_EXEC };

static void test_branches_are_newest_first(void **state) {
    struct link link = run(call_and_return, NULL, NULL);
    uint64_t at = (uintptr_t)call_and_return;
    uint64_t stack = branch_stack_pointer(link.branches->flags);
    const struct branch_entry expected[] = {
        {at + 10, at + 5, branch_flags(BRANCH_RETURN, 0, stack)},
        {at + 7, at + 10},
        {at, at + 7, branch_flags(BRANCH_CALL, 5, stack)}};
    assert_stop(link, STOP_SYSTEM_CALL, "");
    assert_int_equal(link.start_ip, at);
    assert_int_equal(link.instructions, 3);
    assert_int_equal(link.branch_count, 3);
    assert_memory_equal(link.branches, expected, sizeof expected);
}

static void test_stop_reasons(void **state) {
    assert_stop(run(spin, NULL, NULL), STOP_SPIN, "");
    assert_stop(run(branch_on_clock, NULL, NULL), STOP_UNKNOWN_BRANCH, "rdtsc");
    assert_stop(run(branch_on_spilled_clock, NULL, NULL), STOP_UNKNOWN_BRANCH, "rdtsc");
    assert_stop(run(carry_clock_along, "", NULL), STOP_SYSTEM_CALL, "");
    assert_stop(run(store_at_random, NULL, NULL), STOP_UNKNOWN_ADDRESS, "rdrand");
    assert_stop(run(branch_on_undefined_flag, NULL, NULL), STOP_UNKNOWN_BRANCH, "");
    assert_stop(run(branch_on_gap, NULL, NULL), STOP_UNKNOWN_BRANCH, "vgetexppd");
    assert_stop(run(address_without_base, NULL, NULL), STOP_SYSTEM_CALL, "");
    assert_stop(run(change_segment, NULL, NULL), STOP_UNSUPPORTED, "wrfsbase");
    assert_stop(run(unmask_exceptions, NULL, NULL), STOP_UNSUPPORTED, "floating-point traps");
    assert_stop(run(divide_by_zero, NULL, NULL), STOP_FAULT, "");
    assert_stop(run(branch_on_memory, NULL, NULL), STOP_FAULT, "");
    assert_stop(run(store_then_load, "read-only", NULL), STOP_FAULT, "");
    assert_stop(run(&m, NULL, NULL), STOP_FAULT, "");
    assert_stop(run(NULL, NULL, NULL), STOP_FAULT, "");
}

static void test_budgets(void **state) {
    static const uint32_t budgets[] = {1, 63, 64, 65, INTERPRETER_MAX_BRANCHES};
    for (size_t i = 0; i < G_N_ELEMENTS(budgets); i++) {
        struct link link =
            run_with(endless, NULL, 0, (struct link_request){.max_branches = budgets[i]});
        assert_stop(link, STOP_BRANCH_BUDGET, "");
        assert_int_equal(link.branch_count, budgets[i]);
    }
    uint8_t *buffer = map(2 * MAX_PRIVATE_PAGES, READ_WRITE, MAP_PRIVATE, -1);
    struct link_request request = {.max_branches = INTERPRETER_MAX_BRANCHES};
    assert_stop(run_with(fill, buffer, 2 * MAX_PRIVATE_PAGES * PAGE_BYTES, request),
                STOP_MEMORY_BUDGET, "");
    // Between branches the clock is read too rarely for this, so the instruction must read it.
    request.deadline = monotonic_ns() + 3000000;
    struct link link = run_with(fill, buffer, 1000 * PAGE_BYTES, request);
    assert_true(link.stop == STOP_DEADLINE && link.branch_count < 64);
    munmap(buffer, 2 * MAX_PRIVATE_PAGES * PAGE_BYTES);
}

static void test_accesses(void **state) {
    static uint64_t data[2];
    struct link link =
        run_with(touch, data, 0, (struct link_request){.max_branches = 2, .access_period = 1});
    assert_int_equal(link.access_count, 12);
    for (size_t i = 0; i < 12; i++) {
        const struct data_access *access = &link.accesses[i];
        bool is_stack = i % 6 == 1 || i % 6 == 2;
        assert_int_equal(access->ip, (uintptr_t)touch + ((int[]){0, 2, 3, 4, 4, 8})[i % 6]);
        assert_int_equal(access->is_store, i % 6 == 1 || i % 6 == 4);
        assert_int_equal(access->region, is_stack ? REGION_STACK : REGION_OTHER);
        if (!is_stack)
            assert_int_equal(access->address, (uintptr_t)&data[i % 6 == 3 || i % 6 == 4]);
    }
    assert_int_equal(data[1], 0);

    link =
        run_with(touch, data, 0, (struct link_request){.max_branches = 6000, .access_period = 6});
    size_t stores = 0;
    for (size_t i = 0; i < link.access_count; i++)
        stores += link.accesses[i].is_store;
    assert_in_range(link.access_count, 5700, 6300);
    assert_in_range(stores, 1800, 2200);
}

static void test_the_clock_is_a_system_call(void **state) {
    struct timespec now;
    // The sanitizers put their own function first, and the C library's needs thread-local data.
    void *vdso = dlopen("linux-vdso.so.1", RTLD_NOW | RTLD_NOLOAD);
    if (!vdso)
        skip();
    assert_stop(run(call_with_arguments, dlsym(vdso, "__vdso_clock_gettime"), &now),
                STOP_SYSTEM_CALL, "");
    dlclose(vdso);
}

static void test_kernel_memory_is_not_read(void **state) {
    unsigned long ring = 0; // The kernel maps the ring of an asynchronous I/O context.
    if (syscall(SYS_io_setup, 1, &ring) < 0)
        skip();
    assert_stop(run(branch_on_memory, (void *)ring, NULL), STOP_UNKNOWN_BRANCH, "");
    assert_stop(run(store_then_load, (void *)ring, NULL), STOP_UNREADABLE, "");
}

// Nobody serves these faults, so a read that waited would wait for ever.
static void test_userfaultfd_is_not_woken(void **state) {
    auto_fd int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        skip();
    uint8_t *page = map(1, READ_WRITE, MAP_PRIVATE, -1);
    struct uffdio_register range = {{(uintptr_t)page, PAGE_BYTES}, UFFDIO_REGISTER_MODE_MISSING};
    assert_return_code(ioctl(fd, UFFDIO_API, &(struct uffdio_api){UFFD_API}), errno);
    assert_return_code(ioctl(fd, UFFDIO_REGISTER, &range), errno);
    assert_stop(run(branch_on_memory, page, NULL), STOP_UNREADABLE, "");
    struct uffd_msg message;
    assert_int_equal(read(fd, &message, sizeof message), -1);
    munmap(page, PAGE_BYTES);
}

static void test_one_page_at_two_addresses(void **state) {
    auto_fd int fd = memfd_create("twice", MFD_CLOEXEC);
    assert_return_code(ftruncate(fd, PAGE_BYTES), errno);
    uint8_t *written = map(1, READ_WRITE, MAP_SHARED, fd), *twin = map(1, READ_RUN, MAP_SHARED, fd);
    assert_stop(run(store_then_load, written, twin), STOP_SYSTEM_CALL, "");
    assert_stop(run(store_then_jump, written, twin), STOP_CHANGED_CODE, "");
    assert_int_equal(written[0], 0);
    munmap(written, PAGE_BYTES);
    munmap(twin, PAGE_BYTES);
}

// A page that jumps `distance` bytes ahead, to a system call.
static void write_jump(uint8_t page[PAGE_BYTES], uint8_t distance) {
    memset(page, 0xf4, PAGE_BYTES);
    memcpy(page, (uint8_t[]){0xeb, distance - 2}, 2);
    memcpy(page + distance, (uint8_t[]){0x0f, 0x05}, 2);
}

static void assert_jumps(const uint8_t *page, uint8_t distance) {
    struct link link = run(call_with_arguments, page, NULL);
    assert_stop(link, STOP_SYSTEM_CALL, "");
    assert_int_equal(link.branch_count, 2);
    assert_int_equal(link.branches[0].to, (uintptr_t)page + distance);
}

static void test_generated_code(void **state) {
    uint8_t *page = map(1, READ_WRITE | PROT_EXEC, MAP_PRIVATE, -1);
    for (uint8_t distance = 10; distance < 14; distance++) {
        write_jump(page, distance);
        assert_jumps(page, distance);
    }
    assert_stop(run(store_then_jump, page, page), STOP_CHANGED_CODE, "");
    memcpy(page, (uint8_t[]){0xc6, 0x07, 0x90, 0x0f, 0x05}, 5); // movb $0x90, (%rdi); syscall
    assert_stop(run(page, page + 3, NULL), STOP_CHANGED_CODE, "");
    munmap(page, PAGE_BYTES);
}

static void write_file(int fd, uint8_t distance) {
    uint8_t page[PAGE_BYTES];
    write_jump(page, distance);
    assert_int_equal(pwrite(fd, page, sizeof page, 0), sizeof page);
}

// The first link after a change keeps only the call, and the next one knows better.
static void assert_notices_change(const uint8_t *page, uint8_t distance) {
    struct link link = run(call_with_arguments, page, NULL);
    assert_stop(link, STOP_CHANGED_CODE, "");
    assert_int_equal(link.branch_count, 1);
    assert_int_equal(link.branches[0].to, (uintptr_t)page);
    assert_int_equal(link.instructions, 3);
    assert_jumps(page, distance);
}

static int open_code_file(const char *name) {
    g_autofree char *path = scratch_path(name);
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    write_file(fd, 10);
    return fd;
}

static void test_a_file_is_decoded_once_wherever_it_lies(void **state) {
    auto_fd int fd = open_code_file("shared");
    uint8_t *first = map(1, READ_RUN, MAP_PRIVATE, fd), *second = map(1, READ_RUN, MAP_PRIVATE, fd);
    assert_jumps(first, 10);
    size_t used = m->run.code.blocks.used;
    assert_jumps(second, 10);
    assert_int_equal(m->run.code.blocks.used, used);

    auto_fd int other = open_code_file("other");
    write_file(other, 20);
    assert_ptr_equal(mmap(first, PAGE_BYTES, READ_RUN, MAP_PRIVATE | MAP_FIXED, other, 0), first);
    assert_jumps(first, 20);
    write_file(fd, 30);
    assert_notices_change(second, 30);
    munmap(first, PAGE_BYTES);
    munmap(second, PAGE_BYTES);
}

static void test_patched_code(void **state) {
    auto_fd int fd = open_code_file("patched");
    uint8_t *patched = map(1, READ_RUN, MAP_PRIVATE, fd),
            *clean = map(1, READ_RUN, MAP_PRIVATE, fd);
    assert_jumps(patched, 10);
    mprotect(patched, PAGE_BYTES, READ_WRITE);
    write_jump(patched, 40);
    mprotect(patched, PAGE_BYTES, READ_RUN);
    assert_notices_change(patched, 40);
    assert_jumps(clean, 10);
    assert_jumps(patched, 40);
    munmap(patched, PAGE_BYTES);
    munmap(clean, PAGE_BYTES);
}

static void test_an_instruction_across_two_pages(void **state) {
    uint8_t *pages = map(2, READ_WRITE | PROT_EXEC, MAP_PRIVATE, -1),
            *jump = pages + PAGE_BYTES - 1;
    for (uint8_t distance = 2; distance < 5; distance++) { // Only the second page changes.
        jump[0] = 0xeb;
        jump[1] = distance - 2;
        memcpy(jump + distance, (uint8_t[]){0x0f, 0x05}, 2);
        assert_jumps(jump, distance);
    }
    munmap(pages + PAGE_BYTES, PAGE_BYTES);
    assert_stop(run(jump, NULL, NULL), STOP_FAULT, "");
    munmap(pages, PAGE_BYTES);
}

static void test_a_full_cache_starts_afresh(void **state) {
    enum { PAGES = 15, SIZE = PAGES * PAGE_BYTES };
    uint8_t *code = map(PAGES, READ_WRITE | PROT_EXEC, MAP_PRIVATE, -1);
    bool was_emptied = false;
    for (unsigned round = 0; !was_emptied; round++) {
        assert_in_range(round, 0, 100);
        memset(code, round % 2 ? 0x90 : 0x99, SIZE); // nop or cdq
        memcpy(code + SIZE - 2, (uint8_t[]){0x0f, 0x05}, 2);
        size_t used = m->run.code.blocks.used;
        struct link link = run(code, NULL, NULL);
        assert_stop(link, STOP_SYSTEM_CALL, "");
        assert_int_equal(link.instructions, SIZE - 2);
        was_emptied = m->run.code.blocks.used < used;
    }
    munmap(code, SIZE);
}

// Mappings may have come and gone since a list that was kept, so only resident pages are read.
static void test_an_outdated_list(void **state) {
    if (!lists_mappings)
        return;
    uint8_t *pages = map(2, READ_WRITE, MAP_PRIVATE, -1);
    pages[0] = 1;
    for (size_t i = 0; i < 2; i++) {
        struct area_listing *listing = &m->run.pages.remote.listings[0];
        g_array_set_size(&listing->areas->raw, 0);
        *listing = (struct area_listing){getpid(), UINT64_MAX, listing->areas};
        machine_set_registers(m, getpid(),
                              &(struct user_regs_struct){.rip = (uintptr_t)branch_on_memory,
                                                         .rdi = (uintptr_t)pages + i * PAGE_BYTES});
        struct link link;
        interpreter_run(m, &(struct link_request){getpid(), 10}, &link);
        assert_stop(link, i ? STOP_UNREADABLE : STOP_SYSTEM_CALL, "");
    }
    munmap(pages, 2 * PAGE_BYTES);
}

static int set_up(void **state) {
    m = interpreter_new();
    m->run.pages.remote.can_query &= !lists_mappings;
    return 0;
}

static int tear_down(void **state) {
    interpreter_free(m);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_branches_are_newest_first),
        cmocka_unit_test(test_stop_reasons),
        cmocka_unit_test(test_budgets),
        cmocka_unit_test(test_accesses),
        cmocka_unit_test(test_the_clock_is_a_system_call),
        cmocka_unit_test(test_kernel_memory_is_not_read),
        cmocka_unit_test(test_userfaultfd_is_not_woken),
        cmocka_unit_test(test_one_page_at_two_addresses),
        cmocka_unit_test(test_generated_code),
        cmocka_unit_test(test_a_file_is_decoded_once_wherever_it_lies),
        cmocka_unit_test(test_patched_code),
        cmocka_unit_test(test_an_instruction_across_two_pages),
        cmocka_unit_test(test_a_full_cache_starts_afresh),
        cmocka_unit_test(test_an_outdated_list),
    };
    int failed = cmocka_run_group_tests_name("by query", tests, set_up, tear_down);
    lists_mappings = true;
    return failed + cmocka_run_group_tests_name("by listing", tests, set_up, tear_down);
}
