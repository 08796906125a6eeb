"""Every key of `matrix.yaml` and of a recipe. Values stay as written until a cell's variables are known."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated

from farm.config.toolchain_key import TOOLCHAIN, ToolEntry
from farm.documents.scalars import VARIABLE_NAME, matching
from farm.documents.shapes import TEXT, TEXTS, declared, either, list_of, table_of
from farm.documents.tree import Text
from farm.matrix.bazel_words import read_flags, read_targets
from farm.matrix.grid import CONDITION, GRID, NAME_PATTERN, Condition, Grid
from farm.matrix.releases import Releases, parse_releases

Texts = tuple[Text, ...]

_IF = CONDITION.about("Only for cells with these values: a value or a list for each axis.")
_ENV = table_of(TEXT, VARIABLE_NAME)
_TARGETS = TEXTS.then(read_targets)
_RELEASES = TEXT.then(parse_releases)


@dataclass(frozen=True, kw_only=True)
class StepEntry:
    """This is a script as the file has it, under `configure`, `steps`, `package` or `smoke`."""

    run: Annotated[Text, TEXT.about("A script for sh -e.")]
    name: Annotated[Text | None, TEXT.about("Shown while it runs.")] = None
    env: Annotated[Mapping[Text, Text], _ENV.about("For this step alone.")] = field(default_factory=dict)
    timeout: Annotated[Text | None, TEXT.about("Such as 20m.")] = None
    if_: Annotated[Condition, _IF] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class SmokeEntry(StepEntry):
    """The `smoke` key is a step that runs with the wheels installed."""

    required: Annotated[Text | None, TEXT.about("Fail the cell if no node can run it.")] = None


@dataclass(frozen=True, kw_only=True)
class WheelsEntry:
    """The `wheels` key says what makes the built wheels fit to release."""

    variant: Annotated[
        Text | None, TEXT.about("true for a local version made from the axes, or that version's text.")
    ] = None
    manylinux: Annotated[Text | None, TEXT.about("Such as 2_28: build, check and tag for that glibc.")] = None
    exclude: Annotated[Texts, TEXTS.about("Globs of further libraries that users have themselves.")] = ()


@dataclass(frozen=True, kw_only=True)
class PatchEntry:
    """An entry of `patches` names a diff to apply to the source."""

    file: Annotated[Text, TEXT.about("A unified diff, relative to this file.")]
    strip: Annotated[Text | None, TEXT.about("Leading folders to drop, as in patch -p. Default: 1.")] = None
    if_: Annotated[Condition, _IF] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class ReplaceEntry:
    """An entry of `replace` changes exact text in one file of the source."""

    file: Annotated[Text, TEXT.about("A file in the source.")]
    old: Annotated[Text, TEXT.about("Exact text, which must be there.")]
    new: Annotated[Text, TEXT.about('What takes its place. "" deletes it.')]
    if_: Annotated[Condition, _IF] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class ScopeEntry:
    """An entry of `affects` names the only actions that a variable can change."""

    sources: Annotated[Texts, TEXTS.about("Globs of C++ and CUDA sources, such as *.cu.cc.")] = ()
    targets: Annotated[Texts, _TARGETS.about("Target patterns, such as //kernels/...")] = ()
    mnemonics: Annotated[Texts, TEXTS.about("Kinds of action, such as Genrule.")] = ()


@dataclass(frozen=True, kw_only=True)
class RequiresEntry:
    """The `requires` key says which nodes may build a cell."""

    labels: Annotated[Texts, TEXTS.about("Labels that the node must have.")] = ()
    gpu: Annotated[Text | None, TEXT.about("Whether the node must have a GPU.")] = None


@dataclass(frozen=True, kw_only=True)
class VerifyEntry:
    """The `verify` key says which checks the artifacts must pass."""

    caps: Annotated[Text | None, TEXT.about("Check that GPU code is for the cell's caps.")] = None
    debug_info: Annotated[Text | None, TEXT.about("Check that debug information fits the mode.")] = None
    wheels: Annotated[Text | None, TEXT.about("Install and import each wheel.")] = None
    imports: Annotated[Texts, TEXTS.about("Modules to import. Default: each wheel's top-level ones.")] = ()
    packages: Annotated[Texts, TEXTS.about("pip requirements to install beside the wheels.")] = ()


_STEP = declared(StepEntry, short="run")
_STEPS = list_of(_STEP)
_ALL_CHECKS = TEXT.then(lambda text: VerifyEntry(caps=text, debug_info=text, wheels=text))
_NOTHING = matching("nothing", "`nothing`, or a mapping with sources, targets or mnemonics")
_SCOPE = either(_NOTHING.then(lambda _: ScopeEntry()), declared(ScopeEntry))


@dataclass(frozen=True, kw_only=True)
class Layer:
    """A layer is what a matrix, a recipe or an override says about a build. None means unsaid."""

    workspace: Annotated[Text | None, TEXT.about("The folder in `source` where Bazel and steps run.")] = None
    image: Annotated[
        Text | None, TEXT.about("A container image to build in: its name, or an OCI layout.")
    ] = None
    toolchain: Annotated[Mapping[str, ToolEntry] | None, TOOLCHAIN.about("The tools, by name.")] = None
    packages: Annotated[Texts | None, TEXTS.about("pip requirements for the cell's Python.")] = None
    packages_no_deps: Annotated[Texts | None, TEXTS.about("The same, installed with --no-deps.")] = None
    patches: Annotated[
        tuple[PatchEntry, ...] | None,
        list_of(declared(PatchEntry, short="file")).about("Patches for the source."),
    ] = None
    replace: Annotated[
        tuple[ReplaceEntry, ...] | None,
        list_of(declared(ReplaceEntry)).about("Text replacements, made after the patches."),
    ] = None
    env: Annotated[Mapping[Text, Text] | None, _ENV.about("For Bazel and for every step.")] = None
    flags: Annotated[Texts | None, TEXTS.then(read_flags).about("Bazel's build options.")] = None
    affects: Annotated[
        Mapping[Text, ScopeEntry] | None,
        table_of(_SCOPE).about("The only actions that a variable can change, so that cells share the rest."),
    ] = None
    configure: Annotated[tuple[StepEntry, ...] | None, _STEPS.about("Scripts that run before Bazel.")] = None
    targets: Annotated[Texts | None, _TARGETS.about("For bazel build.")] = None
    steps: Annotated[tuple[StepEntry, ...] | None, _STEPS.about("Scripts that call Bazel themselves.")] = None
    tests: Annotated[Texts | None, _TARGETS.about("For bazel test.")] = None
    package: Annotated[tuple[StepEntry, ...] | None, _STEPS.about("Scripts that run after the tests.")] = None
    artifacts: Annotated[Texts | None, TEXTS.about("Globs of the files to keep.")] = None
    wheels: Annotated[WheelsEntry | None, declared(WheelsEntry).about("Variants and manylinux.")] = None
    verify: Annotated[
        VerifyEntry | None,
        either(_ALL_CHECKS, declared(VerifyEntry)).about(
            "Which checks the artifacts must pass; false for none."
        ),
    ] = None
    smoke: Annotated[
        SmokeEntry | None,
        declared(SmokeEntry, short="run").about("Runs with the wheels installed, on a GPU node."),
    ] = None
    publish: Annotated[Text | None, TEXT.about("s3://BUCKET/PREFIX for the artifacts.")] = None
    timeout: Annotated[Text | None, TEXT.about("For the whole cell, such as 6h.")] = None
    allow_failure: Annotated[
        Text | tuple[Condition, ...] | None,
        either(TEXT, list_of(CONDITION)).about("true, or the values of the cells that may fail."),
    ] = None
    requires: Annotated[RequiresEntry | None, declared(RequiresEntry).about("Which nodes may build.")] = None


@dataclass(frozen=True, kw_only=True)
class Override(Layer):
    """An override is a layer that applies only to the cells that meet its conditions."""

    if_: Annotated[Condition, _IF] = field(default_factory=dict)
    versions: Annotated[Releases | None, _RELEASES.about("Only for these releases of the project.")] = None
    with_: Annotated[Texts, TEXTS.about("Only for cells that have all these tools or axes.")] = ()
    without: Annotated[Texts, TEXTS.about("Only for cells that have none of these tools or axes.")] = ()
    warn: Annotated[Text | None, TEXT.about("A warning for the cells that this applies to.")] = None


_OVERRIDES = list_of(declared(Override)).about("Settings for some cells only, applied in order.")


@dataclass(frozen=True, kw_only=True)
class Tested:
    """The project tests these releases with these versions of its tools."""

    versions: Annotated[Releases, _RELEASES.about("The project's releases.")]
    python: Annotated[Releases | None, _RELEASES.about("Such as 3.9 to 3.12. The last is the default.")] = (
        None
    )
    bazel: Annotated[Text | None, TEXT] = None
    cuda: Annotated[Text | None, TEXT] = None
    cudnn: Annotated[Text | None, TEXT] = None


def _pattern(text: Text) -> re.Pattern[str]:
    try:
        return re.compile(str(text))
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None


@dataclass(frozen=True, kw_only=True)
class Recipe(Layer):
    """A recipe is the bottom layer, which knows how one project is built."""

    description: Annotated[Text | None, TEXT.about("One line, for `farm recipe`.")] = None
    versions: Annotated[Releases | None, _RELEASES.about("The releases that the recipe can build.")] = None
    version_from: Annotated[
        Mapping[Text, re.Pattern[str]],
        table_of(TEXT.then(_pattern)).about(
            "Files of the source, each with a pattern that finds the release."
        ),
    ] = field(default_factory=dict)
    tested: Annotated[
        tuple[Tested, ...],
        list_of(declared(Tested)).about("The project's own combinations: defaults, and a warning outside."),
    ] = ()
    overrides: Annotated[tuple[Override, ...], _OVERRIDES] = ()


@dataclass(frozen=True, kw_only=True)
class GitEntry:
    """This form of `source` names a git repository."""

    git: Annotated[Text, TEXT.about("The repository's URL or path.")]
    ref: Annotated[Text | None, TEXT.about("A tag, a branch or a commit.")] = None


@dataclass(frozen=True, kw_only=True)
class RecipeEntry:
    """The `recipe` key names a recipe, and perhaps the project's release."""

    name: Annotated[Text, TEXT.about("A built-in recipe, or the path of your own.")]
    version: Annotated[Text | None, TEXT.about("The project's release. Default: from the source's ref.")] = (
        None
    )


