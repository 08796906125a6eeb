"""The scripts that stand in for a cell's compilers.

Their paths are in Bazel's keys, so their text names nothing that differs between nodes or releases of farm.
Each hands over to the wrapper of the job that it is run in. Outside a job it is just its compiler, as it is
for the questions and trial compiles with which build tools probe one.
"""

import os
import shlex
from typing import Dict, Tuple

from farm.agent.compiles.link import FOLDER
from farm.agent.protocol.toolchains import Tool, name_for
from farm.agent.toolchains import find
from farm.agent.toolchains.store import Store
from farm.system import files

SCRIPT = """\
#!/bin/sh
# farm shares this compiler's work. {measure}
case "$FARM_COMPILING $* " in
  1* | *" -E "* | *" -print-"* | *" /dev/null "* | " --version " | " -v ") farm_folder= ;;
  *) farm_folder=$(pwd -P) ;;
esac
while [ -n "$farm_folder" ]; do
  farm_wrapper=$farm_folder/{folder}/wrapper
  [ -O "$farm_wrapper" ] && exec "$farm_wrapper" {tool} {program} {name} "$@"
  farm_folder=${{farm_folder%/*}}
done
{beside}exec {program} "$@"
"""
NVCC_BESIDE = '[ -x "$0.real" ] && exec "$0.real" "$@"\n'
"""nvcc finds its toolkit from the path that it was called by, which some rules make a folder of links."""
OTHER_NAMES = {"gcc": {"cc": "gcc", "c++": "g++"}, "clang": {}}


def wrap_nvcc(toolkit: str) -> None:
    nvcc = os.path.join(toolkit, "bin/nvcc")
    os.rename(nvcc, nvcc + ".real")
    _write(nvcc, "nvcc", nvcc + ".real", "")


def wrap_compiler(store: Store, tool: str, compiler: str, measure: str) -> Tuple[str, Dict[str, str]]:
    """The compiler's stand-in, and the links that put it on PATH under its usual names.

    Projects look for `ar` or `../lib` beside a compiler, so its whole installation is mirrored by links.
    """
    folder, name = os.path.split(compiler)
    cxx = os.path.basename(find.cxx_beside(compiler))

    def fill(prefix: str) -> Tool:
        os.mkdir(os.path.join(prefix, "bin"))
        for source, target in ((os.path.dirname(folder), prefix), (folder, os.path.join(prefix, "bin"))):
            for entry in os.listdir(source):
                if entry != "bin" and not entry.startswith("."):
                    os.symlink(os.path.join(source, entry), os.path.join(target, entry))
        for each in {name, cxx}:
            if os.path.exists(os.path.join(folder, each)):
                _write(os.path.join(prefix, "bin", each), tool, os.path.join(folder, each), measure)
        return Tool("wrappers")

    wrappers = store.at(
        store.make(name_for(f"wrappers-{tool}", [SCRIPT, compiler, measure]), fill).name, "bin"
    )
    names = {name: name, cxx: cxx}
    if cxx != name:
        names.update({tool: name, find.CXX[tool]: cxx})
        names.update({other: names[usual] for other, usual in OTHER_NAMES[tool].items()})
    links = {usual: os.path.join(wrappers, own) for usual, own in names.items()}
    return links[name], {usual: path for usual, path in links.items() if os.path.exists(path)}


def _write(path: str, tool: str, program: str, measure: str) -> None:
    quoted, is_nvcc = shlex.quote(program), tool == "nvcc"
    name, beside = ('"$0"', NVCC_BESIDE) if is_nvcc else (quoted, "")
    text = SCRIPT.format(measure=measure, folder=FOLDER, tool=tool, program=quoted, name=name, beside=beside)
    files.write_text(path, text, 0o755)
