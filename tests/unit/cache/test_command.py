"""Which folder `stats`, `gc` and `verify` work on."""

import json

import pytest
from click.testing import CliRunner

from farm.cache.disk.entries import Disk
from farm.cli.main import farm
from farm.errors import BadInput


@pytest.fixture(autouse=True)
def caches(tmp_path, farm_home, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in (tmp_path / "big/local", tmp_path / "other", farm_home / "cache/local"):
        Disk(folder).close()


def invoke(words):
    return CliRunner().invoke(farm, [*words.split(), "--json"], catch_exceptions=False)


def places(result):
    return [store["place"] for store in json.loads(result.stdout)["stores"]]


@pytest.mark.parametrize("command", ["stats", "verify", "gc --unused-for 30d"])
def test_the_folder_is_the_one_named_else_the_fleet_files_else_farm_homes(tmp_path, farm_home, command):
    assert places(invoke(f"cache {command}")) == [str(farm_home / "cache/local")]
    (tmp_path / "farm.yaml").write_text("cache: {dir: big, s3: 's3://not/implied'}")
    assert places(invoke(f"cache {command}")) == [str(tmp_path / "big/local")]
    assert places(invoke(f"cache {command} --dir other")) == ["other"]


@pytest.mark.parametrize("words", ["cache stats --config fleet.yaml", "--config fleet.yaml cache stats"])
def test_a_fleet_file_that_is_named_is_used_and_must_be_sound(tmp_path, words):
    (tmp_path / "fleet.yaml").write_text("cache: {dir: big}")
    assert places(invoke(words)) == [str(tmp_path / "big/local")]
    (tmp_path / "fleet.yaml").write_text("nodes: [")
    with pytest.raises(BadInput):
        invoke(words)


def test_a_broken_fleet_file_that_is_only_lying_there_is_a_warning(tmp_path, farm_home):
    (tmp_path / "farm.yaml").write_text("nodes: [")
    result = invoke("cache stats")
    assert places(result) == [str(farm_home / "cache/local")]
    assert "warning" in result.stderr
    assert invoke("cache stats --dir other").stderr == ""
