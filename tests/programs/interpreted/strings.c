// The C library's string functions at all lengths and alignments, also against the end of a
// mapping, until it is ended. With LD_BIND_NOT=1 every call goes through the lazy resolver.
#define _GNU_SOURCE 1
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <wchar.h>

enum { ROOM = 4 * 4096 };

static char *new_buffer(void) {
    char *start =
        mmap(NULL, ROOM + 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(start + ROOM, 4096, PROT_NONE);
    return start + ROOM;
}

static size_t on_bytes(char *a, char *b, size_t length, int letter) {
    memset(a, 'a', length);
    a[length] = '\0';
    a[length / 3] = (char)letter;
    size_t sum = stpcpy(b, a) - b;
    b[length / 2] ^= letter & 0x21;
    sum += strlen(a) + strnlen(b, 70) + strspn(a, "abc") + strcspn(b, "xyz");
    sum += !strchr(a, 'k') + !strrchr(b, 'e') + !memchr(a, 'q', length) + !memrchr(b, 'r', length);
    sum += !strstr(a, "aaf") + !strpbrk(b, "mn") + (strchrnul(a, 'z') - a);
    sum += (strcmp(a, b) < 0) + (strncmp(a, b, 40) < 0) + (memcmp(a, b, length) < 0);
    sum += (strcasecmp(a, b) < 0) + (strncasecmp(a, b, 50) < 0);
    memmove(a + 1, a, length - 1);
    strncpy(b, a + length / 2, length);
    return sum + strlen(memcpy(a, b, length));
}

static size_t on_wide_characters(wchar_t *text, size_t length, wchar_t letter) {
    wmemset(text, letter, length);
    text[length] = 0;
    return wcslen(text) + !wcschr(text, L'c') + (wcscmp(text, L"kkkk") < 0);
}

int main(void) {
    char *first = new_buffer(), *second = new_buffer();
    static size_t sum;
    for (unsigned round = 0;; round++) {
        unsigned seed = round * 2654435761U + sum;
        size_t length = 2 + (seed >> 8) % (round % 16 ? 150 : 3000);
        int letter = 'a' + (int)(seed % 26);
        sum += on_bytes(first - length - 1, second - length - 1 - seed % 64, length, letter);
        sum += on_wide_characters((wchar_t *)first - length - 1, length, letter);
        jmp_buf back;
        if (!setjmp(back))
            longjmp(back, 1);
        if (round % 100000 == 0)
            printf("%zu\n", sum);
    }
}
