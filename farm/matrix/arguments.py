"""What a command line changes about a matrix: `--name`, `--ref`, `--set` and `--locked`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from farm.documents.suggest import suggest
from farm.documents.tree import Text, is_blank
from farm.errors import BadInput
from farm.matrix.cell import GitSource
from farm.matrix.templates import Variable

GIT_REF = re.compile(r"[^\s:+-][^\s:]*")
LONGEST_NAME = 100


@dataclass(frozen=True, kw_only=True)
class Arguments:
    """These take the place of the matrix file's `name`, of its source's ref, and of its inputs' defaults."""

    name: str | None = None
    ref: str | None = None
    inputs: Mapping[str, str] = field(default_factory=dict)
    locked: bool = False
    complete: bool = True
    """False for a command that has no `--set`. An input that lacks a value then gets a stand-in."""


def parse_arguments(name: str | None, ref: str | None, settings: Sequence[str]) -> Arguments:
    """An empty `--name` or `--ref` is refused, since it is what a script makes of an unset variable."""
    if name is not None and not (name.strip() and name.isprintable() and len(name) <= LONGEST_NAME):
        cause = f"expected 1 to {LONGEST_NAME} printable characters"
        raise BadInput(cause, place="--name", remedy="Write it like --name kernels-nightly.")
    if ref is not None and not (GIT_REF.fullmatch(ref.strip()) and ref.strip().isprintable()):
        raise BadInput(
            f"{ref[:80]!r} is not a git ref", place="--ref", remedy="Give a tag, a branch or a commit."
        )
    inputs = {}
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals:
            raise BadInput("expected NAME=VALUE", place="--set", remedy="Write it like --set channel=stable.")
        if re.search("[\ud800-\udfff]", setting):
            raise BadInput("it is not valid UTF-8", place="--set", remedy="Check the terminal's encoding.")
        inputs[key.strip()] = value
    return Arguments(name=name and name.strip(), ref=ref and ref.strip(), inputs=inputs)


def input_values(defaults: Mapping[Text, Text], arguments: Arguments) -> dict[str, str]:
    """By dotted name. An input whose default is left blank has to be given."""
    seen: dict[str, str] = {}
    given = dict(arguments.inputs)
    for name, default in defaults.items():
        if (twin := seen.setdefault(Variable(f"inputs.{name}").environment_name, name)) != name:
            raise name.place.error(f"inputs `{twin}` and `{name}` are spelled too alike", "Use one spelling.")
        if is_blank(default) and name not in given:
            remedy = f'Give it with --set {name}=VALUE, or write a default, which may be "".'
            if arguments.complete:
                raise name.place.error(f"the input `{name}` has no value", remedy)
            given[name] = f"<inputs.{name}>"
    return {f"inputs.{name}": given.get(name, str(default)) for name, default in defaults.items()}


def check_inputs_exist(given: Mapping[str, str], declared: Sequence[str]) -> None:
    for name in (name for name in given if name not in declared):
        remedy = suggest(name, declared) if declared else "Declare it under `inputs` in the matrix file."
        raise BadInput(f"the matrix has no input `{name[:80]}`", place="--set", remedy=remedy)


def at_ref(source: Path | GitSource, ref: str) -> GitSource:
    """A folder stands for its repository, so what is not committed there is left out."""
    if isinstance(source, GitSource):
        return replace(source, ref=ref)
    if (source / ".git").exists():
        return GitSource(url=str(source), ref=ref)
    if top := next((folder for folder in source.parents if (folder / ".git").exists()), None):
        remedy = f"Make {top} the `source`, and add `workspace: {source.relative_to(top)}`."
        raise BadInput("the source is only a part of its repository", place="--ref", remedy=remedy)
    raise BadInput(
        f"{source} is not a git checkout", place="--ref", remedy="Leave the flag out to build it as it is."
    )