@dataclass(frozen=True, kw_only=True)
class NeedsEntry:
    """An entry of `needs` names a matrix whose wheels this one is built against."""

    file: Annotated[Text, TEXT.about("Another matrix file.")]
    only: Annotated[Condition, CONDITION.about("Its values, for axes that this matrix lacks.")] = field(
        default_factory=dict
    )


@dataclass(frozen=True, kw_only=True)
class MatrixFile(Layer):
    """This holds the top-level keys of `matrix.yaml`, as written."""

    name: Annotated[Text | None, TEXT.about("Default: from the file's name, or its folder's.")] = None
    source: Annotated[
        Text | GitEntry | None,
        either(TEXT, declared(GitEntry)).about("A folder, relative to this file; or {git: URL, ref: TAG}."),
    ] = None
    recipe: Annotated[
        RecipeEntry | None, declared(RecipeEntry, short="name").about("How the project is built.")
    ] = None
    matrix: Annotated[Grid | None, GRID.about("The axes. Each combination of values is a cell.")] = None
    inputs: Annotated[
        Mapping[Text, Text],
        table_of(TEXT, matching(NAME_PATTERN, "names made of letters, digits, _ and -")).about(
            "Values that --set can change, each with its default."
        ),
    ] = field(default_factory=dict)
    needs: Annotated[
        tuple[NeedsEntry, ...],
        list_of(declared(NeedsEntry, short="file")).about("Matrices whose wheels this one is built against."),
    ] = ()
    overrides: Annotated[tuple[Override, ...], _OVERRIDES] = ()


MATRIX_FILE = declared(
    MatrixFile,
    misplaced=dict.fromkeys(
        ("nodes", "ssh_config", "inventory", "slurm", "cache", "remote_execution", "mirrors", "metrics"),
        "It belongs in the fleet file: ./farm.yaml, or the one that `--config` names.",
    )
    | dict.fromkeys(
        ("strategy", "jobs"), "Copy only the workflow's `matrix:` block, to the top of this file."
    )
    | dict.fromkeys(("fail-fast", "max-parallel"), "Remove it: it is a setting of GitHub Actions."),
)
RECIPE = declared(Recipe)
