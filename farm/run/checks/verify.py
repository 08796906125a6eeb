"""Built is not done: artifacts are checked against the cell, imported and smoke-tested, then published."""

import contextlib
import dataclasses
import hashlib
import json
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from farm.history.records import Blame, Failure, Status
from farm.home import farm_home
from farm.matrix.cell import Patch
from farm.nodes.node import Node
from farm.redaction import redact
from farm.run.checks.verdict import diagnosed
from farm.run.context import Context
from farm.run.job import Job
from farm.run.scheduler.messages import Outcome, Work
from farm.system.files import sha256
from farm.toolchains.bundles import Progress

IMPORT = "import importlib, sys\nfor name in sys.argv[1:]: importlib.import_module(name)"
DEFAULT_TIMEOUT = 1800.0
WRONG_ARTIFACT = (
    "Check that `flags` or `env` hand each axis to the build, and that no `affects` is too narrow."
)


def deliver(context: Context, work: Work, job: Job, log: Path, built: Outcome) -> Outcome:
    began = time.monotonic()
    work.step, work.detail, work.done, work.total = "verify", "", 0, 0

    def progress(detail: str) -> None:
        work.detail = detail

    checksums = {context.out / artifact.path: artifact.sha256 for artifact in built.findings["artifacts"]}
    files = list(checksums)
    notes = list(built.findings.get("notes", ()))
    failure = (
        _inspect(job, files, log)
        or _import_wheels(context, job, checksums, log, progress)
        or _smoke_test(context, job, files, log, notes, progress)
    )
    if not failure and job.cell.publish:
        progress("publishing")
        notes.append(f"Published to {_publish(context, job, job.cell.publish, built)}")
    steps = {**built.findings["steps"], "verify": time.monotonic() - began}
    return dataclasses.replace(
        built,
        status=Status.FAILED if failure else Status.PASSED,
        failure=failure,
        findings={**built.findings, "steps": steps, "notes": tuple(notes)},
    )


def _inspect(job: Job, files: Sequence[Path], log: Path) -> Failure | None:
    if not files:
        return None
    from farm.artifacts.checks import check_artifacts

    checks = job.cell.verify
    problems = check_artifacts(
        files,
        caps=(_caps(job) or None) if checks.caps else None,
        mode=job.cell.values.get("mode") if checks.debug_info else None,
        python=job.toolchain.variables.get("python.version") if checks.wheels else None,
    )
    for problem in problems:
        _say(log, problem)
    return Failure(blame=Blame.CODE, cause=problems[0], fix=WRONG_ARTIFACT) if problems else None


def _import_wheels(
    context: Context, job: Job, checksums: Mapping[Path, str], log: Path, progress: Progress
) -> Failure | None:
    wheels = _wheels(checksums)
    if not (wheels and job.cell.needs.python and job.cell.verify.wheels):
        return None
    from farm.artifacts.wheels import top_level_modules

    modules = job.cell.verify.imports or [name for wheel in wheels for name in top_level_modules(wheel)]
    content = [(wheel.name, checksums[wheel]) for wheel in wheels]
    name, passed = f"import {', '.join(modules)}", _mark_of_passing(job, content, modules)
    if passed.exists():
        _say(log, f"{name}: passed before on {job.node.name}, with the same wheels and tools")
        return None
    with _clean_python(context, job, wheels, progress) as python:
        progress(f"trying {name}")
        failure = _try(job, name, [python, "-I", "-c", IMPORT, *modules], _env(job, python), None, log)
    if not failure:
        passed.parent.mkdir(parents=True, exist_ok=True)
        passed.touch()
    return failure


def _mark_of_passing(job: Job, content: Sequence[tuple[str, str]], modules: Sequence[str]) -> Path:
    """Named for what an import depends on. `python.home` stands for the Python, pins and earlier wheels."""
    tools = [job.toolchain.fingerprint, job.toolchain.variables["python.home"], job.cell.needs.packages]
    terms = json.dumps([job.node.name, tools, content, modules, job.cell.verify.packages])
    return farm_home() / "imported" / "v1" / hashlib.sha256(terms.encode()).hexdigest()


