"""Prints, one fact a line, the commands and public Python names of whichever farm is on the path."""

import dataclasses
import enum
import importlib
import inspect
import pkgutil
import typing

import click

from farm.cli.main import farm

MODULES = ["farm.errors", "farm.history.records"]
NAMES = [
    "farm.cli.main.main",
    "farm.matrix.load.load_plan",
    "farm.nodes.fleet_file.load_fleet",
    "farm.history.journal.Journal",
    "farm.diagnose.log.diagnose",
    "farm.artifacts.checks.check_artifacts",
    "farm.cache.server.serve",
    "farm.cache.settings.Settings",
]


def command_facts(name, command):
    yield name
    arguments = [it for it in command.params if isinstance(it, click.Argument)]
    yield from (f"{name} argument {number} takes {it.nargs}" for number, it in enumerate(arguments))
    for option in (it for it in command.params if isinstance(it, click.Option)):
        for flag in (*option.opts, *option.secondary_opts):
            yield f"{name} {flag} flag={option.is_flag} repeats={option.multiple} required={option.required}"
            yield from (f"{name} {flag} {choice}" for choice in getattr(option.type, "choices", ()))
    if isinstance(command, click.Group):
        for child in command.list_commands(None):
            yield from command_facts(f"{name} {child}", command.get_command(None, child))


def call_facts(name, function):
    parameters = list(inspect.signature(function).parameters.values())
    yield f"{name} requires {[it.name for it in parameters if it.default is it.empty]}"
    for number, it in enumerate(parameters):
        yield f"{name} takes {it.name}"
        if it.kind != it.KEYWORD_ONLY:
            yield f"{name} takes {it.name} at {number}"
    yield from record_facts(f"{name}()", typing.get_type_hints(function).get("return"))


def record_facts(path, kind, seen=()):
    """By the path that leads to each field, since the names of private classes may change."""
    for argument in typing.get_args(kind):
        yield from record_facts(path, argument, seen)
    if not inspect.isclass(kind) or kind in seen:
        return
    if issubclass(kind, enum.Enum):
        yield from (f"{path} may be {it.name} = {it.value!r}" for it in kind)
    elif dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"):
        for field, hint in typing.get_type_hints(kind).items():
            if not field.startswith("_"):
                yield f"{path}.{field}"
                yield from record_facts(f"{path}.{field}", hint, (*seen, kind))


def name_facts(name, value):
    yield name
    if inspect.isfunction(value):
        yield from call_facts(name, value)
    elif inspect.isclass(value):
        yield from record_facts(name, value)
        yield from (f"{name} is a {it.__name__}" for it in value.__mro__)
        for member, found in inspect.getmembers(value):
            if member == "__init__" or not member.startswith("_"):
                yield f"{name}.{member}"
                if inspect.isfunction(found) and found.__module__.startswith("farm."):
                    yield from call_facts(f"{name}.{member}", found)


def python_facts():
    for name in NAMES:
        yield from name_facts(name, pkgutil.resolve_name(name))
    for module in MODULES:
        for name, value in vars(importlib.import_module(module)).items():
            if not name.startswith("_") and getattr(value, "__module__", None) == module:
                yield from name_facts(f"{module}.{name}", value)


if __name__ == "__main__":
    print(*command_facts("farm", farm), *python_facts(), sep="\n")
