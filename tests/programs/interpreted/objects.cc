// Virtual calls, exceptions, streams and containers, until it is ended.
#include <algorithm>
#include <iostream>
#include <map>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

struct Expression {
    virtual ~Expression() = default;
    virtual long value(const std::map<std::string, long> &variables) const = 0;
    virtual void print(std::ostream &out) const = 0;
};

struct Variable : Expression {
    explicit Variable(unsigned number) : name("variable_" + std::to_string(number)) {
    }
    long value(const std::map<std::string, long> &variables) const override {
        return variables.at(name);
    }
    void print(std::ostream &out) const override {
        out << name;
    }
    std::string name;
};

struct Operation : Expression {
    long value(const std::map<std::string, long> &variables) const override {
        long a = left->value(variables), b = right->value(variables);
        if (divides && b == 0)
            throw std::domain_error("division of " + std::to_string(a) + " by zero");
        return divides ? a / b : a + b;
    }
    void print(std::ostream &out) const override {
        left->print(out << '(');
        right->print(out << (divides ? '/' : '+'));
        out << ')';
    }
    bool divides = false;
    std::unique_ptr<Expression> left, right;
};

std::unique_ptr<Expression> grow(unsigned &seed, int depth) {
    seed = seed * 1664525 + 1013904223;
    if (depth == 0)
        return std::make_unique<Variable>((seed >> 8) % 33);
    auto operation = std::make_unique<Operation>();
    operation->divides = seed >> 30 == 0;
    operation->left = grow(seed, depth - 1);
    operation->right = grow(seed, depth - 1);
    return operation;
}

} // namespace

int main() {
    std::map<std::string, long> variables;
    for (unsigned i = 0; i < 32; i++)
        variables[Variable(i).name] = i;
    for (unsigned seed = 1;;) {
        std::vector<std::string> lines;
        for (int i = 0; i < 500; i++) {
            std::ostringstream line;
            auto expression = grow(seed, 3);
            try {
                expression->print(line);
                line << " = " << 0.5 * expression->value(variables);
            } catch (const std::logic_error &error) {
                line << error.what() << !dynamic_cast<const std::domain_error *>(&error);
            }
            lines.push_back(line.str());
        }
        std::sort(lines.begin(), lines.end());
        std::cout << lines.front() << '\n';
    }
}
