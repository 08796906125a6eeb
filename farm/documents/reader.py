"""YAML to a tree. It is built from the parser's events, so that limits apply before the work is done."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from farm.documents.encoding import MAX_BYTES, read_text
from farm.documents.syntax import explain, refuse_typography
from farm.documents.tree import Items, Node, Place, Table, Text, is_blank
from farm.errors import BadInput

MAX_DEPTH = 32
MAX_VALUES = 50_000
MAX_CHARACTERS = 4 * MAX_BYTES


def read_yaml(path: Path, *, any_tags: bool = False) -> Node:
    """The one document in `path`. `any_tags` is for other tools' files, with tags such as `!vault`."""
    text = read_text(path)
    try:
        return _Composer(path, text, text, any_tags).document()
    except BadInput:
        # Tabs are as clear as spaces, unless the two share the indentation.
        if "\t" not in text or (
            re.search(r"(?m)^ *\t+ *[^\s#]", text) and re.search(r"(?m)^ +\t*[^\s#]", text)
        ):
            raise
        return _Composer(path, text, text.replace("\t", " "), any_tags).document()


class _Size(NamedTuple):
    """This measures a tree with its aliases expanded, since that is what every later stage walks."""

    values: int = 0
    characters: int = 0
    depth: int = 0


class _Composer:
    """A composer builds one file's tree from the parser's events, within the limits."""

    def __init__(self, path: Path, typed: str, text: str, any_tags: bool) -> None:
        self._path = path
        self._typed = typed
        self._text = text
        self._any_tags = any_tags
        self._events: Iterator[events.Event] = YAML(typ="base", pure=True).parse(text)
        self._anchors: dict[str, tuple[Node, _Size]] = {}
        self._size = _Size()

    def document(self) -> Node:
        try:
            roots = [
                self._node(event, depth=0) for event in self._events if isinstance(event, events.NodeEvent)
            ]
        except MarkedYAMLError as error:
            raise self._explain(error) from None
        except ReaderError as error:
            place = Place(self._path, self._text.count("\n", 0, error.position) + 1)
            raise place.error("this line has a control character", "Remove it.") from None
        except (AssertionError, OverflowError, ValueError):  # An impossible \U escape or %YAML version.
            cause = "not valid YAML: a bad escape or directive"
            raise BadInput(cause, place=str(self._path), remedy="Check each \\U and % in it.") from None
        roots = [root for root in roots if not is_blank(root)]
        if len(roots) > 1:
            raise roots[1].place.error("a second YAML document starts here", "Remove the `---` above it.")
        return roots[0] if roots else Text("", Place(self._path, 1), bare=True)

    def _explain(self, error: MarkedYAMLError) -> BadInput:
        # For an unclosed quote or a key with no colon, the parser notices only lines later.
        started = error.context in ("while scanning a quoted scalar", "while scanning a simple key")
        unclosed = error.context_mark and error.problem_mark.index >= len(self._text)
        mark = error.context_mark if started or unclosed else error.problem_mark
        line = self._typed[self._typed.rfind("\n", 0, mark.index) + 1 :].partition("\n")[0]
        return explain(error.problem, line, Place(self._path, mark.line + 1))

    def _node(self, event: events.Event, depth: int) -> Node:
        assert isinstance(event, events.NodeEvent)
        place = Place(self._path, event.start_mark.line + 1)
        if isinstance(event, events.AliasEvent):
            return self._alias(event.anchor, place, depth)
        tag = getattr(event, "tag", None)
        if tag and not self._any_tags and not tag.startswith("tag:yaml.org"):
            raise place.error("a value that starts with ! is a YAML tag", "Put the value in quotes.")
        before = self._size
        self._size = before._replace(depth=0)
        self._grow(_Size(values=1, depth=depth), place)
        node: Node
        if isinstance(event, events.ScalarEvent):
            node = self._scalar(event, place)
        elif isinstance(event, events.SequenceStartEvent):
            node = Items(self._children(depth))
        else:
            node = _table(list(self._children(depth)))
        node.place = place
        after = self._size
        if event.anchor:
            own = _Size(
                after.values - before.values, after.characters - before.characters, after.depth - depth
            )
            self._anchors[event.anchor] = (node, own)
        self._size = after._replace(depth=max(before.depth, after.depth))
        return node

    def _children(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            yield self._node(event, depth + 1)

    def _scalar(self, event: events.ScalarEvent, place: Place) -> Text:
        span = slice(event.start_mark.index, event.end_mark.index)
        if self._typed[span].strip() != self._text[span].strip():
            raise place.error(
                "this value has a tab, in a file that is laid out with tabs", "Use spaces only."
            )
        if re.search("[\0\ud800-\udfff]", event.value):
            raise place.error("this value has an escape that is not a character", "Remove it.")
        self._grow(_Size(characters=len(event.value)), place)
        if not event.style:
            refuse_typography(event.value.partition(" ")[0], place)
        return Text(event.value, place, bare=not event.style)

    def _alias(self, name: str, place: Place, depth: int) -> Node:
        if name not in self._anchors:
            raise place.error(
                "a value that starts with * is a YAML alias, and no anchor above has this name",
                "Put the value in quotes, or define the &anchor first.",
            )
        node, size = self._anchors[name]
        self._grow(size._replace(depth=depth + size.depth), place)
        return node

    def _grow(self, more: _Size, place: Place) -> None:
        size = self._size = _Size(
            self._size.values + more.values,
            self._size.characters + more.characters,
            max(self._size.depth, more.depth),
        )
        if size.depth > MAX_DEPTH:
            raise place.error(f"nested deeper than the limit of {MAX_DEPTH} levels", "Flatten it.")
        if size.values > MAX_VALUES or size.characters > MAX_CHARACTERS:
            raise place.error(
                f"with aliases expanded, the file passes the limit of {MAX_VALUES:,} values "
                f"or {MAX_CHARACTERS:,} characters",
                "Split the file, or nest fewer aliases.",
            )


def _table(children: list[Node]) -> Table:
    table = Table()
    lines: dict[str, int] = {}
    for key, value in zip(children[::2], children[1::2], strict=True):
        if not isinstance(key, Text):
            raise key.place.error("a key must be plain text", "A variable is written ${{ matrix.AXIS }}.")
        if key in lines:
            cause = f"duplicate key `{key}`, first given on line {lines[key]}"
            raise key.place.error(cause, "Keep one, or merge the two.")
        lines[key] = key.place.line
        if key != "<<":
            table[key] = value
            continue
        for merged in value if isinstance(value, Items) else [value]:
            if not isinstance(merged, Table):
                raise key.place.error("`<<` merges mappings only", "Write `<<: *anchor`.")
            table.update({name: node for name, node in merged.items() if name not in table})
    return table
