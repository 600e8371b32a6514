// Statements that GCC copies, hoists or removes. A comment says how often a line runs, which is
// what its profile must say, whatever became of the line's instructions.
#define APART __attribute__((noipa))

volatile int sink;

APART void unrolled(int count) {
#pragma GCC unroll 4
    for (int i = 0; i < count; i++)
        sink = i; // 103 times
}

APART void hoisted(int count, int factor) {
    for (int i = 0; i < count; i++) {
        int square = factor * factor; // 50 times
        sink = square;
    }
}

APART void threaded(int value) {
    int is_odd = 0;
    if (value & 1) {
        sink = 1;
        is_odd = 1; // 10 times
    }
    sink += value; // 20 times
    if (is_odd)
        sink = 2; // 10 times
}

APART void consume(int value) {
}

// GCC inlines the test, and leaves the rest in split.part.0.
void split(int value) {
    if (value % 4)
        return;
    for (int i = 0; i < sink % 2 + 1; i++) {
        consume(value);
        consume(value + 1);
        consume(value + 2);
        consume(value + 3);
        consume(value + 4);
    }
}

APART void first_host(int value) {
    split(value);
}

APART void second_host(int value) {
    split(value);
}

APART int interpret(const char *program) {
    int steps = 0;
    for (;; program++) {
        steps++;
        switch (*program) {
        case '+':
            sink++;
            break;
        case '?':
            if (sink)
                return steps;
            break;
        case '.':
            return steps + 1;
        }
    }
}

int main(void) {
    interpret("+++++++++++++++++++++++++++++++++++++++.");
    unrolled(103);
    hoisted(50, 3);
    for (int i = 0; i < 20; i++)
        threaded(i);
    sink = 0;
    for (int i = 0; i < 16; i++)
        (i < 4 ? first_host : second_host)(i);
    return 0;
}
