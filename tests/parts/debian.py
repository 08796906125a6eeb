"""Real programs for tests that only Debian packages."""

import fcntl
import os
import subprocess
import tempfile
from pathlib import Path

from tests.parts.conda import DOWNLOADS, once

INSTALLED_FIRST = ("systemd", "chromium", "fonts-dejavu-core")
"""On a bare system these rewrite /etc/passwd, which would unmount that of a test's running sshd."""


def install(*packages):
    """Installs those that are missing, which needs root or sudo. One that cannot be had fails the test."""
    DOWNLOADS.mkdir(parents=True, exist_ok=True)
    with open(DOWNLOADS / "apt.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if missing := [package for package in packages if not _is_installed(package)]:
            _apt("update")
            _apt("install", "--yes", "--no-install-recommends", *missing)


def unpack(*packages, alone=False):
    """A folder with the files of these packages and of all that they need. Nothing is installed."""

    def fill(folder):
        for name in ("bin", "sbin", "lib", "lib64"):
            (folder / "usr" / name).mkdir(parents=True)
            (folder / name).symlink_to(f"usr/{name}")
        with open(DOWNLOADS / "apt.lock", "w") as lock, tempfile.TemporaryDirectory() as scratch:
            fcntl.flock(lock, fcntl.LOCK_EX)
            _apt("update")
            wanted = packages if alone else _with_dependencies(packages)
            subprocess.run(["apt-get", "-qq", "download", *wanted], cwd=scratch, check=True)
            for package in Path(scratch).glob("*.deb"):
                script = 'dpkg-deb --fsys-tarfile "$0" | tar -x --keep-directory-symlink'
                subprocess.run(["sh", "-c", script, package], cwd=folder, check=True)

    return once(f"debian-{'-'.join(packages)}", fill)


def _with_dependencies(packages):
    on_an_empty_system = ["-oDir::State::status=/dev/null", "--simulate", "--no-install-recommends"]
    plan = subprocess.check_output(["apt-get", *on_an_empty_system, "install", *packages], text=True)
    return [line.split()[1] for line in plan.splitlines() if line.startswith("Inst ")]


def _apt(*arguments):
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    subprocess.run([*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", *arguments], check=True)


def _is_installed(package):
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}", package]
    return subprocess.run(query, capture_output=True, text=True).stdout == "installed"


if __name__ == "__main__":
    install(*INSTALLED_FIRST)
