"""The whole playbook: the driver's role too, and a cache that starts."""

import os
import re
import subprocess
import zipfile

import pytest

from tests.parts.loopback import free_port, is_listening, wait_until
from tests.parts.overlay import overlaid_machine
from tests.parts.playbook import is_enabled, playbook_command, run
from tests.parts.web import serve

KEYRING = "/usr/share/keyrings/cuda-archive-keyring.gpg"


@pytest.fixture
def nvidia_mirror(tmp_path):
    """An apt repository with NVIDIA's package names, but no driver in them."""
    folder = tmp_path / "nvidia"
    with serve(folder) as site:
        sources = {
            "etc/apt/sources.list.d/cuda.list": f"deb [trusted=yes signed-by={KEYRING}] {site.url} /\n"
        }
        unit = "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n"
        index = [
            make_deb(folder, "cuda-keyring", sources),
            make_deb(folder, "nvidia-open-580", {"usr/lib/systemd/system/nvidia-persistenced.service": unit}),
            make_deb(folder, f"linux-headers-{os.uname().release}".lower(), {}),
        ]
        (folder / "Packages").write_text("\n".join(index))
        yield site.url


def make_deb(folder, name, files):
    """Returns its entry for the repository's index."""
    control = f"Package: {name}\nVersion: 1.1-1\nArchitecture: all\nMaintainer: test\nDescription: test\n"
    for path, text in {"DEBIAN/control": control, **files}.items():
        (folder / name / path).parent.mkdir(0o755, parents=True, exist_ok=True)
        (folder / name / path).write_text(text)
    deb = folder / f"{name}_1.1-1_all.deb"
    run("dpkg-deb", "--root-owner-group", "--build", folder / name, deb)
    return (
        f"{control}Filename: {deb.name}\nSize: {deb.stat().st_size}\nSHA256: {run('sha256sum', deb)[:64]}\n"
    )


def test_every_role_runs_once_and_a_rebuilt_wheel_replaces_the_old(nvidia_mirror, tmp_path):
    port = free_port()
    (tmp_path / "token").write_text("a-token-for-this-test\n")
    playbook = playbook_command(
        tmp_path,
        ["farm_nodes", "farm_gpu_nodes", "farm_cache"],
        nvidia_driver_repository=nvidia_mirror,
        cache_listen=f"127.0.0.1:{port}",
        cache_token_file=str(tmp_path / "token"),
    )
    with overlaid_machine(tmp_path / "machine") as there:
        run(*there, "sh", "-c", f"echo 'deb {nvidia_mirror} /' > /etc/apt/sources.list.d/by-hand.list")
        assert "Reboot this node" in run(*there, *playbook)
        assert "changed=0 " in run(*there, *playbook)
        assert is_enabled(there, "nvidia-persistenced")
        assert_the_unit_serves(there, port)

        with zipfile.ZipFile(next(tmp_path.glob("dist/farm-*.whl")), "a") as wheel:
            wheel.writestr("farm/rebuilt.py", "")
        run(*there, *playbook, "--tags=cache")
        run(*there, "/usr/local/lib/farm/venv/bin/python", "-c", "import farm.rebuilt")


def assert_the_unit_serves(there, port):
    """Starts the installed unit's command as systemd would: as its user, with its settings."""
    unit = run(*there, "cat", "/etc/systemd/system/farm-cache.service")
    user, command = (re.search(f"^{key}=(.*)", unit, re.MULTILINE)[1] for key in ("User", "ExecStart"))
    load = "set -a; . /etc/farm/cache.env"
    serve = f"{load}; exec setpriv --reuid={user} --regid={user} --clear-groups {command}"
    with subprocess.Popen([*there, "sh", "-ec", serve]) as server:
        try:
            wait_until(lambda: is_listening(port) or server.poll() is not None, "the cache")
            assert server.poll() is None
        finally:
            server.terminate()
