// What both C++ units of the symbolizer's test program use.
#pragma once

extern "C" {
#include "shared.h"
}

namespace shapes {

class Counter {
  public:
    explicit Counter(unsigned start);
    unsigned advance(unsigned by);
    unsigned peek() const {
        return scramble(value);
    }

  private:
    unsigned value;
};

// Each unit has a copy, and the linker keeps one.
template <typename T> NEVER_INLINE T fold(T rounds) {
    T sum = 0;
    for (T i = 0; i < rounds; i++)
        sum += scramble_twice(sum + i);
    return sum;
}

} // namespace shapes
