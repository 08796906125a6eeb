"""Gets each tool of a cell onto one node: the node's own, or an order from the right source."""

from collections.abc import Callable
from pathlib import Path

from farm.agent.protocol.toolchains import Search, Tool, ToolkitPart
from farm.config.fleet import Mirrors
from farm.config.tools import ToolchainSpec, ToolSpec
from farm.errors import BadInput, FarmError
from farm.nodes.node import Node
from farm.redaction import redact_url
from farm.toolchains import choices
from farm.toolchains.bundles import Order, Progress
from farm.toolchains.downloads import Downloads
from farm.toolchains.environments import build_environment
from farm.toolchains.images.entering import ImageOnNode
from farm.toolchains.parts import parts_of
from farm.toolchains.pinning import pinned
from farm.toolchains.site import Site
from farm.toolchains.sources import bazelisk, given
from farm.toolchains.sources.conda import Conda
from farm.toolchains.sources.nvidia import Nvidia
from farm.toolchains.sources.pip import Pip


class Tools:
    """The tools of one cell on one node. Its image is installed at once, since all else is chosen inside."""

    def __init__(
        self,
        node: Node,
        needs: ToolchainSpec,
        workspace: Path | None,
        mirrors: Mirrors,
        downloads: Downloads,
        progress: Progress,
    ) -> None:
        self.wants = choices.wants_of(needs)
        self._needs = needs
        self._mirrors = mirrors
        self._bazelisk = bazelisk.settings(workspace)
        find = {t: Search(w.source or "", w.version) for t, w in self.wants.items() if choices.is_on_node(w)}
        if not self.wants.get("gcc", ToolSpec()).source and not self._installs_gcc():
            find["gcc"] = Search("default", None)
        if "bazel" in find:
            where, version = find["bazel"]
            find["bazel"] = Search(where, version or self._bazelisk.get("USE_BAZEL_VERSION"))
        self.image = needs.image and ImageOnNode(node, needs.image, mirrors, downloads, progress)
        named = [spec for spec in needs.programs if " " not in spec]
        self.site = Site(self.image.enter() if self.image else node, downloads, find, progress, named)
        self.site.used |= self.image.site.used if self.image else {}
        self._conda = Conda(mirrors.conda, self.site.machine, needs.glibc)

    def bazel(self) -> Tool:
        return self._get("bazel", self._choose_bazel())

    def compilers(self) -> tuple[list[ToolkitPart], dict[str, Tool]]:
        """CUDA and the libraries built for it, and by name the host compilers, which depend on its nvcc."""
        parts, cuda = [], None
        for tool in (tool for tool in choices.TOOLKIT if tool in self.wants):
            found = self._get(tool, self._choose_part(tool, cuda))
            parts.append(self.toolkit_part(tool, found))
            cuda = found.version if tool == "cuda" else cuda
        return parts, {tool: self._get(tool, choice) for tool, choice in self._choose_compilers(cuda).items()}

    def toolkit_part(self, tool: str, found: Tool) -> ToolkitPart:
        want = self.wants[tool]
        files = {name: part.files for name, part in parts_of(tool, want.parts).items()}
        return ToolkitPart(found._replace(tool=tool), found.root or redact_url(want.source or ""), files)

    def programs(self) -> dict[str, Tool]:
        """By package. Each has `programs`, the paths of those that it puts on PATH."""
        return {spec.partition(" ")[0]: self._program(spec) for spec in self._needs.programs}

    def cells_python(self) -> Tool | None:
        return self.environment(self.python()) if "python" in self.wants else None

    def python(self) -> Tool:
        return self._get("python", self._choose_python())

    def environment(self, base: Tool) -> Tool:
        return self.site.get(self._choose_environment(base))

    def pip(self, base: Tool) -> Pip:
        site = self.site
        return Pip(
            python=base.version, machine=site.machine, mirror=self._mirrors.pip, downloads=site.downloads
        )

    def missing(self) -> list[Order]:
        orders: list[Order] = []

        def note(order: Order) -> Tool | None:
            record = self.site.installed(order)
            orders.extend([] if record else [order])
            return record

        if base := self.walk(note):
            note(self._choose_environment(base))
        return orders

    def walk(self, visit: Callable[[Order], Tool | None]) -> Tool | None:
        """Visits the order of each tool, and returns the Python. `visit` may say what one comes to."""

        def settle(choice: Order | Tool) -> Tool | None:
            return visit(self._pinned(choice)) if isinstance(choice, Order) else choice

        settle(self._choose_bazel())
        cuda = None
        for tool in (tool for tool in choices.TOOLKIT if tool in self.wants):
            part = settle(self._choose_part(tool, cuda))
            if tool == "cuda":
                # An installed toolkit states no update, and the orders that follow must be the same.
                version = (part and part.version) or self.wants[tool].version or ""
                cuda = ".".join(version.split(".")[:2]) or None
        for choice in (
            *self._choose_compilers(cuda).values(),
            *map(self._conda.program, self._needs.programs),
        ):
            settle(choice)
        return settle(self._choose_python()) if "python" in self.wants else None

    def _pinned(self, order: Order) -> Order:
        return pinned(order, self._needs.pins, self.site.machine)

    def _get(self, tool: str, choice: Order | Tool) -> Tool:
        if not isinstance(choice, Order):
            return choice
        order = self._pinned(choice)
        record = self.site.get(order)
        if not choices.fits(tool, record.version, order.version):
            cause = f"{order.origin} holds {tool} {record.version}, not {order.version}"
            raise BadInput(cause, place=f"toolchain.{tool}", remedy="Correct `version` or `from`.")
        return record

    def _program(self, spec: str) -> Tool:
        """Without a lock, a fleet that cannot reach conda-forge uses the programs that its nodes have."""
        order, own = self._pinned(self._conda.program(spec)), self.site.own_programs.get(spec)
        if own and not (self._needs.pins or self.site.installed(order) or self._can_fetch(order)):
            self.site.progress(f"conda-forge did not give {spec}, so {own} is used")
            return Tool(programs=[own])
        return self.site.get(order)

    def _can_fetch(self, order: Order) -> bool:
        given_up = self.site.downloads.given_up
        try:
            if order.key not in given_up:
                self.site.fetch(order)
        except FarmError:
            self.site.check_wanted()
            given_up.add(order.key)
        return order.key not in given_up

    def _choose_bazel(self) -> Order | Tool:
        want, site = self.wants["bazel"], self.site
        if want.source not in ("conda", "bazelisk"):
            return self._choose_other("bazel")
        version = bazelisk.wanted_version(want.version, self._bazelisk)
        if want.source == "conda":
            return self._conda.bazel(version)
        return bazelisk.order(
            version,
            want.sha256,
            settings=self._bazelisk,
            mirror=self._mirrors.bazel,
            machine=site.machine,
            downloads=site.downloads,
            progress=site.progress,
        )

    def _choose_part(self, tool: str, cuda: str | None) -> Order | Tool:
        want = self.wants[tool]
        if want.source == "nvidia":
            nvidia = Nvidia(self._mirrors.nvidia, self.site.machine, self.site.downloads)
            return nvidia.order(tool, want.version, want.parts, cuda)
        if want.source != "conda":
            return self._choose_other(tool, cuda)
        if tool == "cuda":
            return self._conda.cuda(want.version, want.parts)
        return self._conda.library(tool, want.version, cuda)

    def _choose_compilers(self, cuda: str | None) -> dict[str, Order | Tool]:
        chosen = {tool: self._choose_compiler(tool, cuda) for tool in choices.COMPILERS}
        return {tool: choice for tool, choice in chosen.items() if choice}

    def _choose_compiler(self, tool: str, cuda: str | None) -> Order | Tool | None:
        want, found = self.wants.get(tool, ToolSpec()), self.site.found.get(tool, [])
        choices.check_bounds(tool, want, cuda)
        accepted = choices.accepted_by(tool, cuda, found)
        if choices.is_on_node(want):
            return choices.pick(tool, want, [*accepted, *found], self.site.node.name)
        # nvcc runs `gcc` unless it is told otherwise, so CUDA brings one even beside clang.
        if tool not in self.wants and not (
            tool == "gcc" and (cuda or (self._needs.glibc and not self._needs.clang))
        ):
            return accepted[0] if accepted else None
        own = [each for each in choices.new_enough(want, accepted) if each.cxx]
        if own and (self.image or not self._needs.pins):  # Another fleet would have another.
            return own[0]
        version = choices.version_to_install(tool, want, cuda)
        if tool == "gcc":
            return self._conda.gcc(version)
        return self._conda.clang(version, choices.libstdcxx_for(cuda))

    def _choose_python(self) -> Order | Tool:
        want = self.wants["python"]
        return self._conda.python(want.version) if want.source == "conda" else self._choose_other("python")

    def _choose_environment(self, base: Tool) -> Order:
        return build_environment(base, self._needs, self.pip(base))

    def _choose_other(self, tool: str, cuda: str | None = None) -> Order | Tool:
        want, site = self.wants[tool], self.site
        if choices.is_on_node(want):
            return choices.pick(tool, want, choices.beside(cuda, site.found, tool), site.node.name)
        return given.order(tool, want, site.machine.arch, cuda, site.downloads, site.progress)

    def _installs_gcc(self) -> bool:
        """Whether the node's own is not even considered."""
        if self._needs.image:
            return False
        return bool(self._needs.glibc) or ("cuda" in self.wants and self.wants["cuda"].source == "conda")
