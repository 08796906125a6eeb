"""Traces each action that two builds did not share to the first difference behind it. Pure.

A reason never shows an environment value, and shows an argument only if it can be no secret.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from farm.agent.protocol.bazel import CONTENT_OF, NODE
from farm.history.records import CellRecord, Obstacle
from farm.redaction import SECRET_NAME
from farm.why.build import GENERATED, LoggedBuild, configuration, neutral
from farm.why.execution_log import Action, File

EXAMPLES = 3

_MODE = re.compile(r"-(fastbuild|opt|dbg)\b")
_FLAG_BEFORE_VALUE = re.compile(r" (-isystem|-iquote|-I|-L|-gencode|-ccbin)[ =]?")
_SHELL_PUNCTUATION = str.maketrans(";()", "   ")
# farm's salts show as this variable, and as a macro whose name starts with it.
_SALT = "FARM_KEY"

NARROWED = "narrowed "
MOST_NAMED = 3

# Versions, levels, standards and caps.
_PLAIN_VALUE = re.compile(
    r"(?i)[\d.]{0,4}|\d+(\.\d{1,2}){1,2}|true|false|on|off|(c|gnu)(\+\+)?\w\w"
    r"|(arch=|code=|[][,]|(sm|compute)_\d+[af]?)+"
)
_PLAIN_FLAG = re.compile(r"--?[A-Za-z][A-Za-z_+-]{0,38}\d{0,2}")


@dataclass
class _Tally:
    """A tally adds up the actions and the time that one reason cost."""

    first: list[tuple[float, str]] = field(default_factory=list)
    """The time and name of each action that differs by itself."""
    following: int = 0
    seconds: float = 0


def find_obstacles(ours: LoggedBuild, theirs: LoggedBuild) -> list[Obstacle]:
    """Why `theirs` could not supply the actions of `ours`, the costliest reason first."""
    tracer = _Tracer(ours, theirs)
    tallies: defaultdict[str, _Tally] = defaultdict(_Tally)
    everything = _Tally()
    for action in ours.actions.values():
        other = theirs.counterpart(action)
        spent = ours.seconds_spent(action)
        seconds = spent or (other and theirs.seconds_spent(other)) or 0
        name = " ".join(filter(None, (action.mnemonic, action.target, PurePosixPath(action.output).name)))
        everything.first.append((seconds, name))
        everything.seconds += seconds
        if verdict := tracer.trace(action, other):
            reason, is_first = verdict
            tally = tallies[reason]
            tally.seconds += seconds
            if is_first:
                tally.first.append((seconds, name))
            else:
                tally.following += 1
    if ours.actions:
        blockers = [_obstacle(reason, everything) for reason in key_reasons(ours.cell, theirs.cell)]
    else:
        blockers = key_obstacles(ours.cell, theirs.cell)
    found = blockers + [_obstacle(reason, tally) for reason, tally in tallies.items()]
    return sorted(found, key=lambda obstacle: (-obstacle.seconds, -obstacle.actions))


def key_reasons(ours: CellRecord, theirs: CellRecord) -> list[str]:
    """A cell that stopped before its key was measured has none, and that is no difference."""
    names = differing(ours.key, theirs.key) if ours.key and theirs.key else []
    return [key_reason(name) for name in names if not name.startswith(NARROWED)]


def key_obstacles(ours: CellRecord, theirs: CellRecord) -> list[Obstacle]:
    """What the records alone show."""
    return [
        Obstacle(reason=reason, actions=ours.executed, seconds=ours.compile_seconds)
        for reason in key_reasons(ours, theirs)
    ]


def _obstacle(reason: str, tally: _Tally) -> Obstacle:
    if tally.following:
        reason += f" ({len(tally.first)} directly, {tally.following} downstream)"
    examples = tuple(name for _, name in sorted(tally.first, reverse=True)[:EXAMPLES])
    actions = len(tally.first) + tally.following
    return Obstacle(reason=reason, actions=actions, seconds=round(tally.seconds, 3), examples=examples)


class _Tracer:
    """Is given the actions of `ours` in order, and remembers why each output differs."""

    def __init__(self, ours: LoggedBuild, theirs: LoggedBuild) -> None:
        self._ours, self._theirs = ours, theirs
        changed, removed = ours.lacking_in(theirs), theirs.lacking_in(ours)
        sources = {file.hash: file for file in changed if not file.path.startswith(GENERATED)}
        produced = {file.hash for action in ours.actions.values() for file in action.outputs}
        # Hashes, not paths, since Bazel hands over headers and libraries through links of other names.
        self._source_names = {hash: file.path for hash, file in sources.items()}
        own = {file for file in changed if file.hash not in produced or not file.path.startswith(GENERATED)}
        self._changed = ours.sample({file for file in own if file.hash in sources}, 1)
        self._written = ours.sample({file for file in own if file.hash not in sources}, 1)
        self._built = ours.sample(changed - own, 8)
        self._removed = theirs.sample(removed, 1)
        self._unshared_paths = {neutral(file.path) for file in changed | removed}
        self._reasons: dict[str, str] = {}
        keys = differing(ours.cell.key, theirs.cell.key)
        self._narrowed = [name.removeprefix(NARROWED) for name in keys if name.startswith(NARROWED)]
        self._salted = bool(key_reasons(ours.cell, theirs.cell))
        self._salted_variables = {name.partition(" ")[2] for name in keys if not name.startswith(NARROWED)}
        self._public = {*ours.cell.values.values(), *theirs.cell.values.values()}

    def trace(self, action: Action, other: Action | None) -> tuple[str, bool] | None:
        """The reason, and whether it starts here. None if it was shared, or only the key is to blame."""
        if other is None:
            verdict = self._unmatched(action)
        elif action.identity == other.identity:
            verdict = self._repeated(action, other)
        elif reason := self._own_difference(action, other):
            verdict = reason, True
        elif reason := self._inherited(action):
            verdict = reason, False
        else:
            verdict = self._remaining(action, other)
        if verdict:
            self._reasons.update((file.hash, verdict[0]) for file in action.outputs)
        return verdict

    def _unmatched(self, action: Action) -> tuple[str, bool] | None:
        if self._salted or not self._theirs.actions or self._theirs.files.intersection(action.outputs):
            return None  # In the last case the other cell read this very output, from its warm output base.
        return "the other build logged no such action: it needs none, or had it in a warm output base", True

    def _repeated(self, action: Action, other: Action) -> tuple[str, bool] | None:
        if (
            self._salted
            or self._ours.seconds_spent(action) is None
            or self._theirs.seconds_spent(other) is None
        ):
            return None
        if self._narrowed and not action.keyed:
            return narrowed_reason(self._narrowed), True
        if action.failed or other.failed:
            return "the action failed, and failures are not cached", True
        return (
            "the keys are equal, but both ran it: leases were off, or the result was not kept in the cache",
            True,
        )

    def _own_difference(self, action: Action, other: Action) -> str | None:
        if reason := _configuration_reason(action, other, salted=self._salted):
            return reason
        names = differing(action.command.env, other.command.env)
        if names := [name for name in names if name not in (_SALT, *self._salted_variables)]:
            return f"{listed(names)} is in --action_env or the rule's env, and differs"
        if reason := self._argument_reason(action, other):
            return reason
        for file in self._changed[action.command.inputs]:
            return f"the source {self._source_names[file.hash]} differs"
        return None

    def _argument_reason(self, action: Action, other: Action) -> str | None:
        if action.command.args == other.command.args:
            return None
        left, right = _words(action), _words(other)
        # Naming other inputs is how their difference shows, and no difference of its own.
        ours, theirs = (
            [word for word in words if word not in self._unshared_paths]
            for words in (left - right, right - left)
        )
        if ours or theirs:
            if self._narrowed and all(word.startswith(f"-D{_SALT}") for word in ours + theirs):
                return narrowed_reason(self._narrowed)
            return command_reason(ours, theirs, self._public)
        return "the order of the arguments differs" if left == right else None

    def _inherited(self, action: Action) -> str | None:
        return next(
            filter(None, (self._reasons.get(file.hash) for file in self._built[action.command.inputs])), None
        )

    def _remaining(self, action: Action, other: Action) -> tuple[str, bool] | None:
        """Nothing visible explains it so far."""
        if self._salted:
            return None
        for file in self._written[action.command.inputs]:
            return f"{_short(file)} differs; Bazel wrote it itself, or in an earlier build", True
        for file in self._built[action.command.inputs]:
            return f"{_short(file)} differs, though the same action made it: it is not reproducible", True
        for file in self._removed[other.command.inputs]:
            return f"only the other build reads {_short(file)}", True
        if self._narrowed:
            return narrowed_reason(self._narrowed), True
        if names := differing(action.command.platform, other.command.platform):
            return f"the platform's {listed(names)} differs", True
        return (
            "the keys differ in something that the logs do not show, such as a timeout or the Bazel version",
            True,
        )


def _configuration_reason(action: Action, other: Action, *, salted: bool) -> str | None:
    ours, theirs = configuration(action.output), configuration(other.output)
    if ours == theirs:
        return None
    modes = [mode[1] for folder in (ours, theirs) if (mode := _MODE.search(folder))]
    if len(set(modes)) == 2:
        return f"the compilation mode differs: {modes[0]} against {modes[1]}"
    # For an older Bazel, farm's key is part of the folder's name.
    return None if salted else f"Bazel's configuration differs: {ours} against {theirs}"


def _words(action: Action) -> Counter[str]:
    """A shell script is one argument, so arguments are split. A value stays with its flag, which names it."""
    text = neutral(" ".join(action.command.args)).translate(_SHELL_PUNCTUATION)
    return Counter(_FLAG_BEFORE_VALUE.sub(r" \1=", text).split())


def _short(file: File) -> str:
    return file.path.split("/", 3)[-1] if file.path.startswith(GENERATED) else file.path


def differing(ours: Mapping[str, str], theirs: Mapping[str, str]) -> list[str]:
    return sorted({name for name, _ in ours.items() ^ theirs.items()})


def listed(names: Sequence[str]) -> str:
    more = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


def key_reason(name: str) -> str:
    """For a name in `CellRecord.key`."""
    origin, _, variable = name.partition(" ")
    if origin == "toolchain":
        return f"the toolchain differs ({variable}), and it is in every action's key"
    if name.startswith(CONTENT_OF):
        path = name.removeprefix(CONTENT_OF).removesuffix(f" {NODE}")
        if found := re.fullmatch(r"(.*) ([A-Z_][A-Z\d_]*)", path):
            cause = f"the content of {found[1]} differs, and {found[2]} puts it in every action's key"
            return f"{cause}; narrow it with `affects`"
        return f"the content of {path} differs, and it is in every action's key"
    if origin == "cpu":
        return "the CPU differs, and an option such as -march=native puts it in every action's key"
    if origin == "upstream":
        return "they are built against different wheels, which are in every action's key"
    if origin in ("--action_env", "--host_action_env"):
        return f"{variable} is in {origin}, so in every action's key; use --repo_env and `affects`"
    if origin in ("env", "--repo_env"):
        return f"{variable} differs in {origin}, so it is in every action's key; narrow it with `affects`"
    what = "the configure step" if name == "configure" else name
    return f"{what} differs, and is in every action's key; pass values under `env`, narrowed with `affects`"


def narrowed_reason(names: Sequence[str]) -> str:
    return f"{listed(names)} differs, and `affects` says that it reaches these actions"


def command_reason(ours: Iterable[str], theirs: Iterable[str], public: Collection[str]) -> str:
    """From the words that only one command has. `public` are values that a matrix's axes already show."""
    left, right = (
        list(dict.fromkeys(filter(None, (_shown(w, public) for w in words)))) for words in (ours, theirs)
    )
    if left == right:
        return f"a flag's value differs: {listed(left)}" if left else "the command differs"
    return f"flags differ: {listed(left) or 'none'} against {listed(right) or 'none'}"


def _shown(word: str, public: Collection[str]) -> str | None:
    name, equals, value = word.strip("'\"").partition("=")
    if not equals:
        return name if name in public or _PLAIN_FLAG.fullmatch(name) else None
    if not re.fullmatch(r"[\w+:/@.-]{1,60}", name) or not name.startswith("-"):
        return None
    safe = value in public or (_PLAIN_VALUE.fullmatch(value) and not SECRET_NAME.search(name))
    return f"{name}={value if safe else '...'}"
