"""How a salt reaches the keys of all actions, or only of some.

The salts themselves are worked out on the node, which fills in `{key}`, `{narrowed}` and `{salt}`.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

from farm.agent.bazel.versions import SCRUBBING_SINCE, Version, spell
from farm.matrix.cell import Scope

SILO_PROPERTY = "cache-silo-key"


@dataclass(frozen=True, kw_only=True)
class Salting:
    flags: list[str]
    scrubbing: str
    """The text of a scrubbing configuration, the one salt that no platform, tool or rule escapes."""
    narrowed: dict[str, list[str]]
    """The flags that carry each narrowed variable's salt."""
    untracked: list[str]


def plan_salting(
    version: Version, affects: Mapping[str, Scope], *, config_file: str, own_cache: bool, executor: bool
) -> Salting:
    # A scrubbed action cannot run remotely, and an executor may refuse an unknown platform property.
    scrubs = version >= SCRUBBING_SINCE and not executor
    flags = [] if executor else spell(version, "exec_property", SILO_PROPERTY + "={key}")
    if scrubs:
        flags += spell(version, "scrubbing", config_file)
    elif not own_cache:  # farm's own cache gets the salt as its instance name instead.
        flags += ["--action_env=FARM_KEY={key}", *spell(version, "host_action_env", "FARM_KEY={key}")]
        flags += ["--platform_suffix={key}"]

    narrowed = {}
    rules = [_rule("{key}")]
    for name, scope in affects.items():
        # Where this Bazel cannot salt the scope, the value stays in every key: correct beats shared.
        if scope == Scope() or (not scrubs and (scope.targets or scope.mnemonics)):
            continue
        narrowed[name] = _per_file_flags(version, scope)
        rules += [_rule("{key}{narrowed}", label=_label_regex(target)) for target in scope.targets]
        rules += [_rule("{key}{narrowed}", mnemonic=_glob_regex(mnemonic)) for mnemonic in scope.mnemonics]
    untracked = [name for name, scope in affects.items() if scope == Scope()]
    return Salting(flags=flags, scrubbing="".join(rules), narrowed=narrowed, untracked=untracked)


def _per_file_flags(version: Version, scope: Scope) -> list[str]:
    if not scope.sources:
        return []
    value = ",".join(f"(^|/){_glob_regex(glob)}$" for glob in scope.sources) + "@-DFARM_KEY_{salt}"
    return [f"--per_file_copt={value}", *spell(version, "host_per_file_copt", value)]


def _rule(salt: str, **matcher: str) -> str:
    """Of the rules that match an action, Bazel applies the last."""
    fields = "".join(f"{name}: {json.dumps(regex, ensure_ascii=False)} " for name, regex in matcher.items())
    return f'rules {{ matcher {{ {fields}match_tools: true }} transform {{ salt: "{salt}" }} }}\n'


def _glob_regex(glob: str) -> str:
    """Errs towards matching more. Commas and `@` would end the pattern in `--per_file_copt`."""
    pieces = re.findall(r"\*\*/|\*+|\[[^]]+\]|.", glob.removeprefix("./").lstrip("/"))
    return "".join(".*" if "*" in it else "." if it[0] in "?,@[" else re.escape(it) for it in pieces)


def _label_regex(pattern: str) -> str:
    repository, _, rest = pattern.rpartition("//")
    package, _, name = rest.partition(":")
    # An external repository's canonical name has more around the name that people type.
    prefix = f"@+[^/]*{re.escape(repository.lstrip('@'))}[^/]*//" if repository.lstrip("@") else "@*//"
    if package.endswith("..."):
        parent = package.removesuffix("...").rstrip("/")
        return prefix + (re.escape(parent) + "[/:].*" if parent else ".*")
    name = "*" if name in ("all", "all-targets") else name or package.rpartition("/")[2]
    return f"{prefix}{re.escape(package)}:{_glob_regex(name)}"
