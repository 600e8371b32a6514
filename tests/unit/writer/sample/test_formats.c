#include "tests/support/test.h"

#include "core/bytes.h"
#include "writer/sample/extbinary.h"
#include "writer/sample/formats.h"
#include "writer/sample/names.h"

static const char example[] = "f:30:2\n 1: 10 g:4\n 2.1: h:20\n  0: 20\n";

static sample_profile *from_text(const char *text) {
    sample_profile *profile = NULL;
    assert_ok(llvm_text_read(text, strlen(text), &profile));
    return profile;
}

static void assert_text(const sample_profile *profile, const char *expected) {
    g_autoptr(GString) text = g_string_new(NULL);
    llvm_text_write(profile, text);
    assert_string_equal(text->str, expected);
}

static const struct text_case {
    const char *name, *text, *clean;
} text_cases[] = {
    {"CRLF and a mark",
     "\xef\xbb\xbf"
     "f:30:2\r\n 1: 10 g:4\r\n 2.1: h:20\r\n  0: 20\r\n",
     example},
    {"blanks, comments and no last newline",
     "\n# note\nf:30:2 \n\n 1:  10  g:4\t\n  # note\n 2.1: h:20\n  0: 20", example},
    {"disorder and repeats",
     "f:10:1\n 2.1: h:5\n  0: 5\n 1: 4 g:1\nf:20:1\n 1: 6 g:3\n 2.1: h:15\n  0: 15\n", example},
    {"colons and spaces in names", "a::b c:3:1\n 1: 3 x::y z:2 w:1\n 2: operator new:0\n"},
    {"the order of functions and of calls", "a:1:0\n 1: 1 p:1 r:2 q:2\nb:2:0\n",
     "b:2:0\na:1:0\n 1: 1 q:2 r:2 p:1\n"},
    {"sums saturate", "f:1:1\n 1: 18446744073709551615\n 1: 2\n",
     "f:1:1\n 1: 18446744073709551615\n"},
};

static void test_text(void **state) {
    const struct text_case *t = *state;
    assert_true(llvm_text_recognizes((const uint8_t *)t->text, strlen(t->text)));
    g_autoptr(sample_profile) profile = from_text(t->text);
    assert_text(profile, t->clean ?: t->text);
}

static const struct refusal {
    const char *name, *text;
    enum fdotap_errc code;
    const char *message;
} refusals[] = {
    {"no head", "f:1:1\ng:1\n", FDOTAP_ERR_MALFORMED, "line 2: expected NAME:TOTAL:HEAD"},
    {"too indented", "f:1:1\n  1: 1\n", FDOTAP_ERR_MALFORMED, "line 2: expected less indentation"},
    {"cut after the colon", "f:1:1\n 1:", FDOTAP_ERR_MALFORMED, "count"},
    {"cut in a call", "f:1:1\n 1: 1 g:", FDOTAP_ERR_MALFORMED, "TARGET:COUNT"},
    {"a fraction", "f:1:1\n 1: 1.5\n", FDOTAP_ERR_MALFORMED, "whole count"},
    {"65 bits", "f:1:1\n 1: 18446744073709551616\n", FDOTAP_ERR_MALFORMED, "64 bits"},
    {"a far line", "f:1:1\n 65536: 1\n", FDOTAP_ERR_MALFORMED, "16 bits"},
    {"no checksum", "f:1:1\n !CFGChecksum: x\n", FDOTAP_ERR_MALFORMED, "line 2: expected a check"},
    {"wide attributes", "f:1:1\n !Attributes: 4294967296\n", FDOTAP_ERR_MALFORMED, "32 bits"},
    {"other metadata", "f:1:1\n !Colour: 1\n", FDOTAP_ERR_MALFORMED, "!CFGChecksum or"},
    {"an open context", "[main:1 @ f:1:1\n", FDOTAP_ERR_MALFORMED, "closing bracket"},
    {"a caller without a place", "[main @ f]:1:1\n", FDOTAP_ERR_MALFORMED, "a context such"},
    {"an empty context", "[]:1:1\n", FDOTAP_ERR_MALFORMED, "a context such"},
    {"some contexts", "[f]:1:1\ng:1:1\n", FDOTAP_ERR_MALFORMED, "line 2: expected brackets"},
    {"no vtable count", "f:1:1\n 1: vtables _ZTV1A\n", FDOTAP_ERR_MALFORMED, "VTABLE:COUNT"},
    {"only comments", "# nothing\n", FDOTAP_ERR_NO_SAMPLES, "no functions"},
};

