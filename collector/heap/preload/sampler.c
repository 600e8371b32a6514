#include "collector/heap/preload/sampler.h"

#include "collector/heap/channel.h"
#include "collector/heap/preload/unwind.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <time.h>
#include <unistd.h>

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)
#define ADD(place, value) __atomic_fetch_add(&(place), value, __ATOMIC_RELAXED)
#define REPLACE(place, old, new)                                                                   \
    __atomic_compare_exchange_n(&(place), &(__typeof__(place)){old}, new, false, __ATOMIC_ACQUIRE, \
                                __ATOMIC_RELAXED)

enum {
    BUCKET_BITS = 15,
    BUCKET_SIZE = 8,
    CLAIM_ATTEMPTS = 8,

    // The interval starts small, for evidence on small heaps. It doubles with each so much debt
    // (see charge_sample) and each so many live samples. The credit is generous because long-lived
    // data is mostly made in a burst at start-up.
    LEAST_INTERVAL = 4096,
    MAX_DOUBLINGS = 18,
    DEBT_PER_DOUBLING_NS = 500 * 1000 * 1000,
    LIVE_PER_DOUBLING = 16 * 1024,

    // About a hundred times what it takes to unwind a frame, and the rest of a sample in frames.
    DEBT_PER_FRAME_NS = 15 * 1000,
    FRAMES_PER_SAMPLE = 4,
};

__thread uint64_t bytes_counted, next_mark;
uint8_t sampled_filter[1 << FILTER_BITS];

static __thread struct {
    uint64_t random;
    uint64_t interval; // That next_mark was drawn with; 0 before the first draw.
    bool is_sampling;
} thread;

static _Alignas(64) uintptr_t sampled[1 << BUCKET_BITS][BUCKET_SIZE];
static uint64_t live_samples, debt_paid_at;

static enum { UNTRIED, ATTACHING, SETTLED } attachment;
static struct heap_channel *channel;
static uint32_t *known_pid; // In a page that every kind of fork wipes, with handlers or without.

static uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static uint32_t own_pid(void) {
    if (!LOAD(*known_pid))
        STORE(*known_pid, getpid());
    return LOAD(*known_pid);
}

