// The model of movs, stos, lods, scas and cmps, with and without a repeat prefix.
#include "collector/lookahead/interpreter/x86_64/models.h"

#include <string.h>

enum { MOVS = 0xa4, CMPS = 0xa6, STOS = 0xaa, LODS = 0xac, SCAS = 0xae };
enum { STEPS_PER_CLOCK = 64, CACHE_LINE = 64 };

// Moves or stores as many elements as lie in the current pages, if both are wholly known. Returns
// how many.
static uint64_t run_in_bulk(machine *m, unsigned operation, unsigned size, uint64_t count) {
    uint64_t from = m->registers[RSI], to = m->registers[RDI];
    uint64_t room =
        m->run.access_period ? CACHE_LINE - to % CACHE_LINE : PAGE_BYTES - page_offset(to);
    if (operation == MOVS) // An overlap repeats what was just written.
        room = MIN(MIN(room, PAGE_BYTES - page_offset(from)), to - from ?: room);
    count = MIN(count, room / size);
    void *source = NULL, *destination;
    if (!count || !translate(m->run.pages.stores, to, 1, &destination) ||
        (operation == MOVS ? !translate(m->run.pages.loads, from, 1, &source)
                           : read_register(m, RAX, size).unknown))
        return 0;
    if (m->run.access_period && source)
        machine_note_access(m, m->ip, from, false);
    if (m->run.access_period)
        machine_note_access(m, m->ip, to, true);
    if (source) {
        memmove(destination, source, count * size);
        return count;
    }
    memcpy(destination, &m->registers[RAX], size);
    for (size_t done = size; done < count * size; done *= 2)
        memcpy((uint8_t *)destination + done, destination, MIN(done, count * size - done));
    return count;
}

// Says whether a repetition may go on.
static bool run_once(machine *m, const struct instruction *in, unsigned operation, unsigned size) {
    struct value to = read_register(m, RDI, 8);
    struct value a = operation == STOS || operation == SCAS
                         ? read_register(m, RAX, size)
                         : load_value(m, read_register(m, RSI, 8), size);
    if (operation == LODS) {
        write_register(m, RAX, size, a);
    } else if (operation == MOVS || operation == STOS) {
        store_value(m, to, size, a);
    } else {
        struct value b = load_value(m, to, size);
        if (a.unknown || b.unknown)
            machine_stop(m, STOP_UNKNOWN_BRANCH, m->suspect);
        compute_cmp(size, a.bits, b.bits, &m->flags);
        return (a.bits != b.bits) == in->repeats_while_unequal;
    }
    return true;
}

MODEL(run_string) {
    unsigned operation = in->opcode & ~1, size = in->opcode & 1 ? in->size : 1;
    bool reads_source = operation != STOS && operation != SCAS, has_destination = operation != LODS;
    bool is_forward = !(m->other_rflags & RFLAGS_DIRECTION);
    if (in->has_short_address)
        stop_unsupported(m, in);
    if ((in->repeats && m->unknown_bytes[RCX]) || (reads_source && m->unknown_bytes[RSI]) ||
        (has_destination && m->unknown_bytes[RDI]))
        machine_stop(m, STOP_UNKNOWN_ADDRESS, m->suspect);
    uint64_t once = 1, *count = in->repeats ? &m->registers[RCX] : &once;
    bool goes_on = true;
    for (unsigned step = 1; *count && goes_on; step++) {
        uint64_t done = is_forward && (operation == MOVS || operation == STOS)
                            ? run_in_bulk(m, operation, size, *count)
                            : 0;
        if (done * size >= PAGE_BYTES / 8 || step % STEPS_PER_CLOCK == 0)
            run_check_clock(&m->run);
        if (!done) {
            goes_on = run_once(m, in, operation, size);
            done = 1;
        }
        uint64_t distance = is_forward ? done * size : -(done * size);
        m->registers[RSI] += reads_source ? distance : 0;
        m->registers[RDI] += has_destination ? distance : 0;
        *count -= done;
    }
}

const struct model string_model = {.run = run_string};
