// Functions with internal linkage, of many signatures. Each one allocates, and is inlined unless
// PLACE says otherwise.
#include "task.h"

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#ifndef PLACE
#define PLACE inline __attribute__((always_inline))
#endif

char *volatile kept;

struct Open {
    struct Inner {};
    enum class Kind { one };
};

static PLACE void plain() {
    kept = new char[1000];
}

static PLACE void numbers(bool, char, unsigned char, short, const int, std::uint64_t, long long,
                          double) {
    kept = new char[1001];
}

static PLACE void pointers(const char *, const char *, char **, const void *, volatile int &,
                           Open &&) {
    kept = new char[1002];
}

static PLACE void nested(Open::Inner, Open::Kind, const Open *, int (*)(Open::Inner, ...)) {
    kept = new char[1003];
}

static PLACE std::string text(int) {
    kept = new char[1004];
    return {};
}

static PLACE std::string containers(const std::string &, std::vector<int> &, std::array<char, 3> &,
                                    std::map<std::string, Open> &) {
    kept = new char[1005];
    return {};
}

namespace outer {
static PLACE void in_namespace(Open *) {
    kept = new char[1006];
}
} // namespace outer

namespace {
struct Hidden {
    PLACE explicit Hidden(int) {
        kept = new char[1007];
    }
    PLACE ~Hidden() {
        kept = new char[1008]; // NOLINT(bugprone-unhandled-exception-at-new)
    }
    PLACE void method(const Hidden &) const {
        kept = new char[1009];
    }
    PLACE void operator()(Hidden *) {
        kept = new char[1010];
    }
};

template <class T, int N> struct Box {
    PLACE static void fill(T *, Box *) {
        kept = new char[1011];
    }
};

PLACE void unnamed(Hidden &) {
    kept = new char[1012];
}

template <class T> __attribute__((noinline)) void generic(T *) {
    kept = new char[1013];
}
} // namespace

extern "C" PLACE void with_c_linkage() {
    kept = new char[1014];
}

#ifdef COROUTINE
__attribute__((noinline)) Task coroutine() {
    kept = new char[1015];
    co_return;
}
#endif

int main() {
    Open open;
    volatile int number = 0;
    std::vector<int> vector;
    std::array<char, 3> array;
    std::map<std::string, Open> map;
    plain();
    numbers(true, 0, 0, 0, 0, 0, 0, 0);
    pointers(nullptr, nullptr, nullptr, nullptr, number, Open());
    nested({}, Open::Kind::one, &open, nullptr);
    containers(text(0), vector, array, map);
    outer::in_namespace(&open);
    Hidden hidden(0);
    hidden.method(hidden);
    hidden(&hidden);
    Box<Hidden, -2>::fill(&hidden, nullptr);
    unnamed(hidden);
    generic(&hidden);
    with_c_linkage();
#ifdef COROUTINE
    coroutine().handle.resume();
#endif
}
