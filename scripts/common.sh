# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the top of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# The distribution's Python, which is the one that has the packages that scripts/setup installs.
python=/usr/bin/python3
export PYTHONPATH=$PWD/scripts

# Prints the path of a program from the newest LLVM that has it.
llvm_tool() {
    "$python" -c 'import sys, toolbox; print(toolbox.tool(sys.argv[1]))' "$1"
}
