"""What one more cell costs a warm node, against a new output base: python -m benchmarks.further_cell

The project is shaped like TensorFlow: large archives, a configured repository that every package loads, and
a long analysis. Its actions are trivial, so that only the overhead is timed.
"""

import hashlib
import io
import os
import statistics
import tarfile
import tempfile

from tests.parts.project import Project

ARCHIVES, FILES_EACH, PACKAGES, TARGETS_EACH = 4, 10_000, 200, 25
ROUNDS = 3

RULES = """\
def _configured(ctx):
    ctx.file("BUILD")
    ctx.file("caps.bzl", "CAPS = %r" % ctx.os.environ["CAPS"])

configured = repository_rule(_configured, environ = ["CAPS"])

def _stamp(ctx):
    output = ctx.actions.declare_file(ctx.label.name + ".txt")
    ctx.actions.write(output, ctx.attr.text)
    return [DefaultInfo(files = depset([output]))]

stamp = rule(_stamp, attrs = {"text": attr.string(), "deps": attr.label_list()})
"""


def write_archive(path):
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for number in range(FILES_EACH):
            text = os.urandom(200).hex().encode() * 25
            member = tarfile.TarInfo(f"include/{number % 100}/{number}.h")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text))
    return hashlib.sha256(path.read_bytes()).hexdigest()


def write_project(project):
    workspace = 'load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")\n'
    workspace += 'load(":rules.bzl", "configured")\nconfigured(name = "configured")\n'
    for number in range(ARCHIVES):
        path = project.folder / f"archive{number}.tar.gz"
        workspace += (
            f'http_archive(name = "archive{number}", url = "file://{path}", '
            f'sha256 = "{write_archive(path)}", '
            "build_file_content = \"filegroup(name = 'lib', visibility = ['//visibility:public'])\")\n"
        )
    head = 'load("//:rules.bzl", "stamp")\nload("@configured//:caps.bzl", "CAPS")\n'
    head += 'package(default_visibility = ["//visibility:public"])\n'
    for number in range(PACKAGES):
        targets = f'[stamp(name = "t%d" % n, text = CAPS) for n in range({TARGETS_EACH})]\n'
        group = f'stamp(name = "lib", deps = ["t%d" % n for n in range({TARGETS_EACH})])\n'
        project.write(f"source/p{number}/BUILD", head + targets + group)
    deps = [f"//p{n}:lib" for n in range(PACKAGES)] + [f"@archive{n}//:lib" for n in range(ARCHIVES)]
    project.write("source/BUILD", head + f'stamp(name = "caps", text = CAPS, deps = {deps})\n')
    project.write("source/WORKSPACE", workspace)
    project.write("source/rules.bzl", RULES)
    project.write("source/.bazelrc", "common --noenable_bzlmod\n")


def seconds_for(project, caps):
    matrix = {
        "source": "source",
        "toolchain": {"bazel": {"version": "7.7.1", "from": "conda"}},
        "env": {"CAPS": caps},
        "targets": ["//:caps"],
        "artifacts": ["bazel-bin/caps.txt"],
    }
    (cell,) = project.build(matrix)["cells"]
    assert project.artifacts() == {"": caps}
    return cell["seconds"]


def main():
    with tempfile.TemporaryDirectory() as folder, Project(folder) as project:
        project.local_fleet(1)
        write_project(project)
        new, further = [], []
        for number in range(ROUNDS):
            project.delete_outputs()
            new.append(seconds_for(project, f"first-{number}"))
            further.append(seconds_for(project, f"further-{number}"))
    new, further = statistics.median(new), statistics.median(further)
    print(f"a new output base: {new:.1f} s; a further cell: {further:.1f} s, which is {further / new:.2f}x")


if __name__ == "__main__":
    main()
