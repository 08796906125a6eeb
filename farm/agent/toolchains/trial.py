"""Proves a toolchain by compiling and linking a small CUDA program, and running it if asked."""

import os

from farm.agent.protocol import toolchains
from farm.agent.protocol.operation import Call, Refusal
from farm.agent.protocol.toolchains import Tool, name_for
from farm.agent.toolchains import find
from farm.agent.toolchains.store import Store
from farm.system import files

PROGRAM = r"""
#include <stdio.h>
#ifdef WITH_CUDNN
#include <cudnn.h>
#endif

__global__ void square(int *number) { *number *= *number; }

int main(int argc, char **) {
  int number = 7, *on_device;
  cudaError_t status = cudaMalloc(&on_device, sizeof number);
  if (!status) status = cudaMemcpy(on_device, &number, sizeof number, cudaMemcpyHostToDevice);
  if (!status) square<<<1, 1>>>(on_device), status = cudaGetLastError();
  if (!status) status = cudaMemcpy(&number, on_device, sizeof number, cudaMemcpyDeviceToHost);
  if (status) return puts(cudaGetErrorString(status)), 1;
  if (number != 49) return printf("7 squared came to %d\n", number), 1;
#ifdef WITH_CUDNN
  if (argc > 1 && cudnnGetVersion() != CUDNN_VERSION) return puts("cuDNN and its headers differ"), 1;
#endif
}
"""


@toolchains.PROVE.serves
def try_toolchain(request: toolchains.ProofRequest, call: Call[None]) -> None:
    """The program is kept in the store, so a toolchain that has passed is not compiled for again."""
    home, path = request.home, request.path
    options = ["-ccbin", request.gcc, "-Xlinker", f"-rpath={home}/lib64"]
    options += ["-DWITH_CUDNN", "-lcudnn"] if request.cudnn else []
    options += [f"-gencode=arch=compute_{cap},code=sm_{cap}" for cap in request.caps]

    def fill(folder: str) -> Tool:
        files.write_text(os.path.join(folder, "trial.cu"), PROGRAM)
        try:
            find.run([os.path.join(home, "bin/nvcc"), "trial.cu", "-o", "trial", *options], path, cwd=folder)
        except Refusal as refusal:
            remedy = "Without a `gcc` entry under `toolchain`, farm picks a compiler that this nvcc accepts."
            raise Refusal(f"a small CUDA program does not build. {refusal}", remedy) from None
        return Tool("trial")

    store = Store(request.store)
    name = store.make(name_for("trial", [PROGRAM, options, request.fingerprint]), fill).name
    if request.caps:
        # cuDNN 8 loads cuBLAS for any call, and a toolkit has that only if it was asked for.
        loads = not request.cudnn.startswith("8.") or os.path.exists(os.path.join(home, "lib64/libcublas.so"))
        # The login's settings say which GPUs are ours, and may say where the driver is.
        login = [
            f"{key}={value}" for key, value in os.environ.items() if key.startswith(("CUDA_", "LD_LIBRARY"))
        ]
        try:
            find.run(
                ["env", *login, store.at(name, "trial"), *(["cudnn"] if loads else [])], path, timeout=120
            )
        except Refusal as refusal:
            cause = f"a small CUDA program builds, but fails on the GPU. {refusal}"
            raise Refusal(cause, "`farm doctor` checks the driver.") from None
