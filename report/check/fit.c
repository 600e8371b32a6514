#include "report/check/fit.h"

#include "core/numbers.h"
#include "report/check/formats.h"
#include "writer/bolt/fdata_parser.h"
#include "writer/sample/readers.h"

static int compare_losses(const void *left, const void *right) {
    const struct function_loss *a = left, *b = right;
    return COMPARE(b->counts, a->counts) ?: strcmp(a->name, b->name);
}

static fdotap_error *fit_sample_profile(const sample_profile *profile, const char *binary,
                                        GHashTable *options, profile_fit *fit) {
    if (profile->encoding.probes)
        return fit_probes(profile, binary, options, fit);
    if (profile->encoding.contexts)
        return error_with_hint(
            error_new(FDOTAP_ERR_UNSUPPORTED,
                      "calling contexts without pseudo probes cannot be checked"),
            "nest them first: llvm-profdata merge --sample "
            "--convert-sample-profile-layout=nest");
    return fit_samples(profile, binary, options, fit);
}

static fdotap_error *fit_by_format(const profile_file *profile, const char *binary,
                                   GHashTable *options, profile_fit *fit) {
    if (profile->reader->recognizes == fdata_recognizes)
        return fit_fdata(fdata_sum_profile(profile->profile), binary, fit);
    for (const struct profile_reader *reader = sample_readers; reader->name; reader++)
        if (profile->reader == reader)
            return fit_sample_profile(profile->profile, binary, options, fit);
    return error_with_hint(error_new(FDOTAP_ERR_UNSUPPORTED, "this format (%s) cannot be checked",
                                     profile->reader->name),
                           "give fdata, a gcov profile or an LLVM sample profile");
}

fdotap_error *profile_fit_measure(const profile_file *profile, const char *binary,
                                  GHashTable *options, profile_fit **ret) {
    g_autoptr(profile_fit) fit = g_new0(profile_fit, 1);
    fit->losses = loss_array_new();
    TRY(fit_by_format(profile, binary, options, fit));
    for (size_t i = 0; i < fit->losses->count; i++)
        fit->lost += fit->losses->items[i].counts;
    g_array_sort(&fit->losses->raw, compare_losses);
    *ret = g_steal_pointer(&fit);
    return NULL;
}

void profile_fit_free(profile_fit *fit) {
    loss_array_free(fit->losses);
    g_free(fit);
}
