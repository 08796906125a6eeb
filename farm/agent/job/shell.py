"""A person's shell in a cell's workspace."""

import functools
import os
import subprocess
import sys

from farm.agent.host import node_lock
from farm.agent.job import sources
from farm.agent.job.folder import StartedJob, job_folder, read_job
from farm.system import files


def main(root: str, job_id: str, *command: str) -> int:
    folder = job_folder(root, job_id)
    job = read_job(folder)
    try:
        with node_lock.held(job.locks) as free:
            if not free:
                print(
                    "farm: a build is running on this node, so the workspace is left as it is",
                    file=sys.stderr,
                )
            elif not _prepare(root, job):
                print("farm: a configure step failed", file=sys.stderr)
        env = {**os.environ, **job.step_env({}), "PS1": f"[{job.spec.cell}] $ "}
        # Without rc files, since they would put the person's own `bazel` and `python` first on PATH again.
        shell = ["/bin/bash", "--norc"] if os.path.exists("/bin/bash") else ["/bin/sh"]
        os.makedirs(job.spec.workspace, exist_ok=True)
        os.chdir(job.spec.workspace)
        # The wrapper outlives Ctrl-C, and then removes the job's folder, which holds the cache's token.
        wrapper = 'trap : INT; trap \'rm -rf "$0"\' EXIT; trap "exit 129" HUP TERM; "$@"'
        os.execve("/bin/sh", ["sh", "-c", wrapper, folder, *(command or shell)], env)
    finally:
        files.remove(folder)


def _prepare(root: str, job: StartedJob) -> bool:
    sources.check_out(root, job.spec.tree, job.spec.checkout)
    run = functools.partial(
        subprocess.call, cwd=job.spec.workspace, stdin=subprocess.DEVNULL, stdout=sys.stderr
    )
    return not any(run(step.argv, env=job.step_env(step.env)) for step in job.spec.steps)
