"""`${{ matrix.AXIS }}` and the like. Text is filled in one pass, so a value is never read as a template."""

import functools
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, is_dataclass

from farm.config.tools import VARIABLES
from farm.documents.suggest import suggest
from farm.documents.tree import Text
from farm.matrix.axes import PTX

TOOL_VARIABLES = tuple(f"{tool}.{name}" for tool, names in VARIABLES.items() for name in names)
SOURCE_VARIABLES = ("source.commit", "source.describe")
TEMPLATE = re.compile(r"(\$\$\{\{)|\$\{\{([^{}]*)(\}\})?")
"""Matches the escape `$${{`, or a template with its inside and its end."""

_CAP = re.compile(r"([0-9]+)\.([0-9][af]?)(\+PTX)?")


def _sm(caps: str) -> str:
    return _CAP.sub(r"sm_\1\2", caps)


def _sm_ptx(caps: str) -> str:
    """TensorFlow's and JAX's form, in which `compute_` means machine code and PTX."""
    marked = caps if PTX in caps else re.sub(r"[0-9]\.[0-9][af]?$", rf"\g<0>{PTX}", caps)
    return _CAP.sub(lambda cap: f"{'compute' if cap[3] else 'sm'}_{cap[1]}{cap[2]}", marked)


def _archs(caps: str) -> str:
    """rules_cuda's form, in which a `compute_` after the colon means PTX."""
    return _CAP.sub(
        lambda cap: cap.expand(r"compute_\1\2:sm_\1\2" + (r",compute_\1\2" if cap[3] else "")),
        caps.replace(",", ";"),
    )


def _leading(count: int) -> Callable[[str], str]:
    return lambda version: ".".join(version.split(".")[:count]) if version[:1].isdigit() else version


FILTERS: dict[str, Callable[[str], str]] = {
    "sm": _sm,
    "sm_ptx": _sm_ptx,
    "archs": _archs,
    "nodot": lambda value: value.replace(".", ""),
    "semicolons": lambda value: value.replace(",", ";"),
    "spaces": lambda value: value.replace(",", " "),
    "major": _leading(1),
    "major_minor": _leading(2),
}
"""The forms that `${{ value | filter }}` can give a value. None fails, so each is safe to apply on a node."""
PTX_FILTERS = ("sm_ptx", "archs", "semicolons", "spaces")
"""The forms that can say which caps get PTX."""


@dataclass(frozen=True)
class Variable:
    """A template names this variable, and passes its value through these filters."""

    name: str
    filters: tuple[str, ...] = ()

    @property
    def owner(self) -> str:
        """`matrix`, `inputs`, `source`, or a tool."""
        return self.name.partition(".")[0]

    @property
    def environment_name(self) -> str:
        """How a script gets it: FARM_MATRIX_COMPUTE_CAP, or with a filter FARM_MATRIX_COMPUTE_CAP__SM."""
        return "__".join(["FARM_" + re.sub(r"[._-]+", "_", self.name).rstrip("_"), *self.filters]).upper()

    @property
    def drops_ptx(self) -> bool:
        return self.name == "matrix.compute_cap" and not (self.filters and self.filters[0] in PTX_FILTERS)

    def value(self, variables: Mapping[str, str]) -> str:
        given = variables[self.name].replace(PTX, "") if self.drops_ptx else variables[self.name]
        return functools.reduce(lambda value, name: FILTERS[name](value), self.filters, given)


Parts = tuple[str | Variable, ...]


def parse(text: Text) -> Parts:
    if "{{" not in text:
        return (str(text),)
    try:
        return _parse(str(text))
    except _Malformed as error:
        raise text.place.error(*error.args) from None


def variables_in(text: Text) -> Iterator[Variable]:
    return (part for part in parse(text) if isinstance(part, Variable))


def fill(text: Text, variables: Mapping[str, str]) -> Text:
    if "{{" not in text:
        return text
    check(text, variables)
    return Text("".join(p if isinstance(p, str) else p.value(variables) for p in parse(text)), text.place)


def check(text: Text, known: Collection[str]) -> None:
    for variable in variables_in(text):
        if variable.name in known:
            continue
        if variable.name in TOOL_VARIABLES:
            raise text.place.error(
                f"`{variable.name}` is known only once {variable.owner} is installed on a node",
                "It works in flags, env, targets, tests, artifacts and steps, unless the tool is `none`.",
            )
        raise text.place.error(f"unknown variable `{variable.name}`", suggest(variable.name, known))


def texts_in(value: object) -> Iterator[Text]:
    """Every value under a node, or in the records that were read from one."""
    if isinstance(value, Text):
        yield value
    elif isinstance(value, list | tuple):
        for child in value:
            yield from texts_in(child)
    elif isinstance(value, Mapping):
        yield from texts_in(list(value.values()))
    elif is_dataclass(value):
        yield from texts_in(vars(value))


class _Malformed(Exception):
    """A cause and a remedy, which have no place yet."""


@functools.lru_cache(maxsize=4096)
def _parse(text: str) -> Parts:
    if re.search(r"(?<![${])\{\{\s*matrix\.|\$\{\s*(matrix|inputs|source)\.", text):
        raise _Malformed("a variable is missing its $ or a brace", "Write it as ${{ matrix.AXIS }}.")
    parts: list[str | Variable] = []
    position = 0
    for match in TEMPLATE.finditer(text):
        escape, inside, end = match.groups()
        if not escape and not end:
            raise _Malformed(
                "a `${{` is not closed", "End it with `}}`, or write `$${{` for the text itself."
            )
        parts += [text[position : match.start()], "${{" if escape else _variable(inside)]
        position = match.end()
    return (*parts, text[position:])


def _variable(inside: str) -> Variable:
    name, *filters = (word.strip() for word in inside.split("|"))
    if not re.fullmatch(r"[\w.-]+", name):
        raise _Malformed(
            f"`{inside.strip()[:60]}` is not a variable",
            "There are no expressions: write ${{ matrix.AXIS }}, and use `if` or `overrides` to choose.",
        )
    for unknown in (word for word in filters if word not in FILTERS):
        raise _Malformed(f"unknown filter `{unknown}`", suggest(unknown, FILTERS))
    return Variable(name, tuple(filters))
