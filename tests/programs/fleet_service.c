// A service that never ends. -DWORK=NAME names its hot function, which tells the builds apart.
#include <stdint.h>
#include <unistd.h>

static volatile uint64_t total;

__attribute__((noinline)) static void handle_rare(uint64_t request) {
    total ^= request;
}

__attribute__((noinline)) static uint64_t WORK(uint64_t request) {
    for (int step = 0; step < 100; step++) {
        request = request * 6364136223846793005U + 1442695040888963407U;
        if (request >> 60 == 0)
            handle_rare(request);
        else
            total += step;
    }
    return request;
}

int main(void) {
    for (uint64_t request = 1;;) {
        for (int served = 0; served < 20000; served++)
            request = WORK(request);
        usleep(10000);
    }
}
