"""One attempt at one cell on one node. Every stage can be repeated, so after a lost connection it all is."""

import dataclasses
import os
import time
from pathlib import Path
from typing import Any

from farm.agent.bazel.flags import Remote, can_cache, can_lease
from farm.agent.bazel.versions import parse_version
from farm.agent.call import Json
from farm.bazel.events import total_events
from farm.history.records import Status
from farm.nodes.node import Node
from farm.run.checks.verdict import judge
from farm.run.checks.verify import deliver
from farm.run.collect import collect
from farm.run.context import Context
from farm.run.job import Job, Role
from farm.run.scheduler.messages import Outcome, Stopped, Work


def carry_out(context: Context, work: Work, node: Node, remote: Remote) -> Outcome:
    began = time.monotonic()
    job = _prepare(context, work, node, remote)
    if work.helper and not (job.sharers and work.fingerprint in ("", job.toolchain.fingerprint)):
        return Outcome(status=Status.QUEUED)  # Its keys would differ, so nothing that it built could be used.
    work.fingerprint = job.toolchain.fingerprint

    provisioned = time.monotonic()
    context.board.launch(work)
    work.step, work.detail = "source", ""
    context.preparer.start(job)
    steps = {"provision": provisioned - began, "source": time.monotonic() - provisioned}

    folder = context.journal.cell_folder(context.run, work.cell.id)
    log = _open_log(folder, work)
    result = _follow(work, node, log)
    work.backlog = 0
    if result["outcome"] == "busy":
        return Outcome(status=Status.QUEUED)
    artifacts = collect(node, work, folder, context.out)
    work.on_node = False

    outcome = judge(result, log, job)
    if work.helper:
        return outcome
    findings = {**_findings(context, job, result, steps), "artifacts": artifacts}
    if why := result.get("uncached"):
        findings["notes"] = (f"The cache was not fully used: {why}",)
        context.board.note(f"warning: a cell did not fully use the cache: {why}")
    outcome = dataclasses.replace(outcome, findings=findings)
    return deliver(context, work, job, log, outcome) if outcome.status is Status.PASSED else outcome


def _prepare(context: Context, work: Work, node: Node, remote: Remote) -> Job:
    def progress(detail: str) -> None:
        if work.stopping and not work.on_node:
            raise Stopped
        work.detail = detail

    job = context.preparer.prepare(
        node,
        work.cell,
        job=work.job,
        role=Role.HELPER if work.helper else Role.OWNER,
        tree=context.order.snapshots[work.cell.id].tree,
        upstream=[context.board.ledger.cells[cell] for cell in work.cell.after],
        remote=remote,
        slots=work.slots,
        progress=progress,
    )
    bazel = job.toolchain.bazel_version
    if not can_cache(parse_version(bazel)):
        context.board.note(f"Bazel {bazel} is too old for the cache, so its cells build without it.")
    elif context.sharers and not can_lease(parse_version(bazel)):
        context.board.note(f"Bazel {bazel} is too old for leases, so its cells build without them.")
    elif context.sharers and not remote.own:
        context.board.note(f"{remote.url} grants no leases, so nodes may compile the same action at once.")
    else:
        return dataclasses.replace(job, sharers=context.sharers)
    return job


def _open_log(folder: Path, work: Work) -> Path:
    """Each attempt has a log, and `build.log` is another name for the owner's latest."""
    folder.mkdir(parents=True, exist_ok=True)
    log = folder / f"{work.job}.log"
    log.touch()
    if not work.helper:
        (folder / "build.log").unlink(missing_ok=True)
        os.link(log, folder / "build.log")
    return log


def _follow(work: Work, node: Node, log: Path) -> Json:
    told_to_stop = False

    def on_status(status: Json) -> None:
        nonlocal told_to_stop
        work.step = status.get("step", work.step)
        work.done, work.total = status.get("progress") or (0, 0)
        work.backlog, work.stored = status.get("backlog", 0), status.get("stored")
        work.heard, work.detail = time.monotonic(), ""
        if work.stopping and not told_to_stop:
            node.call_untyped("job.operations.cancel", {"job": work.job})
            told_to_stop = True

    with log.open("ab", buffering=0) as file:
        request = {"job": work.job, "offset": file.tell()}
        return node.call_untyped("job.operations.follow", request, on_event=on_status, on_data=file.write)


def _findings(context: Context, job: Job, result: Json, steps: dict[str, float]) -> dict[str, Any]:
    calls = result.get("calls", [])
    totals = total_events(event for call in calls for event in call["events"])
    for step, seconds in result.get("times", {}).items():
        steps[step] = steps.get(step, 0) + seconds
    if "execution" in steps and totals.execution_seconds:
        # All else in that time is Bazel starting, fetching and analysing.
        steps["analysis"] = max(0, steps["execution"] - totals.execution_seconds)
        steps["execution"] -= steps["analysis"]
    variables = job.toolchain.variables.items()
    versions = {name.partition(".")[0]: value for name, value in variables if name.endswith(".version")}
    return {
        "steps": steps,
        "cached": totals.cached,
        "critical_path_seconds": totals.critical_path_seconds,
        "lease_wait_seconds": result.get("starved", 0),
        "commit": context.order.snapshots[job.cell.id].commit,
        "toolchain": {"bazel": job.toolchain.bazel_version, **versions},
        "fingerprint": job.toolchain.fingerprint,
        "key": {name: value for call in calls for name, value in call["key"].items()},
    }
