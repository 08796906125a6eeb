import json
from dataclasses import replace

import pytest

from farm.config.pins import PinnedFile, PinnedTool, Pins, PlatformPins
from farm.errors import BadInput
from farm.matrix.arguments import Arguments
from farm.matrix.load import load_plan
from farm.matrix.lock import make_lock, write_lock
from farm.toolchains.bundles import Machine, Order
from farm.toolchains.pinning import pinned

MATRIX = "source: {git: 'https://ci:secret@example.com/a', ref: main}\nmatrix: {python: [3.11, 3.12]}\n"
FILE = PinnedFile(name="bazel.conda", sha256="ab" * 32, path="linux-64/bazel.conda")
BAZEL = PinnedTool(tool="bazel", asked="7", version="7.7.1", finish="conda-bazel", files=(FILE,))
PLATFORM = PlatformPins(arch="x86_64", glibc="2.28", tools=(BAZEL,))
LOCKED = Arguments(locked=True)


@pytest.fixture
def matrix(tmp_path):
    path = tmp_path / "matrix.yaml"
    path.write_text(MATRIX)
    cells = load_plan(path).cells
    write_lock(
        path, make_lock(tmp_path, {cells[0].source: "c" * 40}, {}, [(it.needs, PLATFORM) for it in cells])
    )
    return path


def test_a_lock_holds_whatever_the_login_and_the_line_endings(matrix):
    lock = matrix.with_suffix(".lock")
    assert "secret" not in lock.read_text()
    lock.write_bytes(lock.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    matrix.write_text(MATRIX.replace("secret", "renewed") + "flags: --config=new")
    for cell in load_plan(matrix, arguments=LOCKED).cells:
        assert (cell.source.commit, cell.needs.pins) == ("c" * 40, Pins(platforms=(PLATFORM,), strict=True))


@pytest.mark.parametrize(
    ("old", "new", "lacking"), [("3.12", "3.13", "py3.13"), ("main", "v2", "commit for v2")]
)
def test_a_stale_lock_still_pins_what_it_can_unless_it_must_pin_all(matrix, old, new, lacking):
    matrix.write_text(MATRIX.replace(old, new))
    plan = load_plan(matrix)
    assert plan.cells[0].needs.pins
    assert ["is stale" in warning for warning in plan.warnings] == [True]
    with pytest.raises(BadInput, match=f"it is stale: .*{lacking}"):
        load_plan(matrix, arguments=LOCKED)


def test_a_ref_from_the_command_line_needs_no_pin(matrix):
    assert load_plan(matrix, arguments=replace(LOCKED, ref="v2")).cells[0].source.commit is None


@pytest.mark.parametrize(
    ("old", "new"),
    [('"format": 1', '"format": 2'), ("{", "<<<<<<< HEAD\n{"), ('"7.7.1"', '"../x"'), ("abab", "")],
)
def test_a_damaged_lock_is_refused(matrix, old, new):
    lock = matrix.with_suffix(".lock")
    lock.write_text(lock.read_text().replace(old, new))
    with pytest.raises(BadInput, match=r"matrix\.lock: it is not a lock"):
        load_plan(matrix)


def test_a_list_that_a_later_farm_adds_is_passed_over(matrix):
    lock = matrix.with_suffix(".lock")
    lock.write_text(json.dumps({**json.loads(lock.read_text()), "drivers": [{"digest": "sha256:ab"}]}))
    assert load_plan(matrix, arguments=LOCKED).cells


def test_another_bazel_or_kind_of_node_is_refused_only_when_locked():
    order = Order(
        tool="bazel", version="7", origin="conda", terms=(), resolve=None, base=lambda: "https://m/c/"
    )
    pins, machine = Pins(platforms=(PLATFORM,)), Machine(arch="x86_64", glibc="2.28")
    assert pinned(order, pins, machine).resolve().archives[0].url == "https://m/c/linux-64/bazel.conda"
    for asked, where in ((replace(order, version="8"), machine), (order, replace(machine, arch="aarch64"))):
        assert pinned(asked, pins, where) is asked
        with pytest.raises(BadInput, match="the lock has no bazel"):
            pinned(asked, replace(pins, strict=True), where)
