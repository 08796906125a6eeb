"""One node's store as the controller sees it, and getting bundles into it."""

import time
from collections.abc import Iterator, Mapping, Sequence

from farm.agent.protocol import toolchains
from farm.agent.protocol.operation import typed
from farm.agent.protocol.toolchains import Search, Tool, VenvSpec, name_for
from farm.errors import BadInput, FarmError, FleetError
from farm.nodes.node import Node
from farm.toolchains.bundles import Archive, Bundle, Machine, Order, Progress
from farm.toolchains.compatibility import release
from farm.toolchains.downloads import Downloads
from farm.units import format_size

COMMON_GLIBC = "2.28"
REPORT_EVERY = 2.0


class Site:
    """Knows what one node's store holds, and fills orders there."""

    def __init__(
        self,
        node: Node,
        downloads: Downloads,
        find: Mapping[str, Search],
        progress: Progress,
        programs: Sequence[str] = (),
    ) -> None:
        """Surveys the node. `find` says, by tool, where to look for one that it has, and which version."""
        self.node = node
        self.downloads = downloads
        self._progress = progress
        self._abandoned = False
        self._has = has = node.call(
            toolchains.FIND_TOOLS, toolchains.ToolQuery(node.chosen_store, find, programs)
        )
        self.store, self.found, self.own_programs = has.store, has.found, has.programs
        self.machine = Machine(arch=has.arch, glibc=has.glibc and min(has.glibc, COMMON_GLIBC, key=release))
        self.used: dict[str, str] = {}
        """The name that each order, by its key, came to."""

    def progress(self, text: str) -> None:
        """Long work reports every few seconds, so this is also where it stops."""
        self.check_wanted()
        self._progress(text)

    def check_wanted(self) -> None:
        if self._abandoned:
            raise FleetError("provisioning was stopped", place=self.node.name)

    def abandon(self) -> None:
        self._abandoned = True

    def path(self, name: str) -> str:
        return f"{self._has.folder}/{name}"

    def installed(self, order: Order) -> Tool | None:
        """The controller's pin comes first, so that all nodes agree. The node's serves a new controller."""
        pinned = self.downloads.pinned(order.key)
        own = None if self.downloads.refresh else self._has.pins.get(order.key)
        return self._has.installed.get(pinned.name if pinned else own or "")

    def get(self, order: Order) -> Tool:
        """The record of the installation that fills the order, made now if need be."""
        record = self.installed(order)
        if record is None:
            bundle = self.fetch(order)
            record = self._has.installed.get(bundle.name) or self._push(order, bundle)
        self.used[order.key] = record.name
        return record

    def fetch(self, order: Order) -> Bundle:
        """Resolves the order, once for all nodes, and downloads it unless this node has it."""
        try:
            with self.downloads.lock(order.key):
                bundle = self.downloads.pinned(order.key)
                if not bundle or not all(a.url or self.downloads.path(a).exists() for a in bundle.archives):
                    self.progress(f"looking up {order.title}")
                    bundle = self.downloads.foreseen.pop(order.key, None) or order.resolve()
                if bundle.name not in self._has.installed:
                    self._download(order, bundle)
                # Only now, so that a bad answer from a mirror is not remembered.
                self.downloads.pin(order.key, bundle)
        except FarmError as error:
            raise order.explained(error) from None
        return bundle

    def look_up(self, order: Order) -> Bundle:
        """What builds from this controller get for the order, or would get."""
        try:
            return self.downloads.pinned(order.key) or order.resolve()
        except FarmError as error:
            raise order.explained(error) from None

    def _download(self, order: Order, bundle: Bundle) -> dict[Archive, str]:
        """Downloads what the node lacks. For each other archive, returns the installation that has it."""
        keys = {archive: bundle.key_of(archive) for archive in bundle.archives}
        query = toolchains.LenderQuery(self.store, bundle.name, list(keys.values()))
        found = self.node.call(toolchains.FIND_LENDERS, query)
        lenders = {archive: found[key] for archive, key in keys.items() if key in found}
        self.downloads.fetch_all([a for a in bundle.archives if a not in lenders], order.title, self.progress)
        return lenders

    def _push(self, order: Order, bundle: Bundle) -> Tool:
        venv = typed(VenvSpec, dict(bundle.settings))
        request = toolchains.InstallRequest(
            self.store, order.key, order.origin, bundle.name, bundle.tool, bundle.version, bundle.finish, venv
        )
        self.progress(f"installing {order.title}")
        try:
            # Two cells that want the same tool with different parts take turns, so that the second borrows.
            turn = name_for("turn", [self.node.name, self.store, bundle.tool, bundle.version])
            with self.downloads.lock(turn):
                upload = self._upload(order, bundle, self._download(order, bundle))
                return self.node.call(toolchains.INSTALL, request, upload=upload)
        except BadInput:  # Once the file at its URL is mended, it must be fetched again.
            self.downloads.unpin(order.key)
            raise

    def _upload(self, order: Order, bundle: Bundle, lenders: Mapping[Archive, str]) -> Iterator[bytes]:
        from farm.toolchains.packing import pack

        archives = [(archive, self.downloads.path(archive)) for archive in bundle.archives]
        sent = 0
        began = reported = time.monotonic()
        for block in pack(archives, self._has.codecs, bundle.key_of, lenders):
            yield block
            sent += len(block)
            if time.monotonic() - reported > REPORT_EVERY:
                reported = time.monotonic()
                self.progress(f"installing {order.title}: {format_size(sent)} sent")
        if reported != began:  # Or that count would stand for as long as the node works.
            doing = "pip is installing the packages" if bundle.finish == "venv" else "setting it up"
            self.progress(f"installing {order.title}: all sent, {doing}")
