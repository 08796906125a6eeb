"""NVIDIA's archives, runfiles and Debian packages, served from loopback."""

import hashlib
import shutil
import subprocess
from pathlib import Path

import pytest

from farm.config.tools import ToolSpec
from farm.errors import BadInput, FleetError
from farm.toolchains.trial import try_toolchain
from tests.parts import nvidia
from tests.parts.nvidia import TRIPLE, small_cuda, small_cudnn
from tests.parts.workbench import CONDA_CUDA, script

CUDA = ToolSpec(version="12.6")
FORMATS = {
    "runfile": lambda folder: nvidia.runfile(folder / "cuda_12.6.3_560.35.05_linux.run", small_cuda()),
    "local-repo": lambda folder: nvidia.cuda_repository(folder, "12.6", small_cuda()),
    "tarball": lambda folder: nvidia.tarball(folder / "cuda.tar.xz", "cuda", nvidia.merged(small_cuda())),
}


@pytest.fixture
def bench(bench, site, monkeypatch):
    """Its gcc is named, so that none is fetched on a machine whose own is too new."""
    gcc = ToolSpec(source=str(script(bench.folder / "gcc", "echo 12.2.0")))
    bench.mirror(nvidia=site.url)
    needs = bench.needs
    monkeypatch.setattr(bench, "needs", lambda **tools: needs(**{"gcc": gcc, **tools}))
    return bench


def home(toolchain):
    return Path(toolchain.variables["cuda.home"])


def assert_classic(toolchain):
    for name in (
        "bin/nvcc",
        "nvvm/bin/cicc",
        "include/cuda.h",
        "include/crt/host_config.h",
        "lib/libcudart.so",
    ):
        assert (home(toolchain) / name).is_file()
    assert "TARGET_DIR" not in (home(toolchain) / "bin/nvcc.profile").read_text()
    assert not (home(toolchain) / "include/include").exists()


