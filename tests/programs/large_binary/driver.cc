// Clang's compiler proper, linked from its static libraries: a very large program to profile.
//
//     clang SOURCE TIMES
//
// Compiles preprocessed C++ so many times, and prints a checksum of the object code.
#include <clang/Basic/DiagnosticOptions.h>
#include <clang/Frontend/CompilerInstance.h>
#include <clang/FrontendTool/Utils.h>
#include <llvm/Plugins/PassPlugin.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Support/VirtualFileSystem.h>
#include <llvm/Support/xxhash.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>

// Debian's Clang expects Polly, which is a package of its own. This one has no passes.
llvm::PassPluginLibraryInfo getPollyPluginInfo() {
    return {LLVM_PLUGIN_API_VERSION, "Polly", "", [](llvm::PassBuilder &) {}};
}

static bool compile(const char *source, llvm::SmallVectorImpl<char> &object) {
    const char *arguments[] = {
        "-triple",    "x86_64-linux-gnu",     "-emit-obj",    "-O2",
        "-std=c++17", "-fgnuc-version=4.2.1", "-fexceptions", "-fcxx-exceptions",
        "-x",         "c++-cpp-output",       source};
    clang::CompilerInstance compiler;
    compiler.createVirtualFileSystem();
    compiler.createDiagnostics();
    compiler.setOutputStream(std::make_unique<llvm::raw_svector_ostream>(object));
    return clang::CompilerInvocation::CreateFromArgs(compiler.getInvocation(), arguments,
                                                     compiler.getDiagnostics()) &&
           clang::ExecuteCompilerInvocation(&compiler);
}

int main(int argc, char **argv) {
    if (argc != 3) {
        std::fputs("usage: clang SOURCE TIMES\n", stderr);
        return 2;
    }
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
    llvm::InitializeAllAsmParsers();
    llvm::SmallString<0> object;
    for (long times = std::strtol(argv[2], nullptr, 10); times > 0; times--) {
        object.clear();
        if (!compile(argv[1], object))
            return 1;
    }
    std::printf("%zu bytes, checksum %016" PRIx64 "\n", object.size(),
                llvm::xxh3_64bits(object.str()));
}
