"""Wheels for a node's Python, chosen and fetched by the controller's pip with the user's own pip settings."""

import json
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from farm.config.pins import PinnedFile
from farm.errors import BadInput, FleetError
from farm.toolchains.bundles import Archive, Machine
from farm.toolchains.compatibility import release
from farm.toolchains.downloads import Downloads
from farm.toolchains.pinning import check_pinned
from farm.toolchains.sources.local_packages import build_settings

# `--python-version` picks wheels for another Python, but pip would still judge markers by its own.
PIP_FOR_TARGET = """
import json, runpy, sys
from pip._vendor.packaging import markers
environment = {**markers.default_environment(), **json.loads(sys.argv.pop(1))}
markers.default_environment = lambda: dict(environment)
runpy.run_module("pip", run_name="__main__")
"""
OLD_MANYLINUX = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}
MOST_SOURCE_PACKAGES = 20


@dataclass(frozen=True, kw_only=True)
class Pip:
    """Runs the controller's pip on behalf of one node's Python."""

    python: str
    """The target's version, such as 3.10.14."""
    machine: Machine
    mirror: str | None
    downloads: Downloads

    @property
    def terms(self) -> tuple[object, ...]:
        return (self.python, self.machine.arch, self.machine.glibc, self.mirror)

    def fetch(
        self,
        requirements: Sequence[str],
        *,
        dependencies: bool = True,
        constraints: Sequence[str] = (),
        pins: Sequence[PinnedFile] = (),
    ) -> list[Archive]:
        return [archive for archive, _ in self._fetch(requirements, dependencies, constraints, pins)]

    def pin(
        self, requirements: Sequence[str], *, dependencies: bool = True, pins: Sequence[PinnedFile] = ()
    ) -> tuple[PinnedFile, ...]:
        return tuple(pin for _, pin in self._fetch(requirements, dependencies, (), pins) if pin)

    def _fetch(
        self,
        requirements: Sequence[str],
        dependencies: bool,
        constraints: Sequence[str],
        pins: Sequence[PinnedFile],
    ) -> list[tuple[Archive, PinnedFile | None]]:
        """Each wheel with its pin. One built here differs each time, and a folder's may change at will."""
        if not requirements:
            return []
        constraints = [*constraints, *("==".join(it.name.split("-")[:2]) for it in pins)]
        with tempfile.TemporaryDirectory(dir=self.downloads.at("partial", "")) as scratch:
            wheels, built = Path(scratch, "wheels"), Path(scratch, "built")
            self._resolve(
                ["download", "--dest", str(wheels)], requirements, dependencies, constraints, scratch
            )
            archives = [as_wheel(self.downloads.adopt(path)) for path in sorted(wheels.glob("*.whl"))]
            of_releases, of_folders = ({it.name for it in built.glob(glob)} for glob in ("*.whl", "*/*.whl"))
        checked = {project(it.name) for it in pins if it.sha256}
        check_pinned((it for it in archives if project(it.name) in checked), pins)

        def pin(archive: Archive) -> PinnedFile | None:
            if archive.name in of_releases:
                return PinnedFile(name=archive.name)
            whole = PinnedFile(name=archive.name, sha256=archive.sha256, size=archive.size)
            return None if archive.name in of_folders else whole

        return [(archive, pin(archive)) for archive in archives]

    def check(
        self, requirements: Sequence[str], *, dependencies: bool = True, constraints: Sequence[str] = ()
    ) -> None:
        """Refuses what `fetch` would. An index that serves metadata apart is asked for no wheel."""
        if not requirements:
            return
        dry_run = ["install", "--dry-run", "--ignore-installed", "--no-user", "--retries=1"]
        with tempfile.TemporaryDirectory(dir=self.downloads.at("partial", "")) as scratch:
            action = [*dry_run, "--target", f"{scratch}/unused"]
            self._resolve(action, requirements, dependencies, constraints, scratch)

    def _resolve(
        self,
        action: Sequence[str],
        requirements: Sequence[str],
        dependencies: bool,
        constraints: Sequence[str],
        scratch: str,
    ) -> None:
        built = Path(scratch, "built")
        built.mkdir()
        command = [*action, "--find-links", str(built), *self._target()]
        command += [] if dependencies else ["--no-deps"]
        if constraints:
            Path(scratch, "constraints.txt").write_text("\n".join(constraints))
            command += ["--constraint", str(Path(scratch, "constraints.txt"))]
        requirements = [self._built(each, built) if is_source(each) else each for each in requirements]
        tried: list[str] = []
        while error := self._run([*command, "--", *requirements], self._markers()):
            # A package that only has a source release will do if it builds to a pure wheel here.
            missing = re.search(r"(?m)No matching distribution found for (.+?)(?: \(from |;|$)", error)
            if not missing or tried.count(missing[1]) == 2 or len(set(tried)) > MOST_SOURCE_PACKAGES:
                raise self._failure(error)
            # If its first wheel did not suit the target, its C extension may be optional, as wrapt's is.
            extra = {"CC": "false", "PIP_NO_CACHE_DIR": "1"} if missing[1] in tried else {}
            tried.append(missing[1])
            if self._run(["wheel", "--no-deps", "--wheel-dir", str(built), "--", missing[1]], {}, **extra):
                raise self._failure(error)

    def requirements_of(self, wheels: Sequence[Path]) -> list[str]:
        """What these wheels need on the target, apart from each other."""
        from email.parser import BytesHeaderParser

        from packaging.requirements import InvalidRequirement, Requirement

        given = {project(wheel.name) for wheel in wheels}
        needed = []
        for wheel in wheels:
            try:
                with zipfile.ZipFile(wheel) as archive:
                    (name,) = (n for n in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", n))
                    lines = BytesHeaderParser().parsebytes(archive.read(name)).get_all("Requires-Dist", [])
                needed += [Requirement(line) for line in lines]
            except (zipfile.BadZipFile, InvalidRequirement, ValueError) as error:
                remedy = "A wheel is a zip file with one NAME-VERSION.dist-info/METADATA."
                raise BadInput(f"it is not a valid wheel: {error}", place=wheel.name, remedy=remedy) from None
        markers = {**self._markers(), "extra": ""}
        applying = [each for each in needed if not each.marker or each.marker.evaluate(markers)]
        return sorted({str(each) for each in applying if canonicalize_name(each.name) not in given})

    def _built(self, source: str, scratch: Path) -> str:
        folder = tempfile.mkdtemp(dir=scratch)
        settings = build_settings(tempfile.mkdtemp(dir=scratch))
        if error := self._run(["wheel", "--no-deps", "--wheel-dir", folder, "--", source], {}, **settings):
            raise self._failure(error)
        return str(next(Path(folder).glob("*.whl")))

    def _target(self) -> list[str]:
        arch, glibc = self.machine.arch, release(self.machine.glibc or "2.0")[1]
        names = [f"manylinux_2_{minor}" for minor in range(glibc, 4, -1)]
        names += [name for minor, name in OLD_MANYLINUX.items() if minor <= glibc]
        platforms = [f"--platform={name}_{arch}" for name in (*(names or ["musllinux_1_2"]), "linux")]
        return ["--only-binary=:all:", "--implementation=cp", f"--python-version={self.python}", *platforms]

    def _markers(self) -> dict[str, str]:
        return {
            "python_version": ".".join(self.python.split(".")[:2]),
            "python_full_version": self.python,
            "implementation_version": self.python,
            "platform_machine": self.machine.arch,
            "platform_system": "Linux",
            "sys_platform": "linux",
        }

    def _run(self, arguments: list[str], markers: dict[str, str], **extra: str) -> str | None:
        """What pip said, if it failed."""
        env = {**os.environ, "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_NO_INPUT": "1", "PIP_QUIET": "1"}
        env |= {"PIP_INDEX_URL": self.mirror} if self.mirror else {}
        env |= extra
        argv = [sys.executable, "-P", "-c", PIP_FOR_TARGET, json.dumps(markers), *arguments]
        done = subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        return (done.stderr.strip() or f"status {done.returncode}") if done.returncode else None

    def _failure(self, said: str) -> BadInput | FleetError:
        errors = [line[:300] for line in said.splitlines() if line.startswith("ERROR")] or [said[-600:]]
        cause = f"pip could not get the packages for Python {self.python}:\n" + "\n".join(errors[-4:])
        if "Retrying" in said:
            return FleetError(
                cause, remedy="Check the controller's network, or set `mirrors.pip` in farm.yaml."
            )
        return BadInput(cause, remedy="Each package needs a wheel for this Python, or must be pure Python.")


def constraints_of(pins: Sequence[str], unless: Sequence[str]) -> list[str]:
    """The pins as pip takes constraints, but for those that `unless` gives a version of its own."""
    replaced = {name for name, _ in _constraints(unless)}
    return [line for name, line in _constraints(pins) if name not in replaced]


def _constraints(requirements: Sequence[str]) -> Iterator[tuple[str, str]]:
    """A constraint needs a name, which sources lack until they are built, and may have no extras."""
    from packaging.requirements import InvalidRequirement, Requirement

    for line in requirements:
        if is_source(line):
            continue
        is_file = line.startswith("/")
        try:
            parsed = Requirement(f"{project(Path(line).name)} @ {Path(line).as_uri()}" if is_file else line)
        except InvalidRequirement:  # A bare URL.
            continue
        parsed.extras = set()
        if parsed.specifier or parsed.url:
            yield canonicalize_name(parsed.name), str(parsed)


def as_wheel(archive: Archive) -> Archive:
    return replace(archive, file=f"wheels/{archive.name}")


def project(wheel_name: str) -> str:
    return canonicalize_name(wheel_name.partition("-")[0])


def is_source(requirement: str) -> bool:
    """A folder, a source archive or a repository. `pip download` would not make a wheel of it."""
    return "/" in requirement.partition(";")[0] and ".whl" not in requirement
