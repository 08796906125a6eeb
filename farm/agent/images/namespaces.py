"""Whether this user may make the namespaces that running an image takes, and if not, how to allow it."""

import contextlib
import os
from typing import Optional

from farm.agent.protocol.images import FIND_HINDRANCE, Hindrance
from farm.agent.protocol.operation import Call, Refusal
from farm.agent.toolchains import find

SETTINGS = (
    ("user.max_user_namespaces", "0", "15000"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
)
"""Each with the value that forbids user namespaces, and one that allows them."""


@FIND_HINDRANCE.serves
def find_hindrance(request: None, call: Call[None]) -> Optional[Hindrance]:
    """The node's own bubblewrap is asked if it has one, since that may have rights of its own."""
    bwrap, unshare = (find.which(name, find.search_path()) for name in ("bwrap", "unshare"))
    trials = [[bwrap, "--unshare-user-try", "--dev-bind", "/", "/", "true"]] if bwrap else []
    if unshare and not bwrap:
        trials = [[unshare, *user, "--mount", "true"] for user in (["--user", "--map-root-user"], [])]
    for trial in trials:
        with contextlib.suppress(Refusal):
            find.run(trial)
            return None
    return Hindrance("it forbids user namespaces, which `image` needs", _remedy()) if trials else None


def _remedy() -> str:
    for name, forbids, allows in SETTINGS:
        with contextlib.suppress(OSError), open(os.path.join("/proc/sys", *name.split("."))) as file:
            if file.read().strip() == forbids:
                return f"Run `sudo sysctl {name}={allows}` there, and keep that setting in /etc/sysctl.d."
    return "If the node is itself a container, start it with `--security-opt seccomp=unconfined`."
