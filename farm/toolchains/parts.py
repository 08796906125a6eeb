"""The parts of a CUDA toolkit: what each source calls them, and the files that show they are there."""

from dataclasses import dataclass

from farm.errors import BadInput


@dataclass(frozen=True)
class Part:
    """One part of a toolkit, by its packages at each source and the files that it brings."""

    conda: tuple[str, ...]
    nvidia: tuple[str, ...]
    """Components of NVIDIA's manifests. Releases split them differently, so absent ones are passed over."""
    files: tuple[str, ...]
    conda_extras: tuple[str, ...] = ()
    """Taken if the channel has them. A mirror may hold only some of conda-forge."""


def _library(name: str, header: str, *also: str) -> Part:
    return Part((f"lib{name}-dev",), (f"lib{name}", *also), (f"include/{header}", f"lib64/lib{name}.so"))


ALWAYS = ("nvcc", "cudart")

PARTS = {
    "nvcc": Part(
        ("cuda-nvcc-impl",),
        (
            "cuda_nvcc",
            "cuda_crt",
            "libnvvm",
            "libnvptxcompiler",
            "cuda_cuobjdump",
            "cuda_nvdisasm",
            "cuda_nvprune",
        ),
        ("bin/nvcc", "bin/ptxas", "nvvm/bin/cicc", "nvvm/libdevice"),
        ("cuda-cuobjdump", "cuda-nvprune"),
    ),
    "cudart": Part(
        ("cuda-cudart-dev",),
        ("cuda_cudart", "cuda_cccl", "cccl", "cuda_thrust", "cuda_culibos"),
        ("include/cuda.h", "include/cuda_runtime.h", "lib64/libcudart.so"),
        ("cuda-cudart-static", "cuda-driver-dev", "cuda-cccl"),
    ),
    "cublas": _library("cublas", "cublas_api.h"),
    "cufft": _library("cufft", "cufft.h"),
    "cufile": _library("cufile", "cufile.h"),
    "cupti": Part(("cuda-cupti-dev",), ("cuda_cupti",), ("include/cupti.h", "lib64/libcupti.so")),
    "curand": _library("curand", "curand.h"),
    "cusolver": _library("cusolver", "cusolverDn.h"),
    "cusparse": _library("cusparse", "cusparse.h", "libnvjitlink"),
    "npp": Part(("libnpp-dev",), ("libnpp",), ("include/npp.h", "lib64/libnppc.so")),
    "nvfatbin": Part(("libnvfatbin-dev",), ("libnvfatbin",), ("include/nvFatbin.h",)),
    "nvjitlink": Part(("libnvjitlink-dev",), ("libnvjitlink",), ("include/nvJitLink.h",)),
    "nvjpeg": _library("nvjpeg", "nvjpeg.h"),
    "nvml": Part(("cuda-nvml-dev",), ("cuda_nvml_dev",), ("include/nvml.h",)),
    "nvrtc": Part(("cuda-nvrtc-dev",), ("cuda_nvrtc",), ("include/nvrtc.h", "lib64/libnvrtc.so")),
    "nvtx": Part(("cuda-nvtx-dev",), ("cuda_nvtx",), ("include/nvtx3/nvToolsExt.h",)),
    "profiler": Part(
        ("cuda-profiler-api",), ("cuda_profiler_api", "cuda_nvprof"), ("include/cuda_profiler_api.h",)
    ),
}

LIBRARIES = {
    "cudnn": Part(("cudnn",), ("cudnn",), ("include/cudnn.h", "lib64/libcudnn.so")),
    "nccl": Part(("nccl",), ("libnccl", "nccl"), ("include/nccl.h", "lib64/libnccl.so")),
    "tensorrt": Part(("tensorrt",), ("tensorrt",), ("include/NvInfer.h", "lib64/libnvinfer.so")),
}
"""Installed beside CUDA, each with a version of its own."""


def parts_of(tool: str, asked: tuple[str, ...]) -> dict[str, Part]:
    if tool != "cuda":
        return {tool: LIBRARIES[tool]}
    for name in asked:
        if name not in PARTS:
            raise BadInput(f"CUDA has no part {name!r}", remedy=f"The parts are {', '.join(sorted(PARTS))}.")
    return {name: PARTS[name] for name in sorted({*ALWAYS, *asked})}
