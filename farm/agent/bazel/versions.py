"""Which Bazel has which flag, and under what name."""

from farm.toolchains.compatibility import release

Version = tuple[int, ...]

CACHE_SINCE = (2,)
"""Before this Bazel cannot send the header that carries the cache's token."""
LEASES_SINCE = (3,)
REWRITES_SINCE = (4,)
SCRUBBING_SINCE = (7,)

SPELLINGS: dict[str, list[tuple[Version, str]]] = {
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


def parse_version(text: str) -> Version:
    """`7.7.1` or `8.0.0-pre.1`. One with no number, built from source, counts as the newest."""
    return release(text) or (999,)


def spell(version: Version, purpose: str, value: object = "") -> list[str]:
    """The flag for `purpose`, or nothing where this Bazel has none."""
    return [flag.format(value) for since, flag in SPELLINGS[purpose] if version >= since][:1]
