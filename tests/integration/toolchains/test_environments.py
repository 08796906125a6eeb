import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from farm.config.tools import ToolSpec
from farm.errors import BadInput
from tests.parts.nvidia import write_tree
from tests.parts.wheels import wheel

PYTHON = ToolSpec(version="3.10")


def packages_of(python):
    code = "import importlib.metadata as m; print(*(each.name for each in m.distributions()))"
    return set(subprocess.check_output([python, "-I", "-c", code], text=True).split())


def test_packages_are_chosen_for_the_cells_python_not_the_controllers(shared, tmp_path, monkeypatch):
    links = tmp_path / "links"
    wheel(links, "farm_a", 'farm_old; python_version < "3.11"', 'farm_new; python_version >= "3.11"')
    wheel(links, "farm_old")
    wheel(links, "farm_alone", "farm_absent")
    wheel(links, "farm_base")
    earlier = wheel(tmp_path / "built", "farm_earlier", "farm_base", 'farm_absent; extra == "docs"')
    for seed in ("setuptools", "wheel"):
        wheel(links, seed)
    subprocess.run([sys.executable, "-m", "pip", "download", "-q", "-d", links, "pip<26"], check=True)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(links))

    needs = {
        "python": PYTHON,
        "packages": ("farm_a",),
        "packages_no_deps": ("farm_alone",),
        "wheels": (earlier,),
    }
    before = shared.ensure(**needs)
    ours = {"farm_a", "farm_old", "farm_alone", "farm_earlier", "farm_base"}
    assert packages_of(before.variables["python.bin"]) == {"pip", "setuptools", "wheel", *ours}

    wheel(tmp_path / "built", "farm_earlier", "farm_base", value=2)
    after = shared.ensure(**needs)
    assert after.variables["python.home"] != before.variables["python.home"]
    assert Path(after.variables["python.site_packages"], "farm_earlier.py").read_text() == "VALUE = 2"
    assert after.fingerprint == before.fingerprint


def test_a_clean_python_has_only_the_wheels_and_their_dependencies_and_goes_away(
    shared, tmp_path, monkeypatch
):
    needs = shared.needs(python=PYTHON)
    shared.ensure(needs)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(wheel(tmp_path / "links", "farm_dependency").parent))
    wheels = [
        wheel(tmp_path, "farm_built", "farm_dependency", "farm_sibling"),
        wheel(tmp_path, "farm_sibling"),
    ]
    with shared.provisioner.clean_python(shared.node, needs, wheels) as python:
        assert packages_of(python) == {"farm_built", "farm_sibling", "farm_dependency"}
    assert not Path(python).exists()


@pytest.fixture
def links(shared, tmp_path, monkeypatch):
    """The only place where pip looks, from now on."""
    shared.ensure(python=PYTHON)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "links"))
    return tmp_path / "links"


def test_a_package_that_the_build_has_is_not_installed_again_to_verify(shared, tmp_path, links):
    name = f"farm_{uuid.uuid4().hex}"
    more = {
        "farm_tool.py": "import sys\ndef main(): print(sys.prefix)",
        f"{name}-1.0.dist-info/entry_points.txt": "[console_scripts]\nfarm-tool = farm_tool:main",
    }
    large = str(wheel(tmp_path, name, more=more))
    links.mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PIP_NO_INDEX")
        needs = shared.needs(python=PYTHON, packages=(large,))
        built_with = shared.ensure(needs).variables["python.site_packages"]
    with shared.provisioner.clean_python(shared.node, needs, [wheel(tmp_path, "farm_built", name)]) as python:
        prefix = Path(python).parents[1]
        (module,) = prefix.glob(f"lib/*/site-packages/{name}.py")
        assert module.samefile(Path(built_with, f"{name}.py"))
        assert subprocess.check_output([prefix / "bin/farm-tool"], text=True).strip() == str(prefix)
        assert packages_of(python) == {"farm_built", name}


def test_a_clean_python_keeps_to_the_cells_pins_and_takes_more_packages(shared, tmp_path, links):
    names = ("farm_pinned", "farm_added", "farm_repinned", "farm_filed")
    for name in (*names, "farm_unneeded"):
        for value in (1, 2, 3):
            wheel(links, name, value=value, version=f"{value}.0")
    pins = ("farm_pinned[extra]<3", "farm-added==1.*", "farm_repinned<2", "farm_unneeded==1.0")
    needs = shared.needs(python=PYTHON, packages=(*pins, str(wheel(tmp_path, "farm_filed", value=9))))
    built = wheel(tmp_path, "farm_built", "farm_pinned", "farm_repinned", "farm_filed")
    more = ["farm_added", "farm_repinned==2.0"]
    with shared.provisioner.clean_python(shared.node, needs, [built], packages=more) as python:
        code = f"print(*(__import__(name).VALUE for name in {names}))"
        assert subprocess.check_output([python, "-c", code], text=True).split() == ["2", "1", "2", "9"]
        assert packages_of(python) == {"farm_built", *names}


def test_dependencies_are_installed_once_and_lie_beside_each_new_wheel(shared, tmp_path, links, monkeypatch):
    monkeypatch.setattr("farm.toolchains.site.REPORT_EVERY", -1)
    name = f"farm_big{uuid.uuid4().hex}"  # The store outlives this test.
    script = (
        "def main():\n import space.built as it, os; print(it.VALUE, *sorted(os.listdir(it.__file__[:-8])))"
    )
    entry = "[console_scripts]\nshow = space.big:main"
    wheel(links, name, more={"space/big.py": script, f"{name}-1.0.dist-info/entry_points.txt": entry})
    said = {1: [], 2: []}
    for value, lines in said.items():
        built = wheel(tmp_path, "farm_built", name, more={"space/built.py": f"VALUE = {value}"})
        needs = shared.needs(python=PYTHON)
        with shared.provisioner.clean_python(shared.node, needs, [built], progress=lines.append) as python:
            shown = subprocess.check_output([Path(python).with_name("show")], text=True).split()
        assert {str(value), "big.py", "built.py"} <= set(shown)
    assert said[1][-2] == "installing dependencies: all sent, pip is installing the packages"
    assert said[2] == ["installing the wheels"]


def test_a_wheel_for_another_python_is_refused_by_the_clean_python(shared, tmp_path):
    other = wheel(tmp_path, "farm_built").rename(tmp_path / "farm_built-1.0-cp312-cp312-any.whl")
    clean = shared.provisioner.clean_python(shared.node, shared.needs(python=PYTHON), [other])
    with pytest.raises(BadInput, match="not a supported wheel"), clean:
        pass


def test_a_package_that_is_only_source_is_built_on_the_controller(shared, tmp_path):
    project = b'[project]\nname = "farm_source"\nversion = "1"\n'
    source = write_tree(tmp_path / "source", {"pyproject.toml": project, "farm_source.py": b""})
    needs = shared.needs(python=PYTHON, packages=(str(source),))
    assert "farm_source" in packages_of(shared.ensure(needs).variables["python.bin"])
    assert not shared.provisioner.missing(shared.node, needs)
    (source / "farm_source.py").write_text("changed = True")
    assert shared.provisioner.missing(shared.node, needs)
