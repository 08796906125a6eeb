"""A parsed file. Every scalar is text as typed, and everything knows where it was written."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeAlias

from farm.errors import BadInput


@dataclass(frozen=True)
class Place:
    """A place is the file and line where something was written."""

    file: Path
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def error(self, cause: str, remedy: str = "") -> BadInput:
        return BadInput(cause, remedy=remedy, place=str(self))

    def path(self, typed: str) -> Path:
        """`typed` as an absolute path. Paths are relative to the file that they are written in."""
        try:
            return (self.file.parent / Path(typed).expanduser()).resolve()
        except (OSError, RuntimeError, ValueError) as error:
            raise self.error(f"{typed!r} is not a usable path", "Check its spelling and links.") from error


class Text(str):
    """This is a single value as it was typed, which knows its place."""

    place: Place
    bare: bool
    """Written without quotes."""

    def __new__(cls, value: str, place: Place, *, bare: bool = False) -> Self:
        text = super().__new__(cls, value)
        text.place = place
        text.bare = bare
        return text


class Items(list["Node"]):
    """This is a YAML list that knows its place."""

    place: Place


class Table(dict[Text, "Node"]):
    """This is a YAML mapping that knows its place."""

    place: Place


Node: TypeAlias = Text | Items | Table


def is_blank(node: Node) -> bool:
    """Whether this is YAML's way to say nothing."""
    return isinstance(node, Text) and node.bare and node in ("", "~", "null")
