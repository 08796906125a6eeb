"""A real run on three SSH nodes with MinIO, during which things break at random moments."""

import contextlib
import json
import os
import random
import signal
import time

import grpc

from tests.parts.cache_client import Client, result_of
from tests.parts.loopback import wait_until
from tests.parts.minio import minio
from tests.parts.project import Project
from tests.parts.sshd import sshd
from tests.parts.workload import Workload

NODES = ("node1", "node2", "node3")
FLAVORS = "abcd"
ROUND_LIMIT = 600
FAULTS = ("kill_", "cut_", "freeze_", "fill_")
SLOTS, SHARED = 2, 24
RUNNING = SLOTS * len(NODES)


@contextlib.contextmanager
def faulty_fleet(folder):
    with Project(folder) as project, sshd(folder / "sshd", NODES) as server, minio(folder / "minio") as s3:
        project.env |= s3.env
        project.ssh_fleet(server, NODES, cache={"s3": s3.url, "max_size": "16MiB"})
        yield Fleet(project, server, s3)


class Fleet:
    def __init__(self, project, server, s3):
        self.project, self.server, self.s3 = project, server, s3

    def play(self, seed, longest_outage):
        """One round. It must end with the right artifacts, little built twice and no process left."""
        self.random = random.Random(seed)
        self.longest_outage, self.may_repeat, self.is_filled = longest_outage, 0, False
        project = self.project
        workload = Workload(project.folder / "source", shared=SHARED, own=2, layers=2, seconds=1, salt=seed)
        self.controller = project.start_build(workload.matrix(FLAVORS))
        wait_until(workload.ran, "the first action", ROUND_LIMIT)
        faults = [getattr(self, name) for name in sorted(dir(self)) if name.startswith(FAULTS)]
        chosen = self.random.sample(faults, 3)
        story = f"seed {seed}: {[fault.__name__ for fault in chosen]}"
        print(story)
        if self.freeze_cache in chosen and {self.kill_controller, self.cut_off_controller} & set(chosen):
            self.may_repeat += len(NODES) * SHARED  # It is replaced too late, so each node builds alone.
        for fault in chosen:
            time.sleep(self.random.uniform(0, 2.5))
            fault()

        assert self.controller.wait(ROUND_LIMIT) == 0, (
            story + (project.folder / "farm.log").read_text()[-3000:]
        )
        assert project.artifacts() == {flavor: workload.expected(flavor) for flavor in FLAVORS}, story
        repeated = workload.ran().total() - len(workload.ran())
        print(f"{repeated} actions ran again, of {self.may_repeat} that may")
        assert repeated <= self.may_repeat, story
        with contextlib.suppress(AssertionError):
            wait_until(lambda: not project.strays(), "the last process to end", 90)
        assert project.strays() == [], story

    def kill_controller(self):
        self.controller.kill()
        self.controller.wait()
        time.sleep(self.random.uniform(0, 3))
        self.controller = self.project.start("resume")

    def kill_node(self):
        self.may_repeat += SLOTS
        self.project.kill_node(self.random.choice(NODES))

    def kill_cache(self):
        self.may_repeat += RUNNING  # Its leases die with it.
        self._signal(self._find("farm.cache"), signal.SIGKILL)

    def freeze_cache(self):
        """For good, so it has to be replaced."""
        self.may_repeat += RUNNING
        self._signal(self._find("farm.cache"), signal.SIGSTOP)

    def fill_cache(self):
        """With files that are promised to some other build."""
        self.is_filled = True
        for path in self.project.home.glob("runs/*/cache.json"):
            settings = json.loads(path.read_text())
            client = Client(f"127.0.0.1:{settings['port']}", token=settings["token"])
            client.call["timeout"] = 5
            with contextlib.suppress(grpc.RpcError):  # It has ended, or another fault has struck it.
                for name in (self.random.randbytes(8) for _ in range(20)):
                    client.record(name, result_of(client.put(os.urandom(1 << 20))))
                    client.look_up(name)

    def kill_tunnels(self):
        self._signal(self._find("tunnel.keeper"), signal.SIGKILL)

    def kill_connections(self):
        self.server.drop()

    def kill_s3(self):
        self.may_repeat += SHARED if self.is_filled else 0  # What the disk gave up is then nowhere to be had.
        self.s3.stop()
        time.sleep(self._outage())
        self.s3.start()

    def cut_off_node(self):
        node = self.random.choice(NODES)
        self.server.freeze(node)
        self._go_without_cache(1)
        self.server.thaw(node)

    def cut_off_controller(self):
        """As a laptop that sleeps: the cache and the tunnels stop with it."""
        self._pause([self.controller.pid, *self._find("farm.cache"), *self._find("tunnel.keeper")])

    def cut_off_cache(self):
        self._pause(self._find("farm.cache"))

    def _pause(self, pids):
        self._signal(pids, signal.SIGSTOP)
        self._go_without_cache(len(NODES))
        self._signal(pids, signal.SIGCONT)

    def _outage(self):
        """Mostly brief, sometimes past every timeout."""
        return self.longest_outage if self.random.random() < 0.12 else self.random.uniform(0.5, 5)

    def _go_without_cache(self, nodes):
        """A brief outage costs nothing. In a long one each of the nodes builds what it needs by itself."""
        seconds = self._outage()
        self.may_repeat += nodes * SHARED if seconds > 5 else 0
        time.sleep(seconds)

    def _find(self, word):
        return [pid for pid, line in self.project.processes().items() if word in line]

    def _signal(self, pids, number):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
