"""Maps CUDA and its libraries, however they were laid out, to the classic layout.

That is one root with bin/, include/, lib64/ and nvvm/. TensorFlow's configure accepts no other.
"""

import glob
import os
import re
from typing import Dict, Iterator, List, Optional, Tuple

from farm.agent.protocol.operation import Refusal
from farm.agent.toolchains import find
from farm.agent.toolchains.soname import soname

Layout = Dict[str, str]
"""Where each file is, by its path in the classic layout."""

TRIPLE = os.uname().machine + "-linux-gnu"
TARGETS = {"aarch64": ["sbsa-linux", "aarch64-linux"]}.get(
    os.uname().machine, [os.uname().machine + "-linux"]
)

FOLDERS = [
    # From, to. The first to bring a file wins. Debian's /usr/bin/nvcc is only a script for the real one.
    ("lib/nvidia-cuda-toolkit/bin", "bin"),
    ("lib/nvidia-cuda-toolkit/libdevice", "nvvm/libdevice"),
    ("bin", "bin"),
    ("nvvm", "nvvm"),
    *((f"targets/{target}/include", "include") for target in TARGETS),
    *((f"targets/{target}/lib", "lib64") for target in TARGETS),
    ("include", "include"),
    (f"include/{TRIPLE}", "include"),
    (f"lib/{TRIPLE}", "lib64"),
    ("lib64", "lib64"),
    ("lib", "lib64"),
    ("extras/CUPTI/include", "include"),
    ("extras/CUPTI/lib64", "lib64"),
]

NAMES = {
    # What belongs to a tool, in a folder that it shares with others, such as /usr/include.
    "cudnn": r"(lib)?cudnn",
    "nccl": r"(lib)?nccl",
    "tensorrt": r"Nv(Infer|Onnx|Uff|Caffe|Utils)|libnv(infer|onnx|parsers|caffe)|libmyelin|trtexec",
    "cuda": r"""
        (nvcc|nvlink|nvdisasm|nvprune|ptxas|fatbinary|bin2c|cicc|cuobjdump|cu\+\+filt)$ | __nvcc
        | (crt|cub|cuda|cccl|thrust|nv|nvtx3|stubs|cooperative_groups|Openacc|Openmp)$
        | cuda | cu(blas|fft|file|pti|rand|solver|sparse|Complex) | npp | generated_(cuda|nvtx)
        | nv(blas|functional|jpeg|ml|perf|rtc|vm|Fatbin|JitLink|PTX|ToolsExt)
        | sm_\d+_ | (mma|fatbinary\w*)\.h
        | (builtin|device|driver|library|surface|texture|vector)_\w*(types|functions|parameters)\.h
        | (channel_descriptor|common_functions|cooperative_groups|host_config|host_defines)\.h
        | math_(constants|functions)\.h
        | lib(cudart|cudadevrt|cublas|cufft|cufile|culibos|cupti|curand|cusolver|cusparse|npp)
        | libnv(blas|fatbin|jpeg|perf|ptxcompiler|rtc|vm|JitLink|ToolsExt)
    """,
}

VERSIONS = {
    # The headers that may state a tool's version, and the macros that do.
    "cuda": (["cuda_runtime_api.h", "cuda.h"], ["CUDA(?:RT)?_VERSION"]),
    "cudnn": (["cudnn_version.h", "cudnn.h"], ["CUDNN_MAJOR", "CUDNN_MINOR", "CUDNN_PATCHLEVEL"]),
    "nccl": (["nccl.h"], ["NCCL_MAJOR", "NCCL_MINOR", "NCCL_PATCH"]),
    "tensorrt": (
        ["NvInferVersion.h", "NvInfer.h"],
        [f"(?:NV_TENSORRT_{part}|TRT_{part}_ENTERPRISE)" for part in ("MAJOR", "MINOR", "PATCH")],
    ),
}

# Where archives keep their roots: NVIDIA's have one top folder, runfiles `builds/`, packages `usr/`.
UNPACKED_ROOTS = ["", "*", "builds/*", "usr/local/cuda*"]
SHARED_ROOT_SIGNS = ["sbin", "conda-meta", "lib/nvidia-cuda-toolkit"]
SYSTEM_ROOTS = ["/usr/local/cuda", "/usr/local/cuda-*", "/opt/cuda", "/usr", "/usr/local"]


def of_unpacked(tool: str, folder: str) -> Layout:
    patterns = [os.path.join(glob.escape(folder), pattern) for pattern in UNPACKED_ROOTS]
    roots = [root for pattern in patterns for root in sorted(glob.glob(pattern))]
    roots = [root for root in roots if os.path.basename(root) != "nvvm"]  # It only looks like a root.
    # A library's installer may bring others along, as TensorRT's does cuDNN.
    return _complete([pair for root in roots for pair in _files(tool, root, shared=tool != "cuda")])