static void test_refusal(void **state) {
    const struct refusal *t = *state;
    sample_profile *profile = NULL;
    assert_error(llvm_text_read(t->text, strlen(t->text), &profile), t->code, t->message);
}

static const struct encoding_case {
    const char *name;
    struct sample_encoding encoding;
} encodings[] = {
    {"text", {SAMPLE_LLVM_TEXT}},
    {"extbinary", {SAMPLE_LLVM_EXTBINARY}},
    {"compressed", {SAMPLE_LLVM_EXTBINARY, .compressed = true}},
    {"gcov 1", {SAMPLE_GCOV, 1}},
    {"gcov 2", {SAMPLE_GCOV, 2}},
    {"gcov 3", {SAMPLE_GCOV, 3}},
    {"gcov llvm", {SAMPLE_GCOV, GCOV_VERSION_LLVM}},
};

static const struct codec {
    void (*write)(const sample_profile *profile, GString *out);
    fdotap_error *(*read)(const void *data, size_t size, sample_profile **ret);
} codecs[] = {
    [SAMPLE_LLVM_TEXT] = {llvm_text_write, llvm_text_read},
    [SAMPLE_LLVM_EXTBINARY] = {extbinary_write, extbinary_read},
    [SAMPLE_GCOV] = {gcov_write, gcov_read},
};

static GString *encode(sample_profile *profile, struct sample_encoding encoding) {
    GString *bytes = g_string_new(NULL);
    profile->encoding = encoding;
    codecs[encoding.format].write(profile, bytes);
    return bytes;
}

static void grow(struct sample_node *node, GRand *random, int depth) {
    static const char *const names[] = {"a", "b::c", "_Z1fv", "main", "x y", "odd"};
    for (int left = g_rand_int_range(random, 1, 9); left; left--) {
        uint64_t place = sample_place(g_rand_int_range(random, 0, 4) * 21845, left % 3);
        const char *name = names[g_rand_int_range(random, 0, G_N_ELEMENTS(names))];
        if (depth == 0) {
            struct sample_node *function = sample_node_add_child(node, 0, name);
            function->head = g_rand_int(random);
            grow(function, random, 1);
        } else if (depth < 4 && left % 4 == 0) {
            grow(sample_node_add_child(node, place, name), random, depth + 1);
        } else {
            sample_node_add_record(node, place, (uint64_t)g_rand_int(random) << left);
            if (g_rand_boolean(random))
                sample_node_add_call(node, place, name, left);
        }
    }
}

static sample_profile *random_profile(uint32_t seed) {
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    sample_profile *profile = sample_profile_new((struct sample_encoding){0});
    grow(&profile->top, random, 0);
    sample_node_normalize(&profile->top, RECORDS_ADD);
    sample_node_sum_totals(&profile->top);
    return profile;
}

static void test_round_trip(void **state) {
    const struct encoding_case *t = *state;
    for (uint32_t seed = 0; seed < 50; seed++) {
        g_autoptr(sample_profile) profile = random_profile(seed);
        g_autoptr(GString) text = encode(profile, (struct sample_encoding){SAMPLE_LLVM_TEXT});
        g_autoptr(GString) bytes = encode(profile, t->encoding);
        g_autoptr(sample_profile) again = NULL;
        assert_ok(codecs[t->encoding.format].read(bytes->str, bytes->len, &again));
        assert_text(again, text->str);
    }
}

// Text has no end mark, and a gcov file may lack its working set.
static void test_every_truncation(void **state) {
    const struct encoding_case *t = *state;
    g_autoptr(sample_profile) profile = from_text(example);
    g_autoptr(GString) bytes = encode(profile, t->encoding);
    size_t accepted = 0;
    for (size_t size = 0; size < bytes->len; size++) {
        g_autofree char *cut = g_memdup2(bytes->str, size);
        g_autoptr(sample_profile) again = NULL;
        g_autoptr(fdotap_error) err = codecs[t->encoding.format].read(cut, size, &again);
        accepted += !err;
    }
    if (t->encoding.format != SAMPLE_LLVM_TEXT)
        assert_int_equal(accepted, t->encoding.format == SAMPLE_GCOV);
}

