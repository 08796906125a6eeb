"""The flags that farm adds to a cell's own."""

import re
from typing import List, Sequence

from farm.agent.bazel.versions import SCRUBBING_SINCE, spell
from farm.agent.compiles.link import FOLDER
from farm.agent.protocol.bazel import (
    CACHE_SINCE,
    COMPACT_LOG_SINCE,
    LARGEST_GROUP,
    BazelSpec,
    Version,
    parse_version,
)
from farm.agent.protocol.jobs import LOOK_AHEAD, JobSpec

IDLE_SERVER_SECONDS = 900
HELD_LOOKUP_SECONDS = 3600
"""Bazel asks again after this long, so a compile that takes longer is still waited for."""
RETRIES = 12
"""With Bazel's back-off this rides out about 40 s: a restart of the cache, or a tunnel being restored."""
TLS_FLAGS = {
    "ca_certificate": "--tls_certificate",
    "client_certificate": "--tls_client_certificate",
    "client_key": "--tls_client_key",
}


def startup_flags(root: str) -> List[str]:
    return [f"--output_user_root={root}/bazel", f"--max_idle_secs={IDLE_SERVER_SECONDS}"]


def default_flags(job: JobSpec) -> List[str]:
    """These come after the project's rc files and before the cell's flags, which may override them."""
    bazel, remote, version = job.bazel, job.bazel.remote, parse_version(job.bazel.version)
    flags = ["--color=no", "--curses=no", "--noannounce_rc", "--show_progress_rate_limit=1"]
    flags += [*spell(version, "strict_env"), f"--action_env=PATH={bazel.path}"]
    flags += spell(version, "host_action_env", f"PATH={bazel.path}")
    if bazel.store.startswith("/tmp/"):  # The sandbox has a /tmp of its own.
        flags += [f"--sandbox_add_mount_pair={bazel.store}"]
    if version < CACHE_SINCE:
        return flags
    headers = {**remote.headers, **({"x-farm-session": job.id} if job.sharers else {})}
    flags += [f"--remote_header={name}={value}" for name, value in headers.items()]
    flags += [
        f"--remote_upload_local_results={not remote.read_only}",
        "--remote_accept_cached",
        f"--remote_retries={RETRIES}",
    ]
    flags += spell(version, "eviction_retries", 5) + _download_flags(version, job.artifacts)
    if remote.own or remote.executor_jobs:
        flags += [f"--remote_timeout={HELD_LOOKUP_SECONDS}"]
    if remote.own:  # Other servers may hang up on a client that pings this often.
        flags += spell(version, "keepalive", "20s")
    if remote.compress:
        flags += spell(version, "compression")
    if remote.downloads:
        flags += spell(version, "downloader", remote.url) + spell(version, "downloader_fallback")
    return flags


def wrapper_flags(root: str, slots: int) -> List[str]:
    """For a job that shares compiles. The sandbox has a /tmp of its own, which would hide the broker."""
    hidden = [f"{root}/{name}" for name in (FOLDER, "agent") if root.startswith("/tmp/")]
    return [f"--local_test_jobs={slots}", *(f"--sandbox_add_mount_pair={path}" for path in hidden)]


def mirror_flags(bazel: BazelSpec, root: str) -> List[str]:
    """Where every command is to look for archives before it downloads them."""
    version, mirror = parse_version(bazel.version), bazel.mirror
    flags = [f"--repository_cache={root}/repository-cache", *(f"--distdir={it}" for it in mirror.distdirs)]
    if mirror.distdirs:
        flags += spell(version, "no_urls_as_canonical_id")
    if mirror.downloader_config:
        flags += spell(version, "downloader_config", mirror.downloader_config)
    return flags


def final_flags(job: JobSpec, folder: str, call: str, salt: str, overbooks: bool = False) -> List[str]:
    """These come last, since farm depends on them. The records of this `call` go into the job's `folder`."""
    remote, version, slots = job.bazel.remote, parse_version(job.bazel.version), job.slots
    # A held lookup occupies one of Bazel's jobs but no CPU, so leases need many more jobs than slots.
    threads = (
        max(slots, 200, min(2 * slots * min(job.sharers, LARGEST_GROUP), 1000)) if job.sharers else slots
    )
    # A wrapper that only waits occupies one of Bazel's CPUs. Leases and the broker limit the real work.
    cpus = min(threads, slots * min(job.sharers, LARGEST_GROUP) + LOOK_AHEAD) if overbooks else slots
    flags = [f"--jobs={remote.executor_jobs or threads}", *spell(version, "cpus", cpus)]
    flags += [
        f"--build_event_json_file={folder}/events-{call}.json",
        "--nobuild_event_json_file_path_conversion",
    ]
    flags += spell(version, "profile", f"{folder}/profile-{call}.json.gz")
    flags += ["--disk_cache="]  # It would ignore the salt of an older Bazel, and bypass the leases.
    if version < CACHE_SINCE:
        return flags
    if version >= COMPACT_LOG_SINCE:
        flags += log_flags(version, f"{folder}/actions-{call}")
    elif not job.interactive:  # The job's runner condenses it.
        flags += log_flags(version, f"{folder}/spawns-{call}")
    salted = remote.own and version < SCRUBBING_SINCE
    instance = f"{remote.instance or 'farm'}/{salt}" if salted else remote.instance
    flags += [f"--remote_cache={remote.url}", f"--remote_instance_name={instance}"]
    flags += [f"--remote_executor={remote.url if remote.executor_jobs else ''}"]
    flags += [f"{TLS_FLAGS[name]}={folder}/{name}.pem" for name in remote.pems]
    for name, value in remote.properties.items():
        flags += spell(version, "exec_property", f"{name}={value}")
    return flags


def log_flags(version: Version, path_stem: str) -> List[str]:
    """This Bazel's cheapest execution log. Sorting would delay a build, and lose a killed one's."""
    if version >= COMPACT_LOG_SINCE:
        return [f"--execution_log_compact_file={path_stem}.compact.zst"]
    if version >= (7,):
        return [f"--execution_log_binary_file={path_stem}.binary", "--noexecution_log_sort"]
    return [f"--experimental_execution_log_file={path_stem}.binary"]


def _download_flags(version: Version, artifacts: Sequence[str]) -> List[str]:
    """From Bazel 7 a cached file stays in the cache unless it is a target's output, or is asked for."""
    paths = [re.fullmatch(r"(?:\./)?bazel-bin/([^*?[]+)", pattern) for pattern in artifacts]
    regexes = [f".*/bin/{re.escape(path[1])}" for path in paths if path]
    return [flag for regex in regexes for flag in spell(version, "download_regex", regex)]
