#include "shapes.h"

namespace shapes {

Counter::Counter(unsigned start) : value(fold(start)) {
}

unsigned Counter::advance(unsigned by) {
    value += scramble_twice(by);
    return peek();
}

} // namespace shapes
