"""Watches a running job from a thread: reports to the cache, and keeps `status.json` fresh."""

import os
import threading
import time

from farm.agent.bazel.activity import ServerWatch
from farm.agent.bazel.build_events import BazelCalls
from farm.agent.job.folder import STATUS, StartedJob
from farm.agent.job.log import JobLog
from farm.agent.net.leases import Reporter
from farm.agent.protocol import operation
from farm.agent.protocol.jobs import JobStatus

INTERVAL = 0.25


class Monitor:
    """Its thread runs from `start` to `stop`."""

    def __init__(self, job: StartedJob, log: JobLog) -> None:
        spec = job.spec
        self.step = "source"
        self.calls = BazelCalls(job.folder)
        self.watch = ServerWatch()
        self.reporter = Reporter(spec.bazel.remote, spec.id, spec.slots) if spec.sharers else None
        self._folder = job.folder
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
        activity = self.watch.look(calls[-1].launch.base if calls else None)
        status = JobStatus(self.step, self._log.progress, beat=time.monotonic())
        if self.reporter:
            self.reporter.report(activity, failed, closing)
            status = status._replace(backlog=self.reporter.backlog, stored=self.reporter.stored)
        operation.save(os.path.join(self._folder, STATUS), status)
