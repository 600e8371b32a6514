#include "collector/lookahead/interpreter/x86_64/models.h"

#include "core/clock.h"

#include <cpuid.h>

static const struct model *models[ZYDIS_MNEMONIC_MAX_VALUE + 1];
static bool features[HOST_FEATURE_COUNT];
static uint64_t cpuid_ns;

static void find_features(void) {
#define HAS(name) __builtin_cpu_supports(name)
    unsigned eax, ebx = 0, ecx, edx;
    __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx);
    features[HOST_BASELINE] = true;
    features[HOST_SSE4] = HAS("ssse3") && HAS("sse4.1") && HAS("sse4.2");
    features[HOST_AVX2] = HAS("avx2");
    features[HOST_FMA] = HAS("fma");
    features[HOST_AES] = HAS("aes") && HAS("pclmul");
    features[HOST_SHA] = ebx & bit_SHA;
    features[HOST_GFNI] = HAS("gfni");
    features[HOST_AVX512] =
        HAS("avx512vl") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512cd");
    features[HOST_AVX512_ICE_LAKE] = HAS("avx512ifma") && HAS("avx512vbmi") && HAS("avx512vbmi2") &&
                                     HAS("avx512vnni") && HAS("avx512bitalg") &&
                                     HAS("avx512vpopcntdq");
#undef HAS
}

static void time_cpuid(void) {
    cpuid_ns = UINT64_MAX;
    for (int i = 0; i < 3; i++) {
        unsigned eax, ebx, ecx, edx;
        uint64_t start = monotonic_ns();
        __cpuid(0, eax, ebx, ecx, edx);
        uint64_t time = monotonic_ns() - start;
        cpuid_ns = MIN(cpuid_ns, time);
    }
}

uint64_t cpuid_work(void) {
    return cpuid_ns * WORK_PER_NS;
}

static void *index_models(void *unused) {
    static const struct model *const tables[] = {
        integer_models,     bit_models,  control_models,        state_models, vector_move_models,
        permutation_models, lane_models, floating_point_models, mask_models};
    find_features();
    time_cpuid();
    state_init();
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        for (const struct model *row = tables[i]; row->run; row++)
            if (features[row->feature])
                models[row->mnemonic] = row;
    return NULL;
}

void models_init(void) {
    static GOnce once = G_ONCE_INIT;
    g_once(&once, index_models, NULL);
}

const struct model *model_for(const ZydisDecodedInstruction *decoded, bool is_plain) {
    bool is_legacy = decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY;
    if (is_legacy && decoded->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT &&
        (decoded->opcode & 0xf8) == 0xd8)
        return &x87_model;
    if (decoded->meta.category == ZYDIS_CATEGORY_STRINGOP) // movsd and cmpsd have two meanings.
        return decoded->attributes & (ZYDIS_ATTRIB_HAS_SEGMENT_FS | ZYDIS_ATTRIB_HAS_SEGMENT_GS)
                   ? &no_model
                   : &string_model;
    is_plain &= decoded->meta.branch_type != ZYDIS_BRANCH_TYPE_FAR &&
                decoded->encoding != ZYDIS_INSTRUCTION_ENCODING_MVEX;
    return is_plain && models[decoded->mnemonic] ? models[decoded->mnemonic] : &no_model;
}

void stop_unsupported(machine *m, const struct instruction *in) {
    machine_stop(m, STOP_UNSUPPORTED, ZydisMnemonicGetString(in->mnemonic));
}
