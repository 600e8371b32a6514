// Finding an instruction's form, and what happens to those without a model.
#include "collector/lookahead/interpreter/aarch64/models.h"

enum { MOST_FORMS = 128 };

const struct form *forms_all(size_t *ret_count) {
    static const struct form *const tables[] = {
        integer_forms,        control_forms,     system_forms,         transfer_forms,
        atomic_forms,         vector_move_forms, floating_point_forms, packed_float_forms,
        packed_integer_forms, scalable_forms,    unmodelled_forms,
    };
    static struct form all[MOST_FORMS];
    static size_t count;
    if (g_once_init_enter(&count)) {
        size_t found = 0;
        for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
            for (const struct form *form = tables[i]; form->run; form++) {
                g_assert(found < MOST_FORMS);
                all[found++] = *form;
            }
        }
        g_once_init_leave(&count, found);
    }
    *ret_count = count;
    return all;
}

size_t form_index(uint32_t word) {
    size_t count, index = 0;
    const struct form *forms = forms_all(&count);
    while ((word & forms[index].mask) != forms[index].bits)
        index++;
    return index;
}

static const struct form *form_of(uint32_t word) {
    size_t count;
    return &forms_all(&count)[form_index(word)];
}

void refuse(machine *m, uint32_t word) {
    machine_stop(m, STOP_UNSUPPORTED, form_of(word)->name);
}

void forget_vector(machine *m, uint32_t word) {
    m->suspect = form_of(word)->name;
    m->cpu.vectors[RD].unknown = UINT16_MAX;
}

bool is_beyond_models(uint32_t word) {
    return form_of(word)->run == refuse;
}

const struct form unmodelled_forms[] = {
    // These two classes may write flags or general registers; the rest of SIMD writes only Rd.
    {0x5e000000, 0x1e000000, refuse, "other_floating_point"},
    {0x9fe08400, 0x0e000400, refuse, "other_lane_copy"},
    {0x0e000000, 0x0e000000, forget_vector, "other_simd"},
    {0x1e000000, 0x04000000, refuse, "sve"},
    {0x9e000000, 0x80000000, refuse, "sme"},
    {0x0a000000, 0x08000000, refuse, "other_load_or_store"},
    {0x00000000, 0x00000000, refuse, "other_instruction"},
    {0},
};
