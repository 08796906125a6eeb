"""Real programs for tests, installed from conda-forge once per machine."""

import asyncio
import hashlib
import os
import shutil
import time
from pathlib import Path

import platformdirs

from farm.system.files import locked

DOWNLOADS = Path(os.environ.get("FARM_TEST_CACHE") or platformdirs.user_cache_path("farm-tests"))


def once(name, fill):
    """The folder of this name, which `fill` makes unless an earlier run has."""
    folder = DOWNLOADS / "parts" / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with locked(f"{folder}.lock"):
        if not (folder / ".complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            fill(folder)
            (folder / ".complete").touch()
    return folder


def install(*specs):
    """The prefix that holds these packages. A package that cannot be had fails the test."""

    def fill(prefix):
        asyncio.run(_install(specs, prefix))
        time.sleep(0.1)  # Python aborts if it exits while rattler's thread is still handing over.

    name = specs[0].split("=")[0].split()[0]
    return once(f"{name}-{hashlib.sha256(repr(specs).encode()).hexdigest()[:8]}", fill)


async def _install(specs, prefix):
    import rattler

    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)
