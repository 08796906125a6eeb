"""The flags that farm adds to a cell's own. Pure."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from farm.agent.bazel.versions import CACHE_SINCE, LEASES_SINCE, SCRUBBING_SINCE, Version, spell
from farm.why.execution_log import log_flags

LARGEST_GROUP = 16
"""The most nodes that work on one cell. Each of their actions ties up a thread in every other's Bazel."""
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


@dataclass(frozen=True, kw_only=True)
class Remote:
    """The cache, or the Remote Execution service, as one node reaches it."""

    url: str
    instance: str = ""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    pems: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The text of the TLS files, by the names in `TLS_FLAGS`."""
    own: bool = False
    """It is farm's cache, which grants leases and keeps instance names apart."""
    compress: bool = False
    downloads: bool = False
    executor_jobs: int | None = None
    """Set when the service runs the actions too."""
    properties: Mapping[str, str] = field(default_factory=dict)

    @property
    def has_login(self) -> bool:
        """Whether farm is known to have all the credentials that the server wants."""
        return self.own or bool(self.headers or self.pems)


def can_cache(version: Version) -> bool:
    return version >= CACHE_SINCE


def can_lease(version: Version) -> bool:
    return version >= LEASES_SINCE


def startup_flags(root: str) -> list[str]:
    return [f"--output_user_root={root}/bazel", f"--max_idle_secs={IDLE_SERVER_SECONDS}"]


def asked_jobs(flags: Sequence[str]) -> int | None:
    """A cell's own `--jobs`. farm sets that flag itself, so it takes the number as a limit on the slots."""
    found = re.findall(r"(?:^|\0)(?:--jobs[=\0]|-j\0)([1-9]\d{0,4})(?=\0|$)", "\0".join(flags))
    return int(found[-1]) if found else None


def default_flags(
    version: Version, remote: Remote, *, path: str, store: str, session: str | None
) -> list[str]:
    """These come after the project's rc files and before the cell's flags, which may override them."""
    flags = ["--color=no", "--curses=no", "--noannounce_rc", "--show_progress_rate_limit=1"]
    flags += [*spell(version, "strict_env"), f"--action_env=PATH={path}"]
    flags += spell(version, "host_action_env", f"PATH={path}")
    if store.startswith("/tmp/"):  # The sandbox has a /tmp of its own.
        flags += [f"--sandbox_add_mount_pair={store}"]
    if not can_cache(version):
        return flags
    headers = {**remote.headers, **({"x-farm-session": session} if session else {})}
    flags += [f"--remote_header={name}={value}" for name, value in headers.items()]
    flags += ["--remote_upload_local_results", "--remote_accept_cached", f"--remote_retries={RETRIES}"]
    flags += spell(version, "eviction_retries", 5)
    if remote.own or remote.executor_jobs:
        flags += [f"--remote_timeout={HELD_LOOKUP_SECONDS}"]
    if remote.own:  # Other servers may hang up on a client that pings this often.
        flags += spell(version, "keepalive", "20s")
    if remote.compress:
        flags += spell(version, "compression")
    if remote.downloads:
        flags += spell(version, "downloader", remote.url) + spell(version, "downloader_fallback")
    return flags


def download_flags(version: Version, artifacts: Sequence[str]) -> list[str]:
    """From Bazel 7 a cached file stays in the cache unless it is a target's output, or is asked for."""
    paths = [re.fullmatch(r"(?:\./)?bazel-bin/([^*?[]+)", pattern) for pattern in artifacts]
    regexes = [f".*/bin/{re.escape(path[1])}" for path in paths if path]
    return [flag for regex in regexes for flag in spell(version, "download_regex", regex)]


def final_flags(version: Version, remote: Remote, *, folder: str, slots: int, sharers: int) -> list[str]:
    """These come last, since farm depends on them. `sharers` is how many nodes share leases, or 0."""
    # A held lookup occupies one of Bazel's jobs but no CPU, so leases need many more jobs than slots.
    threads = max(slots, 200, min(2 * slots * min(sharers, LARGEST_GROUP), 1000)) if sharers else slots
    flags = [f"--jobs={remote.executor_jobs or threads}", *spell(version, "cpus", slots)]
    flags += [f"--build_event_json_file={folder}/events-{{call}}.json"]
    flags += ["--nobuild_event_json_file_path_conversion"]
    flags += spell(version, "profile", f"{folder}/profile-{{call}}.json.gz")
    # A disk cache from someone's rc file would ignore the salt of an older Bazel, and bypass the leases.
    flags += ["--disk_cache="]
    if not can_cache(version):
        return flags
    flags += log_flags(version, f"{folder}/actions-{{call}}")
    salted = remote.own and version < SCRUBBING_SINCE
    instance = f"{remote.instance or 'farm'}/{{key}}" if salted else remote.instance
    flags += [f"--remote_cache={remote.url}", f"--remote_instance_name={instance}"]
    flags += [f"--remote_executor={remote.url if remote.executor_jobs else ''}"]
    flags += [f"{TLS_FLAGS[name]}={folder}/{name}.pem" for name in remote.pems]
    for name, value in remote.properties.items():
        flags += spell(version, "exec_property", f"{name}={value}")
    return flags
