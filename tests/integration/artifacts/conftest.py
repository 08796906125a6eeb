import pytest

from tests.parts.workbench import script


@pytest.fixture
def scripts(project):
    """A matrix for steps that never build with Bazel, on one node."""
    project.local_fleet(1)
    project.write("source/WORKSPACE", "")
    bazel = script(project.folder / "bazel", "echo bazel 7.7.1")
    return {"source": "source", "toolchain": {"bazel": {"from": str(bazel)}}}
