"""A plan as people and scripts read it. Paths that only a node knows appear as `<cuda.home>`."""

import dataclasses
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from farm.config.toolchain_key import SOURCES
from farm.config.tools import ToolSpec
from farm.matrix.cell import Build, Cell, GitSource, Patch, Plan, Scope, Step
from farm.matrix.tools import stand_in_variables
from farm.redaction import redact, redact_all, redact_url, redact_variables, secrets_in
from farm.units import format_duration


def plan_json(plan: Plan) -> dict[str, Any]:
    """Scripts select cells by their names and values, so only logins are masked in those."""
    cells = []
    for cell in plan.cells:
        names = {"id": cell.id, "values": dict(cell.values), "matrix": cell.matrix, "after": cell.after}
        cells.append(redact_all(names, ()) | redact_all(_cell_json(cell), _secrets(cell)))
    return {"name": plan.name, "cells": cells, "warnings": [*map(redact, plan.warnings)]}


def cell_steps(cell: Cell) -> Iterator[tuple[str, str]]:
    """What happens to `cell`, in order, as a label and its text."""
    secrets = _secrets(cell)
    return ((label, redact(text, secrets)) for label, text in _steps(cell))


def _steps(cell: Cell) -> Iterator[tuple[str, str]]:
    build = _build(cell)
    yield "source", " at ".join(filter(None, _source(cell).values()))
    if cell.workspace != ".":
        yield "workspace", cell.workspace
    yield from (("after", earlier) for earlier in cell.after)
    if cell.labels or cell.gpu:
        yield "node", "with " + ", ".join(sorted(cell.labels) + ["a GPU"] * cell.gpu)
    if image := cell.needs.image:
        yield "image", " at ".join(filter(None, [image.reference, image.digest]))
    for tool, want in _tools(cell).items():
        yield "install", _tool(tool, want)
    if cell.needs.pins:
        yield "install", "at the versions in the lock"
    if cell.needs.programs:
        yield "install", f"{', '.join(cell.needs.programs)} from conda"
    if cell.needs.packages:
        yield "install", shlex.join(["pip", "install", *cell.needs.packages])
    if cell.needs.packages_no_deps:
        yield "install", shlex.join(["pip", "install", "--no-deps", *cell.needs.packages_no_deps])
    for edit in cell.edits:
        if isinstance(edit, Patch):
            yield "patch", f"{edit.file} (-p{edit.strip})"
        else:
            yield "replace", f"in {edit.path}: {edit.old!r} with {edit.new!r}"
    yield from (("env", line) for line in _assignments(build.env))
    yield from (("affects", f"{name}: {_scope(scope)}") for name, scope in cell.affects.items())
    yield from (("configure", _script(step)) for step in build.configure)
    if build.targets:
        yield "build", _bazel("build", build.flags, build.targets)
    if build.steps and build.flags:
        yield "flags", shlex.join(build.flags)
    yield from (("step", _script(step)) for step in build.steps)
    if build.tests:
        yield "test", _bazel("test", build.flags, build.tests)
    yield from (("package", _script(step)) for step in build.package)
    yield from (("keep", pattern) for pattern in build.artifacts)
    if cell.wheels.variant:
        yield "wheels", f"add +{cell.wheels.variant} to their versions"
    if cell.wheels.manylinux:
        yield "wheels", f"check and tag as manylinux_{cell.wheels.manylinux.replace('.', '_')}"
    if build.artifacts and (checks := _checks(cell)):
        yield "verify", ", ".join(checks)
    if build.smoke:
        yield "smoke", "# required\n" * cell.smoke_required + _script(build.smoke)
    if cell.publish:
        yield "publish", cell.publish
    if cell.timeout:
        yield "timeout", format_duration(cell.timeout)
    if cell.allow_failure:
        yield "result", "may fail"


