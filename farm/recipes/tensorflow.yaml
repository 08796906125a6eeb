description: TensorFlow's pip wheel, with CUDA and TensorRT or for the CPU.
versions: 2.2 and later
version_from:
  tensorflow/tf_version.bzl: TF_VERSION = "([0-9.]+)
  tensorflow/tools/pip_package/setup.py: _VERSION = '([0-9.]+)

tested:
  - {versions: 2.2, python: 3.5 to 3.8, bazel: 2.0.0, cuda: 10.1, cudnn: 7.6}
  - {versions: 2.3, python: 3.5 to 3.8, bazel: 3.1.0, cuda: 10.1, cudnn: 7.6}
  - {versions: 2.4, python: 3.6 to 3.8, bazel: 3.1.0, cuda: 11.0, cudnn: 8.0}
  - {versions: 2.5 to 2.6, python: 3.6 to 3.9, bazel: 3.7.2, cuda: 11.2, cudnn: 8.1}
  - {versions: 2.7, python: 3.7 to 3.9, bazel: 3.7.2, cuda: 11.2, cudnn: 8.1}
  - {versions: 2.8, python: 3.7 to 3.10, bazel: 4.2.1, cuda: 11.2, cudnn: 8.1}
  - {versions: 2.9, python: 3.7 to 3.10, bazel: 5.0.0, cuda: 11.2, cudnn: 8.1}
  - {versions: 2.10, python: 3.7 to 3.10, bazel: 5.1.1, cuda: 11.2, cudnn: 8.1}
  - {versions: 2.11, python: 3.7 to 3.10, bazel: 5.3.0, cuda: 11.2, cudnn: 8.1}
  - {versions: 2.12 to 2.13, python: 3.8 to 3.11, bazel: 5.3.0, cuda: 11.8, cudnn: 8.6}
  - {versions: 2.14, python: 3.9 to 3.11, bazel: 6.1.0, cuda: 11.8, cudnn: 8.7}
  - {versions: 2.15, python: 3.9 to 3.11, bazel: 6.1.0, cuda: 12.2, cudnn: 8.9}
  - {versions: 2.16 to 2.17, python: 3.9 to 3.12, bazel: 6.5.0, cuda: 12.3, cudnn: 8.9}
  - {versions: 2.18 to 2.19, python: 3.9 to 3.12, bazel: 6.5.0, cuda: 12.5, cudnn: 9.3}
  - {versions: 2.20, python: 3.9 to 3.13, bazel: 7.4.1, cuda: 12.5, cudnn: 9.3}
  - {versions: 2.21 and later, python: 3.10 to 3.13, cuda: 12.5, cudnn: 9.3}

# ./configure takes each answer from the environment.
env:
  PYTHON_BIN_PATH: ${{ python.bin }}
  PYTHON_LIB_PATH: ${{ python.site_packages }}
  CC_OPT_FLAGS: -Wno-sign-compare  # The default up to 2.4 is the builder's own CPU.
  TF_ENABLE_XLA: 1
  TF_NEED_CUDA: 0
  TF_NEED_ROCM: 0
  TF_SET_ANDROID_WORKSPACE: 0
  NOT_FOR_ACTIONS: TF_CUDA_COMPUTE_CAPABILITIES
configure:
  - {name: configure, run: ./configure}
  # Each --action_env is in the key of every compile, even one that only repository rules read.
  - name: shareable actions
    run: sed -Ei "s/--action_env ($NOT_FOR_ACTIONS)=/--repo_env \\1=/" .tf_configure.bazelrc
  # With --config=opt, tools would be built for one node's CPU and then run on another's.
  - {name: portable tools, run: sed -i '/--host_copt=-march/d' .tf_configure.bazelrc}

