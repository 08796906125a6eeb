import os

import pytest

from farm.agent.protocol.toolchains import Tool
from farm.config.tools import ToolchainSpec, ToolSpec
from farm.errors import BadInput
from farm.toolchains import choices
from farm.toolchains.parts import parts_of
from farm.toolchains.sources import bazelisk


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (None, "nvidia"),
        ("conda", "conda"),
        ("system", "system"),
        ("/opt/cuda", "/opt/cuda"),
        ("/a.run", "nvidia"),
    ],
)
def test_cudnn_follows_cuda_unless_that_is_an_archive(source, expected):
    needs = ToolchainSpec(cuda=ToolSpec(version="12.6", source=source), cudnn=ToolSpec(version="9"))
    assert choices.wants_of(needs)["cudnn"].source == expected


def test_a_tool_with_no_version_is_the_nodes_own():
    wants = choices.wants_of(
        ToolchainSpec(cuda=ToolSpec(), gcc=ToolSpec(version="12.x"), packages=("numpy",))
    )
    sources = {tool: want.source for tool, want in wants.items()}
    assert sources == {"bazel": "bazelisk", "cuda": "system", "gcc": "conda", "python": "system"}
    assert wants["gcc"].version == "12"


def test_a_source_or_a_part_that_a_tool_cannot_have_is_refused():
    with pytest.raises(BadInput, match="python cannot come from there"):
        choices.wants_of(ToolchainSpec(python=ToolSpec(source="/downloads/python.tar.gz")))
    with pytest.raises(BadInput, match="no part 'cubals'"):
        parts_of("cuda", ("cubals",))


def test_versions_match_by_whole_numbers():
    assert not choices.fits("python", "3.10.4", "3.1")
    assert choices.fits("cuda", "12.6", "12.6.3")
    assert choices.fits("cudnn", "8.1.0", "8.1.0.77")


def test_farm_picks_a_gcc_with_no_version_and_clang_brings_curand():
    wants = choices.wants_of(
        ToolchainSpec(cuda=ToolSpec(version="12.6", parts=("cublas",)), gcc=ToolSpec(), clang=ToolSpec())
    )
    assert (wants["gcc"].source, wants["clang"].source) == (None, "conda")
    assert wants["cuda"].parts == ("cublas", "curand")


def test_the_cudnn_inside_the_chosen_toolkit_comes_first():
    cudas = [Tool(root="/cuda-12", version="12.6"), Tool(root="/cuda-11", version="11.8")]
    found = {"cuda": cudas, "cudnn": [Tool(root=root) for root in ("/cuda-12", "/usr", "/cuda-11")]}
    assert [each.root for each in choices.beside("11.8", found, "cudnn")] == [
        "/cuda-11",
        "/usr",
        "/cuda-12",
    ]


def test_bazels_version_is_chosen_in_bazelisks_order(tmp_path, monkeypatch):
    def chosen():
        return bazelisk.wanted_version(None, bazelisk.settings(tmp_path))

    monkeypatch.setattr(os, "environ", {})
    assert chosen() == bazelisk.DEFAULT_VERSION
    (tmp_path / ".bazelversion").write_text("6.5.0\r\n# Why.\r\n", "utf-16")
    assert chosen() == "6.5.0"
    (tmp_path / ".bazeliskrc").write_text("# Ours.\nUSE_BAZEL_VERSION = 7.x\n")
    assert chosen() == "7"
    os.environ["USE_BAZEL_VERSION"] = "../last_green"
    with pytest.raises(BadInput, match="not a release of Bazel"):
        chosen()
