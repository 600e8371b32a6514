// A mixed load for a Redis on loopback: four connections, each with one request at a time. Prints
// the 99th percentile of the latency in microseconds, and fails if a request does.
//
//     redis_load PORT REQUESTS
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { CONNECTIONS = 4, KEYS = 500, MEMBERS = 40, LONGEST_US = 100000 };

// A request is COMMAND KEY, and then nothing, a number, or a number and a member.
static const struct kind {
    const char *command, *family;
    int arguments, share;
} kinds[] = {
    {"GET", "text", 0, 30},    {"SET", "text", 1, 15},     {"INCR", "count", 0, 8},
    {"HSET", "hash", 2, 8},    {"HGET", "hash", 1, 8},     {"LPUSH", "list", 1, 5},
    {"RPOP", "list", 0, 6},    {"SADD", "set", 1, 4},      {"SISMEMBER", "set", 1, 4},
    {"ZADD", "ranking", 2, 4}, {"ZRANK", "ranking", 1, 4}, {"EXISTS", "text", 0, 2},
    {"DEL", "text", 0, 2},
};

static long latencies[LONGEST_US];

static long now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void send_request(int connection) {
    const struct kind *kind = kinds;
    for (long draw = random() % 100; draw >= kind->share; kind++)
        draw -= kind->share;
    char text[200];
    int size = sprintf(text, "*%d\r\n$%zu\r\n%s\r\n$%zu\r\n%s:%03ld\r\n", 2 + kind->arguments,
                       strlen(kind->command), kind->command, strlen(kind->family) + 4, kind->family,
                       random() % KEYS);
    for (int i = 0; i < kind->arguments; i++)
        size += sprintf(text + size, "$2\r\n%ld\r\n", 10 + random() % MEMBERS);
    if (write(connection, text, size) != size)
        err(1, "cannot send");
}

static int connect_to(int port) {
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    int connection = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (connect(connection, (struct sockaddr *)&address, sizeof address) < 0)
        err(1, "cannot connect");
    return connection;
}

int main(int argc, char **argv) {
    if (argc != 3)
        errx(2, "usage: redis_load PORT REQUESTS");
    long requests = strtol(argv[2], NULL, 10), sent_at[CONNECTIONS];
    struct pollfd polled[CONNECTIONS];
    for (int i = 0; i < CONNECTIONS; i++) {
        polled[i] = (struct pollfd){connect_to((int)strtol(argv[1], NULL, 10)), POLLIN};
        sent_at[i] = now_us();
        send_request(polled[i].fd);
    }
    long answered = 0;
    while (answered < requests && poll(polled, CONNECTIONS, -1) > 0) {
        for (int i = 0; i < CONNECTIONS; i++) {
            char reply[200];
            if (!polled[i].revents)
                continue;
            if (read(polled[i].fd, reply, sizeof reply) <= 0 || *reply == '-')
                errx(1, "a request failed");
            long now = now_us(), latency = now - sent_at[i];
            latencies[latency < LONGEST_US ? latency : LONGEST_US - 1]++;
            answered++;
            sent_at[i] = now;
            send_request(polled[i].fd);
        }
    }
    long p99 = 0;
    for (long slower = answered - latencies[0]; slower > answered / 100;)
        slower -= latencies[++p99];
    printf("%ld\n", p99);
    return answered < requests;
}
