description: TensorFlow Addons' wheel, against PyPI's TensorFlow or one that `needs` builds.
versions: 0.6 and later
version_from:
  tensorflow_addons/version.py: _MAJOR_VERSION = .([0-9]+).\s+_MINOR_VERSION = .([0-9]+)

tested:
  - {versions: 0.6, python: 3.5 to 3.7, bazel: 0.24.1, cuda: 10.0, cudnn: 7.4}
  - {versions: 0.7 to 0.9, python: 3.5 to 3.7, bazel: 1.1.0, cuda: 10.1, cudnn: 7.6}
  - {versions: 0.10 to 0.11, python: 3.5 to 3.8, bazel: 3.1.0, cuda: 10.1, cudnn: 7.6}
  - {versions: 0.12, python: 3.6 to 3.8, bazel: 3.7.2, cuda: 11.0, cudnn: 8.0}
  - {versions: 0.13 to 0.14, python: 3.6 to 3.9, bazel: 3.7.2, cuda: 11.2, cudnn: 8.1}
  - {versions: 0.15, python: 3.7 to 3.9, bazel: 3.7.2, cuda: 11.2, cudnn: 8.1}
  - {versions: 0.16 to 0.19, python: 3.7 to 3.10, bazel: 4.2.1, cuda: 11.2, cudnn: 8.1}
  - {versions: 0.20 to 0.21, python: 3.8 to 3.11, bazel: 5.3.0, cuda: 11.8, cudnn: 8.6}
  - {versions: 0.22, python: 3.9 to 3.11, bazel: 6.1.0, cuda: 11.8, cudnn: 8.6}
  # Its release notes say cuDNN 8.6, which has no build for CUDA 12. This is TensorFlow 2.15's.
  - {versions: 0.23 and later, python: 3.9 to 3.11, bazel: 6.1.0, cuda: 12.2, cudnn: 8.9}

toolchain:
  programs: [rsync]  # For packaging.
