"""A job's log: its steps' output with secrets masked, and Bazel's progress read from it."""

import os
import re
from typing import Callable, List, Sequence

from farm.system.logins import LONGEST_LOGIN, mask_logins

PROGRESS = re.compile(rb"^\[([\d,]{1,12}) / ([\d,]{1,12})\]", re.MULTILINE)
CACHE_TROUBLE = re.compile(
    rb"(?m)^WARNING: (.{0,100}(?:Remote Cache:|remote execution capabilities).{0,200})"
)
LONGEST_LINE = 1 << 20


class JobLog:
    """Takes output in pieces of any size, and passes it on in whole lines."""

    def __init__(self, output: Callable[[bytes], object], secrets: Sequence[str]) -> None:
        self.progress: List[int] = []
        self.cache_trouble = ""
        """Bazel's first complaint about the cache. It only warns, and builds on without it."""
        self._output = output
        self._secrets = sorted(map(os.fsencode, secrets), key=len, reverse=True)
        self._partial = b""

    def say(self, message: str) -> None:
        """A line of farm's own."""
        self.end_line()
        self.write(os.fsencode(f"farm: {message}\n"))

    def end_line(self) -> None:
        if self._partial:
            self.write(b"\n")

    def write(self, data: bytes) -> None:
        # Whole lines only, so that a secret split between two reads is still found.
        text = self._partial + data
        for secret in self._secrets:
            text = text.replace(secret, b"***")
        text = mask_logins(text.decode("latin-1")).encode("latin-1")
        end = text.rfind(b"\n") + 1
        if len(text) - end > LONGEST_LINE:
            end = len(text) - max([2 * LONGEST_LOGIN, *map(len, self._secrets)])
        text, self._partial = text[:end], text[end:]
        for counts in PROGRESS.findall(text)[-1:]:
            self.progress = [int(b"0" + count.replace(b",", b"")) for count in counts]
        trouble = None if self.cache_trouble else CACHE_TROUBLE.search(text)
        if trouble:
            self.cache_trouble = trouble.group(1).decode(errors="replace").strip()
        self._output(text)
