"""The released farm, taken from git's history, and a way to compare what it and today's code print."""

import copy
import subprocess
from pathlib import Path

from tests.parts import conda

COMMIT = "2e61b80aded1ab0bcdf37c8ccf21268374fba842"
ROOT = Path(__file__).parents[2]


def environment():
    """What makes Python, and every Python that it starts, import the released `farm`."""

    def fill(folder):
        folder.mkdir()
        archive = subprocess.run(["git", "archive", COMMIT, "farm"], cwd=ROOT, capture_output=True)
        assert archive.returncode == 0, f"this needs git's history (git fetch --unshallow): {archive.stderr}"
        subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)

    return {"PYTHONPATH": str(conda.once(f"farm-{COMMIT[:8]}", fill))}


def view_of(project):
    """The same project, with the released farm as its command."""
    view = copy.copy(project)
    view.env = project.env | environment()
    return view


def leaves(value, path=""):
    """Each scalar in a JSON value with its path, in which all the items of a list count as one."""
    if isinstance(value, dict):
        return {leaf for key, item in value.items() for leaf in leaves(item, f"{path}.{key}")} | {
            (path, "{}")
        }
    if isinstance(value, list):
        return {leaf for item in value for leaf in leaves(item, f"{path}[]")} | {(path, "[]")}
    return {(path, value)}


def keys(value):
    return {path for path, _ in leaves(value)}
