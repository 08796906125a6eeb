"""What a finished job has to show beside its files: their checksums, and how each test did."""

from typing import Mapping, NamedTuple, Sequence

from farm.agent.protocol.operation import Operation


class TargetRun(NamedTuple):
    """One test target, with all its shards and tries. Its log's bytes follow it."""

    label: str
    status: str
    """Bazel's word, such as PASSED, FLAKY or TIMEOUT."""
    seconds: float
    cached: bool


ARTIFACT_CHECKSUMS = Operation[str, Mapping[str, str], None]("job.artifacts.checksums")
"""By name, the SHA-256 of each of the job's artifacts, as it was when the job ended."""
COLLECT_TESTS = Operation[str, None, TargetRun]("job.test_results.collect")
LIST_PACKAGES = Operation[str, Sequence[str], None]("job.trial.packages")
"""Takes a `site-packages`, and answers with NAME-VERSION for each package in it."""
