#include "writer/code_fit.h"

#include "symbolizer/instructions.h"
#include "symbolizer/symbols.h"

// In the right file, a few addresses still do not fit: an interrupt is a branch from anywhere, and
// data within code misleads the decoder. In another build, most do not.
enum { MIN_MISFITS = 3, TOLERATED_SHARE_DIVISOR = 4 };

struct fit {
    size_t places, misfits;
};

static struct fit fit_of_branches(const writer_job *job, const decoder *code) {
    struct fit fit = {0};
    uint64_t previous = ADDRESS_NONE;
    for (size_t i = 0; i < job->branches->len; i++) {
        uint64_t source = g_array_index(job->branches, struct branch_count, i).source;
        if (source == previous || source >= ADDRESS_OUTSIDE)
            continue;
        previous = source;
        struct instruction found;
        fit.places++;
        fit.misfits += !decoder_at(code, source, &found) || !instruction_is_branch(&found);
    }
    return fit;
}

static struct fit fit_of_samples(const writer_job *job, const decoder *code) {
    g_autoptr(symbols) index = symbols_load(job->binary, NULL);
    struct fit fit = {0};
    const struct symbol *current = NULL;
    uint64_t boundary = 0; // Samples ascend, so each function is decoded once.
    for (size_t i = 0; i < job->ips->len; i++) {
        uint64_t address = g_array_index(job->ips, struct ip_count, i).address;
        const struct symbol *function = symbols_function_at(index, address);
        if (!function)
            continue;
        if (function != current)
            boundary = function->address;
        current = function;
        struct instruction found;
        while (boundary < address && decoder_at(code, boundary, &found))
            boundary += found.length;
        fit.places += boundary >= address;
        fit.misfits += boundary > address;
    }
    return fit;
}

fdotap_error *code_fit_check(const writer_job *job) {
    g_autoptr(decoder) code = NULL;
    g_autoptr(fdotap_error) unknown_machine = decoder_open(job->binary, &code);
    if (unknown_machine)
        return NULL;
    bool has_branches = job->branches->len;
    struct fit fit = has_branches ? fit_of_branches(job, code) : fit_of_samples(job, code);
    if (fit.misfits < MIN_MISFITS || fit.misfits <= fit.places / TOLERATED_SHARE_DIVISOR)
        return NULL;
    return error_new(FDOTAP_ERR_MISMATCH,
                     "%s is not the build of %s that was recorded: %zu of %zu %s",
                     job->binary->path, job->recorded->path, fit.misfits, fit.places,
                     has_branches ? "recorded branches start where it has no branch"
                                  : "sampled addresses lie inside its instructions");
}
