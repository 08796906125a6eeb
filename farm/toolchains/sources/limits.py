"""What a source is known to lack, without asking it. Pure."""

from farm.errors import BadInput
from farm.toolchains.compatibility import release

FIRST_CUDA = {"nvidia": "11.4.2", "conda": "12.0"}
"""NVIDIA has manifests of earlier releases too, but no toolkit in them."""
NAMES = {"nvidia": "NVIDIA's archives", "conda": "conda-forge's packages"}


def beyond_source(tool: str, version: str | None, source: str) -> BadInput | None:
    """Why the public `source` cannot supply the tool. A mirror may hold more."""
    if source not in NAMES:
        return None
    if tool == "tensorrt":
        return BadInput(
            f"{NAMES[source]} do not include TensorRT",
            remedy="Download its tarball or .deb from NVIDIA, and write `tensorrt: {from: PATH}` under "
            "`toolchain`. `from` can also be a URL, or `system`.",
        )
    asked, first = release(version or ""), FIRST_CUDA[source]
    if tool != "cuda" or asked >= release(first)[: len(asked)]:
        return None
    remedy = (
        f"Download its runfile, and write `cuda: {{version: {version}, from: PATH}}` under `toolchain`. "
        "`from` can also be the runfile's URL, or `system`."
    )
    if source == "conda" and not beyond_source(tool, version, "nvidia"):
        remedy = "Give `toolchain.cuda` `from: nvidia`."
    return BadInput(f"CUDA {version} is older than {NAMES[source]}, which begin at {first}", remedy=remedy)
