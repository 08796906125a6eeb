"""Built is not done: artifacts are checked against their cell, and wheels are imported."""

import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from farm.agent.protocol.jobs import RUN_TRIAL, TrialSpec
from farm.history.records import Blame, Failure
from farm.home import farm_home
from farm.run.checks.verdict import diagnosed
from farm.run.job import PreparedJob
from farm.run.prepare import JobPreparer
from farm.toolchains.bundles import Progress

IMPORT = "import importlib, sys\nfor name in sys.argv[1:]: importlib.import_module(name)"
DEFAULT_TIMEOUT = 1800.0
WRONG_ARTIFACT = (
    "Check that `flags` or `env` hand each axis to the build, and that no `affects` is too narrow."
)


def checks_of(job: PreparedJob, files: Sequence[Path]) -> list[str]:
    """The names of the checks that these files are put to."""
    from farm.artifacts.checks import MODES_WITH_DEBUG_INFO

    cell, has_wheels = job.cell, bool(_wheels(files))
    applies = {
        "manylinux": has_wheels and cell.wheels.manylinux,
        "caps": cell.verify.caps and caps_of(job),
        "debug_info": cell.verify.debug_info and cell.values.get("mode") in MODES_WITH_DEBUG_INFO,
        "wheels": has_wheels and cell.verify.wheels and cell.needs.python,
    }
    return [name for name, does in applies.items() if does and files]


def check_contents(job: PreparedJob, files: Sequence[Path], log: Path) -> Failure | None:
    if not files:
        return None
    from farm.artifacts.checks import check_artifacts

    checks = job.cell.verify
    problems = check_artifacts(
        files,
        caps=(caps_of(job) or None) if checks.caps else None,
        mode=job.cell.values.get("mode") if checks.debug_info else None,
        python=job.toolchain.variables.get("python.version") if checks.wheels else None,
    )
    for problem in problems:
        say_in_log(log, problem)
    return Failure(blame=Blame.CODE, cause=problems[0], fix=WRONG_ARTIFACT) if problems else None


def import_wheels(
    preparer: JobPreparer, job: PreparedJob, checksums: Mapping[Path, str], log: Path, progress: Progress
) -> Failure | None:
    wheels = _wheels(checksums)
    if not (wheels and job.cell.needs.python and job.cell.verify.wheels):
        return None
    from farm.artifacts.wheels import top_level_modules

    modules = job.cell.verify.imports or [name for wheel in wheels for name in top_level_modules(wheel)]
    content = [(wheel.name, checksums[wheel]) for wheel in wheels]
    name, passed = f"import {', '.join(modules)}", _mark_of_passing(job, content, modules)
    if passed.exists():
        say_in_log(log, f"{name}: passed before on {job.node.name}, with the same wheels and tools")
        return None
    with clean_python(preparer, job, wheels, progress) as (python, env):
        failure = run_trial(job, name, [python, "-I", "-c", IMPORT, *modules], env, None, log, progress)
    if not failure:
        passed.parent.mkdir(parents=True, exist_ok=True)
        passed.touch()
    return failure


@contextlib.contextmanager
def clean_python(
    preparer: JobPreparer, job: PreparedJob, files: Sequence[Path], progress: Progress
) -> Iterator[tuple[str, dict[str, str]]]:
    """A Python on the job's node that has the wheels among `files`, and the variables to run it with."""
    with preparer.provisioner.clean_python(
        job.node, job.cell.needs, _wheels(files), packages=job.cell.verify.packages, progress=progress
    ) as python:
        env = {"PATH": ":".join([python.rpartition("/")[0], *job.toolchain.path])}
        cuda = job.toolchain.variables.get("cuda.home")
        yield python, env | ({"LD_LIBRARY_PATH": f"{cuda}/lib64"} if cuda else {})


def run_trial(
    job: PreparedJob,
    name: str,
    argv: list[str],
    env: Mapping[str, str],
    timeout: float | None,
    log: Path,
    progress: Progress,
) -> Failure | None:
    say_in_log(log, name)
    trial = TrialSpec(argv, env, timeout or DEFAULT_TIMEOUT, job.secrets())
    with log.open("ab") as file:
        status = job.inside.call(
            RUN_TRIAL, trial, on_event=lambda _: progress(f"running {name}"), on_data=file.write
        )
    if status == 0:
        return None
    ending = "ran out of time" if status is None else f"ended with status {status}"
    return dataclasses.replace(diagnosed(log, f"{name} {ending}")[1], blame=Blame.CODE)


def caps_of(job: PreparedJob) -> list[str]:
    return [cap for cap in job.cell.values.get("compute_cap", "").split(",") if cap]


def say_in_log(log: Path, message: str) -> None:
    with log.open("a", errors="surrogateescape") as file:
        file.write(f"farm: {message}\n")


def _mark_of_passing(job: PreparedJob, content: Sequence[tuple[str, str]], modules: Sequence[str]) -> Path:
    """Named for what an import depends on. `python.home` stands for the Python, pins and earlier wheels."""
    tools = [job.toolchain.fingerprint, job.toolchain.variables["python.home"], job.cell.needs.packages]
    terms = json.dumps([job.node.name, tools, content, modules, job.cell.verify.packages])
    return farm_home() / "imported" / "v1" / hashlib.sha256(terms.encode()).hexdigest()


def _wheels(files: Iterable[Path]) -> list[Path]:
    return [file for file in files if file.suffix == ".whl"]
