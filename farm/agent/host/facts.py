"""Measures the machine. Every run starts with this, so it runs no program but nvidia-smi."""

import os
import time

from farm.agent.call import Call, Json
from farm.agent.host import limits
from farm.agent.host.gpus import DriverProblem, find_gpus


def measure(request: Json, call: Call) -> Json:
    # Sent at once, so that a slow nvidia-smi is not mistaken for a wrong clock.
    call.event({"clock": time.time()})
    try:
        gpus, gpu_problem = find_gpus(), ""
    except DriverProblem as problem:
        gpus, gpu_problem = [], str(problem)
    disk = os.statvfs(call.root)
    return {
        "arch": os.uname().machine,
        "cores": limits.cores(os.environ),
        "memory": limits.memory(os.environ),
        "free_disk": disk.f_bavail * disk.f_frsize,
        "gpus": gpus,
        "gpu_problem": gpu_problem,
    }
