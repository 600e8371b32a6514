// The demo's program: it prices a stream of orders under hundreds of rules.
//
// It is small to read but has the shape of a large server. There is far more code than the
// instruction cache holds, and in every function a short common path winds between long rare ones.
// The compiler cannot tell which is which; a profile can.
//
// Usage: orders COUNT SEED
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define INLINE static inline __attribute__((always_inline))

enum { HOME_COUNTRY = 44, LEDGER_SIZE = 64 };
enum { GIFT = 1, EXPRESS = 2, RETURNED = 4, WHOLESALE = 8 };

struct order {
    uint64_t price, ledger[LEDGER_SIZE];
    uint32_t customer, country, quantity, weight, coupon, flags;
};

// Books a fee or a rebate, as each rule does in its own way for each special case.
INLINE void adjust(struct order *order, uint32_t rule, uint32_t reason, uint64_t basis) {
    uint32_t account = rule * 7 + reason * 13;
    uint64_t amount = basis * (rule + reason + 3) / (97 + reason);
    order->ledger[account % LEDGER_SIZE] += amount;
    order->ledger[(account + order->customer) % LEDGER_SIZE] -= amount % (1009 + rule);
    order->price = (order->price + amount) % (1000003 + rule * 2);
}

INLINE void apply(struct order *order, uint32_t rule) {
    if (order->country != HOME_COUNTRY)
        adjust(order, rule, 1, order->price + order->country);
    order->price += rule;
    if (order->flags & (1U << rule % 4))
        adjust(order, rule, 2, order->price ^ order->flags);
    order->ledger[rule % LEDGER_SIZE] += order->quantity;
    if (order->quantity > 20 + rule % 50)
        adjust(order, rule, 3, order->price * order->quantity);
    order->price ^= order->weight;
    if (order->coupon > rule)
        adjust(order, rule, 4, order->coupon);
    if (order->weight > 900 + rule)
        adjust(order, rule, 5, order->price / order->weight);
}

// The 256 rules are numbered 0x00 to 0xff.
// clang-format off
#define SIXTEEN_RULES(each, n) \
    each(n##0) each(n##1) each(n##2) each(n##3) each(n##4) each(n##5) each(n##6) each(n##7) \
    each(n##8) each(n##9) each(n##a) each(n##b) each(n##c) each(n##d) each(n##e) each(n##f)
#define ALL_RULES(each) \
    SIXTEEN_RULES(each, 0x0) SIXTEEN_RULES(each, 0x1) SIXTEEN_RULES(each, 0x2) \
    SIXTEEN_RULES(each, 0x3) SIXTEEN_RULES(each, 0x4) SIXTEEN_RULES(each, 0x5) \
    SIXTEEN_RULES(each, 0x6) SIXTEEN_RULES(each, 0x7) SIXTEEN_RULES(each, 0x8) \
    SIXTEEN_RULES(each, 0x9) SIXTEEN_RULES(each, 0xa) SIXTEEN_RULES(each, 0xb) \
    SIXTEEN_RULES(each, 0xc) SIXTEEN_RULES(each, 0xd) SIXTEEN_RULES(each, 0xe) \
    SIXTEEN_RULES(each, 0xf)
// clang-format on

#define DEFINE_RULE(n)                                                                             \
    static __attribute__((noinline)) void rule_##n(struct order *order) {                          \
        apply(order, n);                                                                           \
    }
#define CALL_RULE(n) rule_##n(order);

ALL_RULES(DEFINE_RULE)

static __attribute__((noinline)) void price(struct order *order) {
    ALL_RULES(CALL_RULE)
}

static uint32_t random_below(uint64_t *state, uint32_t limit) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 33) % limit;
}

// Most orders are small, plain and from the home country.
static void next_order(struct order *order, uint64_t *state) {
    order->customer = random_below(state, 100000);
    order->price = 100 + random_below(state, 50000);
    order->country = random_below(state, 300) ? HOME_COUNTRY : random_below(state, 200);
    order->quantity = 1 + random_below(state, random_below(state, 300) ? 10 : 100);
    order->weight = 1 + random_below(state, random_below(state, 300) ? 800 : 3000);
    order->coupon = random_below(state, 300) ? 0 : random_below(state, 1000);
    order->flags = random_below(state, 300) ? 0 : random_below(state, WHOLESALE * 2);
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: orders COUNT SEED\n", stderr);
        return 2;
    }
    uint64_t count = strtoull(argv[1], NULL, 10), state = strtoull(argv[2], NULL, 10), total = 0;
    struct order order = {0};
    for (uint64_t i = 0; i < count; i++) {
        next_order(&order, &state);
        price(&order);
        total += order.price;
    }
    uint64_t balance = 0;
    for (int account = 0; account < LEDGER_SIZE; account++)
        balance = balance * 31 + order.ledger[account];
    printf("%" PRIu64 " orders, total %" PRIu64 ", ledger %016" PRIx64 "\n", count, total, balance);
    return 0;
}
