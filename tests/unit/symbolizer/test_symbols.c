// The index, the decoder and the demangler, tried on this very program.
#include "tests/support/test.h"

#include "symbolizer/demangle.h"
#include "symbolizer/instructions.h"
#include "symbolizer/symbols.h"

int sample_table[100] = {1};

int sample_function(int value);
int sample_function(int value) {
    return sample_table[value];
}
int sample_alias(int value) __attribute__((weak, alias("sample_function")));

static elf_file *open_self(void) {
    elf_file *self = NULL;
    assert_ok(elf_file_open("/proc/self/exe", &self));
    return self;
}

static void test_aliases_share_an_entry(void **state) {
    g_autoptr(elf_file) self = open_self();
    g_autoptr(symbols) index = symbols_load(self, NULL);
    const struct symbol *function = symbols_function_named(index, "sample_alias");
    assert_non_null(function);
    assert_int_equal(function->alias_count, 2);
    assert_ptr_equal(symbols_function_named(index, "sample_function"), function);
    assert_ptr_equal(symbols_function_at(index, function->address + function->size - 1), function);
    assert_ptr_not_equal(symbols_function_at(index, function->address + function->size), function);
    assert_null(symbols_function_at(index, 0));
    assert_null(symbols_function_named(index, "sample_table"));

    uint64_t table = function->address + ((uintptr_t)sample_table - (uintptr_t)sample_function);
    assert_string_equal(symbols_data_at(index, table + 399)->name, "sample_table");
    assert_null(symbols_data_at(index, function->address));
}

static void test_a_call_reaches_its_stub(void **state) {
    g_autoptr(elf_file) self = open_self();
    g_autoptr(symbols) index = symbols_load(self, NULL);
    g_autoptr(decoder) code = NULL;
    assert_ok(decoder_open(self, &code));
    const struct symbol *caller = symbols_function_named(index, "main");
    const struct symbol *stub = symbols_function_named(index, "_cmocka_run_group_tests@plt");
    assert_true(stub && stub->is_plt);

    g_autoptr(GArray) all = g_array_new(false, false, sizeof(struct instruction));
    uint64_t end = caller->address + caller->size;
    assert_int_equal(decoder_sweep(code, caller->address, end, all), end);
    size_t calls = 0;
    for (size_t i = 0; i < all->len; i++) {
        const struct instruction *at = &g_array_index(all, struct instruction, i);
        calls += instruction_is_direct(at) && at->target == stub->address;
    }
    assert_int_equal(calls, 1);
}

static void test_demangling_keeps_suffixes(void **state) {
    static const char *const pairs[][2] = {
        {"main", "main"},
        {"_ZL4leafi/1", "leaf(int)/1"},
        {"_Znwm@plt", "operator new(unsigned long)@plt"},
        {"_Z3foov.cold", "foo() [clone .cold]"},
        {"_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++) {
        g_autofree char *plain = demangle(pairs[i][0]);
        assert_string_equal(plain, pairs[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_aliases_share_an_entry),
        cmocka_unit_test(test_a_call_reaches_its_stub),
        cmocka_unit_test(test_demangling_keeps_suffixes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
