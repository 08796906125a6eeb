"""A cell's `tests`: running them on a node with a GPU when the builder has none, and their results."""

import contextlib
import dataclasses
import re
import secrets
import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from farm.agent.protocol import jobs
from farm.agent.protocol.results import COLLECT_TESTS, TargetRun
from farm.errors import BadInput, FarmError
from farm.history.records import Blame, Failure, TargetResult
from farm.nodes.facts import can_run
from farm.nodes.node import Node
from farm.run.checks.gpus import find_gpu_nodes
from farm.run.checks.verdict import judge
from farm.run.checks.verify import caps_of, say_in_log
from farm.run.context import RunContext
from farm.run.job import PreparedJob, Role
from farm.run.out_folder import TESTS
from farm.run.scheduler.messages import Ending, Start
from farm.system.files import short_hash
from farm.toolchains.bundles import Progress

EXCERPT_BYTES = 2000
MOST_EXCERPTS = 50
LONGEST_NAME = 200


def placing_tests(
    context: RunContext, job: PreparedJob, cell_folder: Path, progress: Progress
) -> PreparedJob:
    """The job as it is to run: it only builds the tests if another node is better for running them."""
    if not (job.build.tests and caps_of(job)):
        return job
    if job.role is Role.HELPER or are_apart(job, cell_folder):
        return _only_building(job)
    if find_gpu_nodes(context, job, progress) in ([], [job.node]):
        return _with_gpu_in_key(context, job)
    cell_folder.mkdir(parents=True, exist_ok=True)
    _mark(job, cell_folder).touch()
    return _only_building(job)


def are_apart(job: PreparedJob, cell_folder: Path) -> bool:
    """Whether the job left the tests to be run. It is on disk, for a later controller to know."""
    return _mark(job, cell_folder).exists()


def _mark(job: PreparedJob, cell_folder: Path) -> Path:
    return cell_folder / f"{job.id}.tests-apart"


def _only_building(job: PreparedJob) -> PreparedJob:
    """The targets come last, so that a pattern that the tests leave out cannot take one away."""
    build = job.build
    return dataclasses.replace(
        job, build=dataclasses.replace(build, targets=build.tests + build.targets, tests=())
    )


def _with_gpu_in_key(context: RunContext, job: PreparedJob) -> PreparedJob:
    """Or a pass from a node without a GPU, where the test skipped itself, would be taken from the cache."""
    facts, caps = context.connected.get(job.node), caps_of(job)
    fitting = sorted({gpu.compute_cap for gpu in (facts.gpus if facts else ()) if can_run(gpu, caps)})
    flags = (*job.build.flags, f"--test_env=FARM_GPU={','.join(map(str, fitting))}")
    return dataclasses.replace(job, build=dataclasses.replace(job.build, flags=flags)) if fitting else job


def collect_tests(job: PreparedJob, cell_folder: Path) -> tuple[TargetResult, ...]:
    """Their logs go into the cell's folder."""
    folder = cell_folder / TESTS
    shutil.rmtree(folder, ignore_errors=True)
    arrived: list[tuple[TargetRun, Path]] = []

    def begin(run: TargetRun) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        arrived.append((run, folder / _log_name(run.label)))
        arrived[-1][1].touch()

    def append(data: bytes) -> None:
        with arrived[-1][1].open("ab") as file:
            file.write(data)

    job.node.call(COLLECT_TESTS, job.id, on_event=begin, on_data=append)
    results, excerpts = [], 0
    for run, log in sorted(arrived):
        result = TargetResult(**run._asdict(), node=job.node.name, log=f"{TESTS}/{job.cell.id}/{log.name}")
        if result.failed and (excerpts := excerpts + 1) <= MOST_EXCERPTS:
            result = dataclasses.replace(result, excerpt=_end_of(log))
        results.append(result)
    return tuple(results)


