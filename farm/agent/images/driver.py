"""The libraries of NVIDIA's driver. They must match the node's kernel, so no image has them."""

import ctypes
import os
import re
from typing import Dict

LIBRARY = re.compile(r"lib(cuda|cudadebugger|nvidia-[\w-]+)\.so[\d.]*")


def driver_libraries() -> Dict[str, str]:
    """Their real paths by name, from the folder where a program on the node finds the driver."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return {}
    with open("/proc/self/maps", "rb") as maps:
        loaded = [os.fsdecode(line.split(None, 5)[-1].strip()) for line in maps if b"/libcuda.so" in line]
    folders = {os.path.dirname(path) for path in loaded}
    paths = (os.path.join(folder, name) for folder in folders for name in sorted(os.listdir(folder)))
    return {
        os.path.basename(path): os.path.realpath(path)
        for path in paths
        if LIBRARY.fullmatch(os.path.basename(path)) and os.path.isfile(path)
    }
