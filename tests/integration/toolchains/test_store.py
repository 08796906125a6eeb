import json
import os
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from farm.config.fleet import Fleet
from farm.config.tools import ToolSpec
from farm.errors import FleetError
from farm.run.prepare import JobPreparer
from tests.parts import conda, nvidia
from tests.parts.workbench import Workbench, script

DAY = 86400


@pytest.fixture
def cudnn(site):
    archive = nvidia.tarball(site.folder / "cudnn.tar.xz", "cudnn", nvidia.small_cudnn())
    return ToolSpec(source=f"{site.url}/{archive.name}")


def folder_of(bench, name):
    (entry,) = (entry for entry in bench.installed() if entry.name == name)
    return Path(entry.path)


def test_nodes_that_share_a_store_download_and_install_once(bench, site, cudnn, tmp_path):
    benches = [Workbench(tmp_path / f"node{number}", bench.store) for number in range(4)]
    with ThreadPoolExecutor(4) as pool:
        made = list(pool.map(lambda each: each.ensure(bazel=bench.bazel, cudnn=cudnn), benches))
    assert made == [made[0]] * 4
    assert len(site.requests) == 1
    assert [it.name for it in bench.installed() if it.name != "links"] == ["cudnn", "toolkit", "wrappers"]


def test_a_later_node_gets_what_the_first_got_whatever_the_site_now_has(bench, site, cudnn, tmp_path):
    first = bench.ensure(cudnn=cudnn)
    nvidia.tarball(site.folder / "cudnn.tar.xz", "cudnn", nvidia.small_cudnn("9.9.9"))
    assert (
        Workbench(tmp_path / "late", tmp_path / "other").ensure(cudnn=cudnn).fingerprint == first.fingerprint
    )


def test_an_interrupted_install_does_not_count_and_is_done_again(bench, cudnn, monkeypatch):
    from farm.toolchains import packing

    def interrupted(*arguments):
        yield from list(pack(*arguments))[:-1]
        raise KeyboardInterrupt

    pack = packing.pack
    with monkeypatch.context() as patch:
        patch.setattr(packing, "pack", interrupted)
        with pytest.raises(KeyboardInterrupt):
            bench.ensure(cudnn=cudnn)
    assert bench.installed() == []
    assert bench.ensure(cudnn=cudnn).variables["cudnn.version"] == "9.1.0"


def test_an_installation_that_a_cleaner_has_eaten_from_is_made_again(bench, cudnn):
    header = Path(bench.ensure(cudnn=cudnn).variables["cudnn.home"], "include/cudnn.h")
    header.unlink()
    record = folder_of(bench, "toolkit") / ".farm.json"
    record.write_text(json.dumps({**json.loads(record.read_text()), "checked": time.time() - 2 * DAY}))
    bench.ensure(cudnn=cudnn)
    assert header.exists()


def test_only_what_is_old_and_idle_is_removed(bench, cudnn):
    bench.ensure(cudnn=cudnn)
    old, busy = folder_of(bench, "cudnn"), folder_of(bench, "toolkit")
    for folder in (old, busy):
        os.utime(folder / ".farm.json", (0, time.time() - 9 * DAY))
    with subprocess.Popen(["/bin/cat"], env={"CUDA_HOME": str(busy)}, stdin=subprocess.PIPE):
        assert [entry.path for entry in bench.remove_unused(7 * DAY, True)] == [str(old)]
        assert old.exists()
        assert [entry.path for entry in bench.remove_unused(7 * DAY, False)] == [str(old)]
    assert not old.exists()
    assert (busy / "lib64/libcudnn.so").read_text() == "for CUDA 12"


def test_files_that_live_on_elsewhere_do_not_count_as_freed(bench, cudnn, tmp_path):
    bench.ensure(cudnn=cudnn)
    before = sum(entry.size for entry in bench.remove_unused(0, True))
    library = next(path for path in folder_of(bench, "cudnn").rglob("libcudnn.so*") if not path.is_symlink())
    os.link(library, tmp_path / "kept")
    after = sum(entry.size for entry in bench.remove_unused(0, False))
    assert before - after == (tmp_path / "kept").stat().st_blocks * 512 > 0


def test_what_farm_did_not_make_is_never_removed(bench, cudnn):
    bench.ensure(cudnn=cudnn)
    unfinished = folder_of(bench, "cudnn")
    shutil.copytree(unfinished, f"{unfinished}.bak")
    (unfinished / ".farm.json").unlink()
    (unfinished.parent / "backup-202401011200").mkdir()
    (unfinished.parent / "notes.txt").touch()
    bench.remove_unused(0, False)
    left = {path.name for path in unfinished.parent.glob("[!.]*")}
    assert left == {f"{unfinished.name}.bak", "backup-202401011200", "notes.txt"}


def test_a_chosen_store_that_anyone_can_write_to_is_refused(bench):
    bench.store.mkdir()
    bench.store.chmod(0o777)
    with pytest.raises(FleetError, match="open to all"):
        bench.ensure()


def test_a_node_with_python_3_6_installs_and_measures(tmp_path, cudnn, monkeypatch):
    python = conda.install("python=3.6") / "bin/python"
    bench = Workbench(tmp_path, tmp_path / "störe")
    bench.node.python = str(python)
    monkeypatch.setenv("LC_ALL", "C")
    needs = bench.needs(python=ToolSpec(version="3.10"), cudnn=cudnn, native_cpu=True)
    toolchain = bench.ensure(needs)
    with bench.provisioner.clean_python(bench.node, needs, []) as clean:
        prefix = subprocess.check_output([clean, "-c", "import ssl, sys; print(sys.base_prefix)"])
    assert os.fsdecode(prefix).startswith(toolchain.store)
    removed = {it.name for it in bench.remove_unused(0, False)}
    assert (removed >= {"cudnn", "python", "venv"}, list(bench.installed())) == (True, [])


def test_a_further_cell_measures_the_same_tools_again_and_replaces_one_that_is_gone(bench, cudnn, tmp_path):
    preparer = JobPreparer(Fleet(), tmp_path / "home", "run", tmp_path / "out", compiler_cache=True)
    asked = tmp_path / "asked"
    bazel = ToolSpec(source=str(script(tmp_path / "own/bazel", f"echo >>{asked}; echo bazel 7.7.1")))
    gcc = script(tmp_path / "own/gcc", 'exec /usr/bin/gcc "$@"')
    needs = bench.needs(bazel=bazel, gcc=ToolSpec(source=str(gcc)), cudnn=cudnn)

    def install():
        return preparer.install(bench.node, SimpleNamespace(needs=needs, workspace="."), "tree", print)

    first = install()
    script(gcc, 'exec /usr/bin/gcc -w "$@"')
    assert install().measures["gcc"] != first.measures["gcc"]
    assert asked.read_text() == "\n"

    shutil.rmtree(folder_of(bench, "cudnn"))
    assert install().variables["cudnn.version"] == first.variables["cudnn.version"]
    assert folder_of(bench, "cudnn").exists()
