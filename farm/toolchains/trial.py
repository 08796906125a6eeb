"""The last step of `farm provision`: a CUDA program is built with the toolchain, and run where it can be."""

from collections.abc import Sequence

from farm.agent.protocol.host import Gpu
from farm.agent.protocol.toolchains import PROVE, ProofRequest
from farm.config.tools import Toolchain
from farm.nodes.node import Node
from farm.toolchains.compatibility import oldest_driver, release, supports_cap


def obstacle(cuda: str, gpus: Sequence[Gpu]) -> str | None:
    """Why code from this CUDA cannot run on a node. The node can still build it."""
    if not gpus:
        return "no GPU"
    driver = oldest_driver(cuda)
    for gpu in gpus:
        if driver and release(gpu.driver) < release(driver):
            return f"driver {gpu.driver} is older than {driver}"
        if not supports_cap(cuda, gpu.compute_cap):
            return f"CUDA {cuda} cannot build for the {gpu.name}"
    return None


def try_toolchain(node: Node, toolchain: Toolchain, gpus: Sequence[Gpu]) -> str:
    """What was shown, for people. The toolchain must have CUDA."""
    variables = toolchain.variables
    cuda, cudnn = variables["cuda.version"], variables.get("cudnn.version", "")
    why_not = obstacle(cuda, gpus)
    caps = [] if why_not else sorted({gpu.compute_cap.replace(".", "") for gpu in gpus})
    home, gcc = variables["cuda.home"], variables["gcc.bin"]
    node.within(toolchain.entrance).call(
        PROVE, ProofRequest(toolchain.store, toolchain.path, toolchain.fingerprint, home, gcc, cudnn, caps)
    )
    tools = f"CUDA {cuda}{f', cuDNN {cudnn}' if cudnn else ''} and gcc {variables['gcc.version']}"
    ending = f"not run: {why_not}" if why_not else f"it ran on the {gpus[0].name}"
    return f"{tools} compile and link a program ({ending})"
