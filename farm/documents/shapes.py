"""What a file may say. A key is declared once; its parser, its errors and its JSON Schema come from that."""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, get_type_hints

from farm.documents.suggest import suggest
from farm.documents.tree import Items, Node, Table, Text, is_blank
from farm.errors import BadInput

T = TypeVar("T")
U = TypeVar("U")


@dataclass(frozen=True)
class Shape(Generic[T]):
    """A shape reads one kind of value from a file, and describes it in JSON Schema."""

    read: Callable[[Node, str], T]
    """Takes a node, and the name of its key for errors."""
    schema: Mapping[str, Any]

    def about(self, description: str) -> "Shape[T]":
        return Shape(self.read, {"description": description, **self.schema})

    def then(self, convert: Callable[[T], U]) -> "Shape[U]":
        """Converts what was read. A ValueError becomes an error at that line."""

        def read(node: Node, name: str) -> U:
            try:
                return convert(self.read(node, name))
            except ValueError as error:
                raise node.place.error(f"`{name}`: {error}") from None

        return Shape(read, self.schema)


def _mismatch(node: Node, name: str, wanted: str, remedy: str) -> BadInput:
    found = {Text: "a single value", Items: "a list", Table: "a mapping"}[type(node)]
    return node.place.error(f"`{name}` takes {wanted}, but this is {found}", remedy)


def _read_text(node: Node, name: str) -> Text:
    if not isinstance(node, Text):
        raise _mismatch(node, name, "text", "If it is text with `: ` or brackets in it, put it in quotes.")
    return node


TEXT = Shape(_read_text, {"type": ["string", "number", "boolean"]})
ANY: Shape[Node] = Shape(lambda node, _: node, {})
_NOTHING = {"type": "null"}


def list_of(item: Shape[T]) -> Shape[tuple[T, ...]]:
    """A single value stands for a list of one."""

    def read(node: Node, name: str) -> tuple[T, ...]:
        nodes = node if isinstance(node, Items) else [node]
        return tuple(item.read(n, name) for n in nodes if not (is_blank(n) and n == ""))

    return Shape(read, {"anyOf": [{"type": "array", "items": item.schema}, item.schema]})


TEXTS = list_of(TEXT)


def _entries(node: Node, name: str) -> Table:
    if is_blank(node):
        return Table()
    if not isinstance(node, Table):
        remedy = "Write one `key: value` to a line, indented alike, with a space after each colon."
        raise _mismatch(node, name, "a mapping", remedy)
    return node


def table_of(value: Shape[T], key: Shape[Text] = TEXT) -> Shape[dict[Text, T]]:
    """A mapping whose keys the user chooses."""

    def read(node: Node, name: str) -> dict[Text, T]:
        return {key.read(k, name): value.read(v, k) for k, v in _entries(node, name).items()}

    return Shape(read, {"type": "object", "additionalProperties": {"anyOf": [value.schema, _NOTHING]}})


def either(text: Shape[T], other: Shape[U]) -> Shape[T | U]:
    """`text` for a single value, and `other` for a list or a mapping."""
    return Shape(
        lambda node, name: (text if isinstance(node, Text) else other).read(node, name),
        {"anyOf": [text.schema, other.schema]},
    )


def record(
    build: Callable[..., T],
    keys: Mapping[str, Shape[Any]],
    *,
    required: Sequence[str] = (),
    short: str | None = None,
    misplaced: Mapping[str, str] | None = None,
) -> Shape[T]:
    """A mapping with fixed keys, passed to `build`. A single value stands for the key named by `short`.

    A key that is a Python keyword is declared with a trailing underscore. Keys that start with `x-` are
    free, to hold anchors. `misplaced` has a remedy for each key that belongs somewhere else.
    """
    parameters = {parameter.rstrip("_"): parameter for parameter in keys}

    def read(node: Node, name: str) -> dict[str, Any]:
        if short and isinstance(node, Text):
            return {short: keys[short].read(node, name)}
        given = {}
        for key, value in _entries(node, name).items():
            if key not in parameters and not key.startswith("x-"):
                raise _unknown_key(key, name, list(parameters), misplaced or {})
            if key in parameters and not is_blank(value):
                given[parameters[key]] = keys[parameters[key]].read(value, key)
        for missing in required:
            if missing not in given:
                raise node.place.error(f"`{name}` needs `{missing}`", f"Add `{missing}:` to it.")
        return given

    schema: dict[str, Any] = {
        "type": "object",
        "properties": {key: keys[parameter].schema for key, parameter in parameters.items()},
        "patternProperties": {"^x-": {}},
        "additionalProperties": False,
        **({"required": list(required)} if required else {}),
    }
    shape = Shape(read, {"anyOf": [keys[short].schema, schema]} if short else schema)
    return shape.then(lambda given: build(**given))


def named(keys: Mapping[str, Shape[T]]) -> Shape[dict[str, T]]:
    """The `record` that is simply a dictionary of the keys that were given."""
    return record(dict, keys)


def declared(
    cls: type[T], *, short: str | None = None, misplaced: Mapping[str, str] | None = None
) -> Shape[T]:
    """The `record` of a dataclass whose fields are `Annotated` with their shapes."""
    hints = get_type_hints(cls, include_extras=True)
    fields = dataclasses.fields(cls)  # type: ignore[arg-type]
    required = [f.name for f in fields if f.default is f.default_factory is dataclasses.MISSING]
    keys = {f.name: hints[f.name].__metadata__[0] for f in fields}
    return record(cls, keys, required=required, short=short, misplaced=misplaced)


def _unknown_key(key: Text, name: str, known: Sequence[str], misplaced: Mapping[str, str]) -> BadInput:
    # `token:abc` is one key to YAML, and what follows the colon may be a secret.
    word, *value = re.split(r"[:=\s]", key, maxsplit=1)
    remedy = (
        f"Write `{word}: VALUE`, with a colon and a space."
        if value and word in known
        else misplaced.get(word) or suggest(word, known)
    )
    return key.place.error(f"unknown key `{word}{'...' if value else ''}` in `{name}`", remedy)
