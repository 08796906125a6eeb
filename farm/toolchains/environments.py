"""Virtual environments: one to build in, kept in the store, and clean ones to try wheels in."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from farm.agent.protocol import toolchains
from farm.agent.protocol.operation import typed
from farm.agent.protocol.toolchains import Tool, VenvSpec
from farm.config.tools import ToolchainSpec
from farm.errors import NodeLost
from farm.system import files
from farm.toolchains.bundles import Archive, Bundle, Order
from farm.toolchains.site import Site
from farm.toolchains.sources.local_packages import content_of
from farm.toolchains.sources.pip import Pip, as_wheel, constraints_of, project

ALWAYS = ("pip", "setuptools", "wheel")
"""Packaging steps take these for granted."""


def build_environment(base: Tool, needs: ToolchainSpec, pip: Pip) -> Order:
    """`base` describes a Python: one in the store, with a `name`, or the node's, with a `digest`."""
    settings = _settings(base)
    platform = needs.pins and needs.pins.on(pip.machine.arch, pip.machine.glibc)
    pins = (platform.packages, platform.packages_no_deps) if platform else ((), ())

    def resolve() -> Bundle:
        resolved = pip.fetch([*ALWAYS, *needs.packages, *pip.requirements_of(needs.wheels)], pins=pins[0])
        alone = pip.fetch(needs.packages_no_deps, dependencies=False, pins=pins[1])
        archives = _one_per_project([*resolved, *alone, *map(_local, needs.wheels)])
        return Bundle(tool="venv", version=base.version, archives=archives, finish="venv", settings=settings)

    states = _states(needs.wheels, [*needs.packages, *needs.packages_no_deps])
    terms: tuple[object, ...] = (pip.terms, settings, needs.packages, needs.packages_no_deps, states)
    terms += tuple((it.name, it.sha256) for listed in pins for it in listed)
    return Order(tool="venv", version=base.version, origin="pip", terms=terms, resolve=resolve)


@contextlib.contextmanager
def clean_environment(
    site: Site,
    base: Tool,
    lender: Tool,
    needs: ToolchainSpec,
    wheels: Sequence[Path],
    extra: Sequence[str],
    pip: Pip,
) -> Iterator[str]:
    """Only `wheels` are installed afresh. What they need stays in the store, and is linked in.

    Both borrow pip from the `lender` environment, so neither holds anything that was not asked for.
    """
    from farm.toolchains.packing import pack

    settings = {**_settings(base), "pip": f"{lender.site_packages}/pip"}
    stored = None
    if order := _dependencies(settings, needs, wheels, extra, pip):
        stored = site.get(order).name
    site.progress("installing the wheels")
    request = toolchains.ThrowawayRequest(site.store, typed(VenvSpec, settings), stored)
    upload = pack(
        [(archive, site.downloads.path(archive)) for archive in _one_per_project([*map(_local, wheels)])], ()
    )
    folder = site.node.call(toolchains.MAKE_THROWAWAY, request, upload=upload)
    try:
        yield f"{folder}/bin/python"
    finally:
        with contextlib.suppress(NodeLost):
            site.node.call(toolchains.REMOVE_THROWAWAY, folder)


def _dependencies(
    settings: Mapping[str, object],
    needs: ToolchainSpec,
    wheels: Sequence[Path],
    extra: Sequence[str],
    pip: Pip,
) -> Order | None:
    requirements = [*pip.requirements_of([*needs.wheels, *wheels]), *extra]
    if not (requirements or needs.wheels):
        return None
    pins = [*needs.packages, *needs.packages_no_deps]
    built = sorted(project(wheel.name) for wheel in wheels)

    def resolve() -> Bundle:
        fetched = pip.fetch(requirements, constraints=constraints_of(pins, unless=extra))
        found = _one_per_project([*fetched, *map(_local, needs.wheels)])
        archives = tuple(archive for archive in found if project(archive.name) not in built)
        return Bundle(tool="dependencies", version="", archives=archives, finish="venv", settings=settings)

    terms = (pip.terms, settings, requirements, pins, built, _states(needs.wheels, [*pins, *extra]))
    remedy = "The versions in `packages` hold here too, unless `verify.packages` gives others."
    return Order(tool="dependencies", version=None, origin="pip", terms=terms, resolve=resolve, remedy=remedy)


def _settings(base: Tool) -> dict[str, object]:
    return {
        "python": base.bin,
        "digest": base.digest,
        "requires": [base.name] if base.name else [],
    }


def _states(wheels: Sequence[Path], requirements: Sequence[str]) -> list[object]:
    return [content for line in (*map(str, wheels), *requirements) if (content := content_of(line))]


def _local(wheel: Path) -> Archive:
    sha256 = files.sha256(str(wheel))
    return as_wheel(Archive(name=wheel.name, sha256=sha256, size=wheel.stat().st_size, path=str(wheel)))


def _one_per_project(archives: Sequence[Archive]) -> tuple[Archive, ...]:
    """The last wins."""
    return tuple({project(archive.name): archive for archive in archives}.values())
