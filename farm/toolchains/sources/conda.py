"""conda-forge, with no conda: the controller solves, and the node only unpacks."""

import contextlib
import re
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from farm.errors import BadInput, FleetError
from farm.redaction import redact_url
from farm.toolchains.bundles import Archive, Bundle, Machine, Order
from farm.toolchains.compatibility import release
from farm.toolchains.parts import parts_of

if TYPE_CHECKING:
    from rattler import RepoDataRecord

SUBDIRS = {"x86_64": "linux-64", "aarch64": "linux-aarch64", "ppc64le": "linux-ppc64le"}

# A toolkit gets NVIDIA's files alone: conda's libstdc++ in its lib64 would shadow the compiler's.
KEEP = {
    "cuda": r"cuda-|cccl|lib(cu|nv|npp)",
    "cudnn": r"(lib)?cudnn",
    "nccl": "nccl",
    "tensorrt": ".*(tensorrt|nvinfer)",
}


class Conda:
    def __init__(self, mirror: str | None, machine: Machine) -> None:
        self._channel = mirror or "conda-forge"
        self._machine = machine
        self._subdir = SUBDIRS.get(machine.arch, f"linux-{machine.arch}")

    def bazel(self, version: str) -> Order:
        return self._order("bazel", version, "conda-bazel", [_spec("bazel", version)])

    def python(self, version: str | None) -> Order:
        # With the newest libstdc++, it can import what any gcc links.
        return self._order("python", version, "python", [_spec("python", version), "libstdcxx-ng"])

    def gcc(self, version: str | None) -> Order:
        compilers = [_spec(f"{name}_impl_{self._subdir}", version) for name in ("gcc", "gxx")]
        return self._order("gcc", version, "conda-gcc", [*compilers, self._sysroot()])

    def clang(self, version: str | None, libstdcxx: str) -> Order:
        """With lld, and with the parts of gcc that clang needs on a node that has none."""
        own = [_spec(name, version) for name in ("clang", "clangxx", "lld")]
        gnu = [_spec(f"{name}-devel_{self._subdir}", libstdcxx) for name in ("libgcc", "libstdcxx")]
        specs = [*own, *gnu, f"binutils_impl_{self._subdir}", self._sysroot()]
        return self._order("clang", version, "conda-clang", specs)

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
        return self._order("cuda", version, "toolkit-part", specs, update, extras)

    def library(self, tool: str, version: str | None, cuda: str | None) -> Order:
        return self._order(
            tool, version, "toolkit-part", [_spec(tool, version)], [_spec("cuda-version", cuda)]
        )

    def _sysroot(self) -> str:
        # cuDNN 9 needs symbols of glibc 2.28, so the older sysroot is only for older nodes.
        version = "2.28" if release(self._machine.glibc or "") >= (2, 28) else "2.17"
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
            solution = self._solve_with_extras(tool, [*specs, *limits], extras)
            records = {record.name.normalized: record for record in solution}
            roots = [spec.split()[0] for spec in (*specs, *extras)]
            keep = KEEP[tool] if finish == "toolkit-part" else ""
            names = [name for name in _closure(roots, records) if re.match(keep, name)]
            archives = tuple(_archive(records[name]) for name in sorted(names))
            return Bundle(tool=tool, version=str(records[roots[0]].version), archives=archives, finish=finish)

        terms = (self._channel, self._subdir, self._machine.glibc, specs, limits, extras)
        remedy = "`mirrors.conda` in farm.yaml names another copy of conda-forge."
        return Order(tool=tool, version=version, origin="conda", terms=terms, resolve=resolve, remedy=remedy)

    def _solve_with_extras(
        self, tool: str, specs: list[str], extras: Sequence[str]
    ) -> list["RepoDataRecord"]:
        with contextlib.suppress(BadInput):
            return self._solve(tool, [*specs, *extras])
        solution = self._solve(tool, specs)
        for extra in extras:
            with contextlib.suppress(BadInput):
                solution = self._solve(tool, [*specs, extra])
                specs = [*specs, extra]
        return solution

    def _solve(self, tool: str, specs: list[str]) -> list["RepoDataRecord"]:
        import asyncio

        import rattler
        from rattler import exceptions
        from rattler.package import BuildString

        if not self._machine.glibc:
            raise FleetError("conda-forge's packages need glibc, and this node has another libc")
        machine = {"__glibc": self._machine.glibc, "__linux": "4.18", "__unix": "0", "__cuda": "99"}
        virtual = [
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), BuildString("0")
            )
            for name, version in machine.items()
        ]
        subdirs = [rattler.Subdir(self._subdir), rattler.Subdir("noarch")]
        try:
            return asyncio.run(
                rattler.solve([self._channel], specs, platforms=subdirs, virtual_packages=virtual)
            )
        except (exceptions.SolverError, exceptions.InvalidMatchSpecError) as error:
            said = "\n".join(str(error).strip().splitlines()[:12])
            remedy = f"Choose another version of {tool}, or another `from`."
            raise BadInput(
                f"conda-forge has no such package for {self._subdir}. {said}", remedy=remedy
            ) from None
        except (
            exceptions.GatewayError,
            exceptions.InvalidChannelError,
            exceptions.FetchRepoDataError,
        ) as error:
            said = re.sub(r"\w+://\S+", lambda url: redact_url(url[0]), str(error))
            raise FleetError(f"the channel's index could not be read: {said}") from None
        finally:
            time.sleep(
                0.1
            )  # Python aborts if it exits while rattler's thread is still handing over its answer.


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