def _cell_json(cell: Cell) -> dict[str, Any]:
    return {
        "source": _source(cell),
        "workspace": cell.workspace,
        "image": cell.needs.image and dataclasses.asdict(cell.needs.image),
        "toolchain": {tool: dataclasses.asdict(want) for tool, want in _tools(cell).items()},
        "locked": cell.needs.pins is not None,
        "programs": cell.needs.programs,
        "packages": cell.needs.packages,
        "packages_no_deps": cell.needs.packages_no_deps,
        "edits": [{key: str(value) for key, value in vars(edit).items()} for edit in cell.edits],
        "affects": {name: dataclasses.asdict(scope) for name, scope in cell.affects.items()},
        **dataclasses.asdict(_build(cell)),
        "smoke_required": cell.smoke_required,
        "wheels": dataclasses.asdict(cell.wheels),
        "verify": dataclasses.asdict(cell.verify),
        "publish": cell.publish,
        "requires": {"labels": sorted(cell.labels), "gpu": cell.gpu},
        "timeout": cell.timeout,
        "allow_failure": cell.allow_failure,
    }


def _build(cell: Cell) -> Build:
    """With the values of secret variables masked, however short."""
    build = cell.bind(stand_in_variables(cell.needs))

    def masked(step: Step) -> Step:
        return dataclasses.replace(step, env=redact_variables(step.env))

    return dataclasses.replace(
        build,
        env=redact_variables(build.env),
        configure=tuple(map(masked, build.configure)),
        steps=tuple(map(masked, build.steps)),
        package=tuple(map(masked, build.package)),
        smoke=build.smoke and masked(build.smoke),
    )


def _secrets(cell: Cell) -> list[str]:
    build = cell.bind(stand_in_variables(cell.needs))
    steps = [*build.configure, *build.steps, *build.package, *filter(None, [build.smoke])]
    variables = [
        pair for env in (cell.inputs, build.env, *(step.env for step in steps)) for pair in env.items()
    ]
    return secrets_in(variables, [*build.flags, *(step.script for step in steps)])


def _source(cell: Cell) -> dict[str, str | None]:
    if isinstance(cell.source, GitSource):
        return {"git": redact_url(cell.source.url), "ref": cell.source.ref} | (
            {"commit": cell.source.commit} if cell.source.commit else {}
        )
    return {"folder": str(cell.source)}


def _tools(cell: Cell) -> dict[str, ToolSpec]:
    return {
        tool: dataclasses.replace(want, source=want.source and redact_url(want.source))
        for tool in SOURCES
        if (want := getattr(cell.needs, tool))
    }


def _tool(tool: str, want: ToolSpec) -> str:
    version = want.version or (want.at_least and f"{want.at_least} or newer")
    words = [tool, version, want.source and f"from {want.source}"]
    parts = f" with {', '.join(want.parts)}" if want.parts else ""
    return " ".join(filter(None, words)) + parts


def _bazel(command: str, flags: tuple[str, ...], targets: tuple[str, ...]) -> str:
    return shlex.join(["bazel", command, *flags, "--", *targets])


def _assignments(env: Mapping[str, str]) -> list[str]:
    return [f"{name}={shlex.quote(value)}" for name, value in env.items()]


def _script(step: Step) -> str:
    limit = [f"# at most {format_duration(step.timeout)}"] if step.timeout else []
    return "\n".join([*limit, *(f"export {line}" for line in _assignments(step.env)), step.script.rstrip()])


def _scope(scope: Scope) -> str:
    parts = [f"{kind} {' '.join(patterns)}" for kind, patterns in vars(scope).items() if patterns]
    return "; ".join(parts) or "nothing that Bazel does not see"


def _checks(cell: Cell) -> list[str]:
    beside = f" beside {shlex.join(cell.verify.packages)}" if cell.verify.packages else ""
    checks = {
        "compute caps": cell.verify.caps and "compute_cap" in cell.values,
        "debug information": cell.verify.debug_info and "mode" in cell.values,
        f"wheels import{beside}": cell.verify.wheels,
    }
    return [name for name, applies in checks.items() if applies]
