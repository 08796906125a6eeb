"""Which options of a project's own rc files farm sets aside, since they would break it or bypass its cache.

They are taken out of a copy of the file. A later flag could not undo those that add up, such as headers,
and would have to be spelt for each release of Bazel.
"""

import re
from typing import Optional

from farm.agent.bazel.bazelrc import Option
from farm.agent.bazel.salting import SILO_PROPERTY
from farm.agent.protocol.bazel import Remote


def _names(*patterns: str) -> "re.Pattern[str]":
    return re.compile(r"--(no)?(experimental_|incompatible_)?(%s)" % "|".join(patterns))


FARMS_OWN = _names(
    # Where the cache is, and how it is used.
    r"remote_.*|disk_cache.*|analysis_cache_.*|circuit_breaker_strategy|grpc_keepalive_.*",
    # A build event service would be sent the cache's token, and fails the build when it is out of reach.
    r"bes_backend|bes_results_url|invocation_id",
    # The records that farm reads.
    r"build_event_(json_file.*|upload_strategy|output_group_mode)|execution_log_.*|workspace_rules_log_file",
    r"profile|generate_json_trace_profile",
    # The log, in which farm follows progress and finds causes.
    r"announce_rc|color|curses|show_progress.*|show_timestamps|ui_event_filters|quiet",
    # The server, which farm places, watches and keeps warm.
    r"batch|block_for_lock|install_base|output_base|output_user_root|max_idle_secs",
    # The links that `artifacts` start from.
    r"convenience_symlinks|no_product_name_out_symlink",
)
PROJECTS_OWN = _names(
    r"remote_download_(all|regex)|remote_default_exec_properties|remote_.*header",
    r"remote_(.*symlink.*|output_paths_relative_to_input_root|.*_priority)",
)
"""Exceptions: they ask for more files, say what an action is, or are credentials."""
FOR_ANOTHER_SERVER = _names(r"remote_.*header|tls_.*|google_(default_)?credentials|auth_.*|digest_function")
FOR_AN_EXECUTOR = _names(r"remote_(local_fallback.*|mark_tool_inputs|execution_.*)|internal_spawn_scheduler")
STRATEGIES = _names(r"(spawn_|genrule_|test_)?strategy|strategy_regexp")
REMOTE_STRATEGIES = ("remote", "dynamic")


def has_login(remote: Remote) -> bool:
    """Whether farm is known to have the cache's credentials, so that the project's are for another server."""
    return remote.own or bool(remote.headers or remote.pems)


def override(option: Option, remote: Remote) -> Optional[Option]:
    """What stands in the option's place, if anything."""
    flag, value = option.flag, option.value or ""
    if FOR_ANOTHER_SERVER.fullmatch(flag):
        return None if has_login(remote) else option
    if FOR_AN_EXECUTOR.fullmatch(flag):
        return option if remote.executor_jobs else None
    if STRATEGIES.fullmatch(flag) and not remote.executor_jobs:
        return _without_remote_strategies(option)
    if flag == "--remote_default_exec_properties":  # Bazel refuses a second value for one that farm sets.
        farms = remote.properties if remote.executor_jobs else [SILO_PROPERTY]
        return None if value.partition("=")[0] in farms else option
    if flag.endswith("remote_download_outputs") and value.lower() == "all":
        return option
    if flag == "--symlink_prefix" and value == "/":  # Which means no links at all.
        return None
    return None if FARMS_OWN.fullmatch(flag) and not PROJECTS_OWN.fullmatch(flag) else option


def _without_remote_strategies(option: Option) -> Optional[Option]:
    actions, equals, strategies = (option.value or "").rpartition("=")
    kept = [name for name in strategies.split(",") if name not in REMOTE_STRATEGIES]
    if kept == strategies.split(","):
        return option
    return Option(option.flag, actions + equals + ",".join(kept)) if kept else None
