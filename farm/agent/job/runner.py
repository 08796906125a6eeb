"""Runs one job, detached from any connection: checks the source out, runs the steps, writes `result.json`."""

import contextlib
import os
import select
import signal
import subprocess
import time
from typing import Dict, List, Optional

from farm.agent.bazel import servers, spawn_log
from farm.agent.bazel.build_events import BazelCall
from farm.agent.host import cleanup, node_lock
from farm.agent.job import artifacts, sources, test_results
from farm.agent.job.folder import ALIVE, RESULT, SPEC, StartedJob, read_job
from farm.agent.job.log import JobLog
from farm.agent.job.monitor import Monitor
from farm.agent.protocol import operation
from farm.agent.protocol.jobs import JobOutcome, JobResult, JobStep
from farm.system import files, processes

LOCK_PATIENCE = 2.0
INTERRUPT_PATIENCE = 10.0
PRIVATE = (".private", ".pem", SPEC)


def main(root: str, folder: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # If it came ignored, the steps would ignore a cancel.
    with files.locked(os.path.join(folder, ALIVE)):
        _record_process(folder, "runner", os.getpid())
        result = _when_free(root, read_job(folder))
        for name in os.listdir(folder):
            if name.endswith(PRIVATE) or name.startswith("events-"):
                files.remove(os.path.join(folder, name))
        operation.save(os.path.join(folder, RESULT), result)


def _when_free(root: str, job: StartedJob) -> JobResult:
    deadline = time.monotonic() + LOCK_PATIENCE
    while time.monotonic() < deadline:
        with node_lock.held(job.locks) as free:
            if free:
                with open(os.path.join(job.folder, "log"), "ab", buffering=0) as log:
                    result = Runner(root, job, JobLog(log.write, job.spec.secrets)).run()
                cleanup.keep_under_limit(root, job.spec.max_disk, job.folder)
                return result
        time.sleep(0.1)
    return JobResult(JobOutcome.BUSY)


class Runner:
    """Runs a job's steps in turn, on a node that it holds."""

    def __init__(self, root: str, job: StartedJob, log: JobLog) -> None:
        self._root, self._job, self._folder = root, job, job.folder
        self._log = log
        self._monitor = Monitor(root, job, log)
        self._times: Dict[str, float] = {}
        self._deadline = time.monotonic() + (job.spec.timeout or float("inf"))

    def run(self) -> JobResult:
        self._monitor.start()
        try:
            with spawn_log.condensing(self._folder):
                result = self._run_steps()
        finally:
            self._monitor.stop()
            self._monitor.watch.kill_orphans()
        calls, reporter = self._monitor.calls.all(), self._monitor.reporter
        test_results.keep(self._folder, self._job.spec.secrets)
        if result.outcome is JobOutcome.PASSED:
            outputs = {output for call in calls for output in call.outputs}
            ended = max((call.ended for call in calls), default=0)
            try:
                artifacts.keep(
                    self._job.spec.artifacts, outputs, ended, os.path.join(self._folder, "artifacts")
                )
            except artifacts.NoArtifact as pattern:
                result = JobResult(JobOutcome.NO_ARTIFACT, pattern=str(pattern))
        self._log.say(result.outcome.value)
        if reporter:
            result = result._replace(stored=reporter.stored, starved=reporter.starved)
        summaries = [call.summary for call in calls]
        return result._replace(times=self._times, calls=summaries, uncached=self._why_uncached(calls))

    def _why_uncached(self, calls: List[BazelCall]) -> str:
        if self._job.spec.bazel.remote.read_only:
            built = any(call.summary.executed for call in calls)
            return "its token may only read, so what it built was not stored" if built else ""
        if self._monitor.gateway and self._monitor.gateway.was_away:
            return "it stopped answering, so the node built alone, and kept the results to upload later"
        for option in (option for call in calls for option in call.against_cache):
            return f"Bazel was given {option}"
        if self._log.progress and not calls:
            return "its Bazel was not the `bazel` on its PATH, which is $FARM_BAZEL"
        return self._log.cache_trouble and f"Bazel warned: {self._log.cache_trouble}"

    def _run_steps(self) -> JobResult:
        began, spec = time.monotonic(), self._job.spec
        sources.check_out(self._root, spec.tree, spec.checkout)
        artifacts.forget_earlier(self._root, spec.artifacts)
        os.chdir(spec.workspace)
        self._times["source"] = time.monotonic() - began
        for step in spec.steps:
            began = time.monotonic()
            self._monitor.step = step.phase
            self._log.say(step.name)
            failure = self._run_step(step, min(self._deadline, began + (step.timeout or float("inf"))))
            self._times[step.phase] = self._times.get(step.phase, 0) + time.monotonic() - began
            if failure:
                return failure
        return JobResult(JobOutcome.PASSED)

    def _run_step(self, step: JobStep, deadline: float) -> Optional[JobResult]:
        # No stdin and no terminal, so a prompt reads the end of its input instead of hanging.
        process = subprocess.Popen(
            step.argv,
            env=self._job.step_env(step.env),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        with process:
            _record_process(self._folder, "step", process.pid)
            outcome = None
            while not outcome and self._pump(process):
                if self._job.must_stop():
                    outcome = JobOutcome.CANCELLED
                elif time.monotonic() > deadline:
                    outcome = JobOutcome.TIMEOUT
            if outcome:
                self._interrupt(process)
            _signal_group(process, signal.SIGKILL)
        if outcome or process.returncode:
            return JobResult(outcome or JobOutcome.FAILED, step.name, process.returncode)
        return None

    def _pump(self, process: "subprocess.Popen[bytes]") -> bool:
        """Moves output to the log. False once the step has ended and nothing is left to read."""
        assert process.stdout
        ended = process.poll() is not None
        if not select.select([process.stdout], [], [], 0 if ended else 0.1)[0]:
            return not ended
        data = os.read(process.stdout.fileno(), 1 << 16)
        self._log.write(data)
        if ended:  # What it left in the background must not keep the step open.
            _signal_group(process, signal.SIGKILL)
        elif not data:
            time.sleep(0.005)
        return bool(data) or not ended

    def _interrupt(self, process: "subprocess.Popen[bytes]") -> None:
        """As Ctrl-C would, which keeps Bazel's server warm. A server that does not react is ended."""
        _signal_group(process, signal.SIGINT)
        deadline = time.monotonic() + INTERRUPT_PATIENCE
        while self._pump(process):
            if time.monotonic() > deadline:
                for call in self._monitor.calls.all()[-1:]:
                    servers.stop_server(call.launch.base, patience=0)
                return


def _record_process(folder: str, name: str, pid: int) -> None:
    """So that it can be killed if the job dies or hangs."""
    found = processes.stat(pid)
    files.write_json(os.path.join(folder, f"{name}.pid"), found and [pid, found.started])


def _signal_group(process: "subprocess.Popen[bytes]", number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)
