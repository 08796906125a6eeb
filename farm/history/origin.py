"""Where a run came from, and what people pick runs out by."""

import getpass
import os
import socket
from dataclasses import dataclass

from farm.history.records import RunRecord

SHORT_COMMIT = 7


@dataclass(frozen=True, kw_only=True)
class Origin:
    """An origin says who began a run, and where. It is empty for a run of an earlier release."""

    folder: str = ""
    user: str = ""
    host: str = ""
    inputs: str = ""
    """A hash of the matrix file and the sources, which differs after any edit."""

    @property
    def who(self) -> str:
        return f"{self.user}@{self.host}" if self.user else ""

    @staticmethod
    def here(inputs: str = "") -> "Origin":
        try:
            user = getpass.getuser()
        except (KeyError, OSError):  # A container may run as a user with no name.
            user = str(os.getuid())
        return Origin(folder=this_folder(), user=_text(user), host=_text(socket.gethostname()), inputs=inputs)


@dataclass(frozen=True, kw_only=True)
class RunFilter:
    """A filter keeps the runs that have each of its values. An empty value keeps all."""

    commit: str = ""
    """At least its first `SHORT_COMMIT` characters."""
    matrix: str = ""
    status: str = ""
    user: str = ""

    def keeps(self, run: RunRecord, origin: Origin) -> bool:
        return (
            self.matrix in ("", run.matrix)
            and self.status in ("", run.status)
            and self.user in ("", origin.user)
            and (not self.commit or any((cell.commit or "").startswith(self.commit) for cell in run.cells))
        )


def this_folder() -> str:
    try:
        return _text(os.getcwd())
    except FileNotFoundError:
        return ""


def _text(name: str) -> str:
    """The system's names are bytes, and JSON holds only Unicode."""
    return os.fsencode(name).decode(errors="backslashreplace")
