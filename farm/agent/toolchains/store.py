"""The folder of installations on a node.

STORE/v1/NAME/                    an installation; NAME identifies its content
STORE/v1/NAME/.farm.json          written last, so it says "complete"; its date is the last use
STORE/v1/NAME/.farm-ledger.json   which files each archive brought; see `lending`
STORE/v1/.pins/KEY                the NAME that a request resolved to
STORE/v1/.locks/NAME              held while NAME is made or removed
"""

import contextlib
import glob
import os
import pwd
import re
import stat
import time
from typing import Callable, ContextManager, Dict, Iterable, List, Optional, Sequence, Tuple

from farm.agent.images.inside import IMAGE
from farm.agent.protocol import toolchains
from farm.agent.protocol.operation import Call, Refusal, load
from farm.agent.protocol.toolchains import Installed, Tool, name_for
from farm.system import files

FORMAT = "v1"
RECORD = ".farm.json"
NAME = re.compile(r"[^.].*-[0-9a-f]{12}")
PREPARED = "/opt/farm"
# Not /tmp, which Bazel's sandbox hides, and not the home folder, whose path differs between nodes.
PER_USER = "/var/tmp/farm-{user}"
CHECK_EVERY = 86400
ALWAYS_RECORDED = ("tool", "version", "files", "size")
"""A record leaves other fields out when they are empty, since earlier releases go by which it has."""


class Store:
    """A node's toolchain store, which several processes may use at once."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.folder = os.path.join(path, FORMAT)

    @classmethod
    def open(cls, chosen: Optional[str], root: str) -> "Store":
        """The chosen store, else the first default that nobody else can tamper with."""
        if IMAGE:  # It was checked outside, where other users' ids can be told apart.
            return cls(IMAGE.store)
        if chosen:
            store = cls(os.path.abspath(os.path.expanduser(chosen)))
            os.makedirs(store.path, 0o755, exist_ok=True)
            if store._claim(os.stat(store.path)):
                return store
            raise Refusal(
                f"the toolchain store {store.path} belongs to another user, is open to all, or is `noexec`",
                "Choose a folder of your own with `toolchains` in farm.yaml, or FARM_TOOLCHAINS.",
            )
        for path in (PREPARED, PER_USER.format(user=_user())):
            with contextlib.suppress(OSError):
                if path != PREPARED and not os.path.lexists(path):
                    os.makedirs(path, 0o700, exist_ok=True)
                status = os.lstat(path)
                if stat.S_ISLNK(status.st_mode) and status.st_uid in (0, os.geteuid()):
                    status = os.stat(path)
                if cls(path)._claim(status):
                    return cls(path)
        return cls.open(os.path.join(root, "toolchains"), root)

    def _claim(self, status: os.stat_result) -> bool:
        others_can_replace = status.st_mode & stat.S_IWOTH and not status.st_mode & stat.S_ISVTX
        if not stat.S_ISDIR(status.st_mode) or status.st_uid not in (0, os.geteuid()) or others_can_replace:
            return False
        os.makedirs(self.folder, 0o755, exist_ok=True)
        own = os.lstat(self.folder)
        if not stat.S_ISDIR(own.st_mode) or own.st_uid != os.geteuid() or own.st_mode & 0o022:
            return False
        for name in (".pins", ".locks"):
            os.makedirs(self.at(name), exist_ok=True)
        return not os.statvfs(self.folder).f_flag & os.ST_NOEXEC

    def at(self, *names: str) -> str:
        return os.path.join(self.folder, *names)

    def record(self, name: str) -> Optional[Tool]:
        return load(self.at(name, RECORD), Tool)

    def records(self) -> Dict[str, Tool]:
        found = {name: self.record(name) for name in self.names()}
        return {name: record for name, record in found.items() if record and self._is_whole(name, record)}

    def names(self) -> List[str]:
        """Only what farm made. An unfinished installation has no record, but has left its lock's file."""
        begun = set(os.listdir(self.at(".locks")))
        named = (name for name in os.listdir(self.folder) if NAME.fullmatch(name))
        return sorted(name for name in named if name in begun or os.path.isfile(self.at(name, RECORD)))

    def lock(self, name: str) -> ContextManager[None]:
        return files.locked(self.at(".locks", name))

    def make(self, name: str, fill: Callable[[str], Tool]) -> Tool:
        """Has `fill` make the installation, unless it is there. It works in place, as paths get baked in."""
        with self.lock(name):
            record = self.record(name)
            if record is None:
                folder = self.at(name)
                files.remove(folder)
                os.mkdir(folder)
                try:
                    record = fill(folder)
                except BaseException:
                    files.remove(folder)
                    raise
                count, size = _weigh(folder)
                record = record._replace(name=name, files=count, size=size, checked=time.time())
                self._save(record)
            self.touch([name])
            return record

    def links(self, targets: Dict[str, str]) -> str:
        """A folder that has these links, by name, and nothing else."""

        def fill(folder: str) -> Tool:
            for name, target in targets.items():
                os.symlink(target, os.path.join(folder, name))
            return Tool("links")

        return self.at(self.make(name_for("links", targets), fill).name)

    def touch(self, names: Iterable[str]) -> None:
        for name in names:
            os.utime(self.at(name, RECORD))

    def pins(self) -> Dict[str, str]:
        return {key: files.read_json(self.at(".pins", key)) for key in os.listdir(self.at(".pins"))}

    def pin(self, key: str, name: str) -> None:
        if files.read_json(self.at(".pins", key)) != name:
            files.write_json(self.at(".pins", key), name)

    def _save(self, record: Tool) -> None:
        fields = {name: it for name, it in record._asdict().items() if it or name in ALWAYS_RECORDED}
        files.write_json(self.at(record.name, RECORD), fields)

    def _is_whole(self, name: str, record: Tool) -> bool:
        """Cleaners of /var/tmp delete single old files, so an installation is counted now and then."""
        if time.time() - record.checked < CHECK_EVERY:
            return True
        path = self.at(name, RECORD)
        with self.lock(name), contextlib.suppress(FileNotFoundError):
            if _weigh(self.at(name))[0] >= record.files:
                used = os.stat(path).st_mtime
                self._save(record._replace(checked=time.time()))
                os.utime(path, (used, used))
                return True
            os.unlink(path)
        return False


