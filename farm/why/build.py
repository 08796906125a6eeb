"""One cell's actions, indexed so that another cell's can be looked up in them."""

import re
from collections.abc import Iterable, Iterator

from farm.history.records import CellRecord
from farm.why.execution_log import Action, File, Inputs

GENERATED = "bazel-out/"

_CONFIGURATION = re.compile(r"bazel-out/([^/\s]+)/")


def configuration(path: str) -> str:
    """Such as `k8-opt`."""
    match = _CONFIGURATION.match(path)
    return match[1] if match else ""


def neutral(text: str) -> str:
    """Without what a compilation mode puts into paths. Tools stay apart from what is built for the target."""
    if GENERATED not in text:
        return text
    return _CONFIGURATION.sub(_role, text).replace(".pic.", ".")


def _role(folder: re.Match[str]) -> str:
    return "bazel-out/tool/" if folder[1] == "host" or "-exec" in folder[1] else "bazel-out/target/"


class LoggedBuild:
    """This holds one cell's logged actions, indexed for comparison with another's."""

    def __init__(self, cell: CellRecord, own: Iterable[Action], helped: Iterable[Action] = ()) -> None:
        self.cell = cell
        self.actions: dict[str, Action] = {}
        """By output. Each comes after those whose outputs it reads."""
        self._ran: dict[str, float] = {
            action.identity: action.seconds for action in helped if not action.cached
        }
        for action in own:
            self.actions[action.output] = action
            if not action.cached:
                self._ran[action.identity] = action.seconds
        self._by_neutral = {neutral(output): action for output, action in self.actions.items()}
        self._sets = list(_children_first(action.command.inputs for action in self.actions.values()))
        self.files: set[File] = set().union(*(inputs.files for inputs in self._sets))
        """All that its actions read."""

    def counterpart(self, action: Action) -> Action | None:
        return self.actions.get(action.output) or self._by_neutral.get(neutral(action.output))

    def seconds_spent(self, action: Action) -> float | None:
        """None if it came from the cache, and no node ran it for this cell."""
        return self._ran.get(action.identity)

    def lacking_in(self, other: "LoggedBuild") -> set[File]:
        """The inputs whose content the other build has under no such name."""
        theirs = {(neutral(path), hash) for path, hash in other.files}
        return {file for file in self.files - other.files if (neutral(file.path), file.hash) not in theirs}

    def sample(self, files: set[File], most: int) -> dict[Inputs, tuple[File, ...]]:
        """For each set of inputs, the first few of `files` in it, without ever flattening one."""
        found: dict[Inputs, tuple[File, ...]] = {}
        for inputs in self._sets:
            here = files.intersection(inputs.files).union(*(found[child] for child in inputs.sets))
            found[inputs] = tuple(sorted(here)[:most])
        return found


def _children_first(roots: Iterable[Inputs]) -> Iterator[Inputs]:
    """Not by recursion: real sets nest deeper than Python's stack."""
    seen: set[Inputs] = set()
    for root in roots:
        stack = [(root, False)]
        while stack:
            inputs, expanded = stack.pop()
            if expanded:
                yield inputs
            elif inputs not in seen:
                seen.add(inputs)
                stack.append((inputs, True))
                stack.extend((child, False) for child in inputs.sets)
