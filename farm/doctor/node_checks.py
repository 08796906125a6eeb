"""What would break a build on one node. Pure."""

from collections.abc import Iterator

from farm.agent.protocol.host import MEMORY_PER_JOB
from farm.config.tools import Toolchain, ToolchainSpec, ToolSpec
from farm.doctor.records import Advice, Examination, NotInstalled, Readiness, Severity, error, note, warning
from farm.errors import FarmError
from farm.toolchains.compatibility import newest_gcc, oldest_driver, release
from farm.units import format_duration, format_size

LEAST_DISK = 2 << 30
AMPLE_DISK = 30 << 30
"""About what one output base of TensorFlow takes."""
LEAST_INODES = 100_000
LEAST_OPEN_FILES = 8192
MOST_CLOCK_OFFSET = 30.0
NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "lustre", "gpfs", "beegfs", "ceph", "9p", "fuse.sshfs")


def check_node(seen: Examination) -> Iterator[Advice]:
    for check in (
        _free_disk,
        _file_system,
        _memory,
        _open_files,
        _clock,
        _gpus,
        _toolchains,
        _gcc,
        _services,
        _images,
    ):
        yield from check(seen)
    yield from (Advice.of(problem, seen.spec.name) for problem in seen.problems)


def low_disk(path: str, free: int, remedy: str) -> Iterator[Advice]:
    if free < AMPLE_DISK:
        severity = Severity.ERROR if free < LEAST_DISK else Severity.WARNING
        cause = f"only {format_size(free)} is free for {path}"
        yield Advice(severity=severity, check="disk", cause=cause, remedy=remedy)


def _free_disk(seen: Examination) -> Iterator[Advice]:
    for key, disk in (("root", seen.host.root), ("toolchains", seen.host.store)):
        remedy = f"Run `farm clean`, or move the node's `{key}` in farm.yaml to a larger disk."
        yield from low_disk(disk.path, disk.free, remedy)
        if disk.free_inodes is not None and disk.free_inodes < LEAST_INODES:
            cause = f"the disk of {disk.path} has room for only {disk.free_inodes:,} more files"
            yield warning("disk", cause, remedy)


def _file_system(seen: Examination) -> Iterator[Advice]:
    root = seen.host.root
    remedy = "Move the node's `root` in farm.yaml to an ordinary local disk."
    if not root.runs_programs:
        cause = f"{root.path} is mounted `noexec`, so nothing that is built there can run"
        yield error("disk", cause, remedy)
    if root.kind.startswith(NETWORK_FILE_SYSTEMS):
        cause = f"{root.path} is on {root.kind}, where Bazel is slow and nodes may share one root"
        yield warning("disk", cause, remedy)


def _memory(seen: Examination) -> Iterator[Advice]:
    jobs = seen.spec.jobs or seen.facts.default_jobs
    # Compilers seldom all peak at once, so half of their peak is tolerated.
    if seen.facts.memory < jobs * MEMORY_PER_JOB // 2:
        yield warning(
            "memory",
            f"{format_size(seen.facts.memory)} of memory is little for `jobs: {jobs}`",
            f"A job can take {format_size(MEMORY_PER_JOB)}. Set `jobs: {seen.facts.default_jobs}`.",
        )


def _open_files(seen: Examination) -> Iterator[Advice]:
    if seen.host.open_files is not None and seen.host.open_files < LEAST_OPEN_FILES:
        yield warning(
            "limits",
            f"a process may open only {seen.host.open_files} files",
            "Raise `nofile` in /etc/security/limits.d, as ansible/site.yml does.",
        )


def _clock(seen: Examination) -> Iterator[Advice]:
    if abs(offset := seen.facts.clock_offset) > MOST_CLOCK_OFFSET:
        side = "ahead of" if offset > 0 else "behind"
        yield warning(
            "clock",
            f"its clock is {format_duration(abs(offset))} {side} this machine's",
            "Certificates and file dates depend on it. On both, run `sudo timedatectl set-ntp true`.",
        )


