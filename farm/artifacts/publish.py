"""Publishes a cell's artifacts to S3, beside a record of what made them."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from farm.artifacts.bucket_index import add_to_bucket
from farm.artifacts.contents import Unreadable
from farm.artifacts.index import IndexedWheel, requires_python
from farm.cache.s3.bucket import S3_ERRORS, Bucket, error_code
from farm.errors import FleetError
from farm.history.records import Artifact, CellRecord
from farm.system.files import sha256

FORMAT = 1
RECORD = "record.json"


def publish(url: str, run: str, cell: CellRecord, out: Path, provenance: Mapping[str, object]) -> str:
    """Returns a note of where they are. The artifacts go first, then the record, then the index."""
    bucket = Bucket(url)
    for artifact in cell.artifacts:
        _check_unchanged(artifact, out)
    folder = "/".join(filter(None, (bucket.prefix, run, cell.id)))
    record = json.dumps(_record(run, cell, provenance), indent=2, default=str).encode()
    note = f"Published to s3://{bucket.name}/{folder}"
    with bucket.explained():
        for artifact in cell.artifacts:
            with (out / artifact.path).open("rb") as file:
                key, metadata = f"{folder}/{_name(cell, artifact)}", {"sha256": artifact.sha256}
                bucket.client.upload_fileobj(file, bucket.name, key, ExtraArgs={"Metadata": metadata})
        bucket.client.put_object(
            Bucket=bucket.name, Key=f"{folder}/{RECORD}", Body=record, ContentType="application/json"
        )
        try:
            if wheels := list(_wheels(run, cell, out)):
                add_to_bucket(bucket, wheels)
        except S3_ERRORS as error:
            if error_code(error) != "AccessDenied":
                raise
            return f"{note}, but not to the index, which needs s3:ListBucket as well as s3:PutObject."
    return note


def _wheels(run: str, cell: CellRecord, out: Path) -> Iterator[IndexedWheel]:
    """With `verify: false`, a file that is called a wheel need not be one."""
    for artifact in (it for it in cell.artifacts if it.path.endswith(".whl")):
        with contextlib.suppress(Unreadable):
            yield IndexedWheel(
                path=f"{run}/{cell.id}/{_name(cell, artifact)}",
                sha256=artifact.sha256,
                variant=cell.variant,
                requires_python=requires_python(out / artifact.path),
            )


def _record(run: str, cell: CellRecord, provenance: Mapping[str, object]) -> dict[str, object]:
    return {
        "format": FORMAT,
        "run": run,
        "matrix": cell.matrix,
        "cell": cell.id,
        "values": cell.values,
        "commit": cell.commit,
        "toolchain": cell.toolchain,
        "fingerprint": cell.fingerprint,
        "artifacts": [
            {"path": _name(cell, each), "sha256": each.sha256, "size": each.size} for each in cell.artifacts
        ],
        "variant": cell.variant,
        "checks": cell.checks,
        "tests": {test.label: test.status for test in cell.tests},
        "provenance": dict(provenance),
    }


def _name(cell: CellRecord, artifact: Artifact) -> str:
    """In a folder of their own, so that no artifact can take the record's name."""
    return "artifacts/" + artifact.path.removeprefix(f"artifacts/{cell.id}/")


def _check_unchanged(artifact: Artifact, out: Path) -> None:
    path = out / artifact.path
    remedy = "Build the cell again, into an output folder that nothing else writes to."
    try:
        found = sha256(str(path))
    except OSError as error:
        raise FleetError(
            f"it cannot be published: {error.strerror}", place=str(path), remedy=remedy
        ) from error
    if found != artifact.sha256:
        raise FleetError("it has changed since it was built", place=str(path), remedy=remedy)
