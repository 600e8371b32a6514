#include "collector/lookahead/budget.h"

// The rest of the share is left for what we cannot time: timer interrupts and cooled caches.
#define SPENT_PART 0.9
// Credit beyond so many pauses is lost, or a quiet spell would be followed by a burst.
#define MOST_SAVED_PAUSES 4
// A pause is no longer than this, until all earlier ones of the thread add up to so many times
// more.
#define FIRST_PAUSE_NS 1000000
#define GROWTH_DIVISOR 16
#define IDLE_NS UINT64_C(10000000000)

struct account {
    int64_t credit, paused;
    uint64_t last_seen;
    bool was_put_off;
};

struct budget {
    _Atomic double rate; // Credit for each nanosecond that a thread runs.
    _Atomic double switch_cost;
    int64_t first_pause, max_pause;
    GMutex lock;
    GHashTable *accounts; // Thread id to struct account, from the first attempt to hold it.
};

struct budget *budget_new(double share, uint64_t max_pause) {
    struct budget *budget = g_new(struct budget, 1);
    *budget = (struct budget){
        .rate = share * SPENT_PART,
        .first_pause = (int64_t)MIN(max_pause, FIRST_PAUSE_NS),
        .max_pause = (int64_t)max_pause,
        .accounts = g_hash_table_new_full(NULL, NULL, NULL, g_free),
    };
    g_mutex_init(&budget->lock);
    return budget;
}

void budget_free(struct budget *budget) {
    g_hash_table_unref(budget->accounts);
    g_mutex_clear(&budget->lock);
    g_free(budget);
}

void budget_set_terms(struct budget *budget, double share, double switch_cost) {
    budget->rate = share * SPENT_PART;
    budget->switch_cost = switch_cost;
}

static void deposit(const struct budget *budget, int64_t *credit, double amount) {
    *credit = MIN(*credit + (int64_t)amount, MOST_SAVED_PAUSES * budget->max_pause);
}

void budget_earn(struct budget *budget, struct purse *purse, pid_t tid, uint64_t cpu_time,
                 uint64_t now) {
    double earned = (double)cpu_time * budget->rate;
    earned -= MIN(budget->switch_cost, earned / 2);
    deposit(budget, &purse->credit, earned);
    purse->unsampled += cpu_time;

    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&budget->lock);
    struct account *account = g_hash_table_lookup(budget->accounts, GINT_TO_POINTER(tid));
    if (account) {
        deposit(budget, &account->credit, earned);
        account->last_seen = MAX(account->last_seen, now);
    }
}

uint64_t budget_shortfall(const struct budget *budget, const struct purse *purse) {
    int64_t missing = budget->first_pause + purse->jitter - purse->credit;
    return missing > 0 ? (uint64_t)((double)missing / budget->rate) : 0;
}

bool budget_is_in_debt(struct budget *budget, pid_t tid) {
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&budget->lock);
    const struct account *account = g_hash_table_lookup(budget->accounts, GINT_TO_POINTER(tid));
    return account && account->credit < 0;
}

uint64_t budget_pause_for(struct budget *budget, pid_t tid) {
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&budget->lock);
    const struct account *account = g_hash_table_lookup(budget->accounts, GINT_TO_POINTER(tid));
    int64_t grown = account ? account->paused / GROWTH_DIVISOR : 0;
    return (uint64_t)CLAMP(grown, budget->first_pause, budget->max_pause);
}

static struct account *open_account(struct budget *budget, pid_t tid, uint64_t now) {
    struct account *account = g_hash_table_lookup(budget->accounts, GINT_TO_POINTER(tid));
    if (!account) {
        account = g_new0(struct account, 1);
        g_hash_table_insert(budget->accounts, GINT_TO_POINTER(tid), account);
    }
    account->last_seen = now;
    return account;
}

void budget_spend(struct budget *budget, struct purse *purse, pid_t tid, uint64_t cost,
                  uint64_t now) {
    purse->credit -= (int64_t)cost;
    purse->jitter = (int64_t)g_random_double_range(0, (double)cost);
    purse->jitter = MIN(purse->jitter, budget->max_pause);

    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&budget->lock);
    struct account *account = open_account(budget, tid, now);
    account->credit -= (int64_t)cost;
    account->paused += (int64_t)cost;
}

bool budget_put_off(struct budget *budget, pid_t tid, uint64_t now) {
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&budget->lock);
    struct account *account = open_account(budget, tid, now);
    account->credit = MIN(account->credit, 0) - budget->first_pause;
    bool is_first = !account->was_put_off;
    account->was_put_off = true;
    return is_first;
}

static gboolean is_idle(void *tid, void *account, void *now) {
    return ((struct account *)account)->last_seen + IDLE_NS < *(uint64_t *)now;
}

void budget_forget_idle(struct budget *budget, uint64_t now) {
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&budget->lock);
    g_hash_table_foreach_remove(budget->accounts, is_idle, &now);
}
