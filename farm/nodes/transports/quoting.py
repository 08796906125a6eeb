"""Gets arguments through a login shell unchanged, be it sh, csh or fish."""

import os
import re

from farm.errors import BadInput

MAX_COMMAND = 120_000
"""Linux takes no single argument above 128 KiB, and sshd passes the whole command as one."""


def through_login_shell(script: str) -> str:
    """A command line that has `sh` run `script`.

    Shells disagree about quotes, newlines, `!` and backslashes, so those travel as printf's octal escapes.
    """
    escaped = re.sub(rb"[^\w ./,:=+@;()<>&-]", lambda byte: b"\\%03o" % byte[0][0], os.fsencode(script))
    if len(escaped) > MAX_COMMAND:
        cause = (
            f"the command takes {len(escaped):,} bytes once quoted, and SSH carries at most {MAX_COMMAND:,}"
        )
        raise BadInput(cause, remedy="Put it in a file on the node, or send it on stdin.")
    return f"""exec sh -c 'eval "$(printf "{escaped.decode()}")"'"""
