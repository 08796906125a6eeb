"""Each file of deploy/ passes its own tool's check, and agrees with the others and with farm."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import click
import pytest
from ruamel.yaml import YAML

from farm.cli.main import farm
from tests.parts import conda, debian
from tests.parts.prometheus import promtool

HERE = Path(__file__).parent
DEPLOY = HERE.parents[2] / "deploy"


def parsed(arguments):
    """The options of a farm command line, which fails if farm would refuse it."""
    command, options = farm, list(arguments)
    while isinstance(command, click.Group):
        command = command.get_command(None, options.pop(0))
    return command.make_context("farm", options).params


def compose(folder, *more, **settings):
    program = conda.install("docker-compose") / "bin" / "docker-compose"
    command = [
        program,
        "--file",
        DEPLOY / "compose.yaml",
        *(argument for file in more for argument in ("--file", DEPLOY / file)),
        "--env-file",
        os.devnull,
        "config",
        "--format=json",
    ]
    return subprocess.run(command, env={"HOME": str(folder), **settings}, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    """With the settings that the manual tells a user to write."""
    home = tmp_path_factory.mktemp("compose")
    manual = (DEPLOY.parent / "docs" / "deploy.md").read_text()
    (script,) = re.findall(r"```sh\n(cd deploy\n.*?)docker compose up", manual, re.DOTALL)
    script += re.findall(r"```sh\n(cat >> \.env.*?)docker compose", manual, re.DOTALL)[0]
    (home / "deploy").mkdir()
    subprocess.run(["sh", "-ec", script], cwd=home, env={"HOME": str(home), "PATH": os.defpath}, check=True)
    settings = dict(line.split("=") for line in (home / "deploy" / ".env").read_text().split())
    done = compose(home, "compose.team.yaml", **settings)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def test_promtool_accepts_the_configuration():
    promtool("check", "config", DEPLOY / "prometheus" / "prometheus.yml")


def test_each_alert_fires_when_it_should_and_only_then():
    promtool("test", "rules", HERE / "alerts_test.yml")


def test_compose_has_no_default_password(tmp_path):
    done = compose(tmp_path)
    assert done.returncode != 0
    assert "see docs/deploy.md" in done.stderr


def test_compose_publishes_on_loopback_only_and_mounts_what_exists(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {
        "127.0.0.1"
    }
    mounts = [volume for service in services.values() for volume in service["volumes"]]
    assert all(Path(mount["source"]).exists() for mount in mounts if mount["type"] == "bind")


def test_prometheus_scrapes_the_ports_that_farms_containers_serve(services):
    jobs = YAML().load(DEPLOY / "prometheus" / "prometheus.yml")["scrape_configs"]
    targets = {job["static_configs"][0]["targets"][0] for job in jobs}
    assert f"cache:{parsed(services['cache']['command'])['metrics_listen'].port}" in targets
    assert f"metrics:{parsed(services['metrics']['command'])['listen'].port}" in targets


def test_the_pages_are_published_on_the_port_that_they_serve_and_want_a_token(services):
    options = parsed(services["pages"]["command"])
    assert [port["target"] for port in services["pages"]["ports"]] == [options["listen"].port]
    assert options["token_file"].name == services["pages"]["secrets"][0]["source"]


def test_the_container_file_copies_only_what_exists_and_is_not_ignored():
    copies = re.findall(r"^COPY (?!--from)(.+) \S+$", (DEPLOY / "Containerfile").read_text(), re.MULTILINE)
    sources = set(" ".join(copies).split())
    assert sources == set(re.findall(r"!(.+)", (DEPLOY / "Containerfile.dockerignore").read_text()))
    assert all((DEPLOY.parent / source).exists() for source in sources)


@pytest.mark.parametrize("unit", ["farm-cache.service", "farm-metrics@.service", "farm-serve.service"])
def test_systemd_accepts_the_unit_and_farm_its_command(unit):
    debian.install("systemd")
    path = DEPLOY / "systemd" / unit
    done = subprocess.run(["systemd-analyze", "verify", path], capture_output=True, text=True)
    # An unknown key is only a warning, and the machine's own units may have warnings too.
    assert done.returncode == 0, done.stderr
    assert "farm" not in done.stderr

    defaults = "\n".join(re.findall(r"^Environment=(FARM_.+)", path.read_text(), re.MULTILINE))
    (command,) = re.findall(r"^ExecStart=/usr/bin/env farm (.+)", path.read_text(), re.MULTILINE)
    settings = DEPLOY / "systemd" / ("serve.env" if "serve" in unit.split(".")[0] else "cache.env")
    script = f"{defaults}\n. {shlex.quote(str(settings))}\necho {command}"
    assert parsed(subprocess.check_output(["sh", "-uc", script], text=True).split())["listen"]
