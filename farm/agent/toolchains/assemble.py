"""The second of provisioning's two questions: with these tools, what will a build see?"""

import os
from typing import Dict, List

from farm.agent.call import Call, Json
from farm.agent.toolchains import find, measure, toolkit
from farm.agent.toolchains.store import Store


def assemble(request: Json, call: Call) -> Json:
    os.umask(0o022)
    store = Store(request["store"])
    store.touch(request["pins"].values())
    for key, name in request["pins"].items():
        store.pin(key, name)
    digests = measure.Digests(store.at(".digests"))
    python, compilers = find.own_python(), request["compilers"]
    measures = {"arch": os.uname().machine, "libc": measure.libc(digests), "python": digests.of(python)}
    path = list(find.SYSTEM_PATH)

    programs = None
    if request["programs"]:
        paths = [each for package in request["programs"].values() for each in package["programs"]]
        programs = store.links({os.path.basename(each): each for each in paths})
        path.insert(0, programs)
        for name, package in request["programs"].items():
            measures["programs." + name] = package.get("name") or digests.of_all(package["programs"])
    home = None
    if request["toolkit"]:
        joined = toolkit.join(store, request["toolkit"], digests)
        home = store.at(joined["name"])
        measures.update(joined["measures"])
        path.insert(0, os.path.join(home, "bin"))
    # Scripts need `python`, and nvcc runs whatever is called `gcc`.
    links = {"python": python, "python3": python}
    for _, compiler in sorted(compilers.items()):  # Clang goes behind gcc, whose binutils then count.
        if os.path.dirname(compiler["bin"]) not in path:
            path.insert(0, os.path.dirname(compiler["bin"]))
    for tool, compiler in compilers.items():
        links.update(_plain_names(tool, compiler["bin"], path))
    path.insert(0, store.links(links))

    clang = find.which("clang", path)
    if clang:  # Even where it was not asked for, projects that prefer it will find it.
        measures["clang"] = digests.of(clang)
    for tool, compiler in compilers.items():
        own = not compiler.get("name") and measure.compiler(compiler["bin"], path, digests)
        measures[tool] = compiler.get("name") or f"{compiler['version']} {own}"
    measures["binutils"] = measure.binutils(path, digests)
    if request["native_cpu"]:
        measures["cpu"] = measure.cpu()
    digests.save()
    binutils = os.path.dirname(find.which("ar", path) or "/usr/bin/ar")
    return {"path": path, "toolkit": home, "programs": programs, "binutils": binutils, "measures": measures}


def _plain_names(tool: str, compiler: str, path: List[str]) -> Dict[str, str]:
    """The links that make `gcc` or `clang` on PATH mean this compiler, which may be called `gcc-12`."""
    links = {}
    if tool in os.path.basename(compiler) and find.which(tool, path) != compiler:
        links = {tool: compiler, find.CXX[tool]: find.cxx_beside(compiler)}
    # A distribution keeps each clang's lld in that clang's own folder.
    lld = os.path.join(os.path.dirname(os.path.realpath(compiler)), "ld.lld")
    if tool == "clang" and find.is_program(lld) and find.which("ld.lld", path) != lld:
        links["ld.lld"] = lld
    return links