overrides:
  # The wheel, by era.
  - versions: 2.2 to 2.16
    packages: [wheel, setuptools, numpy<2, packaging, requests, opt_einsum, six]
    targets: //tensorflow/tools/pip_package:build_pip_package
    package: |
      rm -rf dist
      bazel-bin/tensorflow/tools/pip_package/build_pip_package "$PWD/dist"
    artifacts: dist/*.whl
  - versions: 2.2 to 2.16
    if: {nightly: true}
    package: |
      rm -rf dist
      bazel-bin/tensorflow/tools/pip_package/build_pip_package --nightly_flag "$PWD/dist"
  - versions: 2.17 and later
    flags: --repo_env=WHEEL_NAME=tensorflow
    targets: //tensorflow/tools/pip_package:wheel
    artifacts: bazel-bin/tensorflow/tools/pip_package/wheel_house/*.whl
  - {versions: 2.17 and later, if: {nightly: true}, flags: --repo_env=WHEEL_NAME=tf_nightly}
  - {versions: 2.12 to 2.19, toolchain: {programs: patchelf}}
  - versions: 2.17 to 2.19
    # The last action runs `patchelf`, and has no PATH to find it by.
    replace:
      file: tensorflow/tools/pip_package/utils/tf_wheel.bzl
      old: executable = executable,
      new: executable = executable, use_default_shell_env = True,

  # Python.
  - {versions: 2.2 to 2.3, packages: numpy<1.19, packages_no_deps: keras_applications}
  - {versions: 2.4 to 2.6, packages: numpy<1.20}
  - {versions: 2.7 to 2.12, packages: numpy<1.24}
  - {versions: 2.13, packages: numpy<=1.24.3}
  - {versions: 2.2 to 2.16, packages_no_deps: keras_preprocessing}
  # These wheels leave protobuf unbounded, and fail at import with a later one.
  - {versions: 2.2 to 2.9, verify: {packages: protobuf<3.21}}
  - versions: 2.14 and later
    env:
      TF_PYTHON_VERSION: ${{ python.version | major_minor }}
      HERMETIC_PYTHON_VERSION: ${{ python.version | major_minor }}
  - versions: 2.17 and later
    # Bazel fetches its own Python, and sees it as an input. The cell's only runs ./configure.
    env: {NOT_FOR_ACTIONS: TF_CUDA_COMPUTE_CAPABILITIES|PYTHON_BIN_PATH|PYTHON_LIB_PATH}
    affects:
      FARM_PYTHON: nothing
      PYTHON_BIN_PATH: nothing
      PYTHON_LIB_PATH: nothing
      TF_PYTHON_VERSION: nothing
      HERMETIC_PYTHON_VERSION: nothing

  # The compiler.
  - {versions: 2.2 to 2.4, env: {TF_NEED_OPENCL_SYCL: 0, TF_IGNORE_MAX_BAZEL_VERSION: 1}}
  - {versions: 2.2 to 2.17, env: {TF_DOWNLOAD_CLANG: 0, TF_NEED_CLANG: 0}}
  - {versions: 2.17, toolchain: {gcc: {at_least: 12}}}  # XNNPACK passes -mavx512fp16.
  - {versions: 2.18 and later, toolchain: {clang: 18}, env: {TF_NEED_CLANG: 1}}
  - versions: 2.18 and later
    with: clang
    env:
      CLANG_COMPILER_PATH: ${{ clang.bin }}
  - versions: 2.2 to 2.4
    if: {mode: dbg}
    flags: --copt=-DDEBUG_BUILD  # aws-checksums' assembly does not compile without optimisation.
  - if: {mode: dbg}
    warn: TensorFlow's dbg wheels often fail to link or to import; `opt-symbols` gives symbols that work

  # CUDA.
  - with: cuda
    toolchain:
      cuda: {parts: [cublas, cufft, cupti, curand, cusolver, cusparse, nvml, nvtx]}
    env: {TF_NEED_CUDA: 1}
  - with: cuda
    without: compute_cap
    warn: with no `compute_cap` axis TensorFlow builds for its own default caps, which may not be your GPU's
  - versions: 2.2 to 2.17
    with: cuda
    env:
      TF_CUDA_PATHS: ${{ cuda.home }}
      TF_CUDA_VERSION: ${{ cuda.version | major_minor }}
      TF_CUDNN_VERSION: ${{ cudnn.version | major }}
      TF_CUDA_CLANG: 0
      GCC_HOST_COMPILER_PATH: ${{ gcc.bin }}
      GCC_HOST_COMPILER_PREFIX: ${{ gcc.binutils }}
      TF_NEED_TENSORRT: 0
  - versions: 2.2 to 2.15
    with: cuda
    # The compiler wrapper runs on the node's own Python, and 3.13 has no `pipes`.
    replace:
      file: third_party/gpus/crosstool/clang/bin/crosstool_wrapper_driver_is_not_gcc.tpl
      old: import pipes
      new: import shlex as pipes
  - versions: 2.2 to 2.17
    with: [cuda, compute_cap]
    env:
      TF_CUDA_COMPUTE_CAPABILITIES: ${{ matrix.compute_cap }}
  - versions: 2.4 to 2.17
    # The caps are on nvcc's command line and in a declared header. Earlier, they are in the compiler wrapper.
    affects: {TF_CUDA_COMPUTE_CAPABILITIES: nothing}
  - versions: 2.2 to 2.17
    with: [cuda, nccl]
    env:
      TF_NCCL_VERSION: ${{ nccl.version | major }}
  - versions: 2.2 to 2.17
    with: [cuda, tensorrt]
    env:
      TF_NEED_TENSORRT: 1
      TF_TENSORRT_VERSION: ${{ tensorrt.version | major }}
  - versions: 2.18 and later
    with: tensorrt
    warn: TensorFlow has no TensorRT support from 2.18 on, so `toolchain.tensorrt` is not used
  - versions: 2.18 and later
    with: cuda
    toolchain:
      cuda: {parts: [nvjitlink, nvrtc]}
    # After the configs, which set some of these themselves.
    flags:
      - --config=cuda_wheel
      - --repo_env=HERMETIC_CUDA_VERSION=${{ cuda.version }}
      - --repo_env=HERMETIC_CUDNN_VERSION=${{ cudnn.version }}
      - --repo_env=LOCAL_CUDA_PATH=${{ cuda.home }}
      - --repo_env=LOCAL_CUDNN_PATH=${{ cudnn.home }}
  - versions: 2.18 and later
    with: [cuda, clang]
    env:
      TF_CUDA_CLANG: 1
      CLANG_CUDA_COMPILER_PATH: ${{ clang.bin }}
    # This links with lld, which refuses TensorFlow's version scripts for naming symbols that do not exist.
    flags: ["--linkopt=-Wl,--undefined-version", "--host_linkopt=-Wl,--undefined-version"]
  - versions: 2.18 to 2.20
    with: cuda
    # These rules find an NCCL of their own only for a few exact CUDA versions, such as 12.5.1.
    toolchain: {nccl: {version: 2.26, from: conda}}
    flags: --repo_env=LOCAL_NCCL_PATH=${{ nccl.home }}
  - {versions: 2.21 and later, with: cuda, toolchain: {cuda: {parts: profiler}}}
  - versions: 2.21 and later
    with: [cuda, nccl]
    flags: --repo_env=LOCAL_NCCL_PATH=${{ nccl.home }}
  - versions: 2.18 and later
    with: [cuda, compute_cap]
    flags: --repo_env=HERMETIC_CUDA_COMPUTE_CAPABILITIES=${{ matrix.compute_cap | sm_ptx }}
    affects: {HERMETIC_CUDA_COMPUTE_CAPABILITIES: nothing}
