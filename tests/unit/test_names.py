"""A class's name means one thing in the whole project, and its docstring says what."""

import ast
from collections import Counter
from pathlib import Path

import farm

SOURCES = [path for path in Path(farm.__file__).parent.rglob("*.py") if not path.stem.endswith("_pb2")]
CLASSES = [
    node
    for path in SOURCES
    for node in ast.walk(ast.parse(path.read_text()))
    if isinstance(node, ast.ClassDef)
]


def test_no_two_classes_have_one_name():
    assert [name for name, count in Counter(it.name for it in CLASSES).items() if count > 1] == []


def test_every_class_has_a_docstring():
    assert [it.name for it in CLASSES if not ast.get_docstring(it)] == []
