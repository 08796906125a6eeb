"""Real Bazel and gcc inside images, as a user with no rights on nodes with no network."""

import shutil
import subprocess
import tarfile

from tests.parts.cuda_project import BAZEL, BAZELRC, EXAMPLE
from tests.parts.images import PASSWORD, debian_layer, layer, registry, write_layout
from tests.parts.sshd import sshd
from tests.parts.workload import QUICK_JVM

SOURCES = {
    "WORKSPACE": "",
    ".bazelrc": BAZELRC.replace(str(EXAMPLE), "%workspace%") + QUICK_JVM,
    "BUILD": 'cc_binary(name = "say", srcs = ["say.c", "plain.c"])\n',
    "say.c": "#include <stdio.h>\n#include <flavor.h>\nint main(void) { return puts(FLAVOR) < 0; }\n",
    "plain.c": "int plain(void) { return 1; }\n",
}


def push(server, folder, name, flavor):
    """Each image has a header of its own, and its compiler is found only through its PATH."""
    own = layer(
        ("usr/include/flavor.h", f'#define FLAVOR "{flavor}"\n'),
        ("opt/toolset/bin/gcc", tarfile.SYMTYPE, "/usr/bin/gcc"),
    )
    env = ["PATH=/opt/toolset/bin:/usr/bin", f"FROM_THE_IMAGE={flavor}"]
    digest = write_layout(folder / flavor, [debian_layer("g++", "python3"), own], env)
    server.push(folder / flavor, name)
    return digest


def said(project):
    cells = project.summary()["cells"]
    return [subprocess.check_output([project.out / it["artifacts"][0]["path"]], text=True) for it in cells]


def test_two_images_build_from_a_registry_and_a_second_node_compiles_nothing(project):
    for name, text in SOURCES.items():
        project.write(f"source/{name}", text)
    shutil.copytree(EXAMPLE / "third_party", project.folder / "source/third_party")
    with (
        registry(project.folder / "registry") as images,
        sshd(project.folder / "sshd", ["node1", "node2"], isolated=True) as server,
    ):
        digests = [push(images, project.folder, f"builder:{tag}", tag) for tag in ("one", "two")]
        project.env |= images.env
        store = server.home("node1") / "store"

        def use(node):
            nodes = {node: {"jobs": 2, "toolchains": str(store)}}
            project.write("farm.yaml", {"ssh_config": str(server.ssh_config), "nodes": nodes})

        matrix = {
            "source": "source",
            "matrix": {"tag": ["one", "two"]},
            "image": f"{images.address}/builder:${{{{ matrix.tag }}}}",
            "toolchain": {"bazel": BAZEL},
            "targets": "//:say",
            "artifacts": "bazel-bin/say",
            "smoke": 'echo "smoke in $FROM_THE_IMAGE as $(id -u)"; test ! -e /usr/bin/apt-get',
        }
        use("node1")
        first = project.build(matrix)
        assert said(project) == ["one\n", "two\n"]
        assert [cell["actions"]["executed"] for cell in first["cells"]] == [3, 3]
        assert [cell["toolchain"]["image"] for cell in first["cells"]] == digests
        assert (first["compiles"]["run"], first["compiles"]["shared"]) == (3, 1)
        log = project.farm("logs", "two").stdout
        assert "smoke in two as " in log
        assert "as 0\n" not in log

        script = 'echo "$CC"; cat /usr/include/flavor.h; bazel run //:say; ! touch /usr/include/new.h'
        shell = project.farm("shell", "node1", "--cell", "one", "--", "sh", "-ec", script).stdout
        assert shell.splitlines()[1:] == ['#define FLAVOR "one"', "one"]

        for installed in (*store.glob("v1/image-*"), *store.glob("v1/entrance-*")):
            shutil.rmtree(installed)
        use("node2")
        second = project.build()
        assert said(project) == ["one\n", "two\n"]
        assert [cell["actions"] for cell in second["cells"]] == [{"executed": 0, "cached": 3}] * 2

    kept = [path for path in (*project.home.rglob("*"), *project.out.rglob("*")) if path.is_file()]
    assert [path for path in kept if PASSWORD.encode() in path.read_bytes()] == []
