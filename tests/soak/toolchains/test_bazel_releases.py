import subprocess

import pytest

from tests.parts.bazel import bazel_command


@pytest.mark.parametrize("version", ["4.2.2", "5.4.1", "6.5.0", "7.7.1", "8.7.0", "9.0.0"])
def test_each_of_condas_bazels_starts_with_no_path(version, tmp_path):
    workspace = tmp_path / "work"
    workspace.mkdir()
    (workspace / "WORKSPACE").touch()
    command = [*bazel_command(version), "--batch", f"--output_user_root={tmp_path}/out", "version"]
    env = {"HOME": str(tmp_path), "USER": "tests"}
    assert f"Build label: {version}" in subprocess.check_output(command, env=env, cwd=workspace, text=True)
