"""The part of a log that belongs to one failure."""

from farm.diagnose.sequel import unprefixed
from farm.diagnose.signatures import any_of

_BOUNDARY = (r"^(ERROR|INFO|farm):",)


def own_text(before: bytes, line: bytes, after: bytes) -> bytes:
    """The line, then what Bazel printed with it, so that another action's output gives no clue.

    The header of a failed action comes before its output, or in old releases after it.
    """
    boundary = any_of(_BOUNDARY)
    own = [unprefixed(line)]
    for earlier in map(unprefixed, reversed(before.splitlines())):
        if boundary.search(own[-1]):
            break
        own.append(earlier)
    has_header = own[-1].startswith(b"ERROR:")
    for later in map(unprefixed, after.splitlines()):
        if boundary.search(later):
            if has_header or not later.startswith(b"ERROR:"):
                break
            has_header = True
        own.append(later)
    return b"\n".join(own)
