"""conda-forge, with no conda: the controller solves, and the node only unpacks."""

import contextlib
import re
import time
from collections.abc import Coroutine, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from farm.errors import BadInput, FleetError
from farm.redaction import redact_url
from farm.toolchains.bundles import Archive, Bundle, Machine, Order
from farm.toolchains.compatibility import Release, release
from farm.toolchains.parts import PARTS, parts_of

if TYPE_CHECKING:
    from rattler import Gateway, RepoDataRecord, Subdir

T = TypeVar("T")

# A toolkit gets NVIDIA's files alone: conda's libstdc++ in its lib64 would shadow the compiler's.
KEEP = {
    "cuda": r"cuda-|cccl|lib(cu|nv|npp)",
    "cudnn": r"(lib)?cudnn",
    "nccl": "nccl",
    "tensorrt": ".*(tensorrt|nvinfer)",
}

CULIBOS = "cuda-culibos-static"
"""Before CUDA 13 it was a part of the runtime."""
ONLY_FOR_JAVA = ("ijar", "singlejar")
"""Each Bazel package pins its own release of these, which a channel may lack. Only Java's rules use them."""
MOST_LISTED = 24


class Conda:
    """Makes orders for conda-forge's packages."""

    def __init__(self, mirror: str | None, machine: Machine, target: str | None = None) -> None:
        """With the `target` glibc, its compilers build what runs there."""
        self._target = target
        self._portable = "-portable" if target else ""
        self._channel = mirror or "conda-forge"
        self._machine = machine
        self._subdir = "linux-64" if machine.arch == "x86_64" else f"linux-{machine.arch}"

    def bazel(self, version: str) -> Order:
        return self._order("bazel", version, "conda-bazel", [_spec("bazel", version)])

    def python(self, version: str | None) -> Order:
        # With the newest libstdc++, it can import what any gcc links.
        return self._order("python", version, "python", [_spec("python", version), "libstdcxx-ng"])

    def gcc(self, version: str | None) -> Order:
        compilers = [_spec(f"{name}_impl_{self._subdir}", version) for name in ("gcc", "gxx")]
        return self._order("gcc", version, f"conda-gcc{self._portable}", [*compilers, self._sysroot()])

    def clang(self, version: str | None, libstdcxx: str) -> Order:
        """With the parts of gcc that clang needs, and with lld, of the same release if there is one."""
        own = [_spec("clang", version), _spec("clangxx", version), "lld"]
        gnu = [_spec(f"{name}-devel_{self._subdir}", libstdcxx) for name in ("libgcc", "libstdcxx")]
        specs = [*own, *gnu, "libstdcxx-ng", f"binutils_impl_{self._subdir}", self._sysroot()]
        return self._order(
            "clang", version, f"conda-clang{self._portable}", specs, extras=[_spec("lld", version)]
        )

    def program(self, spec: str) -> Order:
        """Each is solved alone, so that no program's needs limit another's."""
        name, _, versions = spec.partition(" ")
        return self._order(name, versions.removesuffix(".*") or None, "conda-program", [spec])

    def cuda(self, version: str | None, parts: tuple[str, ...]) -> Order:
        numbers, wanted = (version or "").split("."), parts_of("cuda", parts).values()
        specs = [
            _spec("cuda-version", ".".join(numbers[:2])),
            *(name for part in wanted for name in part.conda),
        ]
        # The parts have versions of their own. Only the whole toolkit's package ties them to an update.
        update = [_spec("cuda-toolkit", version)] if len(numbers) > 2 else []
        extras = [name for part in wanted for name in part.conda_extras]
        extras += [CULIBOS] if release(version or "") >= (13,) else []
        return self._order("cuda", version, "toolkit-part", specs, update, extras)

    def library(self, tool: str, version: str | None, cuda: str | None) -> Order:
        return self._order(
            tool, version, "toolkit-part", [_spec(tool, version)], [_spec("cuda-version", cuda)]
        )

    def _sysroot(self) -> str:
        # cuDNN 9 needs symbols of glibc 2.28, so the older sysroot is only for older nodes.
        oldest = min(release(self._machine.glibc or ""), release(self._target or "2.28"))
        version = "2.28" if oldest >= (2, 28) else "2.17"
        return _spec(f"sysroot_{self._subdir}", version)

    def _order(
        self,
        tool: str,
        version: str | None,
        finish: str,
        specs: Sequence[str],
        limits: Sequence[str] = (),
        extras: Sequence[str] = (),
    ) -> Order:
        """The first spec names the package whose version is the bundle's. `limits` only steer the solver."""

        def resolve() -> Bundle:
            index = _Index(self._channel, self._subdir, self._machine.glibc)
            try:
                solution = index.solve_with_extras([*specs, *limits], extras)
            except BadInput as error:
                solution = _bazel_alone(index, specs[0]) if finish == "conda-bazel" else []
                if not solution:
                    raise _explained(error, index, tool, version, specs) from None
            records = {record.name.normalized: record for record in solution}
            roots = [spec.split()[0] for spec in (*specs, *extras)]
            keep = KEEP[tool] if finish == "toolkit-part" else ""
            names = [name for name in _closure(roots, records) if re.match(keep, name)]
            archives = tuple(_archive(records[name]) for name in sorted(names))
            return Bundle(tool=tool, version=str(records[roots[0]].version), archives=archives, finish=finish)

        terms: tuple[object, ...] = (self._channel, self._subdir, self._machine.glibc, specs, limits, extras)
        terms += (finish,) if finish.endswith("-portable") else ()
        remedy = "`mirrors.conda` in farm.yaml names another copy of conda-forge."
        return Order(
            tool=tool,
            version=version,
            origin="conda",
            terms=terms,
            resolve=resolve,
            remedy=remedy,
            base=self._base,
        )

    def _base(self) -> str:
        import rattler

        return self._channel if "://" in self._channel else rattler.Channel(self._channel).base_url


