"""Asks the sources whether they can fill a node's orders, without the downloads that filling them takes."""

import functools
import hashlib
import json
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from farm.agent.protocol import toolchains
from farm.agent.protocol.toolchains import Tool
from farm.config.fleet import Mirrors
from farm.config.tools import ToolchainSpec
from farm.errors import BadInput, FarmError, FleetError
from farm.nodes.node import Node
from farm.toolchains import choices
from farm.toolchains.bundles import Archive, Bundle, Order
from farm.toolchains.downloads import Downloads
from farm.toolchains.environments import ALWAYS, build_environment
from farm.toolchains.images.entering import ImageOnNode
from farm.toolchains.sources.limits import beyond_source
from farm.toolchains.sources.pip import constraints_of
from farm.toolchains.tools import Tools

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Goal:
    """A toolchain that a node is to have."""

    needs: ToolchainSpec
    workspace: Path | None = None
    """A folder on the controller that may say which Bazel it wants."""
    trial_packages: tuple[str, ...] = ()
    """pip requirements that are installed only after the build, to try its wheels."""


@dataclass(frozen=True, kw_only=True)
class Forecast:
    """What installing a toolchain on a node would take, as far as the sources tell."""

    orders: tuple[Order, ...] = ()
    """What the node lacks."""
    archives: frozenset[Archive] = frozenset()
    """What those come to. Wheels are left out until they have been fetched, as pip tells no sizes."""
    errors: tuple[FarmError, ...] = ()
    """`BadInput` where a source refused, and `FleetError` where it gave no answer."""


class Lookup:
    """Asks each question once, for all nodes and threads. It pins nothing, so it decides no later build."""

    def __init__(self, mirrors: Mirrors, downloads: Downloads) -> None:
        self._mirrors, self._downloads = mirrors, downloads
        self._answers: dict[Hashable, Future[Any]] = {}
        self._lock = threading.Lock()

    def forecast(self, node: Node, goal: Goal) -> Forecast:
        """Raises if the node lacks a tool that must be its own. No source is asked about a pinned order."""
        if goal.needs.image:
            image = ImageOnNode(node, goal.needs.image, self._mirrors, self._downloads, lambda _: None)
            if lacking := image.missing():
                return self._from_outside(node, goal, lacking)
        tools = Tools(node, goal.needs, goal.workspace, self._mirrors, self._downloads, lambda _: None)
        orders = tools.missing()
        _check_own_toolkit(tools)
        archives: set[Archive] = set()
        errors: list[FarmError] = []
        # A program that the node has stands in for one that cannot be had.
        for order in (order for order in orders if not tools.site.own_programs.get(order.tool)):
            try:
                bundle = self._look_up(order)
                archives.update(bundle.archives)
                if order.tool == "python":
                    bundle = self._environment_on(bundle, tools, goal.needs)
                    archives.update(bundle.archives)
                if bundle.tool == "venv" and not bundle.archives:
                    self._check_packages(tools, goal, bundle.version)
            except FarmError as error:
                errors.append(error)
        return Forecast(orders=tuple(orders), archives=frozenset(archives), errors=tuple(errors))

    def _from_outside(self, node: Node, goal: Goal, lacking: list[Order]) -> Forecast:
        """What an image holds is not known before it is there. The node stands in for it where it can."""
        rest = Forecast()
        if not any(map(choices.is_on_node, choices.wants_of(goal.needs).values())):
            rest = self.forecast(node, replace(goal, needs=replace(goal.needs, image=None)))
        if not goal.needs.gcc:  # The image's own may well do.
            rest = replace(rest, orders=tuple(order for order in rest.orders if order.tool != "gcc"))
        try:
            archives = {archive for order in lacking for archive in self._look_up(order).archives}
        except FarmError as error:
            return replace(rest, orders=(*lacking, *rest.orders), errors=(error, *rest.errors))
        return replace(rest, orders=(*lacking, *rest.orders), archives=rest.archives | archives)

    def _environment_on(self, python: Bundle, tools: Tools, needs: ToolchainSpec) -> Bundle:
        """The Python is not installed yet, but its path is known, and so is what was pinned for it."""
        base = Tool(
            name=python.name, version=python.version, bin=f"{tools.site.path(python.name)}/bin/python"
        )
        return self._look_up(build_environment(base, needs, tools.pip(base)))

    def _look_up(self, order: Order) -> Bundle:
        if pinned := self._downloads.pinned(order.key):
            return pinned
        if order.tool == "venv":  # Only fetching its wheels would tell which they are.
            return Bundle(tool=order.tool, version=order.version or "", archives=(), finish="venv")
        try:
            return self._once(order.key, order.preview or functools.partial(self._resolve, order))
        except FarmError as error:
            known = order.origin == "conda" and beyond_source(order.tool, order.version, order.origin)
            if known and isinstance(error, BadInput):
                raise BadInput(known.cause, place=order.title, remedy=known.remedy) from None
            raise order.explained(error) from None

    def _resolve(self, order: Order) -> Bundle:
        """Installing takes this answer over, since solving again would cost seconds."""
        bundle = self._downloads.foreseen[order.key] = order.resolve()
        return bundle

    def _check_packages(self, tools: Tools, goal: Goal, python: str) -> None:
        """A yes is remembered, since an environment with an earlier cell's wheels is never seen installed."""
        pip, needs = tools.pip(Tool(version=python)), goal.needs
        terms = json.dumps([pip.terms, needs.packages, needs.packages_no_deps, goal.trial_packages])
        mark = self._downloads.at("checked", hashlib.sha256(terms.encode()).hexdigest()[:32])

        def check() -> None:
            pip.check([*ALWAYS, *needs.packages])
            pip.check(needs.packages_no_deps, dependencies=False)
            pins = constraints_of([*needs.packages, *needs.packages_no_deps], unless=goal.trial_packages)
            pip.check(goal.trial_packages, constraints=pins)
            mark.touch()

        if self._downloads.refresh or not mark.exists():
            self._once(mark, check)

    def _once(self, question: Hashable, ask: Callable[[], T]) -> T:
        mine: Future[T] = Future()
        with self._lock:
            answer: Future[T] = self._answers.setdefault(question, mine)
        if answer is mine:
            try:
                mine.set_result(ask())
            except Exception as error:
                mine.set_exception(error)
        return answer.result()


def _check_own_toolkit(tools: Tools) -> None:
    """An installation on the node must have every part that is asked for."""
    site, wanted = tools.site, [tool for tool in choices.TOOLKIT if tool in tools.wants]
    cuda = tools.wants["cuda"].version if "cuda" in wanted else None
    for tool in (tool for tool in wanted if choices.is_on_node(tools.wants[tool])):
        want = tools.wants[tool]
        own = choices.pick(tool, want, choices.beside(cuda, site.found, tool), site.node.name)
        cuda = own.version if tool == "cuda" else cuda
        part = tools.toolkit_part(tool, own)
        if lacking := site.node.call(toolchains.FIND_LACKING, part):
            cause, remedy = part.complaint(lacking)
            raise FleetError(cause, place=site.node.name, remedy=remedy)
