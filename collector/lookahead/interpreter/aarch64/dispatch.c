// The inner loop. The code cache holds each page's words, and the form of each that has run.
#include "collector/lookahead/interpreter/aarch64/models.h"

enum { WORDS_PER_PAGE = PAGE_BYTES / INSTRUCTION_BYTES, MOST_SKIPPED = 16 };

void dispatch_begin(machine *m) {
    memset(m->recent_pages, 0xff, sizeof m->recent_pages);
}

// A signal handler returns into the vDSO too, but from there the thread may go anywhere.
static _Noreturn void stop_at_vdso(machine *m) {
    m->is_tainted = false;
    uint64_t address = untagged(get(m, LINK_REGISTER, 64));
    if (!m->is_tainted && address != m->cpu.pc)
        m->vdso_return = address;
    machine_stop(m, STOP_SYSTEM_CALL, NULL);
}

static struct cached_word *cache_page(machine *m, struct code_visit *visit) {
    machine_check(m, code_cache_read(&m->run.code, visit));
    struct cached_word *words = arena_allocate(&m->run.code.blocks, WORDS_PER_PAGE * sizeof *words);
    if (!words || !code_cache_add_block(&m->run.code, visit->page, 0, words))
        machine_stop(m, STOP_MEMORY_BUDGET, NULL);
    for (size_t i = 0; i < WORDS_PER_PAGE; i++) {
        words[i].form = 0;
        memcpy(&words[i].word, visit->bytes + i * INSTRUCTION_BYTES, INSTRUCTION_BYTES);
    }
    return words;
}

static struct recent_page *recent_page(machine *m, uint64_t address) {
    return &m->recent_pages[(address >> PAGE_BITS) % RECENT_PAGES];
}

static struct cached_word *word_at_pc(machine *m) {
    uint64_t pc = m->cpu.pc;
    struct recent_page *recent = recent_page(m, pc);
    if (recent->address != page_start(pc)) {
        struct progress progress = run_progress(&m->run);
        struct code_visit *visit;
        enum link_stop stop = code_cache_visit(&m->run.code, pc, &progress, &visit);
        if (stop == STOP_SYSTEM_CALL)
            stop_at_vdso(m);
        machine_check(m, stop);
        recent->words = code_cache_find_block(&m->run.code, visit->page, 0) ?: cache_page(m, visit);
        recent->address = page_start(pc);
    }
    return &recent->words[page_offset(pc) / INSTRUCTION_BYTES];
}

void dispatch(machine *m) {
    size_t count;
    const struct form *forms = forms_all(&count);
    for (;;) {
        struct cached_word *next = word_at_pc(m);
        if (!next->form)
            next->form = form_index(next->word) + 1;
        m->next_pc = m->cpu.pc + INSTRUCTION_BYTES;
        m->is_tainted = false;
        m->is_running = true;
        forms[next->form - 1].run(m, next->word);
        if (m->cpu.unknown[SP])
            machine_stop(m, STOP_UNKNOWN_ADDRESS, m->suspect);
        m->is_running = false;
        m->cpu.pc = m->next_pc;
        m->run.instructions++;
        if (m->run.newest_branch == m->run.checkpoint) {
            rounding_watch(m);
            run_pass_checkpoint(&m->run);
        }
    }
}

// The next link will lack the flags, so it starts where an integer instruction sets them. Failing
// that, it starts on whichever side of the branch the thread comes out.
static void go_past_condition(const machine *m, uint32_t word, struct link *link) {
    uint64_t origin = m->cpu.flags_origin, after = m->cpu.pc + INSTRUCTION_BYTES;
    uint64_t target = m->cpu.pc + signed_field(word, 5, 19) * INSTRUCTION_BYTES;
    if (origin) {
        link->next_ip = origin;
    } else if (target != after) {
        link->next_ip = after;
        link->fork_ip = target;
    }
}

// Other branches are left for the next link. Instructions without a model come in groups, as SVE's
// do, so one breakpoint goes after all that are near.
void dispatch_go_past(machine *m, struct link *link) {
    uint64_t pc = m->cpu.pc;
    const struct cached_word *words = word_at_pc(m);
    if ((words[0].word & 0xff000010) == 0x54000000) {
        go_past_condition(m, words[0].word, link);
        return;
    }
    link->next_ip = pc;
    if (passes_control(words[0].word))
        return;
    size_t left = MIN(MOST_SKIPPED, (PAGE_BYTES - page_offset(pc)) / INSTRUCTION_BYTES), last = 0;
    for (size_t i = 1; link->stop == STOP_UNSUPPORTED && i < left; i++) {
        if (passes_control(words[i].word))
            break;
        if (is_beyond_models(words[i].word))
            last = i;
    }
    link->next_ip += (last + 1) * INSTRUCTION_BYTES;
}
