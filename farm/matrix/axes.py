"""The axes that farm understands, and the one spelling of their values."""

import re
from collections.abc import Callable, Mapping, Sequence

from farm.documents.suggest import suggest
from farm.documents.tree import Text
from farm.toolchains.compatibility import parse_caps, supports_cap, versions_for_cap

NATIVE = "native"
PTX = "+PTX"
"""After a cap, as PyTorch writes it: build PTX for it as well as machine code."""
MODE_FLAGS = {
    "opt": ("-c", "opt"),
    "dbg": ("-c", "dbg"),
    "fastbuild": ("-c", "fastbuild"),
    "opt-symbols": ("-c", "opt", "--copt=-g", "--strip=never"),
}
_MODE_SYNONYMS = {
    "debug": "dbg",
    "release": "opt",
    "optimized": "opt",
    "optimised": "opt",
    "relwithdebinfo": "opt-symbols",
}


class Speller:
    """Gives `sm_80`, `80` and `8.0` one spelling, so that they compare equal wherever they are written."""

    def __init__(self, native_caps: Callable[[], Sequence[str]] | None) -> None:
        self._find_native = native_caps
        self._native: str | None = None

    def __call__(self, axis: str, typed: Text) -> Text:
        if axis == "mode":
            return Text(_mode(typed), typed.place)
        if axis == "compute_cap":
            return Text(self._caps(typed), typed.place)
        return typed

    def _caps(self, typed: Text) -> str:
        if typed.strip().lower() == NATIVE:
            self._native = self._native or self._native_caps(typed)
            return self._native
        try:
            caps = parse_caps(re.sub(r"(?i)(?<=\w)\+ptx\b", "", typed))
        except ValueError as error:
            raise typed.place.error(str(error), "Separate the caps of one fat binary with commas.") from None
        marked = {parse_caps(word)[0] for word in re.findall(r"(?i)([\w.]+)\+ptx\b", typed)}
        return ",".join(cap + PTX * (cap in marked) for cap in caps)

    def _native_caps(self, typed: Text) -> str:
        if self._find_native is None:
            return NATIVE
        if not (found := self._find_native()):
            raise typed.place.error(
                "`compute_cap: native` takes the caps of the fleet's GPUs, and no node has one",
                "Name the caps, such as 8.0. `farm nodes` shows what each node has.",
            )
        caps = parse_caps(",".join(found))
        return ",".join(sorted(caps, key=lambda cap: (float(cap.rstrip("af")), cap)))


def _mode(typed: Text) -> str:
    word = re.sub(r"[_ ]", "-", typed.strip().lower())
    mode = _MODE_SYNONYMS.get(word, word)
    if mode not in MODE_FLAGS:
        raise typed.place.error(f"unknown mode `{typed}`", suggest(typed, MODE_FLAGS))
    return mode


def recorded(values: Mapping[str, str]) -> dict[str, str]:
    """A cell's values as the rest of farm reads them: plain caps, and those with PTX under their own name."""
    plain = {axis: str(value) for axis, value in values.items()}
    if PTX in (caps := plain.get("compute_cap", "")):
        marked = [cap.removesuffix(PTX) for cap in caps.split(",") if cap.endswith(PTX)]
        plain |= {"compute_cap": caps.replace(PTX, ""), "compute_cap.ptx": ",".join(marked)}
    return plain


def check_caps(caps: Text, cuda: str | None) -> None:
    """Refuses a cap that the `cuda` version cannot build, or that no CUDA has."""
    for cap in () if caps == NATIVE else caps.replace(PTX, "").split(","):
        versions = versions_for_cap(cap)
        if cuda and versions is None:
            raise caps.place.error(
                f"no CUDA that farm knows of builds compute cap {cap}",
                "`farm nodes` shows the caps of the fleet's GPUs.",
            )
        if cuda and not supports_cap(cuda, cap):
            raise caps.place.error(
                f"CUDA {cuda} cannot build compute cap {cap}, which needs CUDA {versions}",
                "Choose another CUDA, or leave this combination out with `exclude`.",
            )
