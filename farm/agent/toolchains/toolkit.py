"""Joins CUDA and its libraries into one toolkit in the store."""

import os
import shutil
from typing import Callable, Dict, List, Sequence

from farm.agent.protocol import toolchains
from farm.agent.protocol.operation import Call, Refusal
from farm.agent.protocol.toolchains import Tool, ToolkitPart, name_for
from farm.agent.toolchains import layout, wrappers
from farm.agent.toolchains.measure import Digests
from farm.agent.toolchains.store import Store
from farm.system import files

LAYOUT = 2
"""Raised when the same parts would make a different toolkit. An older one is then left for `farm clean`."""

NVCC_PROFILE = """\
TOP = $(_HERE_)/..
CICC_PATH = $(TOP)/nvvm/bin
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
LD_LIBRARY_PATH += $(TOP)/lib64:
PATH += $(TOP)/nvvm/bin:$(_HERE_):
INCLUDES += "-I$(TOP)/include" $(_SPACE_)
LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib64/stubs" "-L$(TOP)/lib64"
"""
CCCL_PROFILE = 'SYSTEM_INCLUDES += "-isystem" "$(TOP)/include/cccl" $(_SPACE_)\n'


def join(
    store: Store, parts: Sequence[ToolkitPart], digests: Digests, measures: Dict[str, str], wrapped: bool
) -> str:
    """Returns the toolkit's folder, and adds each part's measure to `measures`."""
    tools = {part.tool.tool: part.tool for part in parts}
    layouts = {
        name: layout.of_installed(name, tool.root, sorted(tools.keys() - {name, "cuda"}))
        for name, tool in tools.items()
        if tool.root
    }
    own = {name: tool.name for name, tool in tools.items()}
    for name, found in layouts.items():
        own[name] = name_for(f"{name}-{tools[name].version}", {it: digests.of(found[it]) for it in found})
    measures.update(own)

    def fill(folder: str) -> Tool:
        joined: layout.Layout = {}
        for name, tool in tools.items():
            joined.update(layouts[name] if tool.root else layout.of_unpacked(name, store.at(tool.name)))
        _place(joined, folder, os.path.realpath(store.folder))
        if wrapped and "bin/nvcc" in joined:
            wrappers.wrap_nvcc(folder)
        return Tool("toolkit", parts[0].tool.version)

    content = [LAYOUT, own, *([wrappers.SCRIPT] if wrapped else [])]
    toolkit = store.make(name_for("toolkit-" + parts[0].tool.version, content), fill).name
    _mend_links(store, toolkit, layouts)
    for part in parts:
        lacking = _lacking(part, lambda path: os.path.exists(store.at(toolkit, path)))
        if lacking:
            raise Refusal(*part.complaint(lacking))
    return store.at(toolkit)


@toolchains.FIND_LACKING.serves
def lacking_on_node(part: ToolkitPart, call: Call[None]) -> Sequence[str]:
    names = set(layout.of_installed(part.tool.tool, part.tool.root, []))
    return _lacking(part, (names | {os.path.dirname(name) for name in names}).__contains__)


def _place(joined: layout.Layout, folder: str, store: str) -> None:
    placed: Dict[str, str] = {}
    # The longest name first, so that `libx.so.1.2` is the file and `libx.so` a link to it.
    for name in sorted(joined, key=lambda name: (-len(name), name)):
        source, target = os.path.realpath(joined[name]), os.path.join(folder, name)
        os.makedirs(os.path.dirname(target), exist_ok=True)
        is_library = name.startswith("lib64/")
        if is_library and os.path.dirname(placed.get(source, "")) == os.path.dirname(target):
            os.symlink(os.path.basename(placed[source]), target)
            continue
        placed[source] = target
        if source.startswith(store + "/"):
            files.link_or_copy(source, target)
        elif is_library:
            os.symlink(source, target)
        else:  # nvcc finds its parts, and gcc names headers, by their real paths, so links will not do.
            shutil.copy(source, target)
    os.makedirs(os.path.join(folder, "lib64"), exist_ok=True)
    os.symlink("lib64", os.path.join(folder, "lib"))
    if "include/cupti.h" in joined:
        os.makedirs(os.path.join(folder, "extras/CUPTI"))
        for name in ("include", "lib64"):
            os.symlink("../../" + name, os.path.join(folder, "extras/CUPTI", name))
    if "include/nvml.h" in joined:  # NVIDIA's installer has this folder for an example, and rules expect it.
        os.makedirs(os.path.join(folder, "nvml/include"))
        os.symlink("../../include/nvml.h", os.path.join(folder, "nvml/include/nvml.h"))
    if "bin/nvcc" in joined:
        cccl = CCCL_PROFILE if os.path.isdir(os.path.join(folder, "include/cccl")) else ""
        files.write_text(os.path.join(folder, "bin/nvcc.profile"), NVCC_PROFILE + cccl, 0o644)


def _mend_links(store: Store, name: str, layouts: Dict[str, layout.Layout]) -> None:
    """The same content may now be in another folder of the node's, and the first may be gone or changed."""
    for found in layouts.values():
        for library in (library for library in found if library.startswith("lib64/")):
            link, source = store.at(name, library), os.path.realpath(found[library])
            if os.path.islink(link) and os.path.isabs(os.readlink(link)) and os.readlink(link) != source:
                os.symlink(source, f"{link}.{os.getpid()}")
                os.replace(f"{link}.{os.getpid()}", link)


def _lacking(part: ToolkitPart, exists: Callable[[str], bool]) -> List[str]:
    missing = {name: [path for path in paths if not exists(path)] for name, paths in part.needs.items()}
    return [f"{name} ({paths[0]})" for name, paths in sorted(missing.items()) if paths]
