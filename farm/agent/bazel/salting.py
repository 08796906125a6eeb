"""The salts that make Bazel's keys true, and how each reaches the keys of all actions or only of some.

A salt is a hash of what can change a build behind Bazel's back.
"""

import json
import re
from typing import Container, Dict, Iterable, List, Mapping, NamedTuple

from farm.agent.bazel.versions import SCRUBBING_SINCE, spell
from farm.agent.protocol.bazel import Reach, Remote, Value, Version
from farm.system.files import short_hash

SILO_PROPERTY = "cache-silo-key"


class Salting:
    """The salts of one Bazel call, and the flags that carry them for this Bazel and this cache."""

    def __init__(
        self, values: Iterable[Value], affects: Mapping[str, Reach], version: Version, remote: Remote
    ) -> None:
        self._version, self._remote = version, remote
        # A scrubbed action cannot run remotely.
        self._scrubs = version >= SCRUBBING_SINCE and not remote.executor_jobs
        # Where this Bazel cannot salt just those actions, the value stays in every key: correct beats shared.
        self._narrowed: Dict[str, Reach] = {
            name: reach
            for name, reach in affects.items()
            if any(reach) and (self._scrubs or not (reach.targets or reach.mnemonics))
        }
        self.salts = salts(values, self._narrowed, [name for name, it in affects.items() if not any(it)])

    def flags(self, scrubbing_file: str) -> List[str]:
        """`scrubbing_file` is to hold the text of `scrubbing`."""
        version, salt = self._version, self.salts.everything
        # An executor may refuse a platform property that it does not know.
        flags = (
            [] if self._remote.executor_jobs else spell(version, "exec_property", f"{SILO_PROPERTY}={salt}")
        )
        if self._scrubs:
            flags += spell(version, "scrubbing", scrubbing_file)
        elif not self._remote.own:  # farm's own cache gets the salt as its instance name instead.
            flags += [f"--action_env=FARM_KEY={salt}", *spell(version, "host_action_env", f"FARM_KEY={salt}")]
            flags += [f"--platform_suffix={salt}"]
        for name, narrow in sorted(self.salts.narrowed.items()):
            sources = ",".join(f"(^|/){_glob_regex(glob)}$" for glob in self._narrowed[name].sources)
            if sources:
                value = f"{sources}@-DFARM_KEY_{narrow}"
                flags += [f"--per_file_copt={value}", *spell(version, "host_per_file_copt", value)]
        return flags

    def scrubbing(self) -> str:
        """The one salt that no platform, tool or rule escapes. Bazel applies the last rule that matches."""
        rules, both = [_rule(self.salts.everything)], self.salts.whole
        for reach in self._narrowed.values():
            rules += [_rule(both, label=_label_regex(target)) for target in reach.targets]
            rules += [_rule(both, mnemonic=_glob_regex(mnemonic)) for mnemonic in reach.mnemonics]
        return "".join(rules)


def _rule(salt: str, **matcher: str) -> str:
    fields = "".join(f"{name}: {json.dumps(regex, ensure_ascii=False)} " for name, regex in matcher.items())
    return f'rules {{ matcher {{ {fields}match_tools: true }} transform {{ salt: "{salt}" }} }}\n'


def _glob_regex(glob: str) -> str:
    """Errs towards matching more. Commas and `@` would end the pattern in `--per_file_copt`."""
    pieces = re.findall(r"\*\*/|\*+|\[[^]]+\]|.", re.sub(r"^(\./)?/*", "", glob))
    return "".join(".*" if "*" in it else "." if it[0] in "?,@[" else re.escape(it) for it in pieces)


def _label_regex(pattern: str) -> str:
    repository, _, rest = pattern.rpartition("//")
    package, _, name = rest.partition(":")
    # An external repository's canonical name has more around the name that people type.
    prefix = f"@+[^/]*{re.escape(repository.lstrip('@'))}[^/]*//" if repository.lstrip("@") else "@*//"
    if package.endswith("..."):
        parent = package[: -len("...")].rstrip("/")
        return prefix + (re.escape(parent) + "[/:].*" if parent else ".*")
    name = "*" if name in ("all", "all-targets") else name or package.rpartition("/")[2]
    return f"{prefix}{re.escape(package)}:{_glob_regex(name)}"


class Salts(NamedTuple):
    """The hashes of one Bazel call's values."""

    everything: str
    """For every action."""
    narrowed: Dict[str, str]
    """By variable, for the actions that it was narrowed to."""
    all_narrowed: str
    parts: Dict[str, str]
    """A hash of each value, for `farm why`."""

    @property
    def whole(self) -> str:
        return self.everything + self.all_narrowed


def by_name(values: Iterable[Value]) -> Dict[str, str]:
    """A hash of all the values that each name has."""
    hashes: Dict[str, str] = {}
    for it in sorted(set(values)):
        hashes[it.name] = short_hash([hashes.get(it.name), it])
    return hashes


def salts(values: Iterable[Value], narrowed: Container[str], untracked: Container[str]) -> Salts:
    """`untracked` variables salt nothing, since Bazel sees all that they change."""
    ordered = sorted(set(values))
    broad = [it for it in ordered if it.name not in narrowed and it.name not in untracked]
    names = sorted({it.name for it in ordered if it.name in narrowed})
    by_name = {name: short_hash([it for it in ordered if it.name == name]) for name in names}
    parts: Dict[str, str] = {}
    for it in broad:
        label = f"{it.origin} {it.name}".strip()
        parts[label] = short_hash([parts.get(label), it.value])
    parts.update({f"narrowed {name}": salt for name, salt in by_name.items()})
    return Salts(short_hash(broad), by_name, short_hash(by_name), parts)
