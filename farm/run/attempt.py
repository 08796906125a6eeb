"""The life of one attempt: one cell on one node, from installing its tools to publishing what it built."""

import math
import os
import queue
import shutil
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from farm.agent.protocol import jobs
from farm.agent.protocol.bazel import CACHE_SINCE, LEASES_SINCE, Remote, parse_version
from farm.errors import BadInput, FarmError, LoginRefused, NodeLost
from farm.history.records import Blame, Failure
from farm.nodes.node import Node
from farm.run import out_folder
from farm.run.checks.tests import collect_tests, placing_tests
from farm.run.checks.verdict import judge
from farm.run.collect import collect
from farm.run.context import RunContext
from farm.run.delivery import Delivery
from farm.run.job import PreparedJob, Role
from farm.run.scheduler import messages as m
from farm.run.scheduler.messages import Ending, Findings, Outcome, Stage
from farm.run.scheduler.scheduler import RECONNECT_PATIENCE


class Dropped(Exception):
    """The scheduler no longer wants this attempt."""


class AttemptRunner:
    """Goes through the stages on a worker's thread. The scheduler must allow each one."""

    _node: Node
    _remote: Remote
    _job: PreparedJob
    _result: jobs.JobResult

    def __init__(self, context: RunContext, start: m.Start) -> None:
        self._context, self._start = context, start
        self._folder = context.journal.cell_folder(context.run, start.cell.id)
        self._log = self._folder / f"{start.job}.log"
        self._answers: queue.SimpleQueue[m.Proceed | m.Drop] = queue.SimpleQueue()
        self._stopping = self._dropped = False
        self._progress = m.Progress()
        self._heard = 0.0
        """When the node last said how the build is going."""
        self._seconds: dict[str, float] = {}
        self._delivery: Delivery | None = None

    def obey(self, command: m.Proceed | m.Stop | m.Drop) -> None:
        """Called on the scheduler's thread."""
        if isinstance(command, m.Stop):
            self._stopping = True
        else:
            self._dropped = isinstance(command, m.Drop)
            self._answers.put(command)

    def carry_out(self, node: Node, remote: Remote) -> Ending | None:
        """Reports the outcome, unless the attempt was dropped. Raises `NodeLost` if the node stays away."""
        self._node, self._remote = node, remote
        stages = (
            (Stage.PROVISION, self._provision, "provision"),
            (Stage.SEND, self._send, "source"),
            (Stage.BUILD, self._build, None),  # The node times its own steps.
            (Stage.COLLECT, self._collect, None),
            (Stage.CHECK, self._check, "verify"),
            (Stage.SMOKE, self._try_on_gpu, "verify"),
            (Stage.PUBLISH, self._publish, "verify"),
        )
        try:
            for stage, work, step in stages:
                self._ask_to_begin(stage)
                began = time.monotonic()
                outcome = self._despite_breaks(stage, work)
                if step:
                    self._seconds[step] = self._seconds.get(step, 0) + time.monotonic() - began
                if outcome:
                    # Once it is dropped, another attempt may have the cell.
                    if self._delivery and stage is not Stage.PUBLISH and not self._dropped:
                        self._delivery.set_aside()
                    return self._report(outcome)
        except Dropped:
            return None
        finally:
            shutil.rmtree(out_folder.incoming(self._context.out, self._start.job), ignore_errors=True)
        return self._report(Outcome(Ending.PASSED))

    # The stages. Each can be repeated, and returns an outcome if the attempt ends with it.

    def _provision(self) -> Outcome | None:
        start, context = self._start, self._context
        context.clear_out()
        self._job = job = context.preparer.prepare(
            self._node,
            start.cell,
            job=start.job,
            role=Role.HELPER if start.helper else Role.OWNER,
            tree=context.spec.snapshots[start.cell.id].tree,
            upstream=start.upstream,
            remote=self._remote,
            slots=start.slots,
            progress=self._detail,
        )
        if reason := _why_no_leases(job.toolchain.bazel_version, self._remote, wanted=bool(context.sharers)):
            context.post(m.Noted(reason))
        else:
            self._job = replace(job, sharers=context.sharers)
        if start.helper and not (self._job.sharers and start.fingerprint in ("", job.toolchain.fingerprint)):
            return Outcome(Ending.CANNOT_HELP)
        self._job = placing_tests(context, self._job, self._folder, self._detail)
        self._show(step="source", detail="", fingerprint=job.toolchain.fingerprint)
        return None

    def _send(self) -> None:
        self._context.preparer.start(self._job)

    def _build(self) -> Outcome | None:
        def on_status(status: jobs.JobStatus) -> None:
            self._heard = time.monotonic()
            done, total = status.progress or (0, 0)
            if status.is_alone:
                self._context.post(
                    m.Noted(f"warning: the cache is silent, so {self._node.name} builds alone")
                )
            self._show(
                step=status.step,
                detail="",
                done=done,
                total=total,
                backlog=status.backlog,
                executed=status.stored,
            )
            if self._stopping:
                self._node.call(jobs.CANCEL_JOB, self._start.job)
                self._stopping = False

        self._folder.mkdir(parents=True, exist_ok=True)
        with self._log.open("ab", buffering=0) as log:
            if (
                not self._start.helper
            ):  # Each attempt has a log, and this is another name for the owner's latest.
                (self._folder / "build.log").unlink(missing_ok=True)
                os.link(self._log, self._folder / "build.log")
            following = jobs.Following(self._start.job, log.tell())
            self._result = self._node.call(jobs.FOLLOW_JOB, following, on_event=on_status, on_data=log.write)
        # A Bazel that was interrupted may not have counted its actions, but the cache did.
        executed = max(sum(call.executed for call in self._result.calls), self._result.stored)
        self._show(backlog=0, executed=executed)
        return Outcome(Ending.NODE_BUSY) if self._result.outcome is jobs.JobOutcome.BUSY else None

    def _collect(self) -> Outcome | None:
        artifacts = collect(self._job, self._folder, self._context.out)
        outcome = judge(self._result, self._log, self._job)
        if self._start.helper:
            return outcome
        tests = collect_tests(self._job, self._folder)
        findings = replace(self._read_result(), artifacts=artifacts, tests=tests)
        self._delivery = Delivery(self._context, self._start, self._job, findings, self._log, self._detail)
        return None if outcome.ending is Ending.PASSED else outcome

    def _check(self) -> Outcome | None:
        assert self._delivery
        self._show(step="verify", done=0, total=0)
        return Outcome(Ending.FAILED, failure) if (failure := self._delivery.check()) else None

    def _try_on_gpu(self) -> Outcome | None:
        assert self._delivery
        return Outcome(Ending.FAILED, failure) if (failure := self._delivery.try_on_gpu()) else None

    def _publish(self) -> None:
        assert self._delivery
        self._delivery.hand_over()

    # What holds the stages together.

    def _ask_to_begin(self, stage: Stage) -> None:
        self._context.post(m.StageReached(self._start.job, stage))
        if self._dropped or isinstance(self._answers.get(), m.Drop):
            raise Dropped

    def _despite_breaks(self, stage: Stage, work: Callable[[], Outcome | None]) -> Outcome | None:
        first_break = last_break = -math.inf
        while True:
            try:
                return work()
            except NodeLost:
                # A break after the node has answered again is a new one.
                first_break = time.monotonic() if self._heard > last_break else first_break
                last_break = time.monotonic()
                if last_break - first_break > RECONNECT_PATIENCE:
                    raise
                self._detail("reconnecting")
                time.sleep(1)
            except LoginRefused:
                raise
            except (FarmError, OSError) as error:
                if stage in (Stage.SEND, Stage.BUILD):
                    self._node.call(jobs.STOP_JOBS, jobs.RunJobs(self._context.run))
                return _blame(error, self._node.name, stage)

    def _report(self, outcome: Outcome) -> Ending:
        findings = self._delivery.findings if self._delivery else None
        if findings:
            steps = Counter(self._seconds)
            steps.update(findings.steps)
            findings = replace(findings, steps=dict(steps))
        outcome = replace(outcome, executed=self._progress.executed or 0, findings=findings)
        self._context.post(m.AttemptEnded(self._start.job, outcome))
        return outcome.ending

    def _show(self, **changes: Any) -> None:
        """Long stages call this as they go, so it is also where they learn of a drop."""
        if self._dropped:
            raise Dropped
        before, self._progress = self._progress, replace(self._progress, **changes)
        if self._progress != before:
            self._context.post(m.Progressed(self._start.job, self._progress))

    def _detail(self, text: str) -> None:
        self._show(detail=text)

    def _read_result(self) -> Findings:
        result, toolchain = self._result, self._job.toolchain
        steps, executing = dict(result.times), sum(call.execution_seconds for call in result.calls)
        if "execution" in steps and executing:
            # All else in that time is Bazel starting, fetching and analysing.
            steps["analysis"] = max(0, steps["execution"] - executing)
            steps["execution"] -= steps["analysis"]
        if result.uncached:
            self._context.post(m.Noted(f"warning: a cell did not fully use the cache: {result.uncached}"))
        versions = {
            name.partition(".")[0]: it
            for name, it in toolchain.variables.items()
            if name.endswith(".version")
        }
        versions |= {"image": toolchain.measures["image"]} if toolchain.entrance else {}
        return Findings(
            steps=steps,
            cached=sum(call.cached for call in result.calls),
            critical_path_seconds=sum(call.critical_path_seconds for call in result.calls),
            lease_wait_seconds=result.starved,
            commit=self._context.spec.snapshots[self._start.cell.id].commit,
            toolchain={"bazel": toolchain.bazel_version, **versions},
            fingerprint=toolchain.fingerprint,
            key={name: value for call in result.calls for name, value in call.key.items()},
            notes=(f"The cache was not fully used: {result.uncached}",) if result.uncached else (),
        )


