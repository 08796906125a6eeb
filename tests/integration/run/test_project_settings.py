"""A project's own rc files and wrapper neither break farm nor turn its cache off unnoticed."""

import pytest

from tests.parts.bazel import offline_workspace
from tests.parts.loopback import free_port
from tests.parts.tiers import in_soak
from tests.parts.workbench import script
from tests.parts.workload import QUICK_JVM

RULES = """\
def _write(ctx):
    output = ctx.actions.declare_file("out.txt")
    command = "echo $WORD > " + output.path
    ctx.actions.run_shell(command = command, outputs = [output], use_default_shell_env = True)
    return [DefaultInfo(files = depset([output]))]

write = rule(_write)
"""

FOR_OTHER_SERVICES = """\
startup --digest_function=blake3 --batch --output_base=/proc/nowhere
common --color=yes --curses yes --announce_rc --show_timestamps --ui_event_filters=-error,-info
build --remote_download_minimal --remote_default_exec_properties=cache-silo-key=dev
build --bes_backend=grpc://127.0.0.1:PORT --remote_executor grpc://127.0.0.1:PORT --spawn_strategy=remote
build --remote_proxy=unix:/proc/nowhere --experimental_remote_downloader=grpc://127.0.0.1:PORT
build --remote_header=authorization=Bearer\\ theirs --google_credentials=/proc/nowhere
build --tls_certificate=/proc/nowhere --symlink_prefix=.out/
build --execution_log_json_file=/proc/nowhere --experimental_convenience_symlinks=ignore
build --action_env='WORD=it\\'s' --jobs=500
common:public_cache --remote_cache=http://127.0.0.1:PORT --remote_upload_local_results=false
build:public_cache --noremote_accept_cached --remote_timeout=1 --remote_instance_name=theirs
"""


def one_action(project, rc, bazel="7.7.1", workspace=".", **more):
    project.local_fleet(1)
    folder = project.folder / "source" / workspace
    project.write(folder / "rules.bzl", RULES)
    project.write(folder / "BUILD", 'load(":rules.bzl", "write")\nwrite(name = "out")\n')
    offline = " ".join(offline_workspace(folder, bazel))
    project.write(folder / ".bazelrc", f"{QUICK_JVM}build {offline}\n{rc}")
    return {
        "source": "source",
        "workspace": workspace,
        "toolchain": {"bazel": {"version": bazel, "from": "conda"}},
        "targets": ["//:out"],
        "artifacts": ["bazel-bin/*.txt"],
        **more,
    }


@pytest.mark.parametrize("bazel", [in_soak("5.4.1"), "7.7.1", "9.0.0"])
def test_settings_for_other_services_neither_break_the_build_nor_cost_the_cache(project, bazel):
    theirs = FOR_OTHER_SERVICES.replace("PORT", str(free_port()))
    theirs += "build --credential_helper=%workspace%/absent\n" * (bazel >= "7")
    project.write("source/ci.bazelrc", theirs)
    matrix = one_action(project, "import %workspace%/ci.bazelrc\n", bazel, flags=["--config=public_cache"])

    first = project.build(matrix)
    project.delete_outputs()
    second = project.build(matrix)

    assert first["cells"][0]["actions"] == {"executed": 1, "cached": 0}
    assert second["cells"][0]["actions"] == {"executed": 0, "cached": 1}
    assert project.artifacts() == {"": "it's\n"}
    assert first["notes"] == second["notes"] == []


def test_a_cell_that_ran_without_the_cache_says_why(project):
    rc = "build:off --modify_execution_info=.*=+no-remote\n"
    flags = {"a": "--config=off", "b": "--noremote_upload_local_results", "c": "--keep_going"}
    matrix = one_action(project, rc, flags=["${{ matrix.flag }}"])
    matrix["matrix"] = {"include": [{"name": name, "flag": flag} for name, flag in flags.items()]}

    summary = project.build(matrix)

    assert [" ".join(cell["notes"]).rpartition("given ")[2] for cell in summary["cells"]] == [
        "--modify_execution_info=.*=+no-remote",
        "--remote_upload_local_results=0",
        "",
    ]
    assert len(summary["notes"]) == 2


@pytest.mark.parametrize(
    ("rc", "named"),
    [
        ("import %workspace%/generated.bazelrc", "generated.bazelrc"),
        ("startup --host_jvm_args=-Xbad", "-Xbad"),
        ("build --build_event_binary_file=/proc-not/events", "/proc-not/events"),
        ("common --enable_bzlmod --registry=file:///proc-not", "absent-module"),
    ],
)
def test_a_failure_that_no_other_node_would_avoid_is_tried_once_and_named(project, rc, named):
    matrix = one_action(project, rc + "\n")
    if "bzlmod" in rc:
        matrix["flags"] = ["--enable_bzlmod"]
        module = 'bazel_dep(name = "x")\nlocal_path_override(module_name = "x", path = "absent-module")\n'
        project.write("source/MODULE.bazel", module)

    summary = project.build(matrix, status=1)

    (cell,) = summary["cells"]
    assert (len(cell["attempts"]), cell["failure"]["blame"]) == (1, "code")
    assert named in cell["failure"]["cause"]


def test_an_inner_workspace_has_its_own_rc_file_version_and_wrapper_in_the_key(project):
    matrix = one_action(project, "try-import %workspace%/made.bazelrc\n", workspace="inner")
    matrix["toolchain"] = {"bazel": "conda"}
    project.write("source/.bazelversion", "0.1\n")
    project.write("source/.bazelrc", "build --no_such_option\n")
    project.write("source/inner/.bazelversion", "7.7.1\n")
    wrapper = 'echo "build --action_env=WORD=$(cat ../word)" > made.bazelrc\nexec "$BAZEL_REAL" "$@"'
    script(project.folder / "source/inner/tools/bazel", wrapper)

    keys = []
    for word in ("one\n", "two\n"):
        project.write("source/word", word)
        (cell,) = project.build(matrix)["cells"]
        assert (project.artifacts(), cell["toolchain"]["bazel"]) == ({"": word}, "7.7.1")
        keys.append(cell["key"]["--action_env WORD"])
    assert keys[0] != keys[1]
