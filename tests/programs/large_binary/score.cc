// What the large binary compiles when a profile is scored. It is never run.
#include <optional>
#include <queue>
#include <set>
#include <vector>

struct Edge {
    int to;
    long length;
};
using Graph = std::vector<std::vector<Edge>>;

std::optional<long> shortest_path(const Graph &graph, int from, int to) {
    std::set<int> done;
    std::priority_queue<std::pair<long, int>> open;
    for (open.emplace(0, from); !open.empty();) {
        auto [nearness, node] = open.top();
        open.pop();
        if (node == to)
            return -nearness;
        if (!done.insert(node).second)
            continue;
        for (const Edge &edge : graph.at(node))
            open.emplace(nearness - edge.length, edge.to);
    }
    return std::nullopt;
}

Graph reversed(const Graph &graph) {
    Graph result(graph.size());
    for (size_t from = 0; from < graph.size(); from++)
        for (const Edge &edge : graph[from])
            result[edge.to].push_back({static_cast<int>(from), edge.length});
    return result;
}
