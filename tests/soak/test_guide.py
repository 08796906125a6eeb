"""The guide, word for word, from an empty home: each of its files is written and each command is run."""

import os
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from tests.parts.loopback import free_port, is_listening, wait_until
from tests.parts.minio import minio
from tests.parts.project import Project
from tests.parts.sshd import sshd
from tests.parts.wheels import serve_publicly
from tests.parts.workbench import script

ROOT = Path(__file__).parents[2]
WHO = {
    f"GIT_{role}_{key}": "builds@example.com" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")
}


@pytest.fixture
def project(tmp_path):
    with Project(tmp_path) as project:
        yield project


def guide_as_a_script(yours):
    """`yours` replaces what the guide leaves to its reader."""
    lines = []
    for kind, block in re.findall(r"```(sh|yaml)\n(.*?)```", (ROOT / "docs/guide.md").read_text(), re.DOTALL):
        lines.append(block if kind == "sh" else f"cat > {block.split()[1]} <<'END'\n{block}END\n")
    text = "".join(lines)
    for theirs, own in yours.items():
        assert theirs in text
        text = text.replace(theirs, own)
    return text


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("installed_from", ["a wheel", "a git URL"])
def test_the_guide_leads_to_a_published_index_and_the_teams_pages(project, installed_from):
    (home := project.folder / "me").mkdir()
    subprocess.run(["git", "clone", "--quiet", ROOT, home / "farm"], check=True)
    source = f"git+file://{home}/farm"
    if installed_from == "a wheel":
        subprocess.run(
            [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "./farm"], cwd=home, check=True
        )
        (source,) = map(str, home.glob("*.whl"))
    port, log = free_port(), project.folder / "terminal"
    with minio(project.folder / "minio") as s3, sshd(project.folder / "sshd", ["node1", "node2"]) as server:
        # OpenSSH takes its settings from the account's real home, whatever HOME says.
        script(project.folder / "bin/ssh", f'exec /usr/bin/ssh -F {server.ssh_config} "$@"')
        text = guide_as_a_script(
            {
                "install ./farm": f"install {source}",
                "https://my-bucket.s3.amazonaws.com/wheels": serve_publicly(s3, "wheels"),
                "my-bucket": s3.bucket,
                ":8080": f":{port}",
            }
        )
        env = {name: value for name, value in os.environ.items() if not name.startswith(("FARM_", "XDG_"))}
        env |= {**s3.env, **WHO, "HOME": str(home), "PATH": f"{project.folder}/bin:{env['PATH']}"}
        with log.open("w") as output:
            shell = subprocess.Popen(["bash", "-exc", text], cwd=home, env=env, stdout=output, stderr=output)
        wait_until(lambda: is_listening(port) or shell.poll() is not None, "the pages", 1700)
        assert shell.poll() is None, log.read_text()[-4000:]
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/") as page:
            assert "kernels-release" in page.read().decode()
    assert "\n2.0\n" in log.read_text()
