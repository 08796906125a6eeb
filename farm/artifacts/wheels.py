"""What a wheel says about itself: the Python that it is for, and the modules that it provides."""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from farm.artifacts.contents import DAMAGE, Unreadable

_PYTHON = re.compile(r"3\.(\d+)(?:\.\d+)?(t?)")
_EXTENSION = re.compile(r"(.+)\.cpython-3(\d+)([a-z]*)(?:-[\w-]+)?\.so")
_INSTALLED_AT_TOP = re.compile(r"^[^/]+\.data/(?:pure|plat)lib/")
# A bare `libname.so` is a library that something else loads.
_MODULE = re.compile(r"(\w+)\.(?:py|(?:abi3|cpython-[\w-]+)\.so)|(?!lib)(\w+)\.so")

# An empty library is mostly padding, of up to a few 64 KiB pages.
_LARGEST_PLACEHOLDER = 512 << 10
_LINKERS_SYMBOLS = {"", "_init", "_fini", "_edata", "_end", "__end__", "__bss_start"}
_LINKERS_SYMBOLS |= {"__bss_start__", "__bss_end__", "_bss_end__"}


def top_level_modules(wheel: Path) -> list[str]:
    """What to import to try a wheel. A placeholder is left out, unless the wheel has nothing else."""
    with opened(wheel) as archive:
        real = [entry.filename for entry in archive.infolist() if not _is_placeholder(archive, entry)]
        return _modules(real) or _modules(archive.namelist())


def _is_placeholder(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bool:
    """Projects such as TensorFlow Addons add an empty extension only to get a platform-specific wheel."""
    path = _INSTALLED_AT_TOP.sub("", entry.filename)
    suspect = "/" not in path and path.endswith(".so") and entry.file_size <= _LARGEST_PLACEHOLDER
    return suspect and _has_no_symbols(archive.read(entry))


def _modules(names: list[str]) -> list[str]:
    """Importing a namespace runs nothing, so its packages stand for it."""
    files = [PurePosixPath(_INSTALLED_AT_TOP.sub("", name)) for name in names]
    packages = {file.parent.parts for file in files if _module_name(file) == "__init__"}
    modules = set()
    for file in files:
        name, folders = _module_name(file), file.parent.parts
        if not name or not all(part.isidentifier() for part in (*folders, name)):
            continue
        outermost = next((folders[:n] for n in range(1, len(folders) + 1) if folders[:n] in packages), None)
        if outermost:
            modules.add(".".join(outermost))
        elif folders:
            modules.add(folders[0])
        elif name not in ("__init__", "__main__"):
            modules.add(name)
    return sorted(modules - {module.split(".")[0] for module in modules if "." in module})


def wheel_problems(wheel: Path, python: str) -> list[str]:
    """Why the wheel would not work on this Python. Empty too if `python` is no version, such as `system`."""
    version = _PYTHON.fullmatch(python)
    if not version:
        return []
    minor, free_threaded = int(version[1]), bool(version[2])
    try:
        tags = parse_wheel_filename(wheel.name)[3]
    except InvalidWheelFilename:
        return [f"{wheel.name} is not named NAME-VERSION-PYTHON-ABI-PLATFORM.whl, so pip cannot install it."]
    if not any(_fits(tag, minor, free_threaded) for tag in tags):
        named = ", ".join(sorted({f"{tag.interpreter}-{tag.abi}" for tag in tags}))
        return [f"{wheel.name} is tagged {named}, but the cell's Python is {python}."]
    with opened(wheel) as archive:
        names = archive.namelist()
    builds = defaultdict(set)
    for match in filter(None, map(_EXTENSION.fullmatch, names)):
        builds[match[1]].add(f"3.{match[2]}{'t' if 't' in match[3] else ''}")
    return [
        f"{module} in {wheel.name} was built for Python {', '.join(sorted(pythons))}, not {python}."
        for module, pythons in builds.items()
        if f"3.{minor}{version[2]}" not in pythons
    ]


def _fits(tag: Tag, minor: int, free_threaded: bool) -> bool:
    interpreter = re.fullmatch(r"(py|cp)3(\d*)", tag.interpreter)
    if not interpreter:
        return False
    oldest = int(interpreter[2] or 0)
    if interpreter[1] == "py":
        return oldest <= minor and tag.abi == "none"
    if tag.abi in ("abi3", "abi3t"):
        return oldest <= minor and tag.abi.endswith("t") == free_threaded
    abi = re.fullmatch(rf"cp3{minor}([a-z]*)", tag.abi)
    return oldest == minor and (tag.abi == "none" or (abi is not None and ("t" in abi[1]) == free_threaded))


def _module_name(file: PurePosixPath) -> str | None:
    match = _MODULE.fullmatch(file.name)
    return match[1] or match[2] if match else None


@contextmanager
def opened(wheel: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(wheel) as archive:
            yield archive
    except DAMAGE as error:
        raise Unreadable(f"it is damaged ({error})", place=wheel.name) from error


def _has_no_symbols(library: bytes) -> bool:
    """Whether it neither offers nor needs a symbol. A module with a hidden entry point still needs some."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import SymbolTableSection

    try:
        table = ELFFile(io.BytesIO(library)).get_section_by_name(".dynsym")
        return isinstance(table, SymbolTableSection) and all(
            symbol.name in _LINKERS_SYMBOLS
            # The start-up objects refer weakly to hooks such as __gmon_start__.
            or (symbol["st_shndx"] == "SHN_UNDEF" and symbol["st_info"]["bind"] == "STB_WEAK")
            for symbol in table.iter_symbols()
        )
    except ELFError:
        return False
