"""Keeps each test's result and log, before the next cell runs the same tests in the same place."""

import glob
import os
import re
from typing import Dict, Iterator, List, Sequence
from urllib.parse import unquote_to_bytes

from farm.agent.bazel.build_events import BuildEvent
from farm.agent.job.folder import job_folder
from farm.agent.job.log import JobLog
from farm.agent.protocol import operation
from farm.agent.protocol.operation import Call
from farm.agent.protocol.results import COLLECT_TESTS, TargetRun
from farm.system import files

BLOCK = 1 << 20
LOG_END = 8 << 20
"""Of a longer log, only so much is kept."""
ABOUT_TESTS = re.compile(rb'\{"id":\{"test(Result|Summary)"')


def keep(job: str, secrets: Sequence[str]) -> None:
    """Reads the build events in the folder `job`. Of a test that several calls ran, the last counts."""
    runs: Dict[str, TargetRun] = {}
    logs: Dict[str, List[str]] = {}
    for path in sorted(glob.glob(glob.escape(job) + "/events-*.json"), key=lambda it: (len(it), it)):
        for label, events in _by_test(path).items():
            runs[label] = _summed_up(label, events)
            logs[label] = [log for event in events for log in _logs(event)]
    if not runs:
        return
    os.makedirs(os.path.join(job, "tests"), exist_ok=True)
    for number, label in enumerate(runs):
        with open(os.path.join(job, "tests", str(number)), "wb") as file:
            masked = JobLog(file.write, secrets)
            for log in logs[label]:
                _copy_end(log, masked)
    operation.save(os.path.join(job, "tests.json"), list(runs.values()))


@COLLECT_TESTS.serves
def collect(job: str, call: Call[TargetRun]) -> None:
    folder = job_folder(call.root, job)
    for number, run in enumerate(files.read_json(os.path.join(folder, "tests.json"), [])):
        call.event(operation.typed(TargetRun, run))
        with open(os.path.join(folder, "tests", str(number)), "rb") as file:
            for block in iter(lambda: file.read(BLOCK), b""):
                call.write(block)


def _by_test(path: str) -> Dict[str, List[BuildEvent]]:
    found: Dict[str, List[BuildEvent]] = {}
    with open(path, "rb") as file:
        for line in file:
            if line.endswith(b"\n") and ABOUT_TESTS.match(line):
                event = files.from_json(line)
                (about,) = event["id"].values()
                found.setdefault(about["label"], []).append(event)
    return found


def _summed_up(label: str, events: List[BuildEvent]) -> TargetRun:
    """A test that did not build, or that was interrupted, has no summary."""
    tries = [event["testResult"] for event in events if "testResult" in event]
    verdicts = [event["testSummary"].get("overallStatus") for event in events if "testSummary" in event]
    return TargetRun(
        label=label,
        status=next(filter(None, verdicts), "INCOMPLETE" if tries else "NO_STATUS"),
        seconds=sum(int(it.get("testAttemptDurationMillis", 0)) for it in tries) / 1000,
        cached=bool(tries)
        and all(it.get("cachedLocally") or it.get("executionInfo", {}).get("cachedRemotely") for it in tries),
    )


def _logs(event: BuildEvent) -> Iterator[str]:
    for output in event.get("testResult", {}).get("testActionOutput", ()):
        uri = output.get("uri", "")
        if output.get("name") == "test.log" and uri.startswith("file://"):
            yield os.fsdecode(unquote_to_bytes(uri[len("file://") :]))


def _copy_end(path: str, log: JobLog) -> None:
    if not os.path.isfile(path):
        log.say("Bazel left no log of this test on the node")
        return
    with open(path, "rb") as file:
        if os.path.getsize(path) > LOG_END:
            file.seek(-LOG_END, os.SEEK_END)
            file.readline()  # It may begin in the middle of a secret.
            log.say(f"the first {file.tell():,} bytes of this log are left out")
        log.write(file.read())
    log.end_line()
