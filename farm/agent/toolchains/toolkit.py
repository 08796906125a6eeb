"""Joins CUDA and its libraries into one toolkit in the store."""

import os
import shutil
from typing import Dict, List

from farm.agent.call import Json, Refusal
from farm.agent.toolchains import layout
from farm.agent.toolchains.measure import Digests
from farm.agent.toolchains.store import Store, name_for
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


def join(store: Store, parts: List[Json], digests: Digests) -> Json:
    """The toolkit's name and each part's measure. A part is in the store (`name`) or elsewhere (`root`)."""
    tools = {part["tool"] for part in parts}
    layouts = {
        part["tool"]: layout.of_installed(part["tool"], part["root"], sorted(tools - {part["tool"], "cuda"}))
        for part in parts
        if "root" in part
    }
    measures = {}
    for part in parts:
        tool = part["tool"]
        if tool in layouts:
            content = {name: digests.of(path) for name, path in layouts[tool].items()}
            measures[tool] = name_for(f"{tool}-{part['version']}", content)
        else:
            measures[tool] = part["name"]

    def fill(folder: str) -> Json:
        joined: layout.Layout = {}
        for part in parts:
            tool = part["tool"]
            joined.update(
                layouts[tool] if tool in layouts else layout.of_unpacked(tool, store.at(part["name"]))
            )
        _place(joined, folder, os.path.realpath(store.folder))
        return {"tool": "toolkit", "version": parts[0]["version"]}

    name = name_for("toolkit-" + parts[0]["version"], [LAYOUT, measures])
    store.make(name, fill)
    _mend_links(store, name, layouts)
    for part in parts:
        _check(part, store.at(name))
    return {"name": name, "measures": measures}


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


def _check(part: Json, folder: str) -> None:
    missing = [
        f"{name} ({path})"
        for name, paths in sorted(part["needs"].items())
        for path in [path for path in paths if not os.path.exists(os.path.join(folder, path))][:1]
    ]
    if missing:
        raise Refusal(
            f"{part['tool']} {part['version']} from {part['origin']} lacks {', '.join(missing)}",
            f"Install what is missing there, or give `toolchain.{part['tool']}` another `from`.",
        )