static void test_nesting_limit(void **state) {
    const struct encoding_case *t = *state;
    g_autoptr(sample_profile) profile = sample_profile_new(t->encoding);
    struct sample_node *node = &profile->top;
    for (int depth = 0; depth <= SAMPLE_MAX_DEPTH; depth++)
        node = sample_node_add_child(node, 0, "f");
    g_autoptr(GString) deepest = encode(profile, t->encoding);
    sample_node_add_child(node, 0, "f");
    g_autoptr(GString) too_deep = encode(profile, t->encoding);
    const struct codec *codec = &codecs[t->encoding.format];
    g_autoptr(sample_profile) again = NULL;
    assert_error(codec->read(too_deep->str, too_deep->len, &again), FDOTAP_ERR_TOO_LARGE, "1000");
    assert_ok(codec->read(deepest->str, deepest->len, &again));
}

static void test_merging_is_concatenation(void **state) {
    g_autoptr(sample_profile) sum = sample_profile_new((struct sample_encoding){0});
    g_autoptr(GString) all = g_string_new(NULL);
    for (uint32_t seed = 0; seed < 30; seed++) {
        g_autoptr(sample_profile) profile = random_profile(seed);
        sample_profile_merge(sum, profile, 1 + seed % 3);
        for (uint32_t i = 0; i <= seed % 3; i++)
            llvm_text_write(profile, all);
    }
    g_autoptr(sample_profile) expected = from_text(all->str);
    g_autoptr(GString) text = encode(expected, expected->encoding);
    assert_text(sum, text->str);
}

static void test_absurd_counts(void **state) {
    g_autoptr(sample_profile) profile = from_text(example);
    sample_profile *none = NULL;
    g_autoptr(GString) gcov = encode(profile, (struct sample_encoding){SAMPLE_GCOV, 2});
    patch_le(gcov, 20, UINT32_MAX, 4);
    assert_error(gcov_read(gcov->str, gcov->len, &none), FDOTAP_ERR_TRUNCATED, "names");
    patch_le(gcov, 4, 0x4232322a, 4);
    assert_error(gcov_read(gcov->str, gcov->len, &none), FDOTAP_ERR_VERSION, ".gcda");

    g_autoptr(GString) llvm = encode(profile, (struct sample_encoding){SAMPLE_LLVM_EXTBINARY});
    size_t end = llvm->len;
    put_uleb(llvm, 1ULL << 40);
    put_uleb(llvm, 0);
    patch_le(llvm, 26, SECTION_COMPRESSED, 8);
    patch_le(llvm, 34, end, 8);
    patch_le(llvm, 42, llvm->len - end, 8);
    assert_error(extbinary_read(llvm->str, llvm->len, &none), FDOTAP_ERR_TOO_LARGE, "unpack");
    patch_le(llvm, 10, UINT64_MAX, 8);
    assert_error(extbinary_read(llvm->str, llvm->len, &none), FDOTAP_ERR_TRUNCATED, "table");
}

static void test_names_stay_names(void **state) {
    g_autoptr(sample_profile) profile = sample_profile_new((struct sample_encoding){0});
    struct sample_node *function = sample_node_add_child(&profile->top, 0, "#f\n 9: 9");
    sample_node_add_record(function, 0, 1);
    sample_node_add_call(function, 0, "g:7 h", 1);
    sample_node_add_child(function, 0, "1st");
    assert_text(profile, "\\x23f\\x0a 9: 9:0:0\n 0: 1 g\\x3a7 h:1\n 0: \\x31st:0\n");
}

static const struct name_case {
    const char *name, *stem, *for_llvm;
} name_cases[] = {
    {"f.cold", "f", "f.cold"},
    {"f.part.0.llvm.12", "f", "f"},
    {"f.isra.0.part.1", "f", "f.isra.0"},
    {"_ZL1fv.__uniq.77.llvm.3", "_ZL1fv.__uniq.77", "_ZL1fv.__uniq.77"},
    {"f@@V_1.2", "f", "f@@V_1.2"},
    {"_ZN3a..b5.$GT$E.llvm.1", "_ZN3a..b5.$GT$E", "_ZN3a..b5.$GT$E"},
    {".omp_outlined", ".omp_outlined", ".omp_outlined"},
};

static void test_suffixes(void **state) {
    const struct name_case *t = *state;
    assert_int_equal(name_stem_length(t->name), strlen(t->stem));
    assert_int_equal(name_llvm_length(t->name), strlen(t->for_llvm));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_merging_is_concatenation),
        cmocka_unit_test(test_absurd_counts),
        cmocka_unit_test(test_names_stay_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) | RUN_ROWS(test_text, text_cases) |
           RUN_ROWS(test_refusal, refusals) | RUN_ROWS(test_round_trip, encodings) |
           RUN_ROWS(test_every_truncation, encodings) | RUN_ROWS(test_nesting_limit, encodings) |
           RUN_ROWS(test_suffixes, name_cases);
}
