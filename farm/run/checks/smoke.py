"""A cell's smoke test, which runs on whichever node has a GPU for it."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from farm.errors import BadInput, FarmError
from farm.history.records import Blame, Check, Failure
from farm.nodes.node import Node
from farm.run.checks.gpus import find_gpu_nodes
from farm.run.checks.verify import caps_of, clean_python, run_trial, say_in_log
from farm.run.context import RunContext
from farm.run.job import PreparedJob
from farm.toolchains.bundles import Progress


def smoke_test(
    context: RunContext, job: PreparedJob, files: Sequence[Path], log: Path, progress: Progress
) -> Check | Failure:
    """Trouble with another node is never the builder's: the test moves on to the next that can run it."""
    nodes = find_gpu_nodes(context, job, progress)
    if not nodes and job.cell.smoke_required:
        cause = f"the smoke test is required, and no node has a GPU for {', '.join(caps_of(job))}"
        return Failure(
            blame=Blame.FLEET, cause=cause, fix="Add such a node to the fleet, then `farm resume`."
        )
    if not nodes:
        return Check.NOT_RUN
    for node in nodes * 2:  # A connection that has broken is made again at its next use.
        try:
            return _run_on(node, context, job, files, log, progress) or Check.PASSED
        except FarmError as error:
            if node is job.node or isinstance(error, BadInput):
                raise
            failure = Failure(
                blame=Blame.FLEET, cause=f"the smoke test could not run: {error}", fix=error.remedy
            )
            say_in_log(log, failure.cause)
    return failure


def _run_on(
    node: Node, context: RunContext, job: PreparedJob, files: Sequence[Path], log: Path, progress: Progress
) -> Failure | None:
    toolchain = context.preparer.install(node, job.cell, job.tree, progress)
    there = dataclasses.replace(job, node=node, toolchain=toolchain, build=job.cell.bind(toolchain.variables))
    step = there.build.smoke
    assert step
    with clean_python(context.preparer, there, files, progress) as (python, env):
        env = {**env, **step.env, "FARM_PYTHON_BIN": python}
        argv = ["/bin/sh", "-ec", step.script]
        return run_trial(there, f"{step.name} on {node.name}", argv, env, step.timeout, log, progress)
