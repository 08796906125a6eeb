"""Watches a running job from a thread: reports to the cache, and keeps `status.json` fresh."""

import os
import threading
import time
from typing import Optional

from farm.agent.bazel.activity import ServerWatch
from farm.agent.bazel.build_events import BazelCalls
from farm.agent.call import Json
from farm.agent.job.log import JobLog
from farm.agent.net.leases import Reporter
from farm.system import files

INTERVAL = 0.25


class Monitor:
    def __init__(self, folder: str, job: Json, log: JobLog) -> None:
        self.step = "source"
        self.calls = BazelCalls(folder)
        self.watch = ServerWatch()
        self.reporter: Optional[Reporter] = None
        if job["leases"]:
            self.reporter = Reporter(job["leases"], job["id"], job["slots"])
        self._folder = folder
        self._log = log
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        self._look()  # The cache holds the lookups only of sessions that it has heard of.
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()
        self._look(closing=True)

    def _run(self) -> None:
        while not self._stopping.wait(INTERVAL):
            self._look()

    def _look(self, closing: bool = False) -> None:
        calls = self.calls.all()
        failed = {target for call in calls for target in call.read_failures()}
        activity = self.watch.look(calls[-1].base if calls else None)
        status = {"step": self.step, "progress": self._log.progress, "beat": time.monotonic()}
        if self.reporter:
            self.reporter.report(activity, failed, closing)
            status.update(self.reporter.totals, backlog=self.reporter.backlog)
        files.write_json(os.path.join(self._folder, "status.json"), status)
