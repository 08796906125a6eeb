"""Which Bazel has which flag, and under what name."""

from typing import Dict, List, Tuple

from farm.agent.protocol.bazel import REWRITES_SINCE, Version

SCRUBBING_SINCE = (7,)

SPELLINGS: Dict[str, List[Tuple[Version, str]]] = {
    "strict_env": [((0, 21), "--incompatible_strict_action_env")],
    "host_action_env": [((4,), "--host_action_env={}")],
    "cpus": [((7, 1), "--local_resources=cpu={}"), ((0, 24), "--local_cpu_resources={}")],
    "keepalive": [((4,), "--grpc_keepalive_time={}")],
    "compression": [((7,), "--remote_cache_compression")],
    "eviction_retries": [((6, 2), "--experimental_remote_cache_eviction_retries={}")],
    "download_regex": [((7,), "--remote_download_regex={}")],
    # Bazel 3.1 has a downloader, but without the fallback it fails on any host that the cache may not ask.
    "downloader": [((6,), "--experimental_remote_downloader={}")],
    "downloader_fallback": [((6,), "--experimental_remote_downloader_local_fallback")],
    "downloader_config": [
        ((9,), "--downloader_config={}"),
        (REWRITES_SINCE, "--experimental_downloader_config={}"),
    ],
    "no_urls_as_canonical_id": [
        ((7,), "--repo_env=BAZEL_HTTP_RULES_URLS_AS_DEFAULT_CANONICAL_ID=0"),
        ((6,), "--noexperimental_repository_cache_urls_as_default_canonical_id"),
    ],
    "exec_property": [((1,), "--remote_default_exec_properties={}")],
    "host_per_file_copt": [((6,), "--host_per_file_copt={}")],
    "profile": [((3, 1), "--profile={}")],
    "scrubbing": [(SCRUBBING_SINCE, "--experimental_remote_scrubbing_config={}")],
}
"""Newest first."""


def spell(version: Version, purpose: str, value: object = "") -> List[str]:
    """The flag for `purpose`, or nothing where this Bazel has none."""
    return [flag.format(value) for since, flag in SPELLINGS[purpose] if version >= since][:1]
