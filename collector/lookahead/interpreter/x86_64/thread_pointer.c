// Finds the FS base, which a sample lacks and which thread-local data and the stack protector need.
//
// The ABI has the base point to a word that holds the base itself. glibc registers a list with the
// kernel that lies a little above that word. Other runtimes reveal it when they load the word: the
// link stops there, and the next one finds it in a register. The same goes for the guard, which is
// all that some programs ever load. Without either, loads through FS are unknown.
#include "collector/lookahead/interpreter/x86_64/models.h"

#include <sys/syscall.h>
#include <unistd.h>

enum { SELF_OFFSET = 0, GUARD_OFFSET = 0x28, GLIBC_ROBUST_LIST_OFFSET = 0x2e0 };

static bool holds_itself(machine *m, uint64_t address) {
    uint64_t word, unknown;
    return pages_load(&m->run.pages, address, sizeof word, &word, &unknown) == STOP_NONE &&
           word == address;
}

static void offer_base(machine *m, uint64_t base) {
    if (holds_itself(m, base + SELF_OFFSET))
        m->facts->thread_pointer = base;
}

static void ask_for_robust_list(machine *m) {
    uint64_t list;
    size_t size;
    if (syscall(SYS_get_robust_list, m->tid, &list, &size) == 0 && list)
        offer_base(m, list - GLIBC_ROBUST_LIST_OFFSET);
}

static void take_awaited(machine *m) {
    struct thread_facts *facts = m->facts;
    uint64_t value = m->registers[facts->awaited_register];
    if (facts->awaits_guard) {
        facts->has_guard = true;
        facts->stack_guard = value;
    } else {
        offer_base(m, value);
    }
}

void thread_pointer_find(machine *m) {
    struct thread_facts *facts = m->facts;
    if (!facts->has_searched)
        ask_for_robust_list(m);
    facts->has_searched = true;
    if (m->is_at_breakpoint && facts->awaited_ip == m->ip)
        take_awaited(m);
    facts->awaited_ip = 0;
    machine_set_thread_pointer(m);
}

static bool addresses(const struct instruction *in, int64_t offset) {
    return in->segment == FS_BASE && in->base == NO_REGISTER && in->index == NO_REGISTER &&
           in->displacement == offset;
}

bool thread_pointer_reads_guard(const machine *m, const struct instruction *in) {
    return m->facts->has_guard && addresses(in, GUARD_OFFSET);
}

void thread_pointer_await(machine *m, const struct instruction *in) {
    bool is_guard = addresses(in, GUARD_OFFSET) && !m->facts->has_guard;
    struct operand destination = in->operands[0];
    if (in->mnemonic != ZYDIS_MNEMONIC_MOV || destination.kind != OPERAND_REGISTER ||
        destination.size != 8 || !(is_guard || addresses(in, SELF_OFFSET)))
        return;
    m->facts->awaited_ip = m->next_ip;
    m->facts->awaited_register = destination.number;
    m->facts->awaits_guard = is_guard;
    machine_stop(m, STOP_UNKNOWN_ADDRESS, "thread pointer");
}
