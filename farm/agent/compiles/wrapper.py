"""What runs in place of a compiler. If anything goes wrong with sharing, it just compiles."""

import contextlib
import hashlib
import os
import re
import resource
import socket
import stat
import struct
import sys
import time
from typing import List, Optional, Sequence

from farm.agent.compiles.calls import ANY_EXECROOT, CompilerCall, Evidence, Ran, Unshareable, in_execroot
from farm.agent.compiles.link import Arrival, BrokerLink, CompileInputs, Finish, Go, socket_address

INSIDE = "FARM_COMPILING"
"""Set for a compiler's children, so that nvcc's gcc and a link's own compiles pass straight through."""
OUT_OF_MEMORY = re.compile(
    rb"Killed signal terminated|: Killed\b|^Killed$|died due to signal 9|signal 9 \[Killed\]"
    rb"|virtual memory exhausted|: out of memory|std::bad_alloc",
    re.MULTILINE,
)
KILLED = 128 + 9
LARGEST_KEPT = 1 << 30
SIZE = struct.Struct(">q")


def main(root: str, tool: str, program: str, *argv: str) -> int:
    """`program` is the real compiler, and `argv` begins with the name that it is to be called by."""
    _undo_pythons_start()
    os.environ[INSIDE] = "1"
    _settle_working_folder()
    with contextlib.closing(_call(tool, program, argv)) as call:
        if call.is_light:
            os.execv(program, list(argv))
        ran = _share(call, _Broker(root))
    sys.stdout.buffer.write(ran.stdout)
    sys.stderr.buffer.write(ran.stderr)
    return ran.status


def _call(tool: str, program: str, argv: Sequence[str]) -> CompilerCall:
    if tool != "nvcc":
        return CompilerCall(tool, program, argv)
    from farm.agent.compiles.nvcc import NvccCall

    return NvccCall(program, argv)


def _undo_pythons_start() -> None:
    """Python replaces the C locale for its children too, which changes the quotes in their warnings."""
    with open("/proc/self/environ", "rb") as file:
        given = dict(it.partition(b"=")[::2] for it in file.read().split(b"\0"))
    os.environb.pop(b"LC_CTYPE", None)
    os.environb.update({name: given[name] for name in given.keys() & {b"LC_CTYPE"}})


def _settle_working_folder() -> None:
    """Debug information names $PWD. Bazel's own C++ rules set it like this, and other rules forget to."""
    named = ANY_EXECROOT if in_execroot() else os.environ.get("PWD", "")
    is_true = os.path.isabs(named) and os.path.isdir(named) and os.path.samefile(named, ".")
    os.environ["PWD"] = named if is_true else os.getcwd()


def _share(call: CompilerCall, broker: "_Broker") -> Ran:
    broker.ask(Arrival(call.tool, call.source, call.output))
    evidence = Evidence(call.source)
    inputs = _read(call, evidence)
    hit = broker.ask(inputs)
    if hit:
        return _unpack(hit, call.outputs)
    for is_first in (True, False):
        began = time.monotonic()
        ran = call.run()
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10
        killed = ran.status == KILLED or bool(ran.status and OUT_OF_MEMORY.search(ran.stderr))
        finish = Finish(ran.status, killed and is_first, time.monotonic() - began, peak)
        if not finish.killed or broker.ask(finish) is None:
            break
    files = b""
    if ran.status or inputs.unshared:
        pass
    elif evidence.has_changed():
        finish = finish._replace(unshared="a source changed while it was compiled")
    elif sum(os.path.getsize(path) for path in call.outputs if os.path.exists(path)) > LARGEST_KEPT:
        finish = finish._replace(unshared="its files take over 1 GiB")
    else:
        files = _pack(ran, call.outputs)
    broker.ask(finish, files)
    return ran


def _read(call: CompilerCall, evidence: Evidence) -> CompileInputs:
    if not call.source:
        return CompileInputs("it is no compile")
    if os.path.lexists(call.output) and not stat.S_ISREG(os.lstat(call.output).st_mode):
        return CompileInputs("it writes to a device, a pipe or a link, which a hit would replace")
    try:
        call.examine(evidence)
        sources = evidence.hash_sources()
    except Unshareable as reason:
        return CompileInputs(str(reason))
    except (OSError, ValueError):
        return CompileInputs("what it reads could not be found out")
    arguments = hashlib.sha256(ascii(evidence.words).encode()).hexdigest()
    return CompileInputs(
        "", arguments, sources, sorted(evidence.programs), os.environ.get("LD_LIBRARY_PATH", "")
    )


def _pack(ran: Ran, outputs: Sequence[str]) -> bytes:
    """Each after its size, which is -1 for a file that the compiler did not write."""
    pieces = [SIZE.pack(len(ran.stdout)), ran.stdout, SIZE.pack(len(ran.stderr)), ran.stderr]
    for path in outputs:
        if os.path.isfile(path):
            with open(path, "rb") as file:
                data = file.read()
            pieces += [SIZE.pack(len(data)), data]
        else:
            pieces.append(SIZE.pack(-1))
    return b"".join(pieces)


def _unpack(packed: bytes, outputs: Sequence[str]) -> Ran:
    pieces: List[Optional[memoryview]] = []
    rest = memoryview(packed)
    while rest:
        (size,) = SIZE.unpack_from(rest)
        end = SIZE.size + max(size, 0)
        pieces.append(rest[SIZE.size : end] if size >= 0 else None)
        rest = rest[end:]
    for path, data in zip(outputs, pieces[2:]):
        if data is not None:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
            with open(path, "wb") as file:
                file.write(data)
    return Ran(0, bytes(pieces[0] or b""), bytes(pieces[1] or b""))


class _Broker:
    """The job's broker, for as long as it answers."""

    def __init__(self, root: str) -> None:
        self._link: Optional[BrokerLink] = None
        with contextlib.suppress(OSError), socket_address(root) as address:
            connection = socket.socket(socket.AF_UNIX)
            connection.connect(address)
            self._link = BrokerLink(connection)

    def ask(self, record: object, payload: bytes = b"") -> Optional[bytes]:
        try:
            if self._link:
                self._link.send(record, payload)
                return self._link.receive(Go)[1]
        except OSError:
            self._link = None
        return None