class _Index:
    """The channel's list of packages, which is read once for all the questions of one order."""

    def __init__(self, channel: str, subdir: str, glibc: str | None) -> None:
        import rattler

        if not glibc:
            raise FleetError("conda-forge's packages need glibc, and this node has another libc")
        self.subdir = subdir
        self._channel, self._glibc = channel, glibc
        self._subdirs: list[Subdir] = [rattler.Subdir(subdir), rattler.Subdir("noarch")]
        self._gateway: Gateway = rattler.Gateway()

    def matching(self, spec: str) -> list["RepoDataRecord"]:
        """Newest first."""
        found = self._ask(self._gateway.query([self._channel], self._subdirs, [spec], recursive=False))
        records = [record for subdir in found for record in subdir]
        return sorted(records, key=lambda record: (record.version, record.build_number), reverse=True)

    def solve_with_extras(self, specs: list[str], extras: Sequence[str]) -> list["RepoDataRecord"]:
        with contextlib.suppress(BadInput):
            return self.solve([*specs, *extras])
        solution = self.solve(specs)
        for extra in extras:
            with contextlib.suppress(BadInput):
                solution = self.solve([*specs, extra])
                specs = [*specs, extra]
        return solution

    def solve(self, specs: list[str]) -> list["RepoDataRecord"]:
        import rattler
        from rattler.package import BuildString

        machine = {"__glibc": self._glibc, "__linux": "4.18", "__unix": "0", "__cuda": "99"}
        virtual = [
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), BuildString("0")
            )
            for name, version in machine.items()
        ]
        return self._ask(
            rattler.solve([self._channel], specs, self._gateway, self._subdirs, virtual_packages=virtual)
        )

    def _ask(self, question: Coroutine[Any, Any, T]) -> T:
        import asyncio

        from rattler import exceptions

        try:
            return asyncio.run(question)
        except (exceptions.SolverError, exceptions.InvalidMatchSpecError) as error:
            raise BadInput("\n".join(str(error).strip().splitlines()[:12])) from None
        except (
            exceptions.GatewayError,
            exceptions.InvalidChannelError,
            exceptions.FetchRepoDataError,
        ) as error:
            said = re.sub(r"\w+://\S+", lambda url: redact_url(url[0]), str(error))
            raise FleetError(f"the channel's index could not be read: {said}") from None
        finally:
            # Python aborts if it exits while rattler's thread is still handing over its answer.
            time.sleep(0.1)


def _bazel_alone(index: _Index, spec: str) -> list["RepoDataRecord"]:
    """Bazel with all that it needs but Java's tools, or nothing if that cannot be had either."""
    with contextlib.suppress(BadInput):
        for bazel in index.matching(spec)[:3]:
            with contextlib.suppress(BadInput):
                needed = [each for each in bazel.depends if each.split()[0] not in ONLY_FOR_JAVA]
                return [bazel, *index.solve(needed)]
    return []


def _explained(
    error: BadInput, index: _Index, tool: str, version: str | None, specs: Sequence[str]
) -> BadInput:
    """Says which versions there are, if the one asked for is not among them. Else the solver says why."""
    # There is a `cuda-version` even for releases that have no toolkit here.
    package, length = (PARTS["nvcc"].conda[0], 2) if tool == "cuda" else (specs[0].split()[0], 3)
    cause = f"conda-forge has no such package for {index.subdir}"
    offered = {release(str(record.version))[:length] for record in index.matching(package)}
    if not offered:
        return BadInput(f"{cause}: it has nothing called {package}", remedy="Check the name.")
    asked = release(version or "")[:length]
    said = (
        f". {error.cause}\n"
        if any(each[: len(asked)] == asked for each in offered)
        else f": no {tool} {version}. "
    )
    remedy = f"Choose another version of {tool}, or another `from`."
    return BadInput(f"{cause}{said}It has {tool} {_listed(offered)}.", remedy=remedy)


def _listed(versions: Iterable[Release]) -> str:
    """If they are many, only the newest of each minor release, or even of each major one."""
    ordered = sorted(versions)
    for length in (2, 1):
        if len(ordered) > MOST_LISTED:
            ordered = list({version[:length]: version for version in ordered}.values())
    return ", ".join(".".join(map(str, version)) for version in ordered)


def _spec(name: str, version: str | None) -> str:
    return f"{name} {version}.*" if version else name


def _closure(roots: list[str], records: dict[str, "RepoDataRecord"]) -> set[str]:
    found, waiting = set(), list(roots)
    while waiting:
        name = waiting.pop()
        if name in records and name not in found:
            found.add(name)
            waiting += [re.split(r"[\s<>=!\[]", dependency)[0] for dependency in records[name].depends]
    return found


def _archive(record: "RepoDataRecord") -> Archive:
    if not record.sha256:
        raise FleetError(f"the channel's index gives no checksum for {record.file_name}")
    return Archive(name=record.file_name, sha256=record.sha256.hex(), size=record.size or 0, url=record.url)