@toolchains.LIST_INSTALLED.serves
def installed(chosen: Optional[str], call: Call[None]) -> Sequence[Installed]:
    store = Store.open(chosen, call.root)
    return [_describe(store, name) for name in store.records()]


@toolchains.REMOVE_UNUSED.serves
def remove_unused(request: toolchains.UnusedRequest, call: Call[None]) -> Sequence[Installed]:
    store = Store.open(request.store, call.root)
    running = _running_commands()

    def is_wanted(name: str) -> bool:
        recent = _last_used(store, name) > time.time() - request.older_than
        return recent or os.fsencode(store.at(name)) in running or files.is_locked(store.at(".locks", name))

    wanted = {name for name in store.names() if is_wanted(name)}
    wanted |= {other for name in wanted for other in (store.record(name) or Tool()).requires}
    removed, freed = [], files.Freed()
    for name in sorted(set(store.names()) - wanted):
        with contextlib.ExitStack() if request.dry_run else store.lock(name):
            if os.path.lexists(store.at(name)):  # Another node that shares the store may have come first.
                removed.append(_describe(store, name)._replace(size=freed.by(store.at(name))))
            if not request.dry_run:
                files.remove(store.at(name, RECORD))
                files.remove(store.at(name))
    return removed


def _describe(store: Store, name: str) -> Installed:
    record = store.record(name) or Tool("unfinished", size=_weigh(store.at(name))[1])
    return Installed(record.tool, record.version, store.at(name), record.size, _last_used(store, name))


def _last_used(store: Store, name: str) -> float:
    for path in (store.at(name, RECORD), store.at(name)):
        with contextlib.suppress(FileNotFoundError):
            return os.stat(path).st_mtime
    return time.time()


def _running_commands() -> bytes:
    """The arguments and environments of this user's processes, where a build names the tools it uses."""
    text = []
    for process in glob.glob("/proc/[0-9]*"):
        with contextlib.suppress(OSError):
            if os.stat(process).st_uid == os.geteuid():
                for name in ("cmdline", "environ"):
                    with open(os.path.join(process, name), "rb") as file:
                        text.append(file.read())
    return b"\0".join(text)


def _weigh(folder: str) -> Tuple[int, int]:
    """Files and bytes. Hard links to another installation's files take no space of their own."""
    count = size = 0
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != "__pycache__"]
        for name in set(names) - {RECORD}:
            status = os.lstat(os.path.join(parent, name))
            count += 1
            size += status.st_size if status.st_nlink == 1 else 0
    return count, size


def _user() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return str(os.geteuid())
