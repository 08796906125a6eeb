"""Runs every check for one node. Nothing large is downloaded, and no tool is installed."""

import functools
import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from farm.agent.protocol.host import MEASURE_STORE
from farm.config.fleet import Mirrors
from farm.config.tools import Toolchain
from farm.errors import BadInput, FarmError, FleetError, NodeLost
from farm.nodes.node import Node
from farm.parallel import together
from farm.preflight import programs
from farm.preflight.problem import Problem
from farm.preflight.subjects import Subject
from farm.toolchains.bundles import Archive
from farm.toolchains.lookup import Forecast, Goal, Lookup
from farm.toolchains.provision import Provisioner
from farm.units import format_size

Report = Callable[[Problem], None]
"""Called from any thread as soon as a problem is known, so that a slow source holds up no other news."""
LEAST_GROWTH, USUAL_GROWTH = 1.5, 4.0
"""How many times its size an archive of tools takes once it is unpacked. No source states that."""


@dataclass(frozen=True, kw_only=True)
class Room:
    """The free space in one place where tools are put."""

    path: str
    free: int
    unpacks: bool
    """A node's store holds the tools unpacked, and the controller's downloads hold the archives."""

    def refusal(self, archives: Collection[Archive]) -> Iterator[Problem]:
        """For what one cell needs."""
        return self._short_of(archives, LEAST_GROWTH, "a cell's tools need at least", fatal=True)

    def warning(self, archives: Collection[Archive]) -> Iterator[Problem]:
        """For what all cells need together. Those that come first may still fit."""
        return self._short_of(archives, USUAL_GROWTH, "all the tools need about", fatal=False)

    def _short_of(
        self, archives: Collection[Archive], growth: float, need: str, *, fatal: bool
    ) -> Iterator[Problem]:
        size = int(sum(archive.size for archive in archives) * (growth if self.unpacks else 1))
        if size <= self.free:
            return
        where = self.path if self.unpacks else f"{self.path} on the controller"
        remedy = "Free some space, or move FARM_DOWNLOADS to a larger disk."
        if self.unpacks:
            remedy = "Run `farm clean`, or move the node's `toolchains` in farm.yaml to a larger disk."
        cause = f"{need} {format_size(size)} in {where}, which has {format_size(self.free)} free"
        yield Problem(check="disk", error=FleetError(cause, remedy=remedy), fatal=fatal)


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
        missing = {use.program for subject in subjects for use in subject.uses}
        if not goal.needs.image:
            missing &= not_in_system
        elif not installed:
            return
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
