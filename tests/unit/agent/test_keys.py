from hypothesis import given
from hypothesis import strategies as st

from farm.agent.bazel.bazelrc import RcFiles, env_settings
from farm.agent.bazel.salting import salts
from farm.agent.protocol.bazel import Value


def settings(folder, rc, *flags, **env):
    (folder / ".bazelrc").write_text(rc, errors="surrogateescape")
    return env_settings(RcFiles(str(folder), [str(folder / ".bazelrc")]).in_force(flags), env)


def test_only_the_configs_in_use_count(tmp_path):
    rc = "build:a --config=inner\nbuild:inner --repo_env CAPS=8.0 --config=a\nbuild:b --repo_env=CAPS=9.0\n"
    assert settings(tmp_path, rc) == {}
    assert settings(tmp_path, rc, "--config", "a") == {("--repo_env", "CAPS"): ["8.0"]}
    assert settings(tmp_path, rc, "--config=a", "--repo_env=CAPS=7.5") == {
        ("--repo_env", "CAPS"): ["8.0", "7.5"]
    }


def test_what_configure_wrote_is_followed_through_imports_quotes_and_continuations(tmp_path):
    (tmp_path / "made").write_text(
        'build \\\r\n --action_env PY="/a b/python" # note\nimport %workspace%/.bazelrc'
    )
    found = settings(tmp_path, "try-import %workspace%/made\ncommon --repo_env=CC", CC="gcc")
    assert found == {("--action_env", "PY"): ["/a b/python"], ("--repo_env", "CC"): ["gcc"]}


@given(
    st.lists(st.sampled_from([*" \n\\'\"#=:a", "build ", "import ", "--config", "--repo_env"])).map("".join)
)
def test_any_rc_file_is_read(tmp_path_factory, text):
    found = settings(tmp_path_factory.getbasetemp(), text + "\n\nbuild -k --repo_env=LAST=1\n")
    assert found["--repo_env", "LAST"] == ["1"]


def test_a_narrowed_value_leaves_the_common_salt_alone():
    def salted(caps, other="x"):
        values = [Value("env", "CAPS", caps), Value("env", "OTHER", other), Value("--repo_env", "PY", caps)]
        return salts(values, narrowed=["CAPS"], untracked=["PY"])

    assert salted("8.0").everything == salted("9.0").everything != salted("8.0", other="y").everything
    assert salted("8.0").narrowed["CAPS"] != salted("9.0").narrowed["CAPS"]
    assert list(salted("8.0").parts) == ["env OTHER", "narrowed CAPS"]