def _gpus(seen: Examination) -> Iterator[Advice]:
    """Only warnings, since compiling needs neither a GPU nor a driver."""
    facts = seen.facts
    install = "ansible/site.yml installs a current driver."
    if facts.gpu_problem:
        cause = f"its GPUs cannot be used: {facts.gpu_problem}"
        remedy = f"After a driver upgrade, reboot. {install}"
        yield warning("driver", cause, remedy)
    asked = [_version("cuda", needs.cuda, state) for needs, state in seen.toolchains.items()]
    for gpu in facts.gpus:
        if not gpu.compute_cap:
            cause = f"driver {gpu.driver} does not tell the compute cap of {gpu.name}"
            yield warning("driver", cause, install)
        for cuda in filter(None, asked or seen.installed_cuda):
            if (oldest := oldest_driver(cuda)) and release(gpu.driver) < release(oldest):
                yield warning(
                    "driver",
                    f"driver {gpu.driver} is too old to run what CUDA {cuda} builds",
                    f"Builds work, but tests on the GPU need {oldest} or later. {install}",
                )


def _toolchains(seen: Examination) -> Iterator[Advice]:
    missing: set[str] = set()
    for state in seen.toolchains.values():
        if isinstance(state, FarmError):
            yield error("toolchain", state.cause, state.remedy)
        elif isinstance(state, NotInstalled):
            missing.update(state.titles)
    if missing:
        yield note(
            "toolchain",
            f"not installed yet, so not compared with other nodes: {', '.join(sorted(missing))}",
            "The first build installs them, and so does `farm provision`.",
        )


def _gcc(seen: Examination) -> Iterator[Advice]:
    """A cell that names no gcc is given one that its CUDA accepts, so only a named one can be too new."""
    for needs, state in seen.toolchains.items():
        cuda, gcc = _version("cuda", needs.cuda, state), _named_gcc(needs, state, seen)
        if cuda and gcc and (newest := newest_gcc(cuda)) and release(gcc)[:1] > (newest,):
            yield error(
                "gcc",
                f"gcc {gcc} is too new for CUDA {cuda}, which accepts up to gcc {newest}",
                f"Set `toolchain.gcc` to {newest}, or remove it and farm picks one.",
            )
    if not seen.toolchains and not seen.host.gcc:
        cause = "it has no gcc, which a cell with neither `toolchain.cuda` nor `toolchain.gcc` may need"
        remedy = "Install g++, as ansible/site.yml does."
        yield warning("gcc", cause, remedy)


def _services(seen: Examination) -> Iterator[Advice]:
    for key, problem in seen.unreachable.items():
        yield error(
            "cache",
            f"it cannot use the fleet's `{key}`: {problem}",
            "Check that the service runs, that the node can reach it, and its certificate and token.",
        )
    if seen.cache_lacks_leases:
        yield warning(
            "cache",
            "the cache grants no leases, so nodes that miss an action together all compile it",
            "Use `farm cache serve` with a read-write token, or remove `cache.url` from farm.yaml.",
        )


def _images(seen: Examination) -> Iterator[Advice]:
    """For a matrix that has an image, it is an error, and one of `problems`."""
    if seen.no_images and not any(needs.image for needs in seen.toolchains):
        yield note("image", *seen.no_images)


def _named_gcc(needs: ToolchainSpec, state: Readiness, seen: Examination) -> str | None:
    if not needs.gcc:
        return None
    is_nodes_own = needs.gcc.source == "system"
    return _version("gcc", needs.gcc, state) or (seen.host.gcc if is_nodes_own else None)


def _version(tool: str, want: ToolSpec | None, state: Readiness) -> str | None:
    if isinstance(state, Toolchain):
        return state.variables.get(f"{tool}.version")
    return want.version if want else None
