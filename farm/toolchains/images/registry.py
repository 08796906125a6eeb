"""An image in a registry. crane speaks to it, with the logins and credential helpers that Docker has."""

import contextlib
import functools
import re
import shutil
import subprocess
from typing import IO

from farm.config.fleet import Fleet, NodeSpec
from farm.errors import BadInput, FleetError
from farm.nodes.node import Node
from farm.redaction import redact
from farm.toolchains.downloads import Downloads
from farm.toolchains.site import Site
from farm.toolchains.sources.conda import Conda

PATIENCE = 60
"""Seconds, for all but a layer."""
LOG_IN = "Check the name, and log in with `docker login` or `crane auth login`."
REFUSALS = {
    r"UNAUTHORIZED|DENIED|\b40[13] (Unauthorized|Forbidden)": LOG_IN,
    r"(MANIFEST|NAME|BLOB)_UNKNOWN|\b404 Not Found|could not parse reference": "Check the name and the tag.",
}


class Registry:
    """Reads one repository's blobs by their digests."""

    def __init__(self, reference: str, conda_mirror: str | None, downloads: Downloads) -> None:
        self._reference, self._conda_mirror, self._downloads = reference, conda_mirror, downloads
        self._repository = re.sub(r"(:[^/:@]+)?(@.*)?$", "", reference, count=1)

    def digest(self) -> str:
        return self._reference.partition("@")[2] or self._run("digest", self._reference).decode().strip()

    def manifest(self, digest: str) -> bytes:
        return self._run("manifest", f"{self._repository}@{digest}")

    def copy_blob(self, digest: str, target: IO[bytes]) -> None:
        self._run("blob", f"{self._repository}@{digest}", target)

    def _run(self, command: str, reference: str, target: IO[bytes] | None = None) -> bytes:
        try:
            done = subprocess.run(
                [self._crane, command, reference],
                stdin=subprocess.DEVNULL,
                stdout=target or subprocess.PIPE,
                stderr=subprocess.PIPE,
                timeout=None if target else PATIENCE,
            )
        except subprocess.TimeoutExpired:
            raise FleetError(f"the registry did not answer in {PATIENCE} s") from None
        if not done.returncode:
            return done.stdout
        said = redact(done.stderr.decode(errors="replace").rpartition("Error: ")[2].strip()[:1000])
        for pattern, remedy in REFUSALS.items():
            if re.search(pattern, said):
                raise BadInput(f"the registry refused: {said}", remedy=remedy)
        raise FleetError(
            f"it could not be pulled: {said}", remedy="Check that the controller reaches the registry."
        )

    @functools.cached_property
    def _crane(self) -> str:
        """The user's own, or else conda-forge's, in a store among the controller's downloads."""
        if own := shutil.which("crane"):
            return own
        folder = str(self._downloads.at("tools", "store"))
        spec = NodeSpec(name="controller", local=True, root=f"{folder}-agent", toolchains=folder)
        with contextlib.closing(Node.open(spec, Fleet())) as node:
            site = Site(node, self._downloads, {}, lambda _: None)
            return site.get(Conda(self._conda_mirror, site.machine).program("crane")).programs[0]
