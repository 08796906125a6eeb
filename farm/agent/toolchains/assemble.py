"""Provisioning's two questions: what does this node have, and with these tools, what will a build see?"""

import importlib
import os
from typing import Dict, List

from farm.agent.protocol import toolchains
from farm.agent.protocol.operation import Call
from farm.agent.protocol.toolchains import Assembly, NodeTools, Search, Tool
from farm.agent.toolchains import find, layout, measure, toolkit, wrappers
from farm.agent.toolchains.store import Store

MADE_ON_THE_NODE = ("links", "wrappers", "toolkit", "trial", "entrance")
"""Most of an old store is of these kinds. No order comes to one, so the controller need not hear of them."""


@toolchains.FIND_TOOLS.serves
def survey(query: toolchains.ToolQuery, call: Call[None]) -> NodeTools:
    store = Store.open(query.store, call.root)
    digests = measure.Digests(store.at(".digests"))
    found = {tool: _find(tool, search, store, digests) for tool, search in query.find.items()}
    digests.save()
    ordered = {name: it for name, it in store.records().items() if it.tool not in MADE_ON_THE_NODE}
    return NodeTools(
        store=store.path,
        folder=store.folder,
        arch=os.uname().machine,
        glibc=measure.glibc_version(),
        codecs=[codec for codec in ("gzip", "bz2", "lzma") if _can_import(codec)],
        installed={name: it._replace(lends=()) for name, it in ordered.items()},
        pins=store.pins(),
        found=found,
        programs={name: find.which(name, find.search_path()) for name in query.programs},
    )


@toolchains.ASSEMBLE.serves
def assemble(request: toolchains.AssemblyRequest, call: Call[None]) -> Assembly:
    os.umask(0o022)
    store = Store(request.store)
    store.touch(request.pins.values())
    for key, name in request.pins.items():
        store.pin(key, name)
    digests = measure.Digests(store.at(".digests"))
    python, compilers = find.own_python(), request.compilers
    measures = {"arch": os.uname().machine, "libc": measure.libc(digests), "python": digests.of(python)}
    measures.update({"image": request.image} if request.image else {})
    path = list(find.SYSTEM_PATH)

    programs = home = ""
    if request.programs:
        paths = [each for package in request.programs.values() for each in package.programs]
        programs = store.links({os.path.basename(each): each for each in paths})
        path.insert(0, programs)
        for name, package in request.programs.items():
            measures["programs." + name] = package.name or digests.of_all(package.programs)
    if request.toolkit:
        home = toolkit.join(store, request.toolkit, digests, measures, request.wrapped)
        path.insert(0, os.path.join(home, "bin"))

    # Scripts need `python`, and nvcc runs whatever is called `gcc`.
    links = {"python": python, "python3": python}
    for _, compiler in sorted(compilers.items()):  # Clang goes behind gcc, whose binutils then count.
        if os.path.dirname(compiler.bin) not in path:
            path.insert(0, os.path.dirname(compiler.bin))
    for tool, compiler in compilers.items():
        links.update(_plain_names(tool, compiler.bin, path))
    path.insert(0, store.links(links))

    clang = find.which("clang", path)
    if clang:  # Even where it was not asked for, projects that prefer it will find it.
        measures["clang"] = digests.of(clang)
    for tool, compiler in compilers.items():
        measures[tool] = (
            compiler.name or f"{compiler.version} {measure.compiler(compiler.bin, path, digests)}"
        )
    measures["binutils"] = measure.binutils(path, digests)
    if request.native_cpu:
        measures["cpu"] = measure.cpu()
    digests.save()

    called, names = {tool: compiler.bin for tool, compiler in compilers.items()}, {}
    for tool in compilers if request.wrapped else ():
        # Two images may have the same compiler, with different things beside it.
        measured = f"{measures[tool]} {'' if compilers[tool].name else request.image}".rstrip()
        called[tool], links = wrappers.wrap_compiler(store, tool, called[tool], measured)
        names.update(links)
    path[:0] = [store.links(names)] if names else []
    binutils = os.path.dirname(find.which("ar", path) or "/usr/bin/ar")
    return Assembly(path, home, programs, binutils, measures, called)


def _find(tool: str, search: Search, store: Store, digests: measure.Digests) -> List[Tool]:
    if tool == "bazel":
        return find.bazels(search.where, search.version, store)
    if tool in find.COMPILERS:
        return find.compilers(tool, search.where)
    if tool == "python":
        from farm.agent.toolchains.python import pythons  # Its imports would slow every other survey.

        return [python._replace(digest=digests.of(python.bin)) for python in pythons(*search)]
    roots = layout.installed_roots(tool, search.where)
    return [Tool(root=root, version=layout.installed_version(tool, root) or "") for root in roots]


def _can_import(module: str) -> bool:
    try:
        importlib.import_module(module)
    except ImportError:
        return False
    return True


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
