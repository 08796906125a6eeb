"""The NVIDIA GPUs that a build on this machine may use."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from typing import List, NamedTuple, Optional

from farm.agent.protocol.host import Gpu

PATIENCE = 15.0
"""Seconds. Without persistence mode, a healthy driver takes a second or so to wake each GPU."""

# A non-interactive login often lacks these, which are where containers and WSL keep the driver's tools.
EXTRA_PATH = ["/usr/bin", "/usr/local/nvidia/bin", "/usr/lib/wsl/lib"]

# The name comes last, since it alone may hold a comma. Drivers before 510 know no compute_cap.
FIELDS = ["uuid", "memory.total", "driver_version", "compute_cap", "mig.mode.current", "name"]

# A process of its own, since a call into a wedged driver never returns.
ASK_NVML = """
import ctypes, sys
nvml = ctypes.CDLL("libnvidia-ml.so.1")
device, major, minor = ctypes.c_void_p(), ctypes.c_int(), ctypes.c_int()
sys.exit(
    nvml.nvmlInit_v2()
    or nvml.nvmlDeviceGetHandleByUUID(sys.argv[1].encode(), ctypes.byref(device))
    or nvml.nvmlDeviceGetCudaComputeCapability(device, ctypes.byref(major), ctypes.byref(minor))
    or print("%d.%d" % (major.value, minor.value))
)
"""


class DriverProblem(Exception):
    """The driver's tools are installed, and failed."""


class Card(NamedTuple):
    """A GPU as nvidia-smi lists it."""

    uuid: str
    gpu: Gpu
    mig: bool = False


def find_gpus() -> List[Gpu]:
    path = os.pathsep.join([os.environ.get("PATH", ""), *EXTRA_PATH])
    smi = shutil.which("nvidia-smi", path=path)
    if not smi:
        return []
    cards = _query(smi)
    if any(card.mig for card in cards):
        cards = split_into_instances(cards, _ask([smi, "-L"]))
    return [card.gpu for card in visible(cards, os.environ.get("CUDA_VISIBLE_DEVICES"))]


def _query(smi: str) -> List[Card]:
    fields = list(FIELDS)
    while True:
        try:
            table = _ask([smi, "--query-gpu=" + ",".join(fields), "--format=csv,noheader,nounits"])
            break
        except DriverProblem as problem:
            if "No devices were found" in str(problem):
                return []
            unknown = re.search(r'"(compute_cap|mig\.mode\.current)" is not a valid field', str(problem))
            if not unknown or unknown.group(1) not in fields:
                raise
            fields.remove(unknown.group(1))
    cards = parse_table(table, fields)
    if "compute_cap" not in fields:
        one_of_each = {card.gpu.name: card.uuid for card in cards}
        caps = {name: _cap_from_nvml(uuid) for name, uuid in one_of_each.items()}
        cards = [card._replace(gpu=card.gpu._replace(compute_cap=caps[card.gpu.name])) for card in cards]
    return cards


def parse_table(table: str, fields: List[str]) -> List[Card]:
    """Passes over the warnings that come between rows. A value such as `[N/A]` reads as empty."""
    rows = [line.split(",", len(fields) - 1) for line in table.splitlines()]
    cards = []
    for row in (dict(zip(fields, map(str.strip, row))) for row in rows if len(row) == len(fields)):
        if re.fullmatch(r"\d+(\.\d+)+", row["driver_version"]):
            memory = int(row["memory.total"]) << 20 if row["memory.total"].isdigit() else 0
            gpu = Gpu(row["name"], _cap(row.get("compute_cap", "")), memory, row["driver_version"])
            cards.append(Card(row["uuid"], gpu, row.get("mig.mode.current") == "Enabled"))
    return cards


def split_into_instances(cards: List[Card], listing: str) -> List[Card]:
    """A card in MIG mode runs nothing itself: its instances, from `nvidia-smi -L`, stand in its place."""
    sections = re.split(r"^GPU \d+:", listing, flags=re.MULTILINE)
    devices = []
    for card in cards:
        if not card.mig:
            devices.append(card)
            continue
        section = next((text for text in sections if card.uuid in text), "")
        for profile, size, uuid in re.findall(r"MIG (\S*?(\d+)gb\S*) +Device +\d+: \(UUID: (\S+)\)", section):
            instance = card.gpu._replace(name=f"{card.gpu.name} MIG {profile}", memory=int(size) << 30)
            devices.append(Card(uuid, instance))
    return devices


def visible(cards: List[Card], selection: Optional[str]) -> List[Card]:
    """Reads CUDA_VISIBLE_DEVICES as CUDA does: all indices or all UUID prefixes, up to the first bad one."""
    if selection is None:
        return cards
    chosen: List[Card] = []
    items = [item.strip() for item in selection.split(",")]
    for item in items:
        if item.isdecimal():
            matches = cards[int(item) :][:1]
        else:
            matches = [card for card in cards if len(item) > len("GPU-") and card.uuid.startswith(item)]
        if len(matches) != 1 or item.isdecimal() != items[0].isdecimal():
            break
        if matches[0] in chosen:
            return []
        chosen += matches
    return chosen


def _cap(text: str) -> str:
    return text if re.fullmatch(r"\d+\.\d", text) else ""


def _cap_from_nvml(uuid: str) -> str:
    try:
        return _cap(_ask([sys.executable, "-I", "-S", "-c", ASK_NVML, uuid]).strip())
    except DriverProblem:
        return ""


def _ask(argv: List[str]) -> str:
    name = os.path.basename(argv[0])
    # A process stuck in the driver outlives SIGKILL, so it gets no pipe to hold open and nobody waits for it.
    with tempfile.TemporaryFile() as output:
        try:
            process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
            status = process.wait(PATIENCE)
        except OSError as error:
            raise DriverProblem(f"{name} does not start: {error.strerror}") from None
        except subprocess.TimeoutExpired:
            process.kill()
            raise DriverProblem(f"{name} gave no answer in {PATIENCE:g} s") from None
        output.seek(0)
        text = output.read(1 << 20).decode(errors="replace")
    if status != 0:
        raise DriverProblem(" ".join(text.split())[:300] or f"{name} exited with status {status}")
    return text
