import contextlib
import secrets

import pytest

from tests.parts.minio import minio
from tests.parts.project import Project
from tests.parts.workbench import script


@pytest.fixture(scope="module")
def running_minio(tmp_path_factory):
    with minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def s3(running_minio, monkeypatch):
    """With a prefix of this test's own, and keys for this process too."""
    running_minio.start()
    running_minio.prefix = secrets.token_hex(4)
    for name, value in running_minio.env.items():
        monkeypatch.setenv(name, value)
    return running_minio


@pytest.fixture
def controller(tmp_path, s3):
    """Makes a controller with an empty home, which names the shared history."""
    with contextlib.ExitStack() as stack:

        def make(name, nodes=1):
            project = stack.enter_context(Project(tmp_path / name))
            project.env["LOGNAME"] = name
            project.local_fleet(nodes, history=s3.url)
            return project

        yield make


@pytest.fixture
def matrix(tmp_path):
    """Makes a matrix whose cells run a script, and need no Bazel."""
    (tmp_path / "source").mkdir()
    (tmp_path / "source" / "WORKSPACE").touch()
    bazel = script(tmp_path / "bazel", "echo bazel 7.7.1")

    def make(steps, modes=("opt",)):
        return {
            "name": "kernels",
            "source": str(tmp_path / "source"),
            "matrix": {"mode": list(modes)},
            "toolchain": {"bazel": {"from": str(bazel)}},
            "env": {"MODE": "${{ matrix.mode }}"},
            "steps": f'{steps}\necho "built $MODE" > out.txt',
            "artifacts": ["out.txt"],
        }

    return make
