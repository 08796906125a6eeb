"""Counts what compilers really ran below a folder, from /proc and whatever farm reports."""

import collections
import contextlib
import os
import re
import threading
from pathlib import Path

from farm.system.processes import TICKS, arguments

INTERVAL = 0.03
SOURCE = re.compile(r"[\w./-]+\.(c|cc|cu)")


def cpu_seconds(pid):
    """The process's own, and that of the children that it has waited for."""
    own, system, *children = map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15])
    return (own + system) / TICKS, sum(children) / TICKS


class CompilerWatch:
    """A compile is a run of cc1plus on a C++ file, or of cudafe++, which nvcc runs once for a CUDA file."""

    def __init__(self, folder):
        self._folder = str(folder)
        self._compiles, self._runners = {}, {}
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()

    @property
    def runs(self):
        return collections.Counter(self._compiles.values())

    @property
    def runner_seconds(self):
        """The CPU time of the jobs' own processes, where the wrappers' brokers run."""
        return sum(self._runners.values())

    def _watch(self):
        while not self._done.wait(INTERVAL):
            for pid in filter(str.isdigit, os.listdir("/proc")):
                with contextlib.suppress(OSError):
                    self._look_at(pid)

    def _look_at(self, pid):
        words = arguments(pid)
        if any(it.startswith("job.runner.") for it in words) and any(self._folder in it for it in words):
            self._runners[pid] = cpu_seconds(pid)[0]
        elif os.path.basename(words[0]) in ("cc1plus", "cudafe++") and "-E" not in words:
            source = next(filter(SOURCE.fullmatch, words), "")
            is_host_part = any(".cudafe1.cpp" in it for it in words) and words[0].endswith("cc1plus")
            if source and not is_host_part and os.readlink(f"/proc/{pid}/cwd").startswith(self._folder):
                self._compiles[pid] = os.path.basename(source)
