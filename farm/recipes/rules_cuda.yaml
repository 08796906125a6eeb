description: Any workspace that uses rules_cuda. The matrix gives the targets and artifacts.

# No `affects` is needed: the caps are on nvcc's command line, so cells share everything else.
# nvcc's host compiler is that of Bazel's C++ toolchain, which is the cell's gcc.
toolchain:
  # Each library that a BUILD file names, as in `@cuda//:cublas`, must be in the matrix's `parts`.
  cuda: {}

overrides:
  # A `toolkit_path` or NVIDIA's archives in MODULE.bazel win over this.
  - with: cuda
    env:
      CUDA_PATH: ${{ cuda.home }}
  # This is machine code alone. To add PTX, give the flag again in the matrix: `compute_80:sm_80,compute_80`.
  - with: [cuda, compute_cap]
    flags: --@rules_cuda//cuda:archs=${{ matrix.compute_cap | archs }}
  - without: cuda
    flags: --@rules_cuda//cuda:enable=false
