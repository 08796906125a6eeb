# Addons 0.6 on a CUDA in a home folder. The recipe overrides the CUDA and TensorFlow that its scripts hard-code,
# and another toolchain gets other cache keys, so there is nothing to edit and no need for `bazel clean`.
# This release's CUDA rules do not accept CUDA 12.
source: {git: https://github.com/tensorflow/addons, ref: v0.6.0}
recipe: tensorflow-addons
matrix:
  compute_cap: 6.1
  python: 3.6
toolchain:
  cuda: {version: 9.0, from: ~/cuda-9.0}
  cudnn: {version: 7, from: ~/cuda-9.0}
