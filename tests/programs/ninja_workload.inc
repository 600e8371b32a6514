// A C++ workload: Ninja's own code parses a generated manifest, reads depfiles and plans the build.
//
//     ninja train|score SIZE
//
// The two inputs are projects of different shapes. Nothing touches the disk.
#include "src/build.h"
#include "src/build_log.h"
#include "src/disk_interface.h"
#include "src/graph.h"
#include "src/manifest_parser.h"
#include "src/state.h"

#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>

namespace workload {

struct Shape {
    int libraries, files, headers;
    const char *root;
};

// Every file exists, and about one source in eight is newer than what is built from it.
struct Disk : DiskInterface {
    std::string headers;

    TimeStamp Stat(const std::string &path, std::string *) const override {
        bool is_edited = path.back() == 'c' && path[path.size() - 4] % 8 == 0;
        return is_edited ? 2 : 1;
    }
    Status ReadFile(const std::string &path, std::string *contents, std::string *) override {
        *contents = path.substr(0, path.size() - 2) + ":" + headers;
        return Okay;
    }
    bool MakeDir(const std::string &) override {
        return true;
    }
    bool WriteFile(const std::string &, const std::string &) override {
        return true;
    }
    int RemoveFile(const std::string &) override {
        return 0;
    }
};

std::string Manifest(const Shape &shape) {
    std::minstd_rand random(shape.files);
    std::string text = "rule cxx\n  command = c++ $flags -c $in -o $out\n  depfile = $out.d\n"
                       "rule ar\n  command = ar rcs $out $in\n";
    std::string archives;
    for (int library = 0; library < shape.libraries; library++) {
        std::string folder = shape.root + std::to_string(library), objects;
        for (int file = 0; file < shape.files; file++) {
            std::string stem = folder + "/file" + std::to_string(file);
            text += "build obj/" + stem + ".o: cxx ../" + stem + ".cc\n  flags =";
            for (unsigned flags = random() % 6; flags; flags--)
                text += " -DFEATURE_" + std::to_string(random() % 999);
            text += "\n";
            objects += " obj/" + stem + ".o";
        }
        text += "build " + folder + ".a: ar" + objects + "\n";
        archives += " " + folder + ".a";
    }
    return text + "build all: phony" + archives + "\n";
}

uint64_t PlanBuild(const std::string &manifest, Disk *disk) {
    State state;
    Plan plan;
    std::string error;
    DependencyScan scan(&state, nullptr, nullptr, disk, nullptr);
    if (!ManifestParser(&state, disk).ParseTest(manifest, &error) ||
        !scan.RecomputeDirty(state.LookupNode("all"), nullptr, &error) ||
        !plan.AddTarget(state.LookupNode("all"), &error))
        Fatal("%s", error.c_str());
    uint64_t checksum = 0;
    while (Edge *edge = plan.FindWork()) {
        checksum += BuildLog::LogEntry::HashCommand(edge->EvaluateCommand());
        plan.EdgeFinished(edge, Plan::kEdgeSucceeded, &error);
    }
    // Ninja leaves its graph to the end of the process.
    for (Edge *edge : state.edges_) {
        if (edge->env_ != &state.bindings_)
            delete edge->env_;
        delete edge;
    }
    for (const auto &path : state.paths_)
        delete path.second;
    return checksum;
}

} // namespace workload

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: %s train|score SIZE\n", argv[0]);
        return 2;
    }
    const workload::Shape training = {12, 25, 20, "components/area"};
    const workload::Shape scoring = {30, 9, 32, "lib/./m"};
    const workload::Shape &shape = argv[1][0] == 't' ? training : scoring;
    workload::Disk disk;
    for (int i = 0; i < shape.headers; i++)
        disk.headers += " \\\n ../" + (shape.root + std::to_string(i)) + "/../include/h" +
                        std::to_string(i) + ".h";
    std::string manifest = workload::Manifest(shape);
    uint64_t checksum = 0;
    for (long round = strtol(argv[2], nullptr, 10); round > 0; round--)
        checksum += workload::PlanBuild(manifest, &disk);
    printf("%llx\n", (unsigned long long)checksum);
}
