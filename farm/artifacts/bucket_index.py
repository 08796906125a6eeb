"""The index that `publish` keeps in S3.

Each published wheel gets an empty object under `index/v1/`, whose key says all that a page needs. Those are
only ever added, and pages are made from a listing of them. So publishers need no lock: each writes the pages,
lists again, and repeats if they would now differ. Whoever writes last has therefore seen every wheel.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from urllib.parse import quote, unquote

from farm.artifacts.index import IndexedWheel, index_folder, page, pages
from farm.cache.s3.bucket import Bucket
from farm.errors import FleetError

ENTRIES = "index/v1/"
MOST_ROUNDS = 100


def add_to_bucket(bucket: Bucket, wheels: Sequence[IndexedWheel]) -> None:
    """The wheels are there already, each under its run's folder."""
    top = f"{bucket.prefix}/".lstrip("/")
    for wheel in wheels:
        facts = (wheel.sha256, f"+{wheel.variant}", f"py{wheel.requires_python}")
        key = "/".join([*(quote(fact, safe="") for fact in facts), wheel.path])
        bucket.client.put_object(Bucket=bucket.name, Key=f"{top}{ENTRIES}{key}", Body=b"")
    indexes = {(index_folder(variant), it.project) for it in wheels for variant in ("", it.variant)}
    affected = {folder for index, project in indexes for folder in (index, f"{index}{project}/")}
    written: dict[str, str] = {}
    for _ in range(MOST_ROUNDS):
        current = pages(_latest(_entries(bucket, top + ENTRIES)))
        wanted = {folder: current.get(folder, page("Nothing")) for folder in affected}
        if wanted == written:
            return
        for folder, text in wanted.items():
            # pip asks for the folder itself, which only a bucket that is served as a web site maps to a file.
            for key in (f"{top}{folder}index.html", top + folder):
                bucket.client.put_object(
                    Bucket=bucket.name,
                    Key=key,
                    Body=text.encode(),
                    ContentType="text/html",
                    CacheControl="no-cache",
                )
        written = wanted
    raise FleetError("the index keeps changing", place=bucket.url, remedy="`farm resume` tries again.")


def _entries(bucket: Bucket, prefix: str) -> Iterator[tuple[datetime, IndexedWheel]]:
    for listing in bucket.client.get_paginator("list_objects_v2").paginate(Bucket=bucket.name, Prefix=prefix):
        for found in listing.get("Contents", ()):
            *facts, path = found["Key"].removeprefix(prefix).split("/", 3)
            if len(facts) == 3 and path.endswith(".whl"):
                sha256, variant, python = map(unquote, facts)
                wheel = IndexedWheel(
                    path=path, sha256=sha256, variant=variant[1:], requires_python=python[2:]
                )
                yield found["LastModified"], wheel


def _latest(entries: Iterator[tuple[datetime, IndexedWheel]]) -> Iterator[IndexedWheel]:
    """Of each name, the latest run's. If that run's cells built different ones, none is the right one."""
    by_name: dict[str, dict[str, IndexedWheel]] = defaultdict(dict)
    for _, wheel in sorted(entries, key=lambda entry: (entry[0], entry[1].path)):
        by_name[wheel.name].pop(wheel.path, None)  # A cell that was built again has replaced its wheel.
        by_name[wheel.name][wheel.path] = wheel
    for by_path in by_name.values():
        *_, last = by_path.values()
        run = last.path.partition("/")[0]
        if all(it.sha256 == last.sha256 for path, it in by_path.items() if path.startswith(f"{run}/")):
            yield last
