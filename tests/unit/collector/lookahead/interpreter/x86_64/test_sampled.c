// Links that start from a perf sample, which lacks the vector registers, the rounding mode and the
// thread pointer, and whose thread may get away. The routines are in this process.
#include "collector/lookahead/interpreter/interpreter.h"
#include "tests/support/test.h"

#include <asm/perf_regs.h>
#include <linux/perf_event.h>
#include <unistd.h>

// Only the interpreter runs these. `name_at` is where its link should lead.
#define ROUTINE(name, before, after)                                                               \
    extern const uint8_t name[], name##_at[];                                                      \
    __asm__(".pushsection .text\n" #name ": " before "\n" #name "_at: " after "\n.popsection");
#define DIVIDE(numbers) "movsd " numbers "(%rip), %xmm0; divsd " numbers "+8(%rip), %xmm0;"

__asm__(".pushsection .rodata\n"
        "third: .double 1, 3, 0.33333333333333331\n"
        "tiny: .double 1e-300, 1e10\n"
        ".popsection");
ROUTINE(branch_on_vector, "xorps %xmm1, %xmm1; ucomisd %xmm0, %xmm1", "ja 1f; 1: syscall")
ROUTINE(branch_on_x87, "fld1; fld1; fcomip", "ja 1f; 1: syscall")
ROUTINE(branch_far_from_rounding,
        DIVIDE("third") "ucomisd third(%rip), %xmm0; jb 1f; ud2; 1: syscall", "")
ROUTINE(branch_on_rounding, DIVIDE("third") "ucomisd third+16(%rip), %xmm0",
        "je 1f; nop; 1: syscall")
ROUTINE(branch_on_flushing, DIVIDE("tiny") "xorps %xmm1, %xmm1; ucomisd %xmm1, %xmm0",
        "je 1f; nop; 1: syscall")
ROUTINE(branch_on_mode, "stmxcsr (%rsp); testb $0x60, 1(%rsp)", "jz 1f; nop; 1: syscall")
ROUTINE(absolute_of_a_scalar,
        "movsd third(%rip), %xmm1; cvtsi2sd %rdi, %xmm0; andpd %xmm0, %xmm0; ucomisd %xmm0, %xmm1;"
        "ja 1f; ud2; 1: syscall",
        "")
ROUTINE(compare_masked,
        "mov $3, %eax; kmovd %eax, %k2; vmovdqu8 (%rsp), %ymm18{%k2};"
        "vpcmpneqb (%rsp), %ymm18, %k1{%k2}; kortestd %k1, %k1; jz 1f; ud2; 1: syscall",
        "")
ROUTINE(find_thread, "mov %fs:0, %rcx", "cmp %fs:0, %rcx; je 1f; ud2; 1: syscall")
ROUTINE(find_guard, "mov %fs:0x28, %rcx", "sub %fs:0x28, %rcx; je 1f; ud2; 1: syscall")
ROUTINE(walk_pages, "1: cmpb $1, (%rdi); lea 4096(%rdi), %rdi; jne 1b", "syscall")
ROUTINE(store_then_ask, "incb (%rdi); rdtsc; test %eax, %eax",
        "js 1f; 1: cmpb $1, (%rdi); jne 2f; nop; 2: syscall")

#define AT(label) ((uint64_t)(uintptr_t)(label))

static struct interpreter *interpreter;
static struct thread_facts facts;
static uint64_t stack[512];

static struct link run_with(const void *code, const void *rdi, uint64_t rcx,
                            struct link_request request) {
    struct registers sampled = {.abi = PERF_SAMPLE_REGS_ABI_64};
    sampled.values[PERF_REG_X86_IP] = AT(code);
    sampled.values[PERF_REG_X86_DI] = AT(rdi);
    sampled.values[PERF_REG_X86_CX] = rcx;
    sampled.values[PERF_REG_X86_SP] = AT(&stack[256]);
    assert_true(interpreter_load_sample(interpreter, getpid(), &sampled, true, &facts));
    request.pid = getpid();
    request.max_branches = 1000;
    struct link link;
    interpreter_run(interpreter, &request, &link);
    return link;
}

static struct link run(const void *code, uint64_t rcx) {
    return run_with(code, NULL, rcx, (struct link_request){0});
}

#define ROW(routine, ...) {#routine, routine, routine##_at, __VA_ARGS__}
static const struct ending_case {
    const char *name;
    const void *code, *next;
    enum link_stop stop;
    size_t branches;
} ending_cases[] = {
    ROW(branch_on_vector, STOP_UNKNOWN_BRANCH),
    ROW(branch_on_x87, STOP_UNKNOWN_BRANCH),
    ROW(branch_far_from_rounding, STOP_SYSTEM_CALL, 1),
    ROW(branch_on_rounding, STOP_UNKNOWN_BRANCH),
    ROW(branch_on_flushing, STOP_UNKNOWN_BRANCH),
    ROW(branch_on_mode, STOP_UNKNOWN_BRANCH),
    ROW(absolute_of_a_scalar, STOP_SYSTEM_CALL, 1),
    ROW(compare_masked, STOP_SYSTEM_CALL, 1),
};

static void test_ending(void **state) {
    const struct ending_case *row = *state;
    if (row->code == compare_masked && !__builtin_cpu_supports("avx512bw"))
        skip();
    struct link link = run(row->code, 0);
    assert_string_equal(link_stop_name(link.stop), link_stop_name(row->stop));
    assert_int_equal(link.branch_count, row->branches);
    assert_int_equal(link.next_ip, AT(row->next));
}

static void test_initial_modes_need_no_trials(void **state) {
    struct link link = run_with(branch_on_rounding, NULL, 0,
                                (struct link_request){.has_initial_float_modes = true});
    assert_int_equal(link.stop, STOP_SYSTEM_CALL);
    assert_int_equal(link.branch_count, 1);
    assert_int_equal(link.trial_time, 0);
}

#define SETS_MODES(code) code_may_set_float_modes((const uint8_t *)(code), sizeof(code) - 1)

static void test_code_that_sets_the_modes_is_found(void **state) {
    assert_true(SETS_MODES("\x90\x0f\xae\x54\x24\xfc\xc3"));  // ldmxcsr -4(%rsp)
    assert_true(SETS_MODES("\xc5\xf8\xae\x17\xc3"));          // vldmxcsr (%rdi)
    assert_true(SETS_MODES("\x48\x0f\xae\x2f"));              // xrstor64 (%rdi)
    assert_false(SETS_MODES("\x0f\xae\x1f\x0f\xae\xe8\xc3")); // stmxcsr (%rdi); lfence
    assert_false(SETS_MODES("\xb8\x0f\xae\x17\x90\xc3"));     // The bytes of one, as a constant.
}

ROUTINE(loop_then_leave, "mov $300, %ecx; 1: dec %ecx; jnz 1b; jmp loop_then_leave_at; nop",
        "jmp loop_then_leave_at")

static void test_a_late_link_ends_where_a_breakpoint_can_meet_it(void **state) {
    struct link_request late = {.deadline = UINT64_MAX, .soft_deadline = 1};
    struct link link = run_with(loop_then_leave, NULL, 0, late);
    assert_int_equal(link.stop, STOP_DEADLINE);
    assert_int_equal(link.branch_count, 300);
    assert_int_equal(link.next_ip, AT(loop_then_leave_at));
}

static void test_glibc_shows_the_thread_pointer(void **state) {
    facts = (struct thread_facts){0};
    assert_int_equal(run(find_thread, 0).stop, STOP_SYSTEM_CALL);
    assert_int_equal(facts.thread_pointer, AT(__builtin_thread_pointer()));
}

static void test_other_runtimes_show_it_in_the_next_sample(void **state) {
    facts = (struct thread_facts){.has_searched = true};
    assert_int_equal(run(find_guard, 0).next_ip, AT(find_guard_at));
    assert_int_equal(run(find_guard_at, 0x1234).stop, STOP_SYSTEM_CALL);
    assert_int_equal(run(find_guard, 0).stop, STOP_SYSTEM_CALL);

    assert_int_equal(run(find_thread, 0).next_ip, AT(find_thread_at));
    assert_int_equal(run(find_thread_at, AT(stack)).stop,
                     STOP_UNKNOWN_BRANCH); // Not to be believed.
    run(find_thread, 0);
    assert_int_equal(run(find_thread_at, AT(__builtin_thread_pointer())).stop, STOP_SYSTEM_CALL);
}

static _Alignas(4096) uint8_t pages[10][4096];

// The thread gets away after so many reads, and changes the pages that have not been copied.
static bool escapes_in_time(void *reads_left) {
    if (--*(int *)reads_left > 0)
        return false;
    memset(pages, 1, sizeof pages);
    return true;
}

static void test_an_escape_cuts_a_link_and_never_bends_it(void **state) {
    facts = (struct thread_facts){.has_searched = true};
    size_t longest = 0;
    for (int reads = 0; reads < 9; reads++) {
        memset(pages, 0, sizeof pages);
        int left = reads;
        struct link_request request = {.has_escaped = escapes_in_time, .context = &left};
        struct link link = run_with(walk_pages, pages, 0, request);
        // A page copied after the escape would have ended the loop.
        assert_string_equal(link_stop_name(link.stop), "escaped");
        assert_in_range(link.branch_count, 0, reads);
        longest = MAX(longest, link.branch_count);
    }
    assert_in_range(longest, 6, 8);
}

// From the third link of a chain on, the pages that it will use are copied before it begins.
static void test_prefetched_pages_are_fresh_and_from_before_an_escape(void **state) {
    facts = (struct thread_facts){.has_searched = true};
    struct link_request request = {.mappings_key = 77777};
    for (size_t length = 8; length > 4; length--) {
        memset(pages, 0, sizeof pages);
        pages[length][0] = 1;
        assert_int_equal(run_with(walk_pages, pages, 0, request).branch_count, length);
    }
    memset(pages, 1, sizeof pages);
    request.has_escaped = escapes_in_time;
    request.context = &(int){0};
    assert_string_equal(link_stop_name(run_with(walk_pages, pages, 0, request).stop), "escaped");
}

// Here the thread does not do what was foreseen, which shows whose memory the next link sees.
static void test_only_a_link_that_follows_on_keeps_the_stores(void **state) {
    for (uint64_t follows = 0; follows < 2; follows++) {
        size_t branches = 0;
        // Copies are kept for a few milliseconds, which the scheduler may take from us.
        for (int tries = 0; tries < 100 && (!tries || branches == follows); tries++) {
            pages[0][0] = 0;
            struct link_request request = {.mappings_key = 1000 * follows + tries + 1};
            assert_int_equal(run_with(store_then_ask, pages, 0, request).next_ip,
                             AT(store_then_ask_at));
            request.follows_last_run = follows;
            branches = run_with(store_then_ask_at, pages, 0, request).branch_count;
        }
        assert_int_equal(branches, !follows);
    }
}

int main(void) {
    interpreter = interpreter_new();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_initial_modes_need_no_trials),
        cmocka_unit_test(test_code_that_sets_the_modes_is_found),
        cmocka_unit_test(test_a_late_link_ends_where_a_breakpoint_can_meet_it),
        cmocka_unit_test(test_glibc_shows_the_thread_pointer),
        cmocka_unit_test(test_other_runtimes_show_it_in_the_next_sample),
        cmocka_unit_test(test_an_escape_cuts_a_link_and_never_bends_it),
        cmocka_unit_test(test_prefetched_pages_are_fresh_and_from_before_an_escape),
        cmocka_unit_test(test_only_a_link_that_follows_on_keeps_the_stores),
    };
    int failed = RUN_ROWS(test_ending, ending_cases) + cmocka_run_group_tests(tests, NULL, NULL);
    interpreter_free(interpreter);
    return failed;
}
