import contextlib
import os

import pytest

from farm.config.fleet import Fleet, NodeSpec
from farm.nodes.node import Node
from tests.parts.project import Project


@pytest.fixture
def node(tmp_path):
    spec = NodeSpec(name="here", local=True, root=str(tmp_path / "node"), toolchains=str(tmp_path / "store"))
    with contextlib.closing(Node.open(spec, Fleet())) as opened:
        yield opened


@pytest.fixture
def put_on_path(tmp_path, monkeypatch):
    """Gives local nodes a program that is a shell script."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def put(name, script):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)

    return put


@pytest.fixture
def project(tmp_path):
    with Project(tmp_path) as project:
        yield project
