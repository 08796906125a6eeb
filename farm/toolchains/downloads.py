"""The controller's downloads: checked, resumed, and kept per user, whatever FARM_HOME is.

v1/files/SHA256     a complete, verified file
v1/partial/ID       a download in progress, and its lock
v1/pins/KEY.json    the bundle that an order resolved to
v1/tags/ID          the digest that an image's tag last stood for
v1/tools/           a toolchain store for the programs that the controller itself runs
"""

import contextlib
import dataclasses
import functools
import hashlib
import json
import os
import re
import shutil
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import platformdirs

from farm import web
from farm.errors import FleetError
from farm.parallel import together
from farm.redaction import redact_url
from farm.system import files
from farm.toolchains.bundles import Archive, Bundle, Progress
from farm.units import format_size


class Downloads:
    """The controller's folder of downloads, which threads and controllers share."""

    def __init__(
        self, rewrites: Mapping[str, str] | None = None, folder: Path | None = None, refresh: bool = False
    ) -> None:
        chosen = folder or os.environ.get("FARM_DOWNLOADS") or platformdirs.user_cache_path("farm-downloads")
        self.folder = Path(chosen).expanduser().absolute() / "v1"
        self._rewrites = rewrites or {}
        self.refresh = refresh
        """Only the pins made through this object count, so each order is resolved again, once."""
        self._fresh: set[str] = set()
        self.foreseen: dict[str, Bundle] = {}
        """By order, what a look-up has just resolved, so that installing need not ask again."""
        self.digests: dict[str, str] = {}
        """By reference, the images that were looked up through this object."""
        self.given_up: set[str] = set()
        """The keys of orders that failed and have a substitute, so that no later cell waits for them."""

    def at(self, kind: str, name: str) -> Path:
        (self.folder / kind).mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.folder / kind / name

    def lock(self, name: str) -> contextlib.AbstractContextManager[None]:
        """Against other threads and other controllers alike."""
        return files.locked(str(self.at("partial", f"{name}.lock")))

    def rewritten(self, url: str) -> str:
        prefix = max((prefix for prefix in self._rewrites if url.startswith(prefix)), key=len, default=None)
        return url if prefix is None else self._rewrites[prefix] + url.removeprefix(prefix)

    def pinned(self, key: str) -> Bundle | None:
        data = files.read_json(str(self.folder / "pins" / f"{key}.json"))
        return Bundle.from_json(data) if data and (key in self._fresh or not self.refresh) else None

    def pin(self, key: str, bundle: Bundle) -> None:
        files.write_text(str(self.at("pins", f"{key}.json")), json.dumps(dataclasses.asdict(bundle)))
        self._fresh.add(key)

    def unpin(self, key: str) -> None:
        self.at("pins", f"{key}.json").unlink(missing_ok=True)

    def path(self, archive: Archive) -> Path:
        return Path(archive.path) if archive.path else self.folder / "files" / archive.sha256.lower()

    def read(self, url: str, limit: int = 16 << 20) -> bytes:
        """A small document, such as a manifest."""
        return web.read(self.rewritten(url), limit)

    def size(self, url: str) -> int:
        return web.size(self.rewritten(url))

    def fetch(self, url: str, sha256: str | None, progress: Progress = lambda text: None) -> Archive:
        """Downloads a file whose size, and perhaps checksum, is not known beforehand."""
        name = redact_url(url).rpartition("/")[2]
        path = self._fetch(url, sha256, _Meter(name, 0, progress))
        return Archive(name=name, sha256=path.name, size=path.stat().st_size, url=url)

    def fetch_all(self, archives: Sequence[Archive], title: str, progress: Progress) -> None:
        missing = sorted((a for a in archives if not self.path(a).exists()), key=lambda a: -a.size)
        meter = _Meter(title, sum(archive.size for archive in missing), progress)
        together([functools.partial(self._fetch, a.url or "", a.sha256, meter) for a in missing], meter.stop)

    def adopt(self, path: Path) -> Archive:
        """Takes over a file that another program fetched."""
        archive = Archive(name=path.name, sha256=files.sha256(str(path)), size=path.stat().st_size)
        shutil.move(path, self.at("files", archive.sha256))
        return archive

    def _fetch(self, url: str, sha256: str | None, meter: "_Meter") -> Path:
        sha256 = sha256 and sha256.lower()
        if sha256 and not re.fullmatch("[0-9a-f]{64}", sha256):
            raise FleetError(f"{sha256[:80]!r} is not a SHA-256 checksum", place=redact_url(url))
        identity = sha256 or "url-" + hashlib.sha256(url.encode()).hexdigest()
        url = self.rewritten(url)
        with self.lock(identity):
            if sha256 and self.at("files", sha256).exists():
                return self.at("files", sha256)
            partial = self.at("partial", identity)
            if not sha256:  # Nothing would show that the file had changed since the first part came.
                partial.unlink(missing_ok=True)
            resumed = partial.exists()
            web.download(url, partial, meter.add)
            found = files.sha256(str(partial))
            if sha256 and found != sha256 and resumed:
                partial.unlink()
                web.download(url, partial, meter.add)
                found = files.sha256(str(partial))
            if sha256 and found != sha256:
                size = partial.stat().st_size
                partial.unlink()
                raise FleetError(
                    f"its checksum is {found} ({format_size(size)}), but should be {sha256}",
                    place=redact_url(url),
                    remedy="The file there is cut short or was changed. Nothing was installed from it.",
                )
            return partial.replace(self.at("files", found))


class _Meter:
    """Adds up the downloads of several threads and can stop them."""

    def __init__(self, title: str, total: int, progress: Progress) -> None:
        self._title, self._total, self._progress = title, total, progress
        self._done = 0
        self._reported = time.monotonic() - 1
        self._stopped = False
        self._lock = threading.Lock()

    def stop(self) -> None:
        self._stopped = True

    def add(self, size: int) -> None:
        with self._lock:
            if self._stopped:
                raise FleetError("the download was stopped")
            self._done += size
            if time.monotonic() - self._reported > 2:
                self._reported = time.monotonic()
                total = f" of {format_size(self._total)}" if self._total else ""
                self._progress(f"downloading {self._title}: {format_size(self._done)}{total}")
