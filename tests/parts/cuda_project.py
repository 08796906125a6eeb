"""Projects that are configured as TensorFlow is, so that no two cells have an action in common."""

from tests.parts.example import EXAMPLE
from tests.parts.workload import QUICK_JVM

BAZELRC = f"""\
common --noenable_bzlmod --repository_disable_download
common --override_repository=rules_cc={EXAMPLE}/third_party/rules_cc
common --override_repository=rules_java_builtin={EXAMPLE}/third_party/rules_java
build --force_pic
try-import %workspace%/answers.rc
"""
BAZEL = {"version": "7.7.1", "from": "conda"}

RULES = '''\
def _tools(ctx):
    env = ctx.os.environ
    numbers = env["CAPS"].replace(".", "").split(",")
    caps = ["-gencode=arch=compute_{0},code=sm_{0}".format(it) for it in numbers]
    ctx.file("nvcc", '#!/bin/sh\\nexec {} {} "$@"\\n'.format(env["NVCC"], " ".join(caps)))
    ctx.execute(["cp", "-rL", env["PYTHON_INCLUDE"], "python"])
    ctx.symlink(env["CUDA"] + "/lib64/libcudart_static.a", "libcudart.a")
    ctx.file("BUILD", """cc_library(
        name = "tools", srcs = ["libcudart.a"], hdrs = glob(["python/**/*.h"]), includes = ["python"],
        linkopts = ["-ldl", "-lrt", "-pthread"], visibility = ["//visibility:public"])""")

tools = repository_rule(_tools, environ = ["CAPS", "CUDA", "NVCC", "PYTHON_INCLUDE"])

def _kernel(ctx):
    made = ctx.actions.declare_file(ctx.label.name + ".pic.o")
    ctx.actions.run(
        executable = "external/tools/nvcc",
        arguments = ["-O2", "-Xcompiler=-fPIC", "-c", ctx.file.src.path, "-o", made.path],
        inputs = [ctx.file.src],
        outputs = [made],
        mnemonic = "CudaCompile",
        use_default_shell_env = True,
        execution_requirements = {"no-sandbox": ""},
    )
    return DefaultInfo(files = depset([made]))

kernel = rule(_kernel, attrs = {"src": attr.label(allow_single_file = True)})
'''
BUILD = """\
load(":rules.bzl", "kernel")

[kernel(name = it[:-3], src = it) for it in glob(["*.cu"])]

cc_library(name = "words", srcs = glob(["words*.cc"]), alwayslink = True)

cc_binary(
    name = "ops.so",
    srcs = ["module.cc"] + [it[:-3] for it in glob(["*.cu"])],
    linkshared = True,
    deps = [":words", "@tools"],
)
"""
WORDS = """\
#include <regex>
#include <string>
long words{n}(const std::string& text) {{
  const std::regex word("[a-z]{{{n},}}");
  return std::distance(std::sregex_iterator(text.begin(), text.end(), word), std::sregex_iterator());
}}
"""
KERNEL = """\
#include <thrust/device_vector.h>
#include <thrust/sort.h>
#include <thrust/tabulate.h>
namespace {{
struct Scatter {{ __host__ __device__ long operator()(long at) const {{ return at * 7919 % 10007 + {n}; }} }};
}}
extern "C" long median{n}(int count) {{
  thrust::device_vector<long> values(count);
  thrust::tabulate(values.begin(), values.end(), Scatter());
  thrust::sort(values.begin(), values.end());
  return values[count / 2];
}}
"""
MODULE = """\
#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "ops", PY_VERSION};
PyMODINIT_FUNC PyInit_ops() { return PyModule_Create(&definition); }
"""


def _matrix(project, files, axes, toolchain, env, target):
    for name, text in files.items():
        project.write(f"source/{name}", text)
    return {
        "source": "source",
        "matrix": axes,
        "toolchain": {"bazel": BAZEL, **toolchain},
        "env": env,
        "configure": f'for name in {" ".join(env)}; do echo "build --action_env=$name"; done >answers.rc',
        "targets": [f"//:{target}"],
        "artifacts": [f"bazel-bin/{target}"],
    }


def write_c_project(project, gcc, files, cells):
    """Tiny C files, in cells that differ only in a variable. Returns the matrix."""
    sources = {f"part{n}.c": f"int part{n}(void) {{ return {n}; }}\n" for n in range(files)}
    sources |= {
        "WORKSPACE": "",
        ".bazelrc": BAZELRC + QUICK_JVM + "build --spawn_strategy=processwrapper-sandbox\n",
        "BUILD": 'cc_binary(name = "parts.so", srcs = glob(["*.c"]), linkshared = True)\n',
    }
    axes, env = {"variable": list(map(str, range(cells)))}, {"VARIABLE": "${{ matrix.variable }}"}
    return _matrix(project, sources, axes, {"gcc": str(gcc)}, env, "parts.so")


def write_cuda_project(project, caps, pythons, files=8, kernels=2):
    """Template-heavy C++, Thrust kernels whose caps are baked into a script, and a Python module."""
    sources = {f"words{n}.cc": WORDS.format(n=n + 1) for n in range(files)}
    sources |= {f"kernel{n}.cu": KERNEL.format(n=n) for n in range(kernels)}
    sources |= {"WORKSPACE": 'load(":rules.bzl", "tools")\ntools(name = "tools")\n', "module.cc": MODULE}
    sources |= {".bazelrc": BAZELRC + QUICK_JVM, "rules.bzl": RULES, "BUILD": BUILD}
    env = {
        "CAPS": "${{ matrix.compute_cap }}",
        "CUDA": "${{ cuda.home }}",
        "NVCC": "${{ cuda.home }}/bin/nvcc -ccbin ${{ gcc.bin }}",
        "PYTHON_INCLUDE": "${{ python.include }}",
    }
    axes = {"compute_cap": caps, "python": pythons, "mode": ["opt"]}
    return _matrix(project, sources, axes, {"cuda": {"version": "12.6", "from": "conda"}}, env, "ops.so")
