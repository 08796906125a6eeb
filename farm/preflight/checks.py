"""Runs every check for one node. Nothing large is downloaded, and no tool is installed."""

import functools
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from farm.agent.protocol.host import MEASURE_STORE
from farm.config.fleet import Mirrors
from farm.config.tools import Toolchain
from farm.errors import BadInput, FarmError, FleetError, NodeLost
from farm.nodes.node import Node
from farm.preflight import programs
from farm.preflight.problem import Problem
from farm.preflight.room import Room
from farm.preflight.subjects import Subject
from farm.system.threads import together
from farm.toolchains.bundles import Archive
from farm.toolchains.lookup import Forecast, Goal, Lookup
from farm.toolchains.provision import Provisioner

Report = Callable[[Problem], None]
"""Called from any thread as soon as a problem is known, so that a slow source holds up no other news."""


class Preflight:
    """Serves all nodes at once, and asks each source once."""

    def __init__(self, mirrors: Mirrors, provisioner: Provisioner) -> None:
        self._provisioner, self._downloads = provisioner, provisioner.downloads
        self._lookup = Lookup(mirrors, self._downloads)

    def check_cells(self, node: Node, subjects: Sequence[Subject], report: Report) -> dict[Goal, Forecast]:
        """The cells' tools, and the programs that their steps run."""
        by_goal: dict[Goal, list[Subject]] = {}
        for subject in subjects:
            by_goal.setdefault(subject.goal, []).append(subject)
        not_in_system = programs.absent(node, {use.program for it in subjects for use in it.uses})

        def check(goal: Goal) -> Forecast:
            ids = tuple(subject.cell.id for subject in by_goal[goal])
            forecast = self._forecast(node, goal, lambda problem: report(replace(problem, cells=ids)))
            if not forecast.errors:
                for problem in self._check_programs(node, by_goal[goal], not_in_system, not forecast.orders):
                    report(problem)
            return forecast

        return self._check_all(node, list(by_goal), check, report)

    def check_goals(self, node: Node, goals: Sequence[Goal], report: Report) -> dict[Goal, Forecast]:
        """Toolchains alone."""
        return self._check_all(node, goals, lambda goal: self._forecast(node, goal, report), report)

    def _check_all(
        self, node: Node, goals: Sequence[Goal], check: Callable[[Goal], Forecast], report: Report
    ) -> dict[Goal, Forecast]:
        forecasts = together([functools.partial(check, goal) for goal in goals], lambda: None)
        wanted = {archive for forecast in forecasts if not forecast.errors for archive in forecast.archives}
        for room, archives in self._rooms(node, frozenset(wanted)):
            for problem in room.warning(archives):
                report(problem)
        return dict(zip(goals, forecasts, strict=True))

    def _forecast(self, node: Node, goal: Goal, report: Report) -> Forecast:
        """Its `errors` are all that was reported."""
        try:
            forecast = self._lookup.forecast(node, goal)
            problems = [
                Problem(check="toolchain", error=error, settled=isinstance(error, BadInput))
                for error in forecast.errors
            ]
            for room, archives in self._rooms(node, forecast.archives):
                problems += room.refusal(archives)
        except NodeLost:
            raise
        except FarmError as error:
            forecast, problems = Forecast(), [Problem(check="toolchain", error=error)]
        except OSError as error:
            forecast, problems = (
                Forecast(),
                [Problem(check="disk", error=FleetError(str(error)), settled=False)],
            )
        for problem in problems:
            report(problem)
        return replace(forecast, errors=tuple(problem.error for problem in problems))

    def _rooms(self, node: Node, archives: frozenset[Archive]) -> Iterator[tuple[Room, list[Archive]]]:
        """Each disk, with what it would have to take."""
        if not archives:
            return
        store = node.call(MEASURE_STORE, node.chosen_store)
        yield Room(path=store.path, free=store.free, unpacks=True), list(archives)
        folder = self._downloads.folder
        free = shutil.disk_usage(next(filter(Path.exists, [folder, *folder.parents]))).free
        to_fetch = [archive for archive in archives if not self._downloads.path(archive).exists()]
        yield Room(path=str(folder.parent), free=free, unpacks=False), to_fetch

    def _check_programs(
        self, node: Node, subjects: Sequence[Subject], not_in_system: set[str], installed: bool
    ) -> Iterator[Problem]:
        """For cells with the same tools."""
        goal = subjects[0].goal
        missing = not_in_system & {use.program for subject in subjects for use in subject.uses}
        if missing and installed:
            try:
                toolchain = self._provisioner.ensure(node, goal.needs, workspace=goal.workspace)
            except NodeLost:
                raise
            except FarmError as error:
                yield Problem(check="toolchain", error=error, cells=tuple(it.cell.id for it in subjects))
                return
            missing = programs.absent(node, missing, toolchain)
        for subject in subjects:
            is_complete = installed and not subject.cell.after
            judge = programs.judge_installed if is_complete else programs.judge_uninstalled
            yield from judge(subject.cell, [use for use in subject.uses if use.program in missing])


def check_before_start(node: Node, subject: Subject, toolchain: Toolchain) -> None:
    """The last word on the programs that a tool might have brought, now that all are installed."""
    sure = [use for use in subject.uses if not use.doubt]
    missing = programs.absent(node, {use.program for use in sure}, toolchain)
    for problem in programs.judge_installed(subject.cell, [use for use in sure if use.program in missing]):
        raise problem.error
