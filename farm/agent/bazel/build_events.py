"""Follows a job's Bazel calls through their build event files.

Those files hold Bazel's whole environment and the cache's token, so only a summary ever leaves the node.
"""

import base64
import os
import re
from typing import Any, Dict, Iterable, List, Mapping, NamedTuple, Optional, Set

from farm.agent.protocol import operation
from farm.agent.protocol.jobs import CallSummary
from farm.system import files

BuildEvent = Dict[str, Any]
"""In Bazel's own JSON."""

NOT_SPAWNS = ("internal", "action cache hit")
"""Counting Bazel's internal actions would make a fully cached build look far from it."""
KEPT = ("buildMetrics", "buildToolLogs", "buildFinished")
READ = ("namedSet", "actionCompleted", "testResult", "structuredCommandLine")
WANTED = re.compile(rb'\{"id":\{"(%s)"' % "|".join(READ + KEPT).encode())
AGAINST_THE_CACHE = re.compile(
    r"remote_(accept_cached|upload_local_results)=(0|f|false|n|no)|remote_cache="
    r"|modify_execution_info=(.*,)?\^?\.[*+]\$?=\+(no-remote|no-cache|no-remote-cache(-upload)?|local)(,.*)?"
)


class Launch(NamedTuple):
    """What the launcher notes of a call that builds, in `call-NUMBER.json`."""

    base: str
    key: Dict[str, str]


class BazelCall:
    """One call's build events, read as they are written."""

    def __init__(self, folder: str, number: int) -> None:
        self.launch = operation.typed(Launch, files.read_json(os.path.join(folder, f"call-{number}.json")))
        self.against_cache: List[str] = []
        self._closing_events: List[BuildEvent] = []
        self.outputs: Set[str] = set()
        self._path = os.path.join(folder, f"events-{number}.json")
        self._first_line, self._offset = b"", 0

    @property
    def summary(self) -> CallSummary:
        return summarize(self.launch.key, self._closing_events)

    @property
    def ended(self) -> float:
        """By the file system's own clock."""
        return os.stat(self._path).st_ctime if os.path.exists(self._path) else 0

    def read_failures(self) -> Set[str]:
        """Reads the new events, and returns the targets with an action or a test that failed."""
        failed = set()
        if not os.path.exists(self._path):
            return set()
        with open(self._path, "rb") as file:
            # When the cache has lost a file, Bazel builds again by itself, and writes these anew.
            first_line = file.readline()
            if first_line != self._first_line:
                self._first_line, self._offset = first_line, 0
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                wanted = WANTED.match(line)
                failed.add(self._take(wanted.group(1).decode(), files.from_json(line)) if wanted else None)
        return {target for target in failed if target}

    def _take(self, kind: str, event: BuildEvent) -> Optional[str]:
        label: Optional[str] = event["id"][kind].get("label")
        if kind == "actionCompleted":
            return None if event.get("action", {}).get("success") else label
        if kind == "testResult":
            return None if event.get("testResult", {}).get("status") == "PASSED" else label
        if kind == "structuredCommandLine":
            if event["id"][kind].get("commandLineLabel") == "canonical":
                self.against_cache = _against_the_cache(event[kind])
        elif kind == "namedSet":
            for output in event.get("namedSetOfFiles", {}).get("files", ()):
                self.outputs.add("/".join([*output.get("pathPrefix", ()), output["name"]]))
        else:
            self._closing_events.append(event)
        return None


def _against_the_cache(command_line: BuildEvent) -> List[str]:
    """The options that turned the cache off, as Bazel itself settled them from wherever they were set."""
    sections = (it.get("optionList", {}).get("option", ()) for it in command_line.get("sections", ()))
    options = (f"{it['optionName']}={it.get('optionValue', '')}" for section in sections for it in section)
    return [f"--{option}" for option in options if AGAINST_THE_CACHE.fullmatch(option)]


def summarize(key: Mapping[str, str], events: Iterable[BuildEvent]) -> CallSummary:
    spawns: Dict[str, int] = {}
    status, execution, critical_path = None, 0.0, 0.0
    for event in events:
        if "finished" in event:
            status = event["finished"].get("exitCode", {}).get("code", 0)
        timing = event.get("buildMetrics", {}).get("timingMetrics", {})
        after_analysis = int(timing.get("wallTimeInMs", 0)) - int(timing.get("analysisPhaseTimeInMs", 0))
        execution += int(timing.get("executionPhaseTimeInMs", max(0, after_analysis))) / 1000
        for log in event.get("buildToolLogs", {}).get("log", ()):
            text = base64.b64decode(log.get("contents", "")).decode(errors="replace")
            # The same counts as `runnerCount`, which Bazel 4 and older lack.
            if log.get("name") == "process stats":
                counts = re.findall(r"[:,] (\d+) ([^,.]+)", text)
                spawns = {runner: int(count) for count, runner in counts if runner not in NOT_SPAWNS}
            critical_path += sum(map(float, re.findall(r"^Critical Path: ([\d.]+)s", text)))
    cached = sum(count for runner, count in spawns.items() if runner.endswith("cache hit"))
    return CallSummary(key, status, sum(spawns.values()) - cached, cached, execution, critical_path)


class BazelCalls:
    """The calls that a job has made so far."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._calls: Dict[int, BazelCall] = {}

    def all(self) -> List[BazelCall]:
        for name in os.listdir(self._folder):
            launched = re.fullmatch(r"call-(\d+)\.json", name)
            if launched and int(launched.group(1)) not in self._calls:
                number = int(launched.group(1))
                self._calls[number] = BazelCall(self._folder, number)
        return [self._calls[number] for number in sorted(self._calls)]
