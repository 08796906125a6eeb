# TensorFlow 2.2 with TensorRT, on a newer CUDA than it was tested with, from NVIDIA's local-repo packages.
# v2.2.0 cannot find cuDNN 8. This is the last commit of master to call itself 2.2.0, and it builds as 2.3 does.
source: {git: https://github.com/tensorflow/tensorflow, ref: bd173ff4f8209c1a5cb046d85843c2f3deba4f8e}
recipe: {name: tensorflow, version: 2.3}
matrix:
  compute_cap: 7.5
  python: 3.6
  # nightly: true  # Names the wheel tf_nightly, for a build of master.
toolchain:
  cuda: {version: 11.0, from: downloads/cuda-repo-ubuntu1804-11-0-local.deb}
  cudnn: {version: 8, from: downloads/cudnn-11.0-linux-x64-v8.tgz}
  tensorrt: {version: 7.1, from: downloads/nv-tensorrt-repo-ubuntu1804-cuda11.0-trt7.1.deb}
replace:
  # The rules_docker that this release clones can no longer be fetched, so a released one is declared first.
  - file: WORKSPACE
    old: workspace(name = "org_tensorflow")
    new: |
      workspace(name = "org_tensorflow")
      load("@bazel_tools//tools/build_defs/repo:http.bzl", pinned_archive = "http_archive")
      pinned_archive(
          name = "io_bazel_rules_docker",
          sha256 = "4521794f0fba2e20f3bf15846ab5e01d5332e587e9ce81629c7f96c793bb7036",
          strip_prefix = "rules_docker-0.14.4",
          urls = ["https://github.com/bazelbuild/rules_docker/releases/download/v0.14.4/rules_docker-v0.14.4.tar.gz"],
      )
