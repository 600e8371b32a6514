// Every shape of code that a BOLT profile treats specially. With twin.c it makes a short run.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))

int twin(int value);
int outer(int value);
int inner_entry(int value);
int spaced(int value);

volatile int sink;
int global_table[64] = {1, 2, 3};
static int local_table[64] = {4, 5, 6};

// twin.c has one of the same name.
APART static int helper(int value) {
    return value % 3 ? global_table[value & 63] : local_table[value & 63]++;
}

APART int original(int value) {
    return value & 1 ? helper(value) + 1 : value;
}
int global_alias(int value) __attribute__((alias("original")));
int weak_alias(int value) __attribute__((weak, alias("original")));

APART __attribute__((visibility("hidden"))) int hidden(int value) {
    sink = value;
    return original(value + 1); // A tail call.
}

APART __attribute__((cold)) static void complain(int value) {
    sink = -value;
}

// GCC moves the rare arms to a .cold part.
APART int split(int value) {
    int result = helper(value);
    if (value % 11 == 5) {
        complain(value);
        if (value > 20)
            complain(result);
        result += sink;
    }
    if (value < 0)
        abort();
    return result * 3 + sink;
}

// Case 3 is fallen into, and never jumped to.
APART int table(int value) {
    switch (value == 3 ? 2 : value) {
    case 0:
        return helper(1);
    case 1:
        sink = 7;
        break;
    case 2:
        sink += 2;
        __attribute__((fallthrough));
    case 3:
        sink *= 5;
        helper(sink);
        __attribute__((fallthrough));
    case 4:
        sink ^= 9;
        break;
    case 5:
        complain(value);
        break;
    case 6:
        return split(value);
    default:
        __builtin_unreachable();
    }
    return sink;
}

APART int threaded(const unsigned char *code) {
    static const void *const labels[] = {&&add, &&fallen_into, &&twice, &&done};
    int result = 0;
    goto *labels[*code++];
add:
    result += sink;
fallen_into:
    sink = result;
    goto *labels[*code++];
twice:
    result *= 2;
    goto *labels[*code++];
done:
    return result;
}

APART int recursive(int depth) {
    if (depth > 0 && recursive(depth - 1) > 1)
        sink = recursive(depth / 4);
    return depth + sink % 2;
}

static int compare(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

// A symbol inside a function, a block that ends in a lock prefix, a name that needs an escape, and
// code that has unwind information but no symbol.
__asm__(".text\n"
        ".globl outer, inner_entry, spaced, \"odd name\"\n"
        ".type outer, @function\n"
        "outer: inc %edi\n"
        "inner_entry: test $1, %dil\n"
        "   jz 1f\n"
        "   lock incl -8(%rsp)\n"
        "1: mov %edi, %eax\n"
        "   ret\n"
        ".size outer, . - outer\n"
        ".type spaced, @function\n"
        "spaced: jmp \"odd name\"\n"
        ".size spaced, . - spaced\n"
        ".type \"odd name\", @function\n"
        "\"odd name\": call 2f\n"
        "   ret\n"
        ".size \"odd name\", . - \"odd name\"\n"
        "2: .cfi_startproc\n"
        "   lea 1(%rdi), %eax\n"
        "   ret\n"
        "   .cfi_endproc\n");

int main(int argc, char **argv) {
    int (*volatile pointers[])(int) = {global_alias, weak_alias, twin, outer, inner_entry, spaced};
    static const unsigned char code[] = {0, 2, 0, 0, 2, 3};
    int sum = 0, numbers[] = {4, 1, 3, 2};
    for (int i = 0; i < 40; i++) {
        sum += hidden(i) + split(i) + table(i % 7) % 100 + pointers[i % 6](i);
        if (i % 8 == 0)
            sum += (int)strlen(argv[argc - 1] + (i & 1)) > 0;
    }
    qsort(numbers, 4, sizeof *numbers, compare);
    printf("%d %d %d %d\n", sum, threaded(code), recursive(6), numbers[0]);
}
