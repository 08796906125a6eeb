from tests.parts.workload import QUICK_JVM

RULES = """\
def _many(ctx):
    headers, outputs = depset(ctx.files.hdrs), [ctx.actions.declare_file("%d.o" % n) for n in range(40)]
    for output in outputs:
        command, anywhere = "echo > " + output.path, {"no-sandbox": ""}
        ctx.actions.run_shell(
            inputs = headers, outputs = [output], command = command, execution_requirements = anywhere)
    return DefaultInfo(files = depset(outputs))

many = rule(_many, attrs = {"hdrs": attr.label_list(allow_files = True)})
"""


def test_the_log_of_an_old_bazel_does_not_grow_as_actions_times_inputs(project):
    for number in range(500):
        project.write(f"source/include/{number}.h", str(number))
    project.write("source/WORKSPACE", "")
    project.write("source/.bazelrc", f"{QUICK_JVM}common --experimental_repository_disable_download\n")
    project.write("source/rules.bzl", RULES)
    project.write("source/BUILD", 'load(":rules.bzl", "many")\nmany(name = "a", hdrs = glob(["**/*.h"]))\n')
    project.local_fleet(1)
    bazel = {"version": "6.5.0", "from": "conda"}

    (cell,) = project.build({"source": "source", "toolchain": {"bazel": bazel}, "targets": "//:a"})["cells"]

    left = [*project.root("node1").glob("jobs/*/*"), *project.home.glob("runs/*/cells/*/*")]
    sizes = [path.stat().st_size for path in left if path.name.startswith(("actions-", "spawns-"))]
    assert len(sizes) == 2
    assert max(sizes) < 100_000  # Bazel wrote 2 MB.
    assert cell["compile_seconds"] > 0