packages: [wheel, setuptools]
env: {TF_NEED_CUDA: 0}
targets: //:build_pip_pkg
package:
  # Importing Addons loads no op, so a library with an undefined symbol would pass that check.
  - name: load the ops
    run: >-
      python -c 'import sys, tensorflow; list(map(tensorflow.load_op_library, sys.argv[1:]))'
      bazel-bin/build_pip_pkg.runfiles/__main__/tensorflow_addons/custom_ops/*/*.so
  - name: wheel
    run: |
      rm -rf dist
      bazel-bin/build_pip_pkg "$PWD/dist"
artifacts: dist/*.whl

# Addons' own CUDA rules name /usr/bin's binutils, which a node may lack and the fingerprint does not measure.
x-own-binutils: &own-binutils
  name: binutils
  run: sed -i "s|/usr/bin|${GCC_HOST_COMPILER_PREFIX:-/usr/bin}|" build_deps/toolchains/gpu/crosstool/BUILD.tpl
# They compile CUDA files with the compiler's own C++ ABI, which only on the project's old images is TensorFlow's.
x-own-abi: &own-abi
  name: ABI
  run: >-
    sed -i 's/.* TF_CXX11_ABI_FLAG="\(.\)"$/&\nbuild --per_file_copt=[.]cu[.]cc$@-D_GLIBCXX_USE_CXX11_ABI=\1/' .bazelrc

overrides:
  # Configuring. Cells share their Python environment, so no script may install into it.
  - versions: 0.6
    configure:
      # The script installs a nightly TensorFlow, and the wheel requires a release candidate.
      - name: unpin TensorFlow
        run: |
          sed -i '/ -m pip install /c\: "${PYTHON_VERSION:=python}"' configure.sh
          sed -i 's/REQUIRED_PACKAGES.append(.*/pass/' setup.py
      # It asks before it installs, and takes no answer for a no, with exit status 0.
      - {name: configure, run: echo y | bash configure.sh}
      - *own-binutils
      - *own-abi
  - versions: 0.7
    configure:
      - {name: configure, run: echo y | PIP_NO_INDEX=1 bash configure.sh}
      - *own-binutils
      - *own-abi
  - versions: 0.8 to 0.19
    configure:
      - {name: configure, run: python configure.py --no-deps}  # Only 0.8 installs, and reads the option.
      - *own-binutils
      - *own-abi
  - versions: 0.20 and later
    configure:
      - {name: configure, run: python configure.py}
      # Only repository rules read these, yet --action_env puts each Python's paths in every action's key.
      - {name: share between Pythons, run: sed -i 's/--action_env /--repo_env /' .bazelrc}
    # TensorFlow's wheel carries its Python's headers. No op includes them, yet each compile would have them as inputs.
    replace:
      - file: build_deps/tf_dependency/tf_configure.bzl
        old: '"-follow", "-type", "f"'
        new: '"-follow", "-type", "f", "!", "-path", "*/external/local_config_python/*"'
    # A genrule copies TensorFlow's headers and library from these folders, and Bazel sees the copies.
    affects: {FARM_PYTHON: nothing, TF_HEADER_DIR: nothing, TF_SHARED_LIBRARY_DIR: nothing}

  # TensorFlow. Up to 2.6 it needs packages that have no wheel, and pip names those only for an exact release.
  - {versions: 0.6, without: needs, with: cuda, packages: tensorflow-gpu==2.0.0}
  - {versions: 0.6, without: [needs, cuda], packages: tensorflow==2.0.0}
  - {versions: 0.7 to 0.9, without: needs, packages: tensorflow==2.1.4}
  - {versions: 0.10, without: needs, packages: tensorflow==2.2.3}
  - {versions: 0.11, without: needs, packages: tensorflow==2.3.4}
  - {versions: 0.12, without: needs, packages: tensorflow==2.4.4}
  - {versions: 0.13, without: needs, packages: tensorflow==2.5.3}
  - {versions: 0.14, without: needs, packages: tensorflow==2.6.5}
  - {versions: 0.15, without: needs, packages: tensorflow==2.7.*}
  - {versions: 0.16, without: needs, packages: tensorflow==2.8.*}
  - {versions: 0.17, without: needs, packages: tensorflow==2.9.*}
  - {versions: 0.18, without: needs, packages: tensorflow==2.10.*}
  - {versions: 0.19, without: needs, packages: tensorflow==2.11.*}
  - {versions: 0.20, without: needs, packages: tensorflow==2.12.*}
  - {versions: 0.21, without: needs, packages: tensorflow==2.13.*}
  - {versions: 0.22, without: needs, packages: tensorflow==2.14.*}
  - {versions: 0.23 and later, without: needs, packages: tensorflow==2.15.*}
  # These TensorFlows leave protobuf unbounded, and fail at import with a later one.
  - {versions: 0.6 to 0.16, packages: protobuf<3.21}
  # Likewise NumPy, for 2.7 to 2.11. No TensorFlow that Addons supports imports with NumPy 2.
  - {versions: 0.15 and later, packages: numpy<2}
  # The wheel names TensorFlow only as an extra. The pins above say which release it is imported with.
  - {versions: 0.6, without: needs, with: cuda, verify: {packages: tensorflow-gpu}}
  - {versions: 0.6, without: [needs, cuda], verify: {packages: tensorflow}}
  - {versions: 0.7 and later, without: needs, verify: {packages: tensorflow}}
  # These wheels leave typeguard unbounded. They import with a later one, but then reject their own defaults.
  - {versions: 0.8 to 0.19, verify: {packages: typeguard<3}}

  # TensorFlow's headers are C++17 from 2.10.
  - {versions: 0.18 and later, toolchain: {gcc: {at_least: 7}}}

  # CUDA.
  - with: cuda
    toolchain:
      cuda: {parts: [cublas, cufft, cupti, curand, cusolver]}
    env:
      TF_NEED_CUDA: 1
      CUDA_HOME: ${{ cuda.home }}
      CUDA_TOOLKIT_PATH: ${{ cuda.home }}
      CUDNN_INSTALL_PATH: ${{ cudnn.home }}
      TF_CUDA_PATHS: ${{ cuda.home }}
      TF_CUDA_VERSION: ${{ cuda.version | major_minor }}
      TF_CUDNN_VERSION: ${{ cudnn.version | major }}
      GCC_HOST_COMPILER_PATH: ${{ gcc.bin }}
      GCC_HOST_COMPILER_PREFIX: ${{ gcc.binutils }}
  - {versions: 0.12 and later, with: cuda, toolchain: {cuda: {parts: [cusparse]}}}
  - with: cuda
    without: compute_cap
    warn: with no `compute_cap` axis Addons builds for its own default caps, which may not be your GPU's
  - versions: 0.6
    with: cuda
    # configure.sh writes CUDA 10.0 and cuDNN 7 whatever it is told. The command line wins.
    flags:
      - --action_env=TF_CUDA_VERSION=${{ cuda.version | major_minor }}
      - --action_env=TF_CUDNN_VERSION=${{ cudnn.version | major }}
  - versions: 0.17 and later
    with: cuda
    # configure.py names the compiler of the project's Ubuntu 20.04 image.
    flags: --crosstool_top=@local_config_cuda//crosstool:toolchain

  # Up to 0.19 the CUDA rules are Addons' own.
  - versions: 0.6 to 0.19
    with: [cuda, compute_cap]
    env:
      TF_CUDA_COMPUTE_CAPABILITIES: ${{ matrix.compute_cap }}  # They accept only the dotted form.
    # The caps are baked into a compiler wrapper that is no input of a compile, and it gives them only to nvcc.
    affects:
      TF_CUDA_COMPUTE_CAPABILITIES: {sources: "*.cu.cc"}

  # From 0.20 they are TensorFlow's, and Addons was never adapted to them.
  - versions: 0.20 and later
    with: cuda
    toolchain:
      cuda: {parts: [nvml]}
    # Without this GOOGLE_CUDA is undefined, and the build succeeds with no GPU kernel in it.
    flags: --@local_config_cuda//:enable_cuda
    # TensorFlow's CUB has no `gpu/` folder, and is too old for the toolkit's Thrust. The toolkit has its own.
    replace:
      - file: tensorflow_addons/custom_ops/layers/cc/kernels/correlation_cost_op_gpu.cu.cc
        old: '"gpu/cub/device/device_reduce.cuh"'
        new: <cub/warp/warp_reduce.cuh>
      - {file: tensorflow_addons/custom_ops/layers/BUILD, old: '"@cub_archive//:cub",', new: ""}
  - versions: 0.20 and later
    with: [cuda, compute_cap]
    # The wrapper takes caps only from these options, each with any number of values, and Addons passes neither.
    # TF_CUDA_COMPUTE_CAPABILITIES would reach no compiler, only a header that is in the CPU kernels' keys.
    flags: --per_file_copt=\.cu\.cc$@--cuda-gpu-arch,${{ matrix.compute_cap | sm }},--cuda-include-ptx,${{ matrix.compute_cap | sm }}
