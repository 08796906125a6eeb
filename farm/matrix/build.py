"""From a cell's settings and variables to the `Build` that a node carries out."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePosixPath

from farm.documents.scalars import TIME_LIMIT
from farm.documents.tree import Text
from farm.matrix.axes import MODE_FLAGS
from farm.matrix.cell import Build, Step
from farm.matrix.keys import Layer, StepEntry
from farm.matrix.shell import to_script
from farm.matrix.templates import check, fill, parse, variables_in


def bind(settings: Layer, axes: Mapping[str, str], tools: Mapping[str, str]) -> Build:
    """`axes` and `tools` are variables by dotted name. `settings` has only the steps that apply."""
    variables = {**tools, **axes}

    def words(texts: Iterable[Text] | None) -> tuple[str, ...]:
        # An axis may be empty in some cells, and Bazel would take an empty argument for a target.
        return tuple(str(word) for text in texts or () if (word := fill(text, variables)))

    def steps(kind: str, entries: tuple[StepEntry, ...] | None) -> tuple[Step, ...]:
        entries = entries or ()
        names = [kind] if len(entries) == 1 else [f"{kind} {n + 1}" for n in range(len(entries))]
        return tuple(_step(entry, name, axes, variables) for entry, name in zip(entries, names, strict=True))

    says_what_to_do = any(
        getattr(settings, key) is not None for key in ("targets", "steps", "tests", "package")
    )
    return Build(
        env=_environment(settings.env or {}, variables),
        flags=MODE_FLAGS.get(axes.get("matrix.mode", ""), ()) + words(settings.flags),
        configure=steps("configure", settings.configure),
        targets=words(settings.targets) if says_what_to_do else ("//...",),
        steps=steps("step", settings.steps),
        tests=words(settings.tests),
        package=steps("package", settings.package),
        artifacts=words(settings.artifacts),
        smoke=_step(settings.smoke, "smoke", axes, variables) if settings.smoke else None,
    )


def bound_texts(settings: Layer) -> Iterator[Text]:
    """The texts that are filled in on a node, and so may name its tools."""
    for texts in (settings.flags, settings.targets, settings.tests, settings.artifacts):
        yield from texts or ()
    yield from (settings.env or {}).values()
    for step in all_steps(settings):
        yield step.run
        yield from step.env.values()


def all_steps(settings: Layer) -> Iterator[StepEntry]:
    for entries in (settings.configure, settings.steps, settings.package):
        yield from entries or ()
    if settings.smoke:
        yield settings.smoke


def inside(folder: str, path: Text, example: str) -> str:
    """Refuses a path that leaves `folder`, which is `source` or `workspace`."""
    if not path or path.startswith(("/", "~")) or ".." in PurePosixPath(path).parts:
        cause = f"`{path}` is not inside the {folder}"
        raise path.place.error(cause, f"Write a path relative to the top of the {folder}, such as {example}.")
    return str(path)


def _environment(env: Mapping[Text, Text], variables: Mapping[str, str]) -> dict[str, str]:
    return {str(name): str(fill(value, variables)) for name, value in env.items()}


def _step(entry: StepEntry, name: str, axes: Mapping[str, str], variables: Mapping[str, str]) -> Step:
    check(entry.run, variables)
    referenced = {
        variable.environment_name: variable.value(variables) for variable in variables_in(entry.run)
    }
    return Step(
        name=str(fill(entry.name, axes)) if entry.name else name,
        script=to_script(parse(entry.run)),
        env=_environment(entry.env, variables) | referenced,
        timeout=TIME_LIMIT.read(fill(entry.timeout, axes), "timeout") if entry.timeout else None,
    )
