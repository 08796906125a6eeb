"""What shows only when the nodes are set beside each other, or beside a matrix. Pure."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from farm.agent.protocol.bazel import REWRITES_SINCE
from farm.config.tools import Toolchain, ToolchainSpec
from farm.doctor.records import Advice, Examination, note, warning
from farm.doctor.rehearsal import unplaceable
from farm.matrix.cell import Cell
from farm.nodes.facts import can_run
from farm.nodes.selection import fold_names
from farm.toolchains.compatibility import release

SAME_SYSTEM = "Give the nodes one distribution, with the same updates."
REMEDIES = {
    "arch": "Nothing can be shared between architectures. `requires.labels` keeps a matrix on one.",
    "cpu": "-march=native ties a build to its CPU. Name an architecture instead, such as x86-64-v3.",
    "gcc": "Give `toolchain.gcc` a version, and farm installs the same one everywhere.",
    "store": "Use one user name, or one `toolchains` folder, on all nodes. ansible/site.yml makes /opt/farm.",
    **dict.fromkeys(["libc", "python", "binutils", "clang"], SAME_SYSTEM),
}
SAME_SOURCE = "Take it from nvidia or conda, not from each node's own installation."


def check_sharing(fleet: Sequence[Examination]) -> Iterator[Advice]:
    """Compares fingerprints, or where no node has one yet, the systems that they will be taken from."""
    by_needs: dict[ToolchainSpec, dict[str, Mapping[str, str]]] = {}
    for seen in fleet:
        for needs, state in seen.toolchains.items():
            if isinstance(state, Toolchain):
                by_needs.setdefault(needs, {})[seen.spec.name] = {**state.measures, "store": state.store}
    for measures in by_needs.values() or [{seen.spec.name: _system(seen) for seen in fleet}]:
        yield from _differences(measures)


def check_cells(cells: Sequence[Cell], fleet: Sequence[Examination]) -> Iterator[Advice]:
    gpus = [gpu for seen in fleet for gpu in seen.facts.gpus]
    yield from map(Advice.of, unplaceable(cells, [(seen.spec, seen.facts) for seen in fleet]))
    for cell in cells:
        caps = cell.values.get("compute_cap")
        if caps and gpus and not any(can_run(gpu, caps.split(",")) for gpu in gpus):
            cause = f"no GPU of the fleet runs compute cap {caps}, so those cells can be built but not tried"
            yield note("matrix", cause)


def check_rewrites(cells: Sequence[Cell]) -> Iterator[Advice]:
    for version in (cell.needs.bazel.version or "" for cell in cells):
        if () < release(version) < REWRITES_SINCE:
            yield warning(
                "matrix",
                f"Bazel {version} cannot rewrite URLs, so it does without `mirrors.rewrites`",
                "Add its archives with `farm mirror add`.",
            )


def _system(seen: Examination) -> dict[str, str]:
    host = seen.host
    versions = {"libc": host.libc, "python": host.python, "gcc": host.gcc or "none"}
    return {"arch": seen.facts.arch, "store": host.store.path, **versions}


def _differences(measures: Mapping[str, Mapping[str, str]]) -> Iterator[Advice]:
    for name in sorted(set().union(*measures.values())):
        values = {node: measured.get(name, "none") for node, measured in measures.items()}
        ranked = [value for value, _ in Counter(values.values()).most_common()]
        if len(ranked) > 1:
            camps = (f"{it} on {fold_names([n for n in values if values[n] == it])}" for it in ranked)
            yield warning(
                "fingerprint",
                f"nodes share no work where `{name}` differs: {'; '.join(camps)}",
                REMEDIES.get(name, SAME_SOURCE),
                nodes=tuple(node for node, value in values.items() if value != ranked[0]),
            )
