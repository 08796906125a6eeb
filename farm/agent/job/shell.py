"""A person's shell in a cell's workspace."""

import os
import subprocess
import sys

from farm.agent.call import Json
from farm.agent.host import node_lock
from farm.agent.job import sources
from farm.agent.job.runner import step_env
from farm.system import files


def main(root: str, folder: str, *command: str) -> int:
    job = files.read_json(os.path.join(folder, "job.json"))
    try:
        with node_lock.held(job["locks"]) as free:
            if not free:
                print(
                    "farm: a build is running on this node, so the workspace is left as it is",
                    file=sys.stderr,
                )
            elif not _prepare(root, folder, job):
                print("farm: a configure step failed", file=sys.stderr)
        env = {**os.environ, **step_env(job, folder, {})}
        # Without rc files, since they would put the person's own `bazel` and `python` first on PATH again.
        shell = ["/bin/bash", "--norc"] if os.path.exists("/bin/bash") else ["/bin/sh"]
        env["PS1"] = "[" + job["cell"] + "] $ "
        os.makedirs(job["workspace"], exist_ok=True)
        os.chdir(job["workspace"])
        # The wrapper outlives Ctrl-C, and then removes the job's folder, which holds the cache's token.
        wrapper = 'trap : INT; trap \'rm -rf "$0"\' EXIT; trap "exit 129" HUP TERM; "$@"'
        os.execve("/bin/sh", ["sh", "-c", wrapper, folder, *(command or shell)], env)
    finally:
        files.remove(folder)


def _prepare(root: str, folder: str, job: Json) -> bool:
    sources.check_out(root, job["tree"], job["checkout"])
    return not any(
        subprocess.call(
            step["argv"],
            env=step_env(job, folder, step["env"]),
            cwd=job["workspace"],
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
        )
        for step in job["steps"]
    )
