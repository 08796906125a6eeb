"""Bazel's execution logs: which ones a cell has, and either format read as a stream of actions."""

import gzip
import hashlib
import io
import itertools
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from farm.agent.protocol.bazel import CONDENSED_LOG

if TYPE_CHECKING:
    from farm.cache.wire import execution_log_pb2 as wire

COMPACT = ".compact.zst"
MAX_ENTRY = 256 << 20

_INVOCATION = b"\x12"  # The tag of the entry that heads a compact log.
_READ_SIZE = 1 << 20


class File(NamedTuple):
    """An action read or wrote this file, with this content."""

    path: str
    hash: str


@dataclass(frozen=True, eq=False, slots=True)
class Inputs:
    """Bazel's nested set. Actions share most of theirs, so what is worked out for one serves them all."""

    files: tuple[File, ...] = ()
    sets: tuple["Inputs", ...] = ()


@dataclass(frozen=True, kw_only=True, slots=True)
class ActionCommand:
    """An action ran with these arguments, variables and inputs."""

    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    platform: dict[str, str] = field(default_factory=dict)
    inputs: Inputs = Inputs()


_NO_COMMAND = ActionCommand()


@dataclass(frozen=True, kw_only=True, slots=True)
class Action:
    """Bazel ran this action, or fetched its result from the cache."""

    target: str
    mnemonic: str
    outputs: tuple[File, ...]
    identity: str
    """The same wherever this action ran or was fetched."""
    keyed: bool = True
    """Whether `identity` is Bazel's cache key, and not a stand-in made from what the log shows."""
    cached: bool = False
    failed: bool = False
    seconds: float = 0
    """For a cached action, what the result's metadata says."""
    command: ActionCommand = _NO_COMMAND

    @property
    def output(self) -> str:
        """The one that a person would name: the object, and not its list of headers."""
        return min(
            (file.path for file in self.outputs), key=lambda path: (path.endswith(".d"), path), default=""
        )


def read_actions(log: Path, *, commands: bool = False) -> Iterator[Action]:
    """In the order in which they finished, as far as the log goes: a killed Bazel leaves half an entry."""
    import zstandard
    from google.protobuf.message import DecodeError  # Light, unlike the message classes.

    try:
        with gzip.open(log) if log.suffix == ".gz" else log.open("rb") as file:
            stream: Any = file
            if COMPACT in log.name:
                stream = zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True)
            entries = _entries(stream)
            # The log of a build with nothing to do ends here, before the slow import of the message classes.
            if first := next((entry for entry in entries if not entry.startswith(_INVOCATION)), None):
                entries = itertools.chain([first], entries)
                if COMPACT in log.name or CONDENSED_LOG in log.name:
                    yield from _compact(entries, commands, has_keys=COMPACT in log.name)
                else:
                    yield from _binary(entries, commands)
    except (OSError, EOFError, zlib.error, zstandard.ZstdError, DecodeError):
        return


def _entries(stream: io.BufferedIOBase) -> Iterator[bytes]:
    """Each is preceded by its length, as a varint."""
    data, position = b"", 0
    while True:
        size = shift = 0
        start = position
        while start < len(data) and shift < 35:
            byte = data[start]
            size, shift, start = size | (byte & 0x7F) << shift, shift + 7, start + 1
            if byte < 0x80:
                break
        else:
            size = 1
        if size > MAX_ENTRY or shift > 28:
            return
        if start + size <= len(data):
            position = start + size
            yield data[start:position]
        elif more := _read_at_least(stream, start + size - len(data)):
            data, position = data[position:] + more, 0
        else:
            return


def _read_at_least(stream: io.BufferedIOBase, size: int) -> bytes:
    """In small steps, since a decompressor that meets the cut drops all that the same call had unpacked."""
    pieces = []
    while size > 0 and (piece := stream.read1(_READ_SIZE)):
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)


