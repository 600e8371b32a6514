// C++ for BOLT profiles: virtual calls, thunks, templates, local names and an exception.
#include <algorithm>
#include <cstdio>
#include <map>
#include <memory>
#include <vector>

namespace {
int alive;

struct Named {
    virtual ~Named() = default;
    virtual int length() const = 0;
};

struct Shape {
    virtual ~Shape() = default;
    virtual int area() const = 0;
};

struct Square : Shape, Named {
    int side;
    explicit Square(int size) : side(size) {
        alive++;
    }
    ~Square() override {
        alive--;
    }
    int area() const override {
        return side * side;
    }
    int length() const override {
        return side % 3 ? side : 1;
    }
};

struct Dot : Shape {
    int area() const override {
        return 0;
    }
};

__attribute__((noinline)) int checked(const Shape &shape) {
    std::vector<int> needs_cleanup(2, shape.area());
    if (needs_cleanup[1] == 49)
        throw shape.area();
    return needs_cleanup[0];
}
} // namespace

int main() {
    std::vector<std::unique_ptr<Shape>> shapes;
    for (int i = 0; i < 12; i++) {
        if (i % 4)
            shapes.push_back(std::make_unique<Square>(i * 5 % 12));
        else
            shapes.push_back(std::make_unique<Dot>());
    }
    std::sort(shapes.begin(), shapes.end(), [](auto &a, auto &b) { return a->area() < b->area(); });
    std::map<int, int> sums;
    for (auto &shape : shapes) {
        try {
            sums[checked(*shape) % 3]++;
        } catch (int area) {
            sums[area] = alive;
        }
        if (auto *named = dynamic_cast<Named *>(shape.get()))
            sums[0] += named->length();
    }
    std::printf("%zu %d\n", sums.size(), sums[0]);
}