def _why_no_leases(bazel: str, remote: Remote, *, wanted: bool) -> str | None:
    if parse_version(bazel) < CACHE_SINCE:
        return f"Bazel {bazel} is too old for the cache, so its cells build without it."
    if wanted and parse_version(bazel) < LEASES_SINCE:
        return f"Bazel {bazel} is too old for leases, so its cells build without them."
    if wanted and (remote.read_only or not remote.own):
        return f"{remote.url} grants no leases, so nodes may compile the same action at once."
    return None


def _blame(error: FarmError | OSError, node: str, stage: Stage) -> Outcome:
    """Only a fault of the node earns another attempt, or counts against the node."""
    if isinstance(error, OSError):
        cause, fix = f"on the controller: {error}", "Check the free disk space there, then `farm resume`."
        return Outcome(Ending.FAILED, Failure(blame=Blame.FLEET, cause=cause, fix=fix))
    blame = Blame.CODE if isinstance(error, BadInput) else Blame.FLEET
    failure = Failure(blame=blame, cause=str(error).removeprefix(f"{node}: "), fix=error.remedy)
    is_the_nodes = blame is Blame.FLEET and error.place in ("", node) and stage is not Stage.PUBLISH
    return Outcome(Ending.NODE_FAILED if is_the_nodes else Ending.FAILED, failure)
