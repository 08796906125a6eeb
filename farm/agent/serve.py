"""The agent's entry point: `python3 AGENT ROOT NAME [ARGUMENT...]`."""

import gc
import importlib
import os
import sys
from typing import Any, List

from farm.agent.protocol.operation import ERROR, REPLY, SERIES, Call, ErrorReply, Operation, Refusal, dumps


def main(root: str, name: str, *arguments: str) -> None:
    """Serves one call of an operation, or a series. Given arguments, runs a function as a program."""
    gc.set_threshold(50_000)  # Start-up makes many objects and little garbage.
    if arguments:
        sys.exit(_find(name)(root, *arguments))
    # Frames get a descriptor of their own, so that nothing a child process prints can corrupt them.
    call: Call[Any] = Call(root, sys.stdin.buffer, os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)
    if name != SERIES:
        _serve(name, call.upload.readline(), call)
        return
    for line in call.upload:
        named, _, request = line.partition(b" ")
        _find(named.decode())  # Imported here, it stays imported for the next call.
        if os.fork() == 0:  # So that no call sees another's umask, folder or threads.
            status = 1
            try:
                _serve(named.decode(), request, call)
                status = 0
            finally:
                os._exit(status)
        if os.wait()[1]:
            sys.exit(1)


def program(root: str, name: str, *arguments: str) -> List[str]:
    """The command line that runs one of this agent's functions."""
    return [sys.executable, "-I", "-S", sys.argv[0], root, name, *arguments]


def _find(name: str) -> Any:
    module, _, function = name.rpartition(".")
    return getattr(importlib.import_module("farm.agent." + module), function)


def _serve(name: str, request: bytes, call: Call[Any]) -> None:
    try:
        _find(name)  # Importing its module registers it.
        operation = Operation.served[name]
        reply = operation.handler(operation.read_request(request), call)
    except Refusal as refusal:
        error = ErrorReply(str(refusal), refusal.remedy, refusal.bad_input)
    except OSError as failure:
        error = ErrorReply(str(failure), "`farm doctor` checks the node's disk and permissions.")
    except Exception:
        import traceback

        error = ErrorReply(traceback.format_exc(), "This is a bug in farm. Please report it.")
    else:
        call.send(REPLY, dumps(reply))
        return
    call.send(ERROR, dumps(error))
