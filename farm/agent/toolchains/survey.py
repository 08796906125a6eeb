"""The first of provisioning's two questions: what does this node have?"""

import importlib
import os
from typing import List, Optional

from farm.agent.call import Call, Json
from farm.agent.toolchains import find, layout, measure
from farm.agent.toolchains.store import Store


def survey(request: Json, call: Call) -> Json:
    store = Store.open(request["store"], call.root)
    digests = measure.Digests(store.at(".digests"))
    found = {
        tool: _find(tool, where, version, store, digests)
        for tool, (where, version) in request["find"].items()
    }
    digests.save()
    return {
        "store": store.path,
        "folder": store.folder,
        "arch": os.uname().machine,
        "glibc": measure.glibc_version(),
        "codecs": [codec for codec in ("gzip", "bz2", "lzma") if _can_import(codec)],
        "installed": store.records(),
        "pins": store.pins(),
        "found": found,
        "programs": {name: find.which(name, find.search_path()) for name in request["programs"]},
    }


def _find(
    tool: str, where: str, version: Optional[str], store: Store, digests: measure.Digests
) -> List[Json]:
    if tool == "bazel":
        return find.bazels(where, version, store)
    if tool in find.COMPILERS:
        return find.compilers(tool, where)
    if tool == "python":
        from farm.agent.toolchains.python import pythons  # Its imports would slow every other survey.

        return [dict(python, digest=digests.of(python["bin"])) for python in pythons(where, version)]
    roots = layout.installed_roots(tool, where)
    return [{"root": root, "version": layout.installed_version(tool, root)} for root in roots]


def _can_import(module: str) -> bool:
    try:
        importlib.import_module(module)
    except ImportError:
        return False
    return True
