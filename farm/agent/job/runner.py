"""Runs one job, detached from any connection: checks the source out, runs the steps, writes `result.json`."""

import contextlib
import os
import select
import signal
import subprocess
import time
from typing import Dict, List, Optional

from farm.agent.bazel import servers
from farm.agent.bazel.build_events import BazelCall
from farm.agent.call import Json
from farm.agent.host import cleanup, node_lock
from farm.agent.job import artifacts, sources
from farm.agent.job.log import JobLog
from farm.agent.job.monitor import Monitor
from farm.system import files, processes

LOCK_PATIENCE = 2.0
INTERRUPT_PATIENCE = 10.0
PRIVATE = (".private", ".pem", "job.json")


def main(root: str, folder: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # If it came ignored, the steps would ignore a cancel.
    with files.locked(os.path.join(folder, "alive.lock")):
        _record_process(folder, "runner", os.getpid())
        job = files.read_json(os.path.join(folder, "job.json"))
        result = _when_free(root, folder, job)
        for name in os.listdir(folder):
            if name.endswith(PRIVATE) or name.startswith("events-"):
                files.remove(os.path.join(folder, name))
        files.write_json(os.path.join(folder, "result.json"), result)


def step_env(job: Json, folder: str, own: Dict[str, str]) -> Dict[str, str]:
    launcher = os.path.join(folder, "bin")
    env = {**job["node_env"], **job["bazel"]["env"], **job["env"], **own}
    path = [launcher, own.get("PATH"), job["path"]]
    return {**env, "PATH": ":".join(filter(None, path)), "FARM_BAZEL": os.path.join(launcher, "bazel")}


def _when_free(root: str, folder: str, job: Json) -> Json:
    deadline = time.monotonic() + LOCK_PATIENCE
    while time.monotonic() < deadline:
        with node_lock.held(job["locks"]) as free:
            if free:
                with open(os.path.join(folder, "log"), "ab", buffering=0) as log:
                    result = Runner(root, folder, job, JobLog(log.write, job["secrets"])).run()
                cleanup.keep_under_limit(root, job["max_disk"], folder)
                return result
        time.sleep(0.1)
    return {"outcome": "busy"}


class Runner:
    def __init__(self, root: str, folder: str, job: Json, log: JobLog) -> None:
        self._root, self._folder, self._job = root, folder, job
        self._log = log
        self._monitor = Monitor(folder, job, self._log)
        self._times: Dict[str, float] = {}
        self._deadline = time.monotonic() + (job["timeout"] or float("inf"))

    def run(self) -> Json:
        self._monitor.start()
        try:
            result = self._run_steps()
        finally:
            self._monitor.stop()
            self._monitor.watch.kill_orphans()
        calls = self._monitor.calls.all()
        if result["outcome"] == "passed":
            outputs = {output for call in calls for output in call.outputs}
            ended = max((call.ended for call in calls), default=0)
            try:
                artifacts.keep(
                    self._job["artifacts"], outputs, ended, os.path.join(self._folder, "artifacts")
                )
            except artifacts.NoArtifact as pattern:
                result = {"outcome": "no-artifact", "pattern": str(pattern)}
        self._log.say(result["outcome"])
        totals = self._monitor.reporter.totals if self._monitor.reporter else {}
        result["uncached"] = self._why_uncached(calls)
        return {**result, **totals, "times": self._times, "calls": [call.summary for call in calls]}

    def _why_uncached(self, calls: List[BazelCall]) -> str:
        for option in (option for call in calls for option in call.summary["against_cache"]):
            return f"Bazel was given {option}"
        if self._log.progress and not calls:
            return "its Bazel was not the `bazel` on its PATH, which is $FARM_BAZEL"
        return self._log.cache_trouble and f"Bazel warned: {self._log.cache_trouble}"

    def _run_steps(self) -> Json:
        began = time.monotonic()
        sources.check_out(self._root, self._job["tree"], self._job["checkout"])
        os.chdir(self._job["workspace"])
        self._times["source"] = time.monotonic() - began
        for step in self._job["steps"]:
            began = time.monotonic()
            self._monitor.step = step["phase"]
            self._log.say(step["name"])
            result = self._run_step(step, min(self._deadline, began + (step["timeout"] or float("inf"))))
            self._times[step["phase"]] = self._times.get(step["phase"], 0) + time.monotonic() - began
            if result:
                return {**result, "step": step["name"]}
        return {"outcome": "passed"}

    def _run_step(self, step: Json, deadline: float) -> Optional[Json]:
        # No stdin and no terminal, so a prompt reads the end of its input instead of hanging.
        process = subprocess.Popen(
            step["argv"],
            env=step_env(self._job, self._folder, step["env"]),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        with process:
            _record_process(self._folder, "step", process.pid)
            outcome = None
            while not outcome and self._pump(process):
                if os.path.exists(os.path.join(self._folder, "cancel")):
                    outcome = "cancelled"
                elif time.monotonic() > deadline:
                    outcome = "timeout"
            if outcome:
                self._interrupt(process)
            _signal_group(process, signal.SIGKILL)
        if outcome or process.returncode:
            return {"outcome": outcome or "failed", "status": process.returncode}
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
                    servers.stop_server(call.base, patience=0)
                return


def _record_process(folder: str, name: str, pid: int) -> None:
    """So that it can be killed if the job dies or hangs."""
    found = processes.stat(pid)
    files.write_json(os.path.join(folder, f"{name}.pid"), found and [pid, found.started])


def _signal_group(process: "subprocess.Popen[bytes]", number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)
