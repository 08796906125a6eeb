"""Publishes a cell that passed, with all that is known about how it was built."""

import dataclasses
from collections.abc import Sequence

from farm.agent.protocol.results import LIST_PACKAGES
from farm.history.records import CellRecord
from farm.redaction import redact_all, secrets_among
from farm.run.context import RunContext
from farm.run.job import PreparedJob
from farm.run.provenance import SourceFacts
from farm.run.scheduler.messages import Findings


def installed_packages(job: PreparedJob) -> Sequence[str]:
    """Asked after the build, since a step may have installed more."""
    folder = job.toolchain.variables.get("python.site_packages")
    return job.node.call(LIST_PACKAGES, folder) if folder else ()


def publish_cell(context: RunContext, job: PreparedJob, findings: Findings, packages: Sequence[str]) -> str:
    """Returns a note of where it went."""
    from farm.artifacts.publish import publish

    cell, spec = job.cell, context.spec
    assert cell.publish
    build = cell.bind(job.toolchain.variables)
    provenance = {
        **dataclasses.asdict(spec.source_facts.get(cell.id, SourceFacts())),
        "describe": cell.revision.describe,
        "source_tree": job.tree,
        "inputs": cell.inputs,
        "flags": build.flags,
        "targets": build.targets,
        "packages": dict(package.partition("-")[::2] for package in packages),
        "image": cell.needs.image and dataclasses.asdict(cell.needs.image),
        "measures": job.toolchain.measures,
        "built_against": job.upstream,
        "locked": cell.needs.pins is not None,
    }
    record = CellRecord(id=cell.id, matrix=cell.matrix, values=dict(cell.values), **vars(findings))
    secrets = [*job.secrets(), *secrets_among(cell.inputs.items())]
    return publish(cell.publish, job.run, record, context.out, redact_all(provenance, secrets))
