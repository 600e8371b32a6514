// Local symbols with the names of those in shapes.c.
int twin(int value);

static int local_table[8] = {7, 8};

__attribute__((noinline)) static int helper(int value) {
    return value > 17 ? local_table[value & 7]++ : -value;
}

int twin(int value) {
    return helper(value) + helper(value + 1);
}
