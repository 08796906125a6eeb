"""One call from the controller: a JSON line and any upload on stdin, frames on stdout."""

import importlib
import os
import struct
import sys
from typing import Any, BinaryIO, Callable, Dict

from farm.system.files import from_json, to_json

Json = Dict[str, Any]

SERIES = "series"
"""In place of an operation: each line names one, with no upload. It saves starting Python again."""
FRAME_HEADER = struct.Struct(">cI")
EVENT, DATA, REPLY, ERROR = b"E", b"D", b"R", b"X"


class Refusal(Exception):
    """An operation cannot go on. `bad_input` says that no other node would do better."""

    def __init__(self, cause: str, remedy: str = "", bad_input: bool = False) -> None:
        super().__init__(cause)
        self.remedy = remedy
        self.bad_input = bad_input


class Call:
    def __init__(self, root: str, upload: BinaryIO, output: BinaryIO) -> None:
        self.root = root
        self.upload = upload
        self._output = output

    def event(self, event: Json) -> None:
        self.send(EVENT, to_json(event))

    def write(self, data: bytes) -> int:
        """Streams bytes to the controller, so a call can stand in for a file."""
        self.send(DATA, data)
        return len(data)

    def send(self, kind: bytes, body: bytes) -> None:
        self._output.write(FRAME_HEADER.pack(kind, len(body)) + body)
        self._output.flush()


def main(root: str, name: str, *arguments: str) -> None:
    """Serves one call of an operation, or a series. Given arguments, runs a function as a program."""
    if arguments:
        sys.exit(_find(name)(root, *arguments))
    # Frames get a descriptor of their own, so that nothing a child process prints can corrupt them.
    call = Call(root, sys.stdin.buffer, os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)
    if name != SERIES:
        _serve(_find(name), from_json(call.upload.readline()), call)
        return
    for line in call.upload:
        message = from_json(line)
        operation = _find(message["operation"])
        if os.fork() == 0:  # So that no call sees another's umask, folder or threads.
            status = 1
            try:
                _serve(operation, message["request"], call)
                status = 0
            finally:
                os._exit(status)
        if os.wait()[1]:
            sys.exit(1)


def _find(name: str) -> Any:
    module, _, function = name.rpartition(".")
    return getattr(importlib.import_module("farm.agent." + module), function)


def _serve(operation: Callable[[Json, Call], Json], request: Json, call: Call) -> None:
    try:
        reply = operation(request, call)
    except Refusal as refusal:
        error = {"cause": str(refusal), "remedy": refusal.remedy, "bad_input": refusal.bad_input}
    except OSError as failure:
        error = {"cause": str(failure), "remedy": "`farm doctor` checks the node's disk and permissions."}
    except Exception:
        import traceback

        error = {"cause": traceback.format_exc(), "remedy": "This is a bug in farm. Please report it."}
    else:
        call.send(REPLY, to_json(reply))
        return
    call.send(ERROR, to_json(error))
