from pathlib import Path

from farm.matrix.load import load_plan
from tests.parts.example import EXAMPLE, USE, build_example, check_wheels
from tests.parts.minio import minio
from tests.parts.wheels import install, run_on_glibc_2_28, serve_publicly
from tests.parts.workbench import Workbench


def python_of(cell_id, project):
    (cell,) = (cell for cell in load_plan(EXAMPLE / "matrix.yaml").cells if cell.id == cell_id)
    return Workbench(project.folder / "bench").ensure(cell.needs).variables["python.bin"]


def test_the_example_gives_eight_right_wheels_and_compiles_nothing_twice(project):
    project.local_fleet(2)

    with minio(project.folder / "minio") as server:
        project.env |= server.env
        cells = build_example(project, "--set", "publish=s3://builds/wheels")["cells"]
        python, url = python_of("sm90-dbg-py3.10", project), serve_publicly(server, "wheels")
        by_pip, by_uv = project.folder / "pip", project.folder / "uv"
        install("pip", f"{url}/simple/", "kernels==1.0+sm90.dbg", by_pip, python)
        install("uv", f"{url}/variants/sm90.dbg/simple/", "kernels", by_uv, python)

    check_wheels(project)
    wheels = {Path(cell["artifacts"][0]["path"]).name for cell in cells}
    assert len(wheels) == 8
    assert all(name.endswith("-manylinux_2_28_x86_64.whl") for name in wheels)
    built = project.folder / "unpacked/sm90-dbg-py3.10/kernels/_native.so"
    assert {(it / "kernels/_native.so").read_bytes() for it in (by_pip, by_uv)} == {built.read_bytes()}
    assert run_on_glibc_2_28(python, USE, by_pip) == ["2.5 9"]
    library, kernel, module, link_and_wheel = 4 * 2, 2 * 2, 2 * 2, 2 * 8
    assert sum(cell["actions"]["executed"] for cell in cells) == library + kernel + module + link_and_wheel

    project.delete_outputs()
    again = build_example(project)["cells"]

    assert [cell["actions"]["executed"] for cell in again] == [0] * 8
    assert [cell["artifacts"] for cell in again] == [cell["artifacts"] for cell in cells]
    assert project.strays() == []
