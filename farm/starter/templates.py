"""The files that `farm init` writes for a Bazel workspace."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from farm.starter.project import Project
from farm.starter.workspaces import Location

FLEET = """\
# The machines that build. `farm schema fleet` describes every key.
nodes:
  local: {local: true}
  # node[1-4]: {}  # Names that work with `ssh`. Each needs only Python 3.6 or later.
  # big: {host: big.example.com, root: /scratch/farm, jobs: 64}

# The cache is embedded, and needs no set-up. To keep it in S3:
# cache:
#   s3: s3://bucket/prefix
"""

_CAPS_HINT = '# One build each. "8.0,9.0" is a fat binary; native is what the fleet has.'
_RECIPE_AXES = f"""\
matrix:
  compute_cap: ["7.5"]  {_CAPS_HINT}
  mode: [opt]  # Also opt-symbols, dbg and fastbuild.
  # python: [3.11, 3.12]
# Python, CUDA, cuDNN and Bazel default to those that this release was tested with."""
_RULES_CUDA_AXES = f"""\
matrix:
  compute_cap: ["7.5", "8.0"]  {_CAPS_HINT}
  mode: [opt]  # Also opt-symbols, dbg and fastbuild."""
_OWN_RULES_AXES = f"""\
matrix:
  mode: [opt, dbg]
  # compute_cap: ["7.5", "8.0"]  {_CAPS_HINT}
# flags: ["--define=caps=${{{{ matrix.compute_cap }}}}"]  # However your rules take the caps.
# The build finds CUDA in CUDA_HOME and CUDA_PATH, and nvcc on PATH."""
_PLAIN_AXES = """\
matrix:
  mode: [opt, dbg]  # Also opt-symbols and fastbuild. Other axes reach Bazel through `flags` and `env`."""


def starter_matrix(folder: Path, location: Location, project: Project) -> str:
    """The text of a matrix that will lie in `folder`."""
    name = re.sub(r"[^\w.-]+", "-", location.source.name).strip("-.") or "matrix"
    lines = [
        "# What to build. `farm plan matrix.yaml` shows the cells; `farm schema matrix` has every key.",
        f"name: {json.dumps(name)}",
        f"source: {os.path.relpath(location.source, folder)}",
    ]
    if location.workspace != location.source:
        inner = _scalar(os.path.relpath(location.workspace, location.source))
        lines.append(f"workspace: {inner}  # Where Bazel runs. The whole source is sent.")
    if project.recipe:
        lines += [f"recipe: {project.recipe}", _RECIPE_AXES]
    else:
        lines += [*_axes(project), *_toolchain(project), *_targets(project), *_artifacts(project)]
    return "\n".join(lines) + "\n"


def _axes(project: Project) -> Iterator[str]:
    if project.rules_cuda == "rules_cuda":
        yield from ("recipe: rules_cuda", _RULES_CUDA_AXES)
    elif project.rules_cuda:
        yield _RULES_CUDA_AXES
        yield "flags:  # In place of the recipe, which knows rules_cuda only by that name."
        yield f"  - --@{project.rules_cuda}//cuda:archs=${{{{ matrix.compute_cap | archs }}}}"
    else:
        yield _OWN_RULES_AXES if project.has_cuda else _PLAIN_AXES


def _toolchain(project: Project) -> Iterator[str]:
    tools = []
    if project.inherited_bazel:
        tools.append(f"  bazel: {{version: {project.inherited_bazel}}}  # As in the .bazelversion above it.")
    if project.rules_cuda or project.has_cuda:
        parts = f", parts: [{', '.join(project.parts)}]" if project.parts else ""
        tools.append(f"  cuda: {{version: 12.6{parts}}}")
    if tools:
        yield "toolchain:  # Add `from: conda` to a tool to get it from conda-forge."
        yield from tools


def _targets(project: Project) -> Iterator[str]:
    yield "targets:\n  - //..."
    for package in project.unbuildable:
        reason = "It needs a repository that only WORKSPACE declares."
        yield f"  - {_scalar(f'-//{package}:all')}  # {reason}"


def _artifacts(project: Project) -> Iterator[str]:
    if project.rules_cuda and project.programs:
        yield "artifacts:  # The files to bring back."
        yield from (f"  - {_scalar(f'bazel-bin/{program}')}" for program in project.programs)
    else:
        yield "# artifacts: [bazel-bin/*.whl]  # The files to bring back."


def _scalar(text: str) -> str:
    return text if re.fullmatch(r"[\w./-]+(:\w+)?", text) else json.dumps(text, ensure_ascii=False)
