"""Once a cell is built, its artifacts are finished, checked, tried on a GPU and handed over."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from farm.history.records import UNTESTED, Check, Failure
from farm.matrix.cell import Wheels
from farm.run import out_folder
from farm.run.checks.smoke import smoke_test
from farm.run.checks.tests import RemoteTests, are_apart
from farm.run.checks.verify import check_contents, checks_of, import_wheels, say_in_log
from farm.run.collect import describe
from farm.run.context import RunContext
from farm.run.job import PreparedJob
from farm.run.publishing import installed_packages, publish_cell
from farm.run.scheduler.messages import Findings, Noted, Start
from farm.toolchains.bundles import Progress


class Delivery:
    """Takes a job's collected artifacts through an attempt's last stages, and adds to its `findings`."""

    def __init__(
        self,
        context: RunContext,
        start: Start,
        job: PreparedJob,
        findings: Findings,
        log: Path,
        progress: Progress,
    ) -> None:
        self.findings = findings
        self._context, self._start, self._job = context, start, job
        self._log, self._progress = log, progress
        self._wheels_are_finished = False
        self._packages: Sequence[str] = ()

    def check(self) -> Failure | None:
        job = self._job
        failure = (
            self._finish_wheels()
            or check_contents(job, list(self._checksums), self._log)
            or import_wheels(self._context.preparer, job, self._checksums, self._log, self._progress)
        )
        if not failure:
            self._found(checks=dict.fromkeys(checks_of(job, list(self._checksums)), Check.PASSED))
            self._packages = installed_packages(job) if job.cell.publish else ()
        return failure

    def try_on_gpu(self) -> Failure | None:
        context, job = self._context, self._job
        if are_apart(job, self._log.parent):
            tests = RemoteTests(context, self._start, job, self._log, self._progress)
            if failure := tests.run(lambda results: self._found(tests=results)):
                return failure
        if any(test.passed for test in self.findings.tests) and not any(
            it.failed for it in self.findings.tests
        ):
            self._found(checks={**self.findings.checks, "tests": Check.PASSED})
        if job.build.smoke:
            verdict = smoke_test(context, job, list(self._checksums), self._log, self._progress)
            if isinstance(verdict, Failure):
                return verdict
            self._found(checks={**self.findings.checks, "smoke": verdict})
            if verdict is Check.NOT_RUN:
                self._note(f"{UNTESTED}: no node has a GPU for this cell's caps.")
        return None

    def hand_over(self) -> None:
        """The artifacts appear under `--out`, and are then published."""
        try:
            self._move(out_folder.ARTIFACTS)
        except OSError:
            self.set_aside()
            raise
        self._warn_of_namesakes()
        if self._job.cell.publish and Check.NOT_RUN in self.findings.checks.values():
            self._note("It was not published, since it has not been tested.")
        elif self._job.cell.publish:
            self._progress("publishing")
            self._note(publish_cell(self._context, self._job, self.findings, self._packages))

    def set_aside(self) -> None:
        """What did not pass is kept to be looked at, where nobody takes it for an artifact."""
        try:
            self._move(out_folder.REJECTED)
        except OSError:
            self._found(artifacts=())

    def _finish_wheels(self) -> Failure | None:
        """A stage is repeated after a broken connection, and this must not be."""
        cell, out = self._job.cell, self._context.out
        wheels = [path for path in self._checksums if path.suffix == ".whl"]
        if self._wheels_are_finished or not wheels or cell.wheels == Wheels():
            return None
        from farm.artifacts.finish import finish_wheels

        self._progress("finishing the wheels")
        renamed = finish_wheels(cell.wheels, wheels, out / out_folder.INCOMING, cell.needs.wheels)
        if isinstance(renamed, Failure):
            say_in_log(self._log, renamed.cause)
            return renamed
        self._wheels_are_finished = True
        finished = {old: describe(new, out) for old, new in renamed.items()}
        artifacts = tuple(finished.get(out / it.path, it) for it in self.findings.artifacts)
        self._found(artifacts=artifacts, variant=cell.wheels.variant)
        return None

    def _warn_of_namesakes(self) -> None:
        for path, checksum in self._checksums.items():
            if path.suffix == ".whl" and self._context.wheels.setdefault(path.name, checksum) != checksum:
                warning = f"warning: cells built different wheels that are all called {path.name}."
                self._context.post(Noted(f"{warning} `wheels.variant` tells them apart."))

    def _move(self, kind: str) -> None:
        job, out = self._job, self._context.out
        self._found(artifacts=out_folder.settle(out, job.id, job.cell.id, self.findings.artifacts, kind))

    @property
    def _checksums(self) -> dict[Path, str]:
        return {self._context.out / artifact.path: artifact.sha256 for artifact in self.findings.artifacts}

    def _found(self, **changes: Any) -> None:
        self.findings = replace(self.findings, **changes)

    def _note(self, text: str) -> None:
        self._found(notes=(*self.findings.notes, text))