def test_a_real_nvcc_from_redistributable_archives_builds_a_program(bench, site, shared, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv("FARM_DOWNLOADS")
        real = shared.ensure(CONDA_CUDA).variables
    nvidia.publish(site.folder, "cuda", "12.6.3", nvidia.real_cuda(real["cuda.home"]))
    toolchain = bench.ensure(cuda=CUDA, gcc=ToolSpec(source=real["gcc.bin"]))
    assert try_toolchain(bench.node, toolchain, ()).startswith("CUDA 12.6 and gcc 13")


@pytest.mark.parametrize("lists", [True, False])
def test_the_newest_update_is_taken_and_only_the_parts_asked_for(bench, site, lists):
    site.lists = lists
    for version in ("12.6.0", "12.6.3", "12.8.0"):
        nvidia.publish(site.folder, "cuda", version, small_cuda(version[:4]))
    assert_classic(bench.ensure(cuda=CUDA))
    fetched = sorted(Path(path).name for path, _ in site.requests if path.endswith(".xz"))
    assert fetched == [f"cuda_{part}-{nvidia.PLATFORM}-12.6.3-archive.tar.xz" for part in ("cudart", "nvcc")]
    assert (
        home(bench.ensure(cuda=ToolSpec(version="12.6", parts=("cublas",)))) / "include/cublas_api.h"
    ).exists()


def test_toolkits_stand_side_by_side_each_with_the_cudnn_built_for_it(bench, site):
    for cuda in ("11.8", "12.6"):
        nvidia.publish(site.folder, "cuda", f"{cuda}.0", small_cuda(cuda))
        nvidia.publish(
            site.folder, "cudnn", "9.1.0", {"cudnn": small_cudnn("9.1.0", cuda)}, f"cuda{cuda[:2]}"
        )
    made = {
        cuda: bench.ensure(cuda=ToolSpec(version=cuda), cudnn=ToolSpec(version="9"))
        for cuda in ("11.8", "12.6")
    }
    for cuda, toolchain in made.items():
        assert (home(toolchain) / "lib64/libcudnn.so.9").read_text() == f"for CUDA {cuda}"
        assert (toolchain.variables["cuda.version"], toolchain.variables["cudnn.version"]) == (cuda, "9.1.0")
    assert made["11.8"].fingerprint != made["12.6"].fingerprint


def test_a_library_is_linked_under_its_own_soname_and_no_invented_one(bench, site, tmp_path):
    compile_library = ["gcc", "-shared", "-xc", "/dev/null", "-Wl,-soname,libcupti.so.12", "-o", "cupti"]
    subprocess.run(compile_library, cwd=tmp_path, check=True)
    cupti = {"include/cupti.h": b"", "lib64/libcupti.so.2024.3.2": (tmp_path / "cupti").read_bytes()}
    nvidia.publish(site.folder, "cuda", "12.6.0", {**small_cuda(), "cuda_cupti": cupti})
    toolkit = home(bench.ensure(cuda=ToolSpec(version="12.6", parts=("cupti",))))
    names = sorted(path.name for path in toolkit.glob("lib64/libcupti*"))
    assert names == ["libcupti.so", "libcupti.so.12", "libcupti.so.2024.3.2"]


def test_cuda_13_keeps_what_it_split_off_the_compiler_and_nvml_has_its_folder(bench, site):
    split = {
        "libnvptxcompiler": {"include/nvPTXCompiler.h": b""},
        "libnvfatbin": {"include/nvFatbin.h": b""},
        "cuda_nvml_dev": {"include/nvml.h": b""},
    }
    nvidia.publish(site.folder, "cuda", "13.0.0", {**small_cuda("13.0"), **split})
    toolkit = home(bench.ensure(cuda=ToolSpec(version="13.0", parts=("nvfatbin", "nvml"))))
    for name in ("include/nvPTXCompiler.h", "include/nvFatbin.h", "nvml/include/nvml.h"):
        assert (toolkit / name).is_file()


def archives_fetched(site):
    return sorted(Path(path).name.partition("-")[0] for path, _ in site.requests if path.endswith(".xz"))


def test_a_further_part_is_all_that_is_fetched_and_stored(bench, site, tmp_path):
    nvidia.publish(site.folder, "cuda", "12.6.0", small_cuda())
    first = home(bench.ensure(cuda=CUDA))
    shutil.rmtree(tmp_path / "downloads")
    site.requests.clear()
    second = bench.ensure(cuda=ToolSpec(version="12.6", parts=("cublas",)))
    assert archives_fetched(site) == ["libcublas"]
    assert (home(second) / "lib64/libcudart.so").samefile(first / "lib64/libcudart.so")
    assert_classic(second)


def test_an_archive_is_sent_again_if_its_files_on_the_node_have_changed(bench, site):
    nvidia.publish(site.folder, "cuda", "12.6.0", small_cuda())
    (home(bench.ensure(cuda=CUDA)) / "include/cuda_runtime.h").write_text("changed")
    second = home(bench.ensure(cuda=ToolSpec(version="12.6", parts=("cublas",))))
    assert (second / "include/cuda_runtime.h").read_text() == ""


def test_nccl_and_tensorrt_join_the_toolkit(bench, site, tmp_path):
    nvidia.publish(site.folder, "cuda", "12.6.0", small_cuda())
    macros = "#define {0}MAJOR {1}\n#define {0}MINOR 2\n#define {0}PATCH 3\n".format
    nccl = {"include/nccl.h": macros("NCCL_", 2).encode(), "lib64/libnccl.so.2": b""}
    nvidia.publish(site.folder, "nccl", "2.2.3", {"libnccl": nccl}, "cuda12")
    tensorrt = {"include/NvInfer.h": b"", "include/NvInferVersion.h": macros("NV_TENSORRT_", 7).encode()}
    tensorrt |= {"lib/libnvinfer.so.7.2.3": b"", "lib/libprotobuf.a": b""}
    archive = nvidia.tarball(tmp_path / "TensorRT-7.2.3.tar.gz", "TensorRT-7.2.3", tensorrt)
    toolchain = bench.ensure(cuda=CUDA, nccl=ToolSpec(version="2"), tensorrt=ToolSpec(source=str(archive)))
    assert (toolchain.variables["nccl.version"], toolchain.variables["tensorrt.version"]) == (
        "2.2.3",
        "7.2.3",
    )
    libraries = {path.name for path in home(toolchain).glob("lib64/*")}
    assert {"libnccl.so", "libnvinfer.so.7"} <= libraries
    assert "libprotobuf.a" not in libraries


@pytest.mark.parametrize("damage", [lambda data: data[:-100], lambda data: data[:-1] + b"?"])
def test_a_truncated_or_tampered_archive_is_refused_and_a_mended_one_then_works(bench, site, damage):
    archive = nvidia.publish(site.folder, "cuda", "12.6.0", small_cuda())["cuda_cudart"]
    whole = archive.read_bytes()
    archive.write_bytes(damage(whole))
    with pytest.raises(FleetError, match=rf"{archive.name}: its checksum is"):
        bench.ensure(cuda=CUDA)
    assert bench.installed() == []
    archive.write_bytes(whole)
    assert_classic(bench.ensure(cuda=CUDA))


def test_a_part_that_the_release_lacks_is_named_before_any_download(bench, site):
    nvidia.publish(site.folder, "cuda", "12.6.0", small_cuda())
    with pytest.raises(BadInput, match="has no cupti"):
        bench.ensure(cuda=ToolSpec(version="12.6", parts=("cupti",)))
    assert not [path for path, _ in site.requests if path.endswith(".xz")]


@pytest.mark.parametrize("version", ["10.1", "11.2", "11.4.1"])
def test_a_cuda_older_than_the_archives_points_to_the_runfile(bench, version):
    with pytest.raises(BadInput) as refusal:
        bench.ensure(cuda=ToolSpec(version=version))
    assert "runfile" in refusal.value.remedy


@pytest.mark.parametrize("make", FORMATS.values(), ids=FORMATS)
def test_an_installer_becomes_a_toolkit_without_the_driver_or_the_profilers(bench, site, make):
    toolchain = bench.ensure(cuda=ToolSpec(source=f"{site.url}/{make(site.folder).name}", parts=("cublas",)))
    assert_classic(toolchain)
    assert toolchain.variables["cuda.version"] == "12.6"
    assert not [p for p in bench.store.rglob("*") if p.name.startswith(("ncu", "NVIDIA-Linux", "libcuda.so"))]


@pytest.mark.parametrize("make", FORMATS.values(), ids=FORMATS)
def test_an_installer_that_is_cut_short_or_changed_installs_nothing(bench, site, make):
    path = make(site.folder)
    whole, url = path.read_bytes(), f"{site.url}/{path.name}"
    middle = len(whole) - 10_000
    for damaged in (whole[:middle], whole[:middle] + b"tampered" + whole[middle + 8 :]):
        path.write_bytes(damaged)
        with pytest.raises(BadInput, match="damaged or cut short"):
            bench.ensure(cuda=ToolSpec(source=url))
        with pytest.raises(FleetError, match="its checksum is"):
            bench.ensure(cuda=ToolSpec(source=url, sha256=hashlib.sha256(whole).hexdigest()))
    assert bench.installed() == []
    path.write_bytes(whole)
    assert_classic(bench.ensure(cuda=ToolSpec(source=url)))


@pytest.mark.parametrize("compression", ["xz", "zstd", "gzip"])
def test_cudnn_comes_from_a_runtime_and_a_dev_package_as_their_scripts_would_link_it(
    bench, tmp_path, compression
):
    files = small_cudnn("8.1.0")
    headers = {f"usr/include/{TRIPLE}/{Path(n).stem}_v8.h": text for n, text in files.items() if n[0] == "i"}
    nvidia.deb(tmp_path / "libcudnn8-dev_8.1.0_amd64.deb", headers, compression)
    runtime = nvidia.deb(
        tmp_path / "libcudnn8_8.1.0_amd64.deb", {f"usr/lib/{TRIPLE}/libcudnn.so.8.1.0": b"dnn"}
    )
    with pytest.raises(BadInput, match=r"has no cudnn_version\.h"):
        bench.ensure(cudnn=ToolSpec(source=str(runtime)))
    folder = Path(bench.ensure(cudnn=ToolSpec(source=f"{tmp_path}/libcudnn8*.deb")).variables["cudnn.home"])
    assert (folder / "include/cudnn.h").exists()
    assert (folder / "lib64/libcudnn.so").read_bytes() == b"dnn"


def test_a_repository_with_builds_for_two_cudas_gives_the_one_that_fits(bench, site, tmp_path):
    nvidia.publish(site.folder, "cuda", "11.8.0", small_cuda("11.8"))
    moves = {"include": "usr/include", "lib64": f"usr/lib/{TRIPLE}"}
    packages = [
        nvidia.deb(tmp_path / f"libcudnn9-cuda-{major}_9.1.0_amd64.deb", small_cudnn("9.1.0", major), **moves)
        for major in ("11", "12")
    ]
    repository = nvidia.local_repository(tmp_path / "cudnn-local-repo-debian12-9.1.0_1_amd64.deb", packages)
    renamed = shutil.copy(repository, tmp_path / "download (1).deb")
    toolchain = bench.ensure(cuda=ToolSpec(version="11.8"), cudnn=ToolSpec(source=str(renamed)))
    assert (home(toolchain) / "lib64/libcudnn.so").read_text() == "for CUDA 11"


def test_an_archive_of_another_version_or_a_login_page_is_refused(bench, tmp_path):
    archive = nvidia.tarball(tmp_path / "cudnn.tgz", "cuda", small_cudnn("7.6.5"))
    with pytest.raises(BadInput, match=r"holds cudnn 7\.6\.5, not 8"):
        bench.ensure(cudnn=ToolSpec(version="8", source=str(archive)))
    archive.write_text("<!DOCTYPE html><title>Log in</title>")
    with pytest.raises(BadInput, match="a web page"):
        bench.ensure(cudnn=ToolSpec(source=str(archive)))


def test_an_installed_folder_is_measured_by_its_content_not_its_path(bench, tmp_path):
    files = nvidia.merged(small_cuda())
    first, second = (nvidia.write_tree(tmp_path / name, files) for name in ("first", "second"))
    before = bench.ensure(cuda=ToolSpec(source=str(first)))
    shutil.rmtree(first)
    assert bench.ensure(cuda=ToolSpec(source=str(second))) == before
    assert_classic(before)
    (second / "lib64/libcudart.so").write_bytes(b"patched")
    after = bench.ensure(cuda=ToolSpec(source=str(second)))
    assert after.fingerprint != before.fingerprint
    assert home(after) != home(before)


def test_a_distributions_split_layout_is_joined_without_the_systems_other_files(bench, tmp_path):
    private = "lib/nvidia-cuda-toolkit"
    files = nvidia.merged(small_cuda("11.2")) | small_cudnn("8.1.0")
    files["bin/cicc"] = files.pop("nvvm/bin/cicc")
    usr = nvidia.write_tree(
        tmp_path / "usr", files, bin=f"{private}/bin", nvvm=private, lib64=f"lib/{TRIPLE}"
    )
    others = {
        "bin/nvcc": b"#!/bin/sh\nexec elsewhere",
        "include/stdio.h": b"",
        f"lib/{TRIPLE}/libcurl.so": b"",
    }
    nvidia.write_tree(usr, {**others, f"{private}/bin/gcc": b"#!/bin/sh", "lib/cuda/include/.keep": b""})
    toolchain = bench.ensure(
        cuda=ToolSpec(source=f"{usr}/lib/cuda", parts=("cublas",)), cudnn=ToolSpec(version="8")
    )
    assert_classic(toolchain)
    assert "elsewhere" not in (home(toolchain) / "bin/nvcc").read_text()
    assert not {"stdio.h", "libcurl.so", "gcc"} & {path.name for path in home(toolchain).rglob("*")}


def test_cublas_for_cuda_10_1_is_found_under_10_2(bench, tmp_path):
    components = small_cuda("10.1")
    cublas = components.pop("libcublas")
    root = nvidia.write_tree(tmp_path / "usr/local/cuda-10.1", nvidia.merged(components))
    want = ToolSpec(source=str(root), parts=("cublas",))
    with pytest.raises(FleetError, match=r"lacks cublas \(include/cublas_api.h\)"):
        bench.ensure(cuda=want)
    nvidia.write_tree(tmp_path / "usr/local/cuda-10.2", cublas)
    assert (home(bench.ensure(cuda=want)) / "include/cublas_api.h").exists()


def test_a_folder_with_another_version_says_which_it_has(bench, tmp_path):
    root = nvidia.write_tree(tmp_path / "cuda", nvidia.merged(small_cuda("11.8")))
    with pytest.raises(FleetError, match=r"no cuda 12\.6 in .*, only 11\.8"):
        bench.ensure(cuda=ToolSpec(version="12.6", source=str(root)))
