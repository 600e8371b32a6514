// What the large binary compiles while it is recorded. It is never run.
#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <sstream>
#include <string>
#include <unordered_map>
#include <vector>

struct Node {
    virtual ~Node() = default;
    virtual double value(const std::map<std::string, double> &variables) const = 0;
};

struct Variable : Node {
    std::string name;
    explicit Variable(std::string text) : name(std::move(text)) {
    }
    double value(const std::map<std::string, double> &variables) const override {
        return variables.at(name);
    }
};

struct Operation : Node {
    std::function<double(double, double)> apply;
    std::unique_ptr<Node> left, right;
    double value(const std::map<std::string, double> &variables) const override {
        return apply(left->value(variables), right->value(variables));
    }
};

std::unique_ptr<Node> parse(std::istream &in) {
    std::string word;
    in >> word;
    auto node = std::make_unique<Operation>();
    if (word == "+")
        node->apply = std::plus<>();
    else if (word == "*")
        node->apply = std::multiplies<>();
    else
        return std::make_unique<Variable>(word);
    node->left = parse(in);
    node->right = parse(in);
    return node;
}

std::string commonest_words(const std::string &text, size_t count) {
    std::unordered_map<std::string, int> seen;
    std::istringstream in(text);
    for (std::string word; in >> word;)
        seen[word]++;
    std::vector<std::pair<std::string, int>> words(seen.begin(), seen.end());
    std::sort(words.begin(), words.end(), [](auto &a, auto &b) { return a.second > b.second; });
    std::ostringstream out;
    for (size_t i = 0; i < std::min(count, words.size()); i++)
        out << words[i].first << ' ' << words[i].second << '\n';
    return out.str();
}
