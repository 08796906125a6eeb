"""Pythons and their virtual environments."""

import csv
import glob
import json
import os
import re
import uuid
from typing import List, Optional

from farm.agent.protocol import toolchains
from farm.agent.protocol.operation import Call, Refusal
from farm.agent.protocol.toolchains import InstallRequest, Tool
from farm.agent.toolchains import find
from farm.agent.toolchains.lending import Unpacked
from farm.agent.toolchains.store import RECORD, Store
from farm.agent.toolchains.unpack import unpack_upload
from farm.system import files

DESCRIBE = """
import json, os, sys, sysconfig
sys.stdout.buffer.write(os.fsencode(json.dumps({
    "bin": sys.executable,
    "version": "%d.%d.%d" % sys.version_info[:3],
    "include": sysconfig.get_paths()["include"],
    "site_packages": sysconfig.get_paths()["purelib"],
}, ensure_ascii=False)))
"""


def describe(python: str) -> Tool:
    return Tool(**json.loads(find.run([python, "-I", "-c", DESCRIBE])))


def pythons(where: str, version: Optional[str]) -> List[Tool]:
    names = ["python" + ".".join(version.split(".")[:2])] if version else []
    found = []
    for path in find.programs([*names, "python3", "python"], where):
        try:
            found.append(describe(path))
        except Refusal:  # A version manager's stand-in for a Python that is not selected.
            continue
        if not version or (found[-1].version + ".").startswith(version + "."):
            break
    return found


def finish_environment(folder: str, request: InstallRequest) -> Tool:
    venv, wheels = request.venv, _wheels(folder)
    own = (os.path.join(wheel, "pip") for wheel in wheels if os.path.basename(wheel).startswith("pip-"))
    borrowed = _in_site_packages(folder, "pip")
    python = _create(venv.python, folder, venv.pip or [*own, *borrowed][0], wheels)
    return describe(python)._replace(requires=venv.requires)


def installed_wheels(folder: str, items: List[Unpacked]) -> List[Unpacked]:
    """The items that are wheels, each with the `paths` that pip's record gives for it."""
    records = {
        _project(os.path.dirname(path)): path for path in _in_site_packages(folder, "*.dist-info/RECORD")
    }
    wheels = []
    for item in (item for item in items if item.header.file and _project(item.header.name) in records):
        record = records[_project(item.header.name)]
        site_packages = os.path.relpath(os.path.dirname(os.path.dirname(record)), folder)
        with open(record, "rb") as file:
            rows = [row for row in csv.reader(map(os.fsdecode, file)) if len(row) > 1]
        paths = {os.path.normpath(os.path.join(site_packages, row[0])): row[1] for row in rows}
        if not any(path.startswith(("/", "..")) for path in paths):
            scripts = [
                path for path in paths if path.startswith("bin/") and _is_script(os.path.join(folder, path))
            ]
            wheels.append(Unpacked(item.header, paths, dict.fromkeys(scripts, False)))
    return wheels


@toolchains.MAKE_THROWAWAY.serves
def make_throwaway(request: toolchains.ThrowawayRequest, call: Call[None]) -> str:
    folder = os.path.join(call.root, "environments", uuid.uuid4().hex)
    os.makedirs(folder)
    try:
        unpack_upload(call.upload, folder)
        _create(request.venv.python, folder, request.venv.pip, _wheels(folder), "--no-compile")
        if request.dependencies:
            store = Store(request.store)
            store.touch([request.dependencies])
            _adopt_scripts(store.at(request.dependencies), folder)
            _link_missing(store.at(request.dependencies), folder)
    except BaseException:
        files.remove(folder)
        raise
    return folder


@toolchains.REMOVE_THROWAWAY.serves
def remove_throwaway(folder: str, call: Call[None]) -> None:
    files.remove(os.path.join(call.root, "environments", os.path.basename(folder)))


def _adopt_scripts(stored: str, folder: str) -> None:
    """A script names the Python that it was installed for, and that one does not see the new wheels."""
    old, new = (os.fsencode(os.path.join(each, "bin/python")) for each in (stored, folder))
    for name in set(os.listdir(os.path.join(stored, "bin"))) - set(os.listdir(os.path.join(folder, "bin"))):
        source, target = (os.path.join(each, "bin", name) for each in (stored, folder))
        if _is_script(source):
            with open(source, "rb") as script, open(
                os.open(target, os.O_WRONLY | os.O_CREAT, 0o755), "wb"
            ) as copy:
                copy.write(script.read().replace(old, new, 1))


def _is_script(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(2) == b"#!"


def _link_missing(stored: str, folder: str) -> None:
    """Not a .pth file: extensions find other packages' libraries beside their own, by `$ORIGIN/..`."""
    for name in set(os.listdir(stored)) - {RECORD, "__pycache__"}:
        source, target = os.path.join(stored, name), os.path.join(folder, name)
        if not os.path.lexists(target):
            os.symlink(source, target)
        elif os.path.isdir(source) and os.path.isdir(target) and not os.path.islink(target):
            _link_missing(source, target)


def _in_site_packages(folder: str, pattern: str) -> List[str]:
    return glob.glob(os.path.join(glob.escape(folder), "lib/*/site-packages", pattern))


def _project(path: str) -> str:
    """Of a wheel, or of its `.dist-info` folder."""
    return re.sub(r"[_.]+", "_", os.path.basename(path).partition("-")[0].lower())


def _wheels(folder: str) -> List[str]:
    return sorted(glob.glob(os.path.join(glob.escape(folder), "wheels/*.whl")))


def _create(base: str, folder: str, pip: str, wheels: List[str], *options: str) -> str:
    """The controller chose the wheels, so pip needs no index, and Debian's missing ensurepip does no harm."""
    find.run([base, "-I", "-m", "venv", "--without-pip", folder])
    python = os.path.join(folder, "bin/python")
    offline = [
        "--no-index",
        "--no-deps",
        "--ignore-installed",
        "--disable-pip-version-check",
        "--no-cache-dir",
    ]
    try:
        if wheels:
            find.run([python, "-I", pip, "--isolated", "install", "--quiet", *offline, *options, *wheels])
    except Refusal as refusal:
        remedy = "Check that each wheel suits this Python and this node."
        raise Refusal(f"pip could not install the wheels. {refusal}", remedy, bad_input=True) from None
    files.remove(os.path.join(folder, "wheels"))
    return python