def _clean_python(
    context: Context, job: Job, wheels: Sequence[Path], progress: Progress
) -> contextlib.AbstractContextManager[str]:
    return context.preparer.provisioner.clean_python(
        job.node, job.cell.needs, wheels, packages=job.cell.verify.packages, progress=progress
    )


def _smoke_test(
    context: Context, job: Job, files: Sequence[Path], log: Path, notes: list[str], progress: Progress
) -> Failure | None:
    if not job.build.smoke:
        return None
    node = _node_that_can_run(context, job)
    if not node:
        notes.append("The smoke test did not run: no node has a GPU for this cell's caps.")
        return None
    toolchain = context.preparer.install(node, job.cell, job.tree, progress)
    there = dataclasses.replace(job, node=node, toolchain=toolchain, build=job.cell.bind(toolchain.variables))
    step = there.build.smoke
    assert step
    with _clean_python(context, there, _wheels(files), progress) as python:
        progress(f"running {step.name} on {node.name}")
        env = {**_env(there, python), **step.env, "FARM_PYTHON_BIN": python}
        return _try(
            there, f"{step.name} on {node.name}", ["/bin/sh", "-ec", step.script], env, step.timeout, log
        )


def _node_that_can_run(context: Context, job: Job) -> Node | None:
    if not (caps := _caps(job)):
        return job.node
    with context.board.lock:
        members = sorted(context.board.roster.members.values(), key=lambda it: it.node is not job.node)
    able = (it.node for it in members if it.facts and any(gpu.can_run(caps) for gpu in it.facts.gpus))
    return next(filter(None, able), None)


def _try(
    job: Job, name: str, argv: list[str], env: Mapping[str, str], timeout: float | None, log: Path
) -> Failure | None:
    _say(log, name)
    request = {"argv": argv, "env": env, "timeout": timeout or DEFAULT_TIMEOUT, "secrets": job.secrets()}
    with log.open("ab") as file:
        status = job.node.call_untyped("job.trial.run", request, on_data=file.write)["status"]
    if status == 0:
        return None
    ending = "ran out of time" if status is None else f"ended with status {status}"
    return dataclasses.replace(diagnosed(log, f"{name} {ending}")[1], blame=Blame.CODE)


def _publish(context: Context, job: Job, url: str, built: Outcome) -> str:
    from farm.artifacts.publish import publish

    edits = [
        {"patch": edit.file.name, "sha256": sha256(str(edit.file))}
        if isinstance(edit, Patch)
        else {"file": edit.path, "old": edit.old, "new": edit.new}
        for edit in job.cell.edits
    ]
    secrets = job.secrets()
    flags = [redact(flag, secrets) for flag in job.build.flags]
    provenance = {"source_tree": job.tree, "patches": edits, "flags": flags, "targets": job.build.targets}
    record = dataclasses.replace(context.board.ledger.cells[job.cell.id], **built.findings)
    return publish(url, context.run, record, context.out, provenance)


def _env(job: Job, python: str) -> dict[str, str]:
    env = {"PATH": ":".join([python.rpartition("/")[0], *job.toolchain.path])}
    if cuda := job.toolchain.variables.get("cuda.home"):
        env["LD_LIBRARY_PATH"] = f"{cuda}/lib64"
    return env


def _caps(job: Job) -> list[str]:
    return [cap for cap in job.cell.values.get("compute_cap", "").split(",") if cap]


def _wheels(files: Iterable[Path]) -> list[Path]:
    return [file for file in files if file.suffix == ".whl"]


def _say(log: Path, message: str) -> None:
    with log.open("a", errors="surrogateescape") as file:
        file.write(f"farm: {message}\n")
