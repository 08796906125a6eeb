"""Watches a running job from a thread: reports to the cache, and keeps `status.json` fresh."""

import os
import threading
import time

from farm.agent.bazel.activity import Brake, ServerWatch
from farm.agent.bazel.build_events import BazelCalls
from farm.agent.compiles.broker import Broker
from farm.agent.job.folder import SPEC, STATUS, StartedJob
from farm.agent.job.log import JobLog
from farm.agent.net.gateway import CacheGateway
from farm.agent.net.leases import Reporter
from farm.agent.net.outbox import Outbox
from farm.agent.protocol import operation
from farm.agent.protocol.jobs import JobStatus

INTERVAL = 0.25


class Monitor:
    """Its thread runs from `start` to `stop`."""

    def __init__(self, root: str, job: StartedJob, log: JobLog) -> None:
        spec, remote = job.spec, job.spec.bazel.remote
        outbox = Outbox(root, remote)
        self.step = "source"
        self.calls = BazelCalls(job.folder)
        self.watch = ServerWatch()
        self.reporter = Reporter(remote, spec.id) if spec.sharers else None
        self._wake = threading.Event()
        self.broker = Broker(root, spec, outbox, self._wake.set) if spec.shares_compiles else None
        is_plain_cache = remote.url.startswith("grpc") and not remote.executor_jobs
        self.gateway = CacheGateway(remote, outbox) if is_plain_cache else None
        self._brake = Brake(spec.slots) if job.overbooks else None
        self._slots = spec.slots
        self._job, self._folder = job, job.folder
        self._log = log
        self._stopping = False
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        near = self.gateway.start() if self.gateway else None
        if near:  # The launcher reads the job from its file.
            spec = self._job.spec._replace(bazel=self._job.spec.bazel._replace(remote=near))
            operation.save(os.path.join(self._folder, SPEC), self._job._replace(spec=spec))
        self._look()  # The cache holds the lookups only of sessions that it has heard of.
        self._thread.start()
        if self.broker:
            self.broker.start()

    def stop(self) -> None:
        if self.broker:
            self.broker.stop()
        if self.broker and self.broker.records:
            operation.save(os.path.join(self._folder, "compiles-1.json"), self.broker.records)
        if self.gateway:
            self.gateway.stop()
        self._stopping = True
        self._wake.set()
        self._thread.join()
        self._look(closing=True)

    def _run(self) -> None:
        while not self._stopping:
            self._wake.wait(INTERVAL)
            self._wake.clear()
            self._look()

    def _look(self, closing: bool = False) -> None:
        calls = self.calls.all()
        failed = {target for call in calls for target in call.read_failures()}
        activity = self.watch.look(calls[-1].launch.base if calls else None)
        is_alone = bool(self.gateway and self.gateway.is_away)
        status = JobStatus(self.step, self._log.progress, beat=time.monotonic(), is_alone=is_alone)
        slots, ahead = self._slots, 0
        if self._brake and self.broker:
            slots, ahead = slots + self.broker.parked, self.broker.ahead
            self._brake.apply(self.watch, list(self.broker.wrappers))
        if self.reporter:
            if not is_alone:
                self.reporter.report(activity, failed, slots, ahead, closing)
            status = status._replace(backlog=self.reporter.backlog, stored=self.reporter.stored)
        operation.save(os.path.join(self._folder, STATUS), status)
