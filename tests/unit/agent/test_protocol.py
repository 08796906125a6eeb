import importlib
import pkgutil
import typing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from farm.agent import protocol
from farm.agent.protocol.jobs import JobOutcome, JobResult
from farm.agent.protocol.operation import Operation, dumps, loads

MODULES = [
    importlib.import_module(it.name)
    for it in pkgutil.iter_modules(protocol.__path__, f"{protocol.__name__}.")
]
OPERATIONS = {it.name: it for module in MODULES for it in vars(module).values() if isinstance(it, Operation)}


def values_of(kind):
    """Fails for a type that the protocol cannot carry, such as `Any`."""
    inner = typing.get_args(kind)
    if typing.get_origin(kind) is typing.Union:
        assert inner[1:] == (type(None),)
        return st.none() | values_of(inner[0])
    if hasattr(kind, "_fields"):
        return st.builds(kind, *map(values_of, kind.__annotations__.values()))
    if len(inner) == 1:
        return st.lists(values_of(inner[0]), max_size=2)
    if inner:
        assert inner[0] is str
        return st.dictionaries(st.text(max_size=2), values_of(inner[1]), max_size=2)
    if hasattr(kind, "__members__"):
        return st.sampled_from(kind)
    scalars = {str: st.text(max_size=3), float: st.floats(0, 1e9), int: st.integers(), bool: st.booleans()}
    return {**scalars, type(None): st.none()}[kind]


@pytest.mark.parametrize("name", OPERATIONS)
def test_each_operation_has_its_handler(name):
    module, _, function = name.rpartition(".")
    handler = getattr(importlib.import_module(f"farm.agent.{module}"), function)
    assert OPERATIONS[name].handler is handler


@pytest.mark.parametrize("name", OPERATIONS)
@settings(max_examples=5)
@given(data=st.data())
def test_every_message_is_typed_throughout_and_arrives_as_it_was_sent(name, data):
    for kind in typing.get_args(OPERATIONS[name].__orig_class__):
        message = data.draw(values_of(kind))
        arrived = loads(kind, dumps(message))
        assert (arrived, repr(arrived)) == (message, repr(message))


def test_a_record_from_another_release_is_read_without_the_fields_that_differ():
    assert loads(JobResult, b'{"outcome": "busy", "colour": "red"}') == JobResult(JobOutcome.BUSY)