class RemoteTests:
    """A second job for a cell, on a node with a GPU, which finds the tests built in the cache."""

    def __init__(
        self, context: RunContext, start: Start, built: PreparedJob, log: Path, progress: Progress
    ) -> None:
        self._context, self._start, self._built = context, start, built
        self._log, self._progress = log, progress

    def run(self, keep: Callable[[tuple[TargetResult, ...]], None]) -> Failure | None:
        """A node's trouble moves them to the next. With no GPU left in the run, the builder has them."""
        failure = None
        nodes = find_gpu_nodes(self._context, self._built, self._progress) or [self._built.node]
        while nodes:
            node = self._first_free(nodes)
            try:
                job = self._prepare(node)
                result = self._follow(job)
                if result.outcome is jobs.JobOutcome.BUSY:
                    continue
                keep(collect_tests(job, self._log.parent))
                outcome = judge(result, self._log, job)
                if outcome.ending in (Ending.PASSED, Ending.FAILED):
                    return outcome.failure
                trouble = outcome.failure.cause if outcome.failure else "they were stopped"
            except BadInput:
                raise
            except FarmError as error:
                trouble = error.cause
            cause = f"the tests could not run on {node.name}: {trouble}"
            failure = Failure(blame=Blame.FLEET, cause=cause, fix="`farm doctor` checks the node.")
            say_in_log(self._log, cause)
            nodes.remove(node)
        return failure

    def _first_free(self, nodes: Sequence[Node]) -> Node:
        """One that does not answer is returned too, so that its trouble is dealt with in one place."""
        while True:
            for node in nodes:
                try:
                    if not node.call(jobs.LIST_JOBS, None):
                        return node
                except FarmError:
                    return node
            self._progress(f"the tests wait for {', '.join(node.name for node in nodes)}")
            time.sleep(0.5)

    def _prepare(self, node: Node) -> PreparedJob:
        context, built = self._context, self._built
        job = context.preparer.prepare(
            node,
            built.cell,
            job=f"{built.id}-{secrets.token_hex(4)}",
            role=Role.OWNER,
            tree=built.tree,
            upstream=self._start.upstream,
            remote=context.cache.reach(node),
            slots=node.spec.jobs or (facts.default_jobs if (facts := context.connected.get(node)) else 1),
            progress=self._progress,
        )
        build = dataclasses.replace(job.build, targets=(), package=(), artifacts=())
        return _with_gpu_in_key(context, dataclasses.replace(job, build=build))

    def _follow(self, job: PreparedJob) -> jobs.JobResult:
        say_in_log(self._log, f"the tests run on {job.node.name}")
        self._context.preparer.start(job)
        try:
            with self._log.open("ab", buffering=0) as log:
                result = job.node.call(
                    jobs.FOLLOW_JOB,
                    jobs.Following(job.id, 0),
                    on_event=lambda _: self._progress(f"testing on {job.node.name}"),
                    on_data=log.write,
                )
        except BaseException:  # The scheduler does not know of this job, so it would not stop it.
            with contextlib.suppress(FarmError):
                job.node.call(jobs.CANCEL_JOB, job.id)
            raise
        job.node.call(jobs.COLLECT_JOB, job.id)  # Only then may the node forget it.
        return result


def _log_name(label: str) -> str:
    """`//fft:speed_test` has `fft.speed_test.log`. A hash keeps apart what might look alike."""
    name = re.sub(r"[^\w-]+", ".", label, flags=re.ASCII).strip(".")[-LONGEST_NAME:]
    is_plain = re.fullmatch(r"//[\w/-]*:[\w-]+", label, re.ASCII) and len(label) < LONGEST_NAME
    return f"{name}.log" if is_plain else f"{name}.{short_hash(label)[:8]}.log"


def _end_of(log: Path) -> str:
    with log.open("rb") as file:
        cut = file.seek(max(0, log.stat().st_size - EXCERPT_BYTES))
        text = file.read().decode(errors="replace")
    return (text.partition("\n")[2] or text) if cut else text