def of_installed(tool: str, root: str, others: List[str]) -> Layout:
    """`others` are tools that come from elsewhere, even if someone once copied them into this root."""
    shared = tool != "cuda" or any(os.path.isdir(os.path.join(root, sign)) for sign in SHARED_ROOT_SIGNS)
    found = list(_files(tool, root, shared))
    if tool == "cuda" and installed_version(tool, root) == "10.1":
        # Its packages put cuBLAS into the system's folders at first, and later under 10.2.
        for other in (os.path.join(root, "../cuda-10.2"), os.path.join(root, "../..")):
            found += [(name, path) for name, path in _files(tool, other, True) if "blas" in name]
    foreign = re.compile("|".join(NAMES[other] for other in others) or "(?!)", re.VERBOSE)
    return _complete([(name, path) for name, path in found if not foreign.match(name.split("/")[1])])


def installed_roots(tool: str, where: str) -> List[str]:
    """The folders that hold the tool, best first. `where` is `system` or a folder."""
    # Debian's /usr/lib/cuda is a hollow copy of the classic layout. The files are in /usr.
    roots = [where, re.sub(r"/lib/(cuda|nvidia-cuda-toolkit)/?$", "", where)]
    if where == "system":
        nvccs = [
            os.path.dirname(os.path.dirname(os.path.realpath(p))) for p in find.programs(["nvcc"], where)
        ]
        usual = [root for pattern in SYSTEM_ROOTS for root in sorted(glob.glob(pattern), reverse=True)]
        roots = usual[:1] + nvccs + usual[1:]
    real = [os.path.realpath(root) for root in roots]
    return [root for root in sorted(set(real), key=real.index) if installed_version(tool, root)]


def installed_version(tool: str, root: str) -> Optional[str]:
    folders = [os.path.join(root, source) for source, target in FOLDERS if target == "include"]
    names = [name[:-2] + suffix for name in VERSIONS[tool][0] for suffix in (".h", "_v[0-9].h")]
    patterns = [os.path.join(glob.escape(folder), name) for name in names for folder in folders]
    return _read_version(tool, [path for pattern in patterns for path in glob.glob(pattern)])


def version_of(tool: str, layout: Layout, origin: str) -> str:
    headers = ["include/" + name for name in VERSIONS[tool][0]]
    version = _read_version(tool, [layout[name] for name in headers if name in layout])
    if not version:
        remedy = f"It must be an archive of {tool} with its headers. Packages keep those in a `-dev` file."
        raise Refusal(f"{origin} has no {os.path.basename(headers[0])}", remedy, bad_input=True)
    return version


def _read_version(tool: str, headers: List[str]) -> Optional[str]:
    for header in filter(os.path.isfile, headers):
        with open(header, encoding="latin-1") as file:
            text = file.read()
        found = [re.search(rf"#\s*define\s+{macro}\s+(\d+)", text) for macro in VERSIONS[tool][1]]
        numbers = [int(match[1]) for match in found if match]
        if len(numbers) == len(found):
            parts = [numbers[0] // 1000, numbers[0] % 1000 // 10] if tool == "cuda" else numbers
            return ".".join(map(str, parts))
    return None


def _files(tool: str, root: str, shared: bool) -> Iterator[Tuple[str, str]]:
    own = re.compile(NAMES[tool], re.VERBOSE)
    seen = set()
    for source, target in FOLDERS:
        folder = os.path.realpath(os.path.join(root, source))
        if folder in seen or not os.path.isdir(folder):
            continue
        seen.add(folder)
        for name in os.listdir(folder):
            if name in (TRIPLE, "nvidia-cuda-toolkit") or (target, name) == ("lib64", "cuda"):
                continue
            if not shared or target.startswith("nvvm") or own.match(name):
                yield from _walk(os.path.join(folder, name), f"{target}/{name}", (folder,))


def _walk(path: str, name: str, above: Tuple[str, ...]) -> Iterator[Tuple[str, str]]:
    if os.path.isfile(path):
        yield name, path
    elif os.path.isdir(path):
        real = os.path.realpath(path)
        # Links to folders are followed, and runfiles hold an `include/include` that leads back up.
        for child in os.listdir(path) if real not in above else []:
            yield from _walk(f"{path}/{child}", f"{name}/{child}", (*above, real))


def _complete(found: List[Tuple[str, str]]) -> Layout:
    """Adds the names that a package manager's install scripts would have made."""
    layout = dict(reversed(found))
    for name, path in sorted(layout.items()):
        if name.startswith("lib64/"):
            for alias in _aliases(name, path):
                layout.setdefault(alias, path)
        elif name.startswith("include/cudnn"):
            layout.setdefault(re.sub(r"_v\d\.h$", ".h", name), path)
    if "bin/cicc" in layout:
        layout.setdefault("nvvm/bin/cicc", layout["bin/cicc"])
    layout.pop("bin/nvcc.profile", None)
    return layout


def _aliases(name: str, path: str) -> List[str]:
    """A file's name does not tell its soname: that of `libcupti.so.2024.3.2` is `libcupti.so.12`."""
    library = re.fullmatch(r"(lib64/[^/]+\.so)(\.\d+)[.\d]*", name)
    if not library:
        return []
    stated = soname(path) or ""
    is_name = re.fullmatch(r"lib[\w.+-]+", stated)
    return [library[1], "lib64/" + stated if is_name else library[1] + library[2]]