def _compact(entries: Iterable[bytes], commands: bool, *, has_keys: bool) -> Iterator[Action]:
    from farm.cache.wire.execution_log_pb2 import ExecLogEntry

    files: dict[int, File] = {}
    sets: dict[int, Inputs] = {}
    for entry in map(ExecLogEntry.FromString, entries):
        match entry.WhichOneof("type"):
            case "file":
                files[entry.id] = _file(entry.file)
            case "directory":
                files[entry.id] = File(entry.directory.path, _hash(map(_file, entry.directory.files)))
            case "symlink":
                files[entry.id] = File(entry.symlink.path, entry.symlink.target_path)
            case "runfiles_tree" if commands:
                sets[entry.id] = sets.get(entry.runfiles_tree.input_set_id, Inputs())
            case "input_set" if commands:
                ids = [*entry.input_set.input_ids, *entry.input_set.set_ids]
                sets[entry.id] = Inputs(
                    tuple(files[id] for id in ids if id in files), tuple(sets[id] for id in ids if id in sets)
                )
            case "spawn":
                spawn = entry.spawn
                outputs = [files.get(output.id) or File(output.missing_path, "") for output in spawn.outputs]
                inputs = sets.get(spawn.input_set_id, Inputs()) if commands else None
                identity = spawn.digest.hash or _hash(outputs)  # An action that is not cacheable has no key.
                seconds = _seconds(spawn.metrics.execution_wall_time)
                yield _action(spawn, outputs, seconds, inputs, identity, has_keys)


def _binary(entries: Iterable[bytes], commands: bool) -> Iterator[Action]:
    from farm.cache.wire import execution_log_pb2 as wire

    class Files(dict[bytes, File]):
        """This table decodes each file once, however many actions read it."""

        def __missing__(self, encoded: bytes) -> File:
            return self.setdefault(encoded, _file(wire.File.FromString(encoded)))

    files = Files()
    for spawn in map(wire.SpawnExec.FromString, entries):
        outputs = list(map(_file, spawn.outputs)) or [File(path, "") for path in spawn.listed_outputs]
        seconds = _seconds(spawn.metrics.execution_wall_time) or _seconds(spawn.walltime)
        inputs = Inputs(tuple(map(files.__getitem__, spawn.inputs))) if commands else None
        if outputs:
            yield _action(spawn, outputs, seconds, inputs, _stand_in_key(spawn), has_keys=False)


def _stand_in_key(spawn: "wire.SpawnExec") -> str:
    """Bazel 6 logs the real key only for cache hits, and older versions never do."""
    command = [*spawn.args], _pairs(spawn.env), _pairs(spawn.platform.properties), [*spawn.listed_outputs]
    return hashlib.sha256(b"".join([repr(command).encode(), *spawn.inputs])).hexdigest()


def _action(
    spawn: "wire.SpawnExec | wire.ExecLogEntry.Spawn",
    outputs: Iterable[File],
    seconds: float,
    inputs: Inputs | None,
    identity: str,
    has_keys: bool,
) -> Action:
    command = _NO_COMMAND
    if inputs is not None:
        env, platform = _pairs(spawn.env), _pairs(spawn.platform.properties)
        command = ActionCommand(
            args=tuple(map(sys.intern, spawn.args)), env=env, platform=platform, inputs=inputs
        )
    return Action(
        target=spawn.target,
        mnemonic=spawn.mnemonic,
        outputs=tuple(outputs),
        identity=identity,
        keyed=has_keys and identity == spawn.digest.hash,
        cached=spawn.cache_hit,
        failed=bool(spawn.status),
        seconds=seconds,
        command=command,
    )


def _file(file: "wire.File") -> File:
    return File(file.path, file.digest.hash)


def _hash(files: Iterable[File]) -> str:
    return hashlib.sha256(repr(sorted(files)).encode()).hexdigest()


def _pairs(pairs: Iterable["wire.Pair"]) -> dict[str, str]:
    return {sys.intern(pair.name): sys.intern(pair.value) for pair in pairs}


def _seconds(duration: "wire.Duration") -> float:
    return max(0.0, duration.seconds + duration.nanos / 1e9)


@dataclass(frozen=True)
class Logs:
    """These execution logs were brought back for one cell."""

    own: tuple[Path, ...]
    """Of the cell's Bazel calls, in order."""
    helpers: tuple[Path, ...]
    """Of the nodes that joined it."""
    size: int

    @classmethod
    def find(cls, folder: Path) -> "Logs":
        try:
            sizes = {log: size for log in folder.glob("actions-*") if (size := log.stat().st_size)}
        except OSError:
            sizes = {}
        logs = sorted(sizes, key=lambda log: ([int(n) for n in re.findall(r"\d+", log.name)], log.name))
        helpers = tuple(log for log in logs if log.name.startswith("actions-helper-"))
        return cls(tuple(log for log in logs if log not in helpers), helpers, sum(sizes.values()))


def actions_in(logs: Iterable[Path], *, commands: bool = False) -> Iterator[Action]:
    for log in logs:
        yield from read_actions(log, commands=commands)