static struct heap_channel *map_channel(void) {
    const char *name = secure_getenv(HEAP_CHANNEL_VARIABLE);
    if (!name)
        return NULL;
    char *rest;
    int id = (int)strtol(name, &rest, 10);
    struct shmid_ds segment;
    if (*rest != ':' || shmctl(id, IPC_STAT, &segment) != 0 || segment.shm_segsz != sizeof *channel)
        return NULL;
    struct heap_channel *mapped = shmat(id, NULL, 0);
    if ((intptr_t)mapped == -1)
        return NULL;
    if (mapped->token == strtoull(rest + 1, NULL, 10) && mapped->layout == sizeof *mapped) {
        known_pid = mmap(NULL, sizeof *known_pid, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (known_pid != MAP_FAILED &&
            madvise(known_pid, sizeof *known_pid, MADV_WIPEONFORK) == 0) {
            madvise(mapped, sizeof *mapped, MADV_DONTDUMP);
            ADD(mapped->programs, 1);
            return mapped;
        }
    }
    shmdt(mapped);
    return NULL;
}

// Other libraries' constructors may allocate before ours has run, so the first sample calls it too.
__attribute__((constructor)) static void attach(void) {
    if (!environ || !REPLACE(attachment, UNTRIED, ATTACHING))
        return;
    int saved_errno = errno;
    channel = map_channel();
    __atomic_store_n(&attachment, SETTLED, __ATOMIC_RELEASE);
    errno = saved_errno;
}

// SplitMix64. The salt sends a forked child, which has its parent's state, another way.
static uint64_t next_random(uint64_t salt) {
    uint64_t z = thread.random += UINT64_C(0x9e3779b97f4a7c15) + salt;
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

// -ln(random / 2^64), in units of 2^-24, a bit at a time by squaring. Floating point would raise
// the program's exception flags, or its traps.
static uint64_t exponential(uint64_t random) {
    int zeros = __builtin_clzll(random | 1);
    uint64_t mantissa = (random | 1) << zeros >> 32; // From 1 to 2, in units of 2^-31.
    uint64_t log2 = (uint64_t)(zeros + 1) << 24;
    for (uint64_t bit = 1 << 23; bit; bit >>= 1) {
        mantissa = mantissa * mantissa >> 31;
        uint64_t carry = mantissa >> 32;
        mantissa >>= carry;
        log2 -= carry * bit;
    }
    const uint64_t ln2 = 11629080;
    return log2 * ln2 >> 24;
}

// Each sample is a debt that time pays off. Its size, and not a clock, measures the cost, so that
// a thread that was preempted while unwinding is not charged for it.
static void charge_sample(uint64_t now, size_t depth) {
    uint64_t from = LOAD(debt_paid_at) > now ? LOAD(debt_paid_at) : now;
    uint64_t until = from + (FRAMES_PER_SAMPLE + depth) * DEBT_PER_FRAME_NS;
    uint64_t limit = now + (uint64_t)MAX_DOUBLINGS * DEBT_PER_DOUBLING_NS;
    STORE(debt_paid_at, until < limit ? until : limit);
}

static uint64_t current_interval(uint64_t now) {
    uint64_t fixed = LOAD(channel->fixed_interval);
    if (fixed)
        return fixed;
    uint64_t paid_at = LOAD(debt_paid_at), debt = paid_at > now ? paid_at - now : 0;
    uint64_t doublings = debt / DEBT_PER_DOUBLING_NS + LOAD(live_samples) / LIVE_PER_DOUBLING;
    return (uint64_t)LEAST_INTERVAL << (doublings < MAX_DOUBLINGS ? doublings : MAX_DOUBLINGS);
}

static uint64_t draw_distance(void) {
    uint64_t now = now_ns();
    thread.interval = current_interval(now);
    uint64_t factor = exponential(next_random(now ^ (uintptr_t)&thread));
    return (uint64_t)((unsigned __int128)thread.interval * factor >> 24);
}

static uintptr_t *bucket_of(const void *block) {
    return sampled[hash_to_bits((uintptr_t)block, BUCKET_BITS)];
}

static bool remember(void *block) {
    uintptr_t *bucket = bucket_of(block);
    for (size_t i = 0; i < BUCKET_SIZE; i++)
        if (LOAD(bucket[i]) == (uintptr_t)block)
            return true; // It was freed through a function that we do not wrap.
    for (size_t i = 0; i < BUCKET_SIZE; i++) {
        if (!LOAD(bucket[i]) && REPLACE(bucket[i], 0, (uintptr_t)block)) {
            ADD(sampled_filter[filter_index(block)], 1);
            ADD(live_samples, 1);
            return true;
        }
    }
    return false;
}

static bool forget(void *block) {
    uintptr_t *bucket = bucket_of(block);
    for (size_t i = 0; block && i < BUCKET_SIZE; i++) {
        if (LOAD(bucket[i]) == (uintptr_t)block && REPLACE(bucket[i], (uintptr_t)block, 0)) {
            ADD(sampled_filter[filter_index(block)], -1);
            ADD(live_samples, -1);
            return true;
        }
    }
    return false;
}

// The index of a slot that is now ours, or -1.
static ptrdiff_t claim_slot(uint64_t *next, uint8_t *states, size_t count) {
    for (int attempt = 0; attempt < CLAIM_ATTEMPTS; attempt++) {
        size_t index = ADD(*next, 1) % count;
        if (REPLACE(states[index], SLOT_VACANT, SLOT_CLAIMED))
            return (ptrdiff_t)index;
    }
    return -1;
}

static void report_allocation(void *block, size_t size) {
    ptrdiff_t slot = -1;
    if (remember(block))
        slot = claim_slot(&channel->next_allocation, channel->allocation_states,
                          HEAP_CHANNEL_ALLOCATIONS);
    if (slot < 0) {
        forget(block);
        ADD(channel->lost_allocations, 1);
        charge_sample(now_ns(), HEAP_CHANNEL_DEPTH); // Back off: the recorder may be gone.
        return;
    }
    struct allocation_record *record = &channel->allocations[slot];
    size_t depth = unwind_stack(record->stack, HEAP_CHANNEL_DEPTH);
    uint64_t now = now_ns();
    record->time = now;
    record->address = (uintptr_t)block;
    record->size = size;
    record->interval = thread.interval;
    record->pid = own_pid();
    record->depth = depth;
    __atomic_store_n(&channel->allocation_states[slot], SLOT_READY, __ATOMIC_RELEASE);
    charge_sample(now, depth);
}

void sample_allocation(void *block, size_t size) {
    if (__atomic_load_n(&attachment, __ATOMIC_ACQUIRE) != SETTLED)
        attach();
    if (thread.is_sampling || __atomic_load_n(&attachment, __ATOMIC_ACQUIRE) != SETTLED)
        return;
    if (!channel || LOAD(channel->is_closed)) {
        next_mark = bytes_counted + INT64_MAX;
        return;
    }
    int saved_errno = errno;
    thread.is_sampling = true;
    if (!thread.interval) // A thread's first allocation has the same chance as any other.
        next_mark = bytes_counted - size + draw_distance();
    if (is_past_mark()) {
        report_allocation(block, size);
        next_mark = bytes_counted + draw_distance();
    }
    thread.is_sampling = false;
    errno = saved_errno;
}

void report_if_sampled(void *block) {
    if (!forget(block) || LOAD(channel->is_closed))
        return;
    uint64_t now = now_ns();
    ptrdiff_t slot = claim_slot(&channel->next_free, channel->free_states, HEAP_CHANNEL_FREES);
    if (slot < 0) {
        REPLACE(channel->first_lost_free_time, 0, now);
        ADD(channel->lost_frees, 1);
        return;
    }
    channel->frees[slot] = (struct free_record){now, (uintptr_t)block, own_pid()};
    __atomic_store_n(&channel->free_states[slot], SLOT_READY, __ATOMIC_RELEASE);
}
