"""What a further cell on a warm node reuses, what it must not, and what the node keeps."""

import hashlib
import tarfile

import pytest

from farm.agent.bazel import servers
from tests.parts.bazel import offline_workspace
from tests.parts.tiers import in_soak
from tests.parts.workload import QUICK_JVM

RULES = """\
def _repository(ctx):
    print("fetching", ctx.attr.kind)
    if ctx.attr.kind != "configured":
        ctx.download_and_extract(ctx.attr.url, sha256 = ctx.attr.sha256)
    value = "same"
    if ctx.attr.kind in ("configured", "undeclared"):
        value = ctx.os.environ["CAPS"]
    if ctx.attr.kind == "program":
        value = ctx.execute(["/bin/sh", "-c", "printf %s $CAPS"]).stdout
    ctx.file("value.txt", value + " ")
    ctx.file("BUILD", 'exports_files(["value.txt"])')

ATTRS = {name: attr.string() for name in ("kind", "url", "sha256")}
repository = repository_rule(_repository, attrs = ATTRS, environ = ["OTHER"])

def _join(ctx):
    output = ctx.actions.declare_file(ctx.label.name + ".txt")
    ctx.actions.run_shell(
        command = "cat $@ /dev/null > " + output.path,
        arguments = [file.path for file in ctx.files.srcs] + ctx.attr.undeclared,
        inputs = ctx.files.srcs,
        outputs = [output],
        execution_requirements = {"no-sandbox": ""},
    )
    return [DefaultInfo(files = depset([output]))]

join = rule(_join, attrs = {"srcs": attr.label_list(allow_files = True), "undeclared": attr.string_list()})
"""
DECLARING = """\
def _declaring(ctx):
    print("fetching declaring", ctx.os.environ.get("OTHER"))
    ctx.download_and_extract(ctx.attr.url, sha256 = ctx.attr.sha256)
    ctx.file("value.txt")
    ctx.file("BUILD", 'exports_files(["value.txt"])')

ATTRS = {name: attr.string() for name in ("kind", "url", "sha256")}
declaring = repository_rule(_declaring, attrs = ATTRS, environ = ["OTHER"])
"""
KINDS = ("download", "declaring", "configured", "undeclared", "program")


def with_repositories(project, bazel):
    source, archive = project.folder / "source", project.folder / "archive.tar"
    with tarfile.open(archive, "w") as tar:
        tar.add(project.write("large.h", "//" * 500_000), "large.h")
    sha256 = hashlib.sha256(archive.read_bytes()).hexdigest()
    rules = {kind: "declaring" if kind == "declaring" else "repository" for kind in KINDS}
    calls = "".join(
        f'{rule}(name = "{kind}", kind = "{kind}", url = "file://{archive}", sha256 = "{sha256}")\n'
        for kind, rule in rules.items()
    )
    project.write("source/repository.bzl", RULES)
    project.write("source/declaring.bzl", DECLARING)
    flags = [flag for flag in offline_workspace(source, bazel) if "disable_download" not in flag]
    project.write("source/.bazelrc", f"{QUICK_JVM}build {' '.join(flags)}\n")
    if bazel >= "9":
        uses = "".join(f'{it} = use_repo_rule("//:{it}.bzl", "{it}")\n' for it in set(rules.values()))
        project.write("source/MODULE.bazel", (source / "MODULE.bazel").read_text() + uses + calls)
    else:
        loads = "".join(f'load(":{it}.bzl", "{it}")\n' for it in set(rules.values()))
        project.write("source/WORKSPACE", loads + calls)
    srcs = [f"@{kind}//:value.txt" for kind in KINDS]
    project.write(
        "source/BUILD",
        f'load(":repository.bzl", "join")\njoin(name = "values", srcs = {srcs})\n'
        f'join(name = "unseen", undeclared = ["{project.folder}/unseen"])\n',
    )
    return {
        "source": "source",
        "matrix": {"caps": ["a", "b"]},
        "toolchain": {"bazel": {"version": bazel, "from": "conda"}},
        "env": {"CAPS": "${{ matrix.caps }}"},
        "configure": f"printf %s $CAPS > {project.folder}/unseen",
        "targets": ["//:values", "//:unseen"],
        "package": "cat bazel-bin/values.txt bazel-bin/unseen.txt > both.txt",
        "artifacts": ["both.txt"],
    }


def fetched(project, cell):
    log = (project.out / "logs" / f"{cell}.log").read_text()
    return {kind for kind in KINDS if f"fetching {kind}" in log}


@pytest.mark.parametrize("bazel", [in_soak("4.2.2"), in_soak("6.5.0"), "7.7.1", "9.0.0"])
def test_a_further_cell_keeps_the_server_and_the_downloads_and_nothing_stale(project, bazel):
    project.local_fleet(1)
    matrix = with_repositories(project, bazel)

    project.build(matrix)

    assert project.artifacts() == {"a": "same a a a a", "b": "same b b b b"}
    assert (fetched(project, "a"), fetched(project, "b")) == (set(KINDS), set(KINDS[2:]))
    (base,) = project.bases()
    server = servers.server_pid(str(base))

    # With this promise outputs stay too. It is false for `unseen`, which shows that they did.
    matrix |= {"matrix": {"caps": ["c", "d"]}, "affects": {"CAPS": "nothing"}}
    cells = project.build(matrix)["cells"]

    assert project.artifacts() == {"c": "same c c c c", "d": "same d d d c"}
    assert cells[1]["actions"] == {"executed": 1, "cached": 0}
    assert servers.server_pid(str(base)) == server


def test_a_call_with_other_values_leaves_what_its_job_built(project):
    project.local_fleet(1)
    matrix = with_repositories(project, "7.7.1") | {"matrix": {"caps": ["a"]}}
    matrix["steps"] = "CAPS=other bazel query --noenable_bzlmod //:values"

    project.build(matrix)

    assert project.artifacts() == {"a": "same a a a a"}


def test_a_tool_that_changes_between_two_builds_of_a_job_is_seen_and_loses_no_output(project):
    project.local_fleet(1)
    matrix = with_repositories(project, "7.7.1") | {"matrix": {"caps": ["a"]}}
    matrix["steps"] = f"""
        printf b > {project.folder}/unseen; bazel build //:unseen
        test "$(bazel info execution_root)/bazel-out" -ef bazel-out
    """

    project.build(matrix)

    assert project.artifacts() == {"a": "same a a a b"}


def test_a_node_removes_what_it_used_longest_ago_to_stay_under_its_limit(project):
    matrix = with_repositories(project, "7.7.1") | {"matrix": {"caps": ["a"]}}
    node = {"local": True, "root": str(project.root("node1"))}
    project.write("farm.yaml", {"nodes": {"node1": node}})
    project.build({**matrix, "name": "old"})
    (old,) = project.bases()

    project.write("farm.yaml", {"nodes": {"node1": {**node, "max_disk": "8MB"}}})
    project.build({**matrix, "name": "new"})

    (new,) = project.bases()
    assert new != old
    assert len(list(project.root("node1").glob("workspaces/*"))) == 1
    assert project.artifacts() == {"a": "same a a a a"}
