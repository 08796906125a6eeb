"""Reads what a BUILD, MODULE.bazel or WORKSPACE file says outright. Nothing is evaluated."""

import ast
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class StarlarkCall:
    function: str
    arguments: Mapping[str, str]
    """By keyword. One whose value is not a plain string is there, but empty."""


def text_of(file: Path) -> str:
    """A file that is missing or cannot be read is empty. Bazel reports those better."""
    try:
        return file.read_text(errors="replace") if file.is_file() else ""
    except OSError:
        return ""


def calls_in(file: Path) -> Iterator[StarlarkCall]:
    """The calls at the top level, read with Python's parser, whose syntax includes Starlark's."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Python warns of escapes such as "\.".
            statements = ast.parse(text_of(file)).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    for statement in statements:
        match statement:
            case ast.Expr(
                ast.StarlarkCall(func=ast.Name(function) | ast.Attribute(attr=function), keywords=given)
            ):
                yield StarlarkCall(function, {it.arg: _string(it.value) for it in given if it.arg})


def _string(value: ast.expr) -> str:
    return value.value if isinstance(value, ast.Constant) and isinstance(value.value, str) else ""
