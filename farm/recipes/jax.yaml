description: jaxlib and JAX's CUDA plugin wheels, through build/build.py.
versions: 0.4.36 and later
version_from:
  jax/version.py: _version = "([0-9.]+)

tested:
  - {versions: 0.4.36 to 0.5, python: 3.10 to 3.13, cuda: 12.3, cudnn: 9.1}
  - {versions: 0.6, python: 3.10 to 3.13, cuda: 12.8, cudnn: 9.8}
  - {versions: 0.7.0, python: 3.11 to 3.13, cuda: 12.8, cudnn: 9.8}
  - {versions: 0.7.1, python: 3.11 to 3.13, cuda: 12.9, cudnn: 9.8}
  - {versions: 0.7.2 to 0.10, python: 3.11 to 3.14, cuda: 12.9, cudnn: 9.8}
  - {versions: 0.7.2 to 0.10, python: 3.11 to 3.14, cuda: 13.0, cudnn: 9.12}
  - {versions: 0.11 and later, python: 3.12 to 3.14, cuda: 12.9, cudnn: 9.8}
  - {versions: 0.11 and later, python: 3.12 to 3.14, cuda: 13.0, cudnn: 9.12}

env: {BUILD_WHEELS: jaxlib}

# build.py calls farm's `bazel`, which adds the cache and the flags. It ignores an option that is empty.
# The versions and caps must go through it, since it puts them after the --config that sets JAX's own.
# From 0.7.1 it copies every wheel in bazel-bin, so none may stay there for another version's build to find.
steps: |
  rm -rf dist
  trap 'rm -rf bazel-bin/jaxlib/tools/dist' EXIT
  python build/build.py build --wheels="$BUILD_WHEELS" --python_version=${{ python.version | major_minor }} \
    --bazel_path=bazel --clang_path="$BUILD_CLANG" --cuda_version="$BUILD_CUDA" --cudnn_version="$BUILD_CUDNN" \
    --cuda_compute_capabilities="$BUILD_CAPS"
artifacts: dist/*.whl

# Bazel fetches its own Python, and sees it as an input.
affects: {FARM_PYTHON: nothing, python.version: nothing, HERMETIC_PYTHON_VERSION: nothing}

# `jaxlib` alone loads no compiled code, and the plugins load only through `jax`.
verify: {imports: jaxlib.xla_client}

overrides:
  # Clang is the compiler, and nvcc's host compiler. Later releases fetch their own, unless the matrix names one.
  - {versions: 0.4.36 to 0.7.0, toolchain: {clang: 18}}
  - with: clang
    env:
      BUILD_CLANG: ${{ clang.bin }}
  - versions: 0.4.36 to 0.4.37
    # These ask git for the commit, and stop if there is no repository, as on a node.
    replace:
      file: build/tools/utils.py
      old: "except OSError:"
      new: "except (OSError, subprocess.CalledProcessError):"

  - with: cuda
    toolchain:
      cuda: {parts: [cublas, cufft, cupti, curand, cusolver, cusparse, nvjitlink, nvml, nvrtc, nvtx]}
    env:
      BUILD_WHEELS: jaxlib,jax-cuda-plugin,jax-cuda-pjrt
      BUILD_CUDA: ${{ cuda.version }}
      BUILD_CUDNN: ${{ cudnn.version }}
    flags:
      - --repo_env=LOCAL_CUDA_PATH=${{ cuda.home }}
      - --repo_env=LOCAL_CUDNN_PATH=${{ cudnn.home }}
  - with: [cuda, compute_cap]
    env:
      BUILD_CAPS: ${{ matrix.compute_cap | sm_ptx }}
    # The caps are on the compiler's command line, and in a header that Bazel sees.
    affects: {BUILD_CAPS: nothing, HERMETIC_CUDA_COMPUTE_CAPABILITIES: nothing}
  - {versions: 0.7.1 and later, with: cuda, toolchain: {cuda: {parts: profiler}}}
  - versions: 0.4.36 to 0.8
    with: cuda
    # These rules find an NCCL of their own only for a few exact CUDA versions, such as 12.3.2.
    toolchain: {nccl: {version: 2.26, from: conda}}
    flags: --repo_env=LOCAL_NCCL_PATH=${{ nccl.home }}
  - {versions: 0.7.1 to 0.8, with: cuda, toolchain: {nccl: 2.27}}
  - versions: 0.9 and later
    with: [cuda, nccl]
    flags: --repo_env=LOCAL_NCCL_PATH=${{ nccl.home }}
  - versions: 0.7.1 to 0.8.0
    with: [cuda, clang]
    # Given a Clang, these releases turn their own C++ toolchain off and name none that can call nvcc.
    flags:
      - --crosstool_top=@local_config_cuda//crosstool:toolchain
      - --host_crosstool_top=@local_config_cuda//crosstool:toolchain
