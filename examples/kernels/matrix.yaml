name: kernels
source: .
inputs:
  publish: ""  # --set publish=s3://BUCKET/PREFIX
matrix:
  compute_cap: ["8.0", "9.0"]
  mode: [opt, dbg]
  python: [3.10, 3.12]
toolchain:
  bazel: {version: 7.7.1, from: conda}
  cuda: {version: 12.6, from: conda}
  cudnn: {version: 9, from: conda}
targets: [//:wheel]
# A value on Bazel's command line changes only the actions that use it, so all other actions are shared.
flags:
  - --define=cuda_home=${{ cuda.home }}
  - --define=compute_caps=${{ matrix.compute_cap }}
  - --define=python=${{ python.bin }}
  - --define=python_include=${{ python.include }}
  - --define=python_version=${{ matrix.python }}
artifacts: [bazel-bin/*.whl]
wheels: {variant: true, manylinux: 2_28}
publish: ${{ inputs.publish }}
